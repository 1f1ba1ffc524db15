"""An update that goes from the memory to the plan in compiled code, with no batch between."""

from typing import Any

import numpy as np

from parl_dqn._common.arrays import as_matrix
from parl_dqn._common.jit import Bound
from parl_dqn.agents import learning_kernels
from parl_dqn.compiler.frontend.updates import NativeUpdate
from parl_dqn.memory.ring import Ring
from parl_dqn.memory.windows import NStepWindow


class DirectUpdate:
    """It repeats an algorithm's last update, on the windows at other ids."""

    def __init__(self, native: NativeUpdate, window: NStepWindow) -> None:
        self.native, self._size = native, window.size
        fixed = native.guards, native.entry, native.uses, tuple(map(as_matrix, native.inputs))
        like = np.empty(0, np.int64), np.empty(0, np.float32), 0, 0, 0, 0.0, 0.0
        self._learn = Bound(learning_kernels.learn, *fixed, window.stored, window.room, like=like)

    def __call__(
        self, alg: Any, ring: Ring, ids: np.ndarray, weight: np.ndarray, *window: Any
    ) -> Any:
        """The loss, or None with nothing learnt. `window`: n_step, gamma, the reward scale."""
        native = self.native
        fits = native is alg.update_backend.native and len(ids) == self._size and native.feed()
        if fits and self._learn(ids, weight, ring.first, ring.end, *window):
            return alg.finish_update(*native.results())
        return None


def prepare_direct_update(alg: Any, ring: Ring, window: NStepWindow) -> None:
    """After an update on that window. It is kept with what else is bound to the ring's arrays."""
    native, direct = alg.update_backend.native, ring.bound.get("update")
    usable = native and window.is_plain and window is ring.bound.get("window")
    if not usable or alg.layer_noise or len(native.inputs[0]) != window.size:
        ring.bound.pop("update", None)
    elif direct is None or direct.native is not native:
        ring.bound["update"] = DirectUpdate(native, window)

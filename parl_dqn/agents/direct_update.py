"""An update that goes from the memory to the plan in compiled code, with no batch between."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from parl_dqn._common.arrays import as_matrix
from parl_dqn._common.jit import Bound
from parl_dqn.agents import learning_kernels
from parl_dqn.compiler.frontend.updates import NativeUpdate
from parl_dqn.memory.ring import USUAL, Ring
from parl_dqn.memory.windows import window_room


class DirectUpdate:
    """It repeats an algorithm's last update, on the windows at other ids."""

    def __init__(self, native: NativeUpdate, ring: Ring, horizons: Sequence[float]) -> None:
        self.native, self._size, stored = native, len(native.inputs[0]), ring.kernel_arrays()
        fixed = native.guards, native.entry, native.uses, tuple(map(as_matrix, native.inputs))
        like = np.empty(0, np.int64), np.empty(0, np.float32), 0, 0, 0, 0.0, 0.0
        room = window_room(stored, self._size, horizons)
        self._learn = Bound(learning_kernels.learn, *fixed, stored, room, like=like)

    def __call__(
        self, alg: Any, ring: Ring, ids: np.ndarray, weight: np.ndarray, *window: Any
    ) -> Any:
        """The loss, or None with nothing learnt. `window`: n_step, gamma, the reward scale."""
        native = self.native
        if alg.value_scaling and alg.value_scaling.countdown <= 0:  # it needs to see a batch
            return None
        fits = native is alg.update_backend.native and len(ids) == self._size and native.feed()
        if fits and self._learn(ids, weight, ring.first, ring.end, *window):
            return alg.finish_update(*native.results())
        return None


def prepare_direct_update(alg: Any, ring: Ring, horizons: Sequence[float]) -> None:
    """After an update from that ring. It is kept with what else is bound to the ring's arrays."""
    native, direct = alg.update_backend.native, ring.bound.get("update")
    if direct is not None and direct.native is native:
        return
    ring.bound.pop("update", None)
    if native is None or alg.layer_noise or ring.columns.keys() - {*USUAL, "previous"}:
        return
    (actions, *_, pairs), (obs, action) = ring.kernel_arrays(), map(as_matrix, native.inputs[:2])
    if len(pairs) and (obs.shape[1], action.shape[1]) == (pairs.shape[2], actions.shape[1]):
        ring.bound["update"] = DirectUpdate(native, ring, horizons)

"""A Paddle function of arrays, compiled."""

import logging
import math
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import paddle

from parl_dqn.compiler.frontend.compiled import Compiled, Form, NativeCall, arguments, forms_of
from parl_dqn.compiler.frontend.tensor_rules import node_of, traced_call
from parl_dqn.compiler.frontend.tracer import Tracer
from parl_dqn.compiler.frontend.traces import Traces
from parl_dqn.compiler.frontend.values import Later
from parl_dqn.compiler.graph import Unsupported
from parl_dqn.compiler.ops.memory import Within

_log = logging.getLogger("parl_dqn")


class Function:
    """`function(owner, *arrays)`, which returns one tensor. It takes tensors as well as arrays.

    Each call gives None where Paddle must give the result. Any number of threads may call.
    """

    def __init__(self, function: Callable[..., Any], owner: Any) -> None:
        self._function, self._owner = function, owner
        self._traces, self._lock = Traces(self._trace), threading.RLock()
        self.last: Compiled | Unsupported | None = None

    def __call__(self, *arrays: Any) -> np.ndarray | None:
        # One array is how it is called at each step, where every Python call counts.
        forms = ((arrays[0].shape, arrays[0].dtype),) if len(arrays) == 1 else forms_of(arrays)
        with self._lock:
            self.last = found = self._traces.find(forms)
            if type(found) is not Compiled or found.reason:
                return None
            if not (found.run(arrays) if found.trusted else found.check(arrays, self._paddle)):
                if found.reason:
                    _log.info("backend: Paddle computes the model's outputs (%s)", found.reason)
                return None
            return found.result().copy()

    def native_call(self, form: Form) -> NativeCall | None:
        """For one array of that form. Threads must take turns."""
        found = self._traces.find((form,))
        return found.native_call(self._traces.native_uses) if type(found) is Compiled else None

    def _trace(self, t: Tracer, forms: tuple[Form, ...]) -> Compiled:
        result = traced_call(t, self._function, self._owner, *arguments(t, forms))
        # Paddle's ops do not all hand a NaN on, so what becomes of one is left to them.
        return Compiled(
            t, Later(t.recording.output(Within(-math.inf, math.inf)(node_of(result, t))))
        )

    @paddle.enable_grad()
    def _paddle(self, *arrays: Any) -> np.ndarray:
        return self._function(self._owner, *arrays).numpy()

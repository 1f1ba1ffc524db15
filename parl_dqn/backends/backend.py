"""The one seam between an algorithm and what does its arithmetic."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import paddle

from parl_dqn._common.arrays import require_finite
from parl_dqn._common.errors import InputError, one_of
from parl_dqn._common.locks import Lock
from parl_dqn._common.means import is_muted
from parl_dqn._common.ownership import is_builtin
from parl_dqn.backends.predicting import Method as Kept
from parl_dqn.backends.predicting import predict_array, predict_tensor
from parl_dqn.compiler.frontend.autograd_use import takes_gradients
from parl_dqn.compiler.frontend.compiled import Form, NativeCall, forms_of
from parl_dqn.compiler.frontend.functions import Function
from parl_dqn.compiler.frontend.methods import Delegates, Method
from parl_dqn.compiler.frontend.networks import Networks
from parl_dqn.compiler.frontend.predictions import Prediction
from parl_dqn.compiler.frontend.tracer import rule
from parl_dqn.compiler.frontend.updates import NativeUpdate, Update
from parl_dqn.compiler.graph import Invalid, Unsupported
from parl_dqn.core import trace_rules  # noqa: F401
from parl_dqn.core.algorithm import models_of
from parl_dqn.core.model import sync_weights
from parl_dqn.core.stepping import checked_step, finite_loss
from parl_dqn.memory.record import Rows, select
from parl_dqn.models.inputs import pixels_layer
from parl_dqn.models.recurrent import state_size_of

_HOOKS = "q_values", "next_action", "td_target", "td_loss"
_PLAIN_COLUMNS = "obs", "action", "reward", "next_obs", "discount", "weight"
_LEAST_ROWS, _NUMBERS_AT_ONCE = 128, 2048  # so that the layers' results stay in the cache
_COPIED = "_alg", "_wanted", "_in_state", "lock"
_log = logging.getLogger("parl_dqn")


Names = tuple[str, ...]


def _on_columns(function: Callable[..., Any], names: Names) -> Callable[..., Any]:
    return lambda alg, *columns: function(alg, dict(zip(names, columns)))


def _minimize_loss(alg: Any, rows: Rows) -> Any:
    return alg.minimize_loss(rows)


def _priorities(alg: Any, rows: Rows) -> Any:
    return alg.batch_loss(rows)[1]


def _sync(alg: Any, decay: float) -> None:
    if hasattr(alg.model, "sync_weights_to"):
        alg.model.sync_weights_to(alg.target_model, decay=decay)
    else:
        sync_weights(alg.model, alg.target_model, decay)


def compiled_within(method: Kept) -> Kept:
    """For a method that hands its work to the backend. A user's `learn` around it stays Python."""

    @rule(method)
    def refuse(*args: Any, **kwargs: Any) -> None:
        raise Delegates(f"it calls {method.__qualname__}, which is compiled by itself")

    return method


class Backend:
    """Takes the fastest of three ways whose numbers are Paddle's, and chooses again at each call.

    1. The networks and the hooks are compiled. 2. Paddle runs the hooks. 3. Paddle runs it all.
    `in_state` is `forward_in_state` in Paddle.
    """

    def __init__(self, alg: Any, wanted: str, in_state: Callable[..., Any]) -> None:
        wanted = alg.wanted_backend if wanted == "auto" else wanted  # its class may have asked
        alg.wanted_backend = one_of("backend", wanted, ("auto", "fused", "paddle"))
        self.__setstate__(dict(zip(_COPIED, (alg, wanted, in_state, Lock()))))
        if wanted == "fused":
            self.name()

    def __getstate__(self) -> dict[str, Any]:
        """A copy must not inherit the addresses of the original's weights."""
        return {name: vars(self)[name] for name in _COPIED}

    def __setstate__(self, state: dict[str, Any]) -> None:
        alg: Any = state["_alg"]
        self._alg, self._wanted = alg, state["_wanted"]
        self._in_state: Callable[..., Any] = state["_in_state"]
        self._in_paddle = 0
        self.lock: Lock = state["lock"]
        self._updates: dict[Names, Update] = {}
        self._forward, self._sync = Function(predict_tensor, alg), Method(_sync, alg)
        self._forward_in_state = Function(self._in_state, alg)
        self._networks = Networks(alg, checked_step, self._wanted == "fused")
        self._predictions: dict[Any, Prediction] = {}
        self._methods: dict[Any, Function] = {}
        self._layout: tuple[Names, tuple[Form, ...]] | None = None  # of the last update
        self.native: NativeUpdate | None = None  # the last one again, for compiled code to call
        self._last_obs: np.ndarray | None = None
        self._scanned: tuple[Unsupported | None, str] = None, ""
        self._described = "fused"  # the best way goes without saying
        self._setback = ""  # why Paddle took the last update, though it had a plan

    def forward(self, obs: np.ndarray) -> np.ndarray:
        """`predict` from array to array, for acting."""
        self._last_obs = obs
        q = None if self._wanted == "paddle" else self._forward(obs)
        if q is not None:
            return q
        with self._paddle_runs():
            return predict_array(self._alg, obs)

    def native_forward(self, form: Form) -> NativeCall | None:
        """`forward` for compiled code to call, where it can be."""
        return None if self._wanted == "paddle" else self._forward.native_call(form)

    def forward_in_state(self, obs: np.ndarray, state: np.ndarray) -> np.ndarray:
        """`forward` for a model with a state. The next one is beside the Q-values."""
        out = None if self._wanted == "paddle" else self._forward_in_state(obs, state)
        if out is not None:
            return out
        with self._paddle_runs():
            return self._in_state(self._alg, obs, state).numpy()

    def call_compiled(self, alg: Any, method: Callable[..., Any], obs: Any) -> paddle.Tensor:
        """`method(alg, obs)`: compiled, or replayed if its caller may want gradients."""
        with self.lock:
            usable = self._wanted != "paddle" and alg is self._alg
            usable = usable and not (self._in_paddle or is_muted())  # nor while a plan is checked
            usable = usable and isinstance(alg.model, paddle.nn.Layer)  # and no stand-in
            if usable and method not in self._predictions:
                self._predictions[method] = Prediction(method, alg, takes_arrays=True)
            result = self._predictions[method](obs) if usable else None
            return method(alg, obs) if result is None else result

    def update(self, rows: Rows) -> tuple[float, np.ndarray]:
        """The loss and the priorities."""
        if self._wanted == "paddle":
            return self._step_in_paddle(rows)
        self.native = None
        self._layout = names, forms = tuple(rows), forms_of(arrays := [*rows.values()])
        update = self._updates.get(names) or self._update_for(names)
        found = update.find(forms)
        if isinstance(found, Unsupported):
            with self._paddle_runs():
                return self._update_with_paddle(rows, forms, found)
        if (result := update.run(found, arrays)) is None:
            with self._paddle_runs():
                result = self._step_in_paddle(rows)  # a bad batch raises, and changes nothing
            self._note("fused", found.reason or found.setback)
            return result
        if self._described != "fused":
            self._note("fused")
        self.native = found.native if found.trusted and names == _PLAIN_COLUMNS else None
        return result

    def _update_for(self, names: Names) -> Update:
        if names not in self._updates:
            function = _on_columns(_minimize_loss, names)
            self._updates[names] = Update(function, self._alg, self._wanted == "fused")
        return self._updates[names]

    def _update_with_paddle(
        self, rows: Rows, forms: tuple[Form, ...], found: Unsupported
    ) -> tuple[float, np.ndarray]:
        if (refusal := self._refusal(forms, found)) is not None:
            if self._wanted == "fused":
                with paddle.enable_grad():  # a bad batch has an error of its own
                    self._alg.batch_loss(rows)
            self._note(self._description(found, refusal))
            return self._step_in_paddle(rows)
        with paddle.enable_grad(), self._networks.serving([*models_of(self._alg).values()]):
            loss, priority = self._alg.batch_loss(rows)
        result = finite_loss(loss, priority)  # a compiled step looks at the gradients alone
        self._note(self._description(found, None), self._networks.setback)
        self._alg.optimizer.clear_grad(set_to_zero=False)
        loss.backward()
        if not self._networks.step():
            checked_step(self._alg.optimizer, self._alg.max_grad_norm, loss, priority)
        return result

    @paddle.enable_grad()
    def _step_in_paddle(self, rows: Rows) -> tuple[float, np.ndarray]:
        return self._alg.minimize_loss(rows)

    def priorities(self, rows: Rows) -> np.ndarray:
        """Those that `update` would give, with no update made."""
        if (priority := self._compiled(_priorities, rows)) is None:
            models = [] if self._wanted == "paddle" else [*models_of(self._alg).values()]
            with paddle.enable_grad(), self._paddle_runs(), self._networks.serving(models):
                return finite_loss(*self._alg.batch_loss(rows))[1]
        require_finite("the priority from td_loss", priority)
        return priority

    def compute(self, function: Callable[..., paddle.Tensor], rows: Rows) -> np.ndarray:
        """`function(alg, rows)`, which needs no gradients and gives a number for each row."""
        size, results = max(_LEAST_ROWS, _NUMBERS_AT_ONCE // rows["obs"][0].size), []
        for start in range(0, len(rows["obs"]), size):
            results.append(self.compute_at_once(function, select(rows, slice(start, start + size))))
        return np.concatenate(results)

    def compute_at_once(self, function: Callable[..., paddle.Tensor], rows: Rows) -> np.ndarray:
        if (result := self._compiled(function, rows)) is None:
            with self._paddle_runs():
                return function(self._alg, rows).numpy().astype(np.float32)
        return result

    def _compiled(self, function: Callable[..., Any], rows: Rows) -> np.ndarray | None:
        if self._wanted == "paddle":
            return None
        if (function, names := tuple(rows)) not in self._methods:
            self._methods[function, names] = Function(_on_columns(function, names), self._alg)
        return self._methods[function, names](*rows.values())

    def sync(self, decay: float) -> None:
        if self._wanted == "paddle" or is_muted() or self._sync.run((decay,), {}) is None:
            with self._paddle_runs():
                _sync(self._alg, decay)

    def name(self) -> str:
        return self.describe().partition(" ")[0]

    def describe(self) -> str:
        """The way that the next update will take, and the line that decides it.

        After an update whose plan failed, it is Paddle, until a plan has run again.
        """
        if self._wanted == "paddle":
            return "paddle (as asked)"
        if self._setback:
            return self._described
        if self._layout is None and state_size_of(self._alg.model):  # sequences cannot be guessed
            return "fused"
        names, forms = self._layout or self._likely_layout()
        found = self._update_for(names).find(forms)
        if not isinstance(found, Unsupported):
            return "fused"
        refusal = self._refusal(forms, found)
        if self._layout is None and isinstance(refusal or found, Invalid):  # the guess was wrong
            return "fused"
        return self._description(found, refusal)

    def last_acting(self) -> Any:
        """For `explain`: a plan, a refusal, or None."""
        return self._forward_in_state.last or self._forward.last

    def last_update(self) -> Any:
        """Likewise."""
        if self._layout is None or self._setback:
            return self._setback or None
        names, forms = self._layout
        found = self._update_for(names).find(forms)
        if not isinstance(found, Unsupported):
            return found
        return self._refusal(forms, found) or f"{found}. Its networks are still compiled"

    def announce(self) -> str:
        """`describe`, for a caller who writes it in a log of their own."""
        self._described = self.describe()
        return self._described

    @contextmanager
    def _paddle_runs(self) -> Iterator[None]:
        """Meanwhile, a call of `predict` is left to Paddle too."""
        self._in_paddle += 1
        try:
            yield
        finally:
            self._in_paddle -= 1

    def _refusal(self, forms: tuple[Form, ...], hooks: Unsupported) -> Unsupported | None:
        """Why not even the networks can be compiled, if they cannot."""
        alg = self._alg  # a state, or a step of the user's, is only compiled with the hooks
        if state_size_of(alg.model) or not is_builtin(alg.minimize_loss, alg):
            return hooks
        shape, dtype = forms[0] or ((), None)
        if dtype != np.uint8 or pixels_layer(self._alg.model) is None:
            dtype = np.dtype(np.float32)
        found = self._networks.find((shape, np.dtype(dtype)))
        if isinstance(found, Unsupported):
            return found
        if self._scanned[0] is not hooks:
            self._scanned = hooks, takes_gradients(self._alg, _HOOKS)
        return Unsupported(self._scanned[1]) if self._scanned[1] else None

    def _description(self, hooks: Unsupported, refusal: Unsupported | None) -> str:
        if refusal is None:
            return f"fused (networks only; Paddle runs the hooks: {hooks})"
        if self._wanted == "fused":
            raise InputError(f"backend='fused' cannot be used: {refusal}")
        return f"paddle ({refusal})"

    def _note(self, description: str, setback: str = "") -> None:
        self._setback = setback
        description = f"paddle ({setback})" if setback else description
        if description != self._described:
            self._described = description
            _log.info("backend: %s", description)

    def _likely_layout(self) -> tuple[Names, tuple[Form, ...]]:
        """Before any update: a batch of what it last acted on, or of what it seems to take."""
        model, obs = self._alg.model, self._last_obs
        if obs is None:
            first = next((w.shape[:1] for w in model.parameters() if w.ndim == 2), [1])
            obs = np.zeros((1, *(getattr(model, "obs_shape", None) or first)), np.float32)
        batch, column = np.zeros((2, *obs.shape[1:]), obs.dtype), np.zeros(2, np.float32)
        branches = getattr(self._alg, "action_branches", None)
        action = np.zeros((2, len(branches)) if branches else 2, np.int32)
        return _PLAIN_COLUMNS, forms_of([batch, action, column, batch, column, column])


rule(Backend.sync)(lambda t, backend, decay: t.call(_sync, [t.attribute(backend, "_alg"), decay]))

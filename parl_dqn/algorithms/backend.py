"""The one seam between an algorithm and what does its arithmetic."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import paddle

from parl_dqn._common.errors import InputError, one_of
from parl_dqn._common.stock import is_own_stock, is_stock
from parl_dqn.algorithms.batch import Arrays
from parl_dqn.algorithms.fused_update import fused_loss, fused_update
from parl_dqn.algorithms.twins import Twin, twin_of
from parl_dqn.algorithms.update import paddle_priorities, paddle_update
from parl_dqn.core.model import sync_weights
from parl_dqn.fused.engine import Engine, Unsupported
from parl_dqn.fused.watch import Watch
from parl_dqn.models.inputs import to_model_input


class Backend:
    """Sends work to the fused engine where that is exactly applicable, and otherwise to Paddle.

    The choice is made again whenever a model or the optimizer is altered or replaced.
    """

    _settled: Engine | None  # the engine, for as long as `left_alone` lasts

    def __init__(self, alg: Any, wanted: str) -> None:
        self._alg = alg
        self._wanted = one_of("backend", wanted, ("auto", "fused", "paddle"))
        self.reason = "as asked"  # why Paddle is in use, when it is
        self._forget()
        self._engine_now()

    def name(self) -> str:
        return "paddle" if self._engine_now() is None else "fused"

    def update(self, arrays: Arrays) -> tuple[float, np.ndarray]:
        engine = self._engine_now()
        if engine is None:
            return paddle_update(self._alg, arrays)
        return fused_update(self._alg, engine, arrays)

    def priorities(self, arrays: Arrays) -> np.ndarray:
        """Those that `update` would give, with no update made."""
        engine = self._engine_now()
        if engine is None:
            return paddle_priorities(self._alg, arrays)
        return fused_loss(self._alg, engine, engine.online.training_pass(arrays.obs), arrays)[1]

    def q_array(self, obs: np.ndarray) -> np.ndarray:
        """`predict` from array to array, for acting. The next call may overwrite the result."""
        if self._settled is not None and self._watches[0].unmoved():
            return self._settled_q(self._alg, self._settled.online.forward(obs))
        alg = self._alg
        engine = self._engine_now(acting=True)
        if engine is not None and is_own_stock(alg, alg.predict):
            out = engine.online.forward(obs)
            if q_of := twin_of(alg, alg.q_values):
                return q_of(alg, out)
            with paddle.no_grad():
                return alg.q_values(paddle.to_tensor(out)).numpy()
        return predict_array(alg, obs)

    def sync(self, decay: float) -> None:
        model, target = self._alg.model, self._alg.target_model
        engine = self._engine_now()
        if engine is not None and is_stock(model.sync_weights_to):
            engine.sync(decay)
        elif hasattr(model, "sync_weights_to"):
            model.sync_weights_to(target, decay=decay)
        else:
            sync_weights(model, target, decay)

    @contextmanager
    def left_alone(self) -> Iterator[None]:
        """The caller promises that no user's code touches the algorithm in the meantime.

        Only addresses are then watched, which saves a tenth of a small network's training time.
        """
        alg, engine = self._alg, self._engine_now()
        q_of = twin_of(alg, alg.q_values)
        if q_of and is_own_stock(alg, alg.predict):
            self._settled_q: Twin = q_of
            self._settled = engine
        try:
            yield
        finally:
            self._settled = None

    def __getstate__(self) -> dict[str, Any]:
        """A copy must not inherit the addresses of the original's weights."""
        return {"_alg": self._alg, "_wanted": self._wanted, "reason": self.reason}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._forget()

    def _forget(self) -> None:
        self._engine: Engine | None = None
        self._settled = None
        self._model = self._target = self._optimizer = None
        self._watches: tuple[Watch, ...] = ()

    def _engine_now(self, acting: bool = False) -> Engine | None:
        if self._settled and self._watches[0].unmoved() and self._watches[1].unmoved():
            return self._settled
        if self._wanted == "paddle":
            return None
        if self._engine is not None and self._engine.serving_hooks:
            return self._engine
        alg = self._alg
        if (
            alg.model is self._model
            and alg.target_model is self._target
            and alg.optimizer is self._optimizer
            and self._watches[0].unchanged()
            and (acting or self._watches[1].unchanged())  # acting reads the online model alone
        ):
            return self._engine
        self._forget()
        try:
            self._engine = Engine(alg.model, alg.target_model, alg.optimizer)
        except Unsupported as error:
            if self._wanted == "fused":
                raise InputError(f"backend='fused' cannot be used: {error}") from None
            self.reason = str(error)
        self._model, self._target, self._optimizer = alg.model, alg.target_model, alg.optimizer
        self._watches = Watch(alg.model), Watch(alg.target_model, alg.optimizer)
        return self._engine


def predict_array(alg: Any, obs: np.ndarray) -> np.ndarray:
    """Any algorithm's `predict`, from array to array."""
    with paddle.no_grad():
        return np.asarray(alg.predict(to_model_input(alg.model, obs)))

"""Calling any algorithm the way it expects: ours, one from the bare base class, or PARL's."""

import inspect
from functools import partial
from typing import Any

import numpy as np
import paddle

from parl_dqn._common.errors import InputError
from parl_dqn._common.locks import Lock
from parl_dqn._common.ownership import is_builtin
from parl_dqn._common.stateful import takes_state
from parl_dqn.algorithms.batch import for_hooks
from parl_dqn.algorithms.dqn import DQN
from parl_dqn.algorithms.noise import is_noisy
from parl_dqn.backends.predicting import predict_array, predict_tensor
from parl_dqn.core.compiling import backend_of, compilation_of
from parl_dqn.core.model import evaluating
from parl_dqn.memory.record import Rows
from parl_dqn.models.inputs import to_model_input
from parl_dqn.models.normalized import network_of
from parl_dqn.models.recurrent import state_size_of
from parl_dqn.settings.schema import DEFAULTS

_FEATURES = {"weight": "prioritized replay", "steps": "n-step returns", "next_mask": "action masks"}
_IN_GAMES = "opponent_next"  # a keyword that `learn` gets only there
_FIVE = "obs", "action", "reward", "next_obs", "terminal"


class Adapter:
    """`learn` gets those of `weight`, `steps` and `next_mask` that its signature names.

    One that names none is in PARL's style, and gets [B, 1] columns with int32 actions.
    """

    def __init__(self, alg: Any) -> None:
        if not all(hasattr(alg, name) for name in ("learn", "predict", "model")):
            raise InputError(
                f"expected an algorithm such as DQN(model), not a {type(alg).__name__}: "
                "it needs model, learn and predict"
            )
        self.alg = alg
        self.noisy = is_noisy(alg.model)
        self.backend = alg.update_backend if isinstance(alg, DQN) else None
        self._noise: Any = getattr(alg, "layer_noise", None)  # it may also stand for a DQN
        # Acting sets noise and switches modes for a moment, and an update changes the weights.
        self.lock = self.backend.lock if self.backend else Lock()
        if self.noisy and self._noise is None:
            raise InputError(
                "noisy layers get their noise from a DQN, or a subclass, that was built with them; "
                f"under this {type(alg).__name__} they would never explore"
            )
        # An algorithm that has both methods of its own may well carry the state itself.
        ours = self.backend is not None and (is_builtin(alg.predict) or is_builtin(alg.learn))
        self.state_size = state_size_of(alg.model) if ours else 0
        if ours and not self.state_size and takes_state(model := network_of(alg.model)):
            raise InputError(f"{type(model).__name__}.forward takes a state, so set its state_size")
        parameters = inspect.signature(alg.learn).parameters
        takes_all = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
        self._keywords = [name for name in _FEATURES if takes_all or name in parameters]
        self.takes_weights = "weight" in self._keywords
        self._takes_all, self._takes_turns = takes_all, takes_all or _IN_GAMES in parameters

    def gamma(self) -> float:
        return float(getattr(self.alg, "gamma", 1.0))

    def require_support(self, prioritized: bool, n_step: int) -> None:
        alg = self.alg
        if prioritized:
            self._require("weight")
        if n_step > 1:
            self._require("steps")
            if not hasattr(alg, "gamma"):
                raise InputError(f"n-step returns need {type(alg).__name__} to have a gamma")
        syncs_softly = getattr(alg, "tau", 1) != 1 and not hasattr(alg, "after_update")
        sync = getattr(alg, "sync_target", None)
        if syncs_softly and sync and not inspect.signature(sync).parameters:
            raise InputError(f"tau below 1 needs {type(alg).__name__}.sync_target to take `decay`")

    def require_sequences(self) -> None:
        if not is_builtin(self.alg.learn, self.alg):
            raise InputError(
                f"{type(self.alg).__name__} overrides learn, which takes single steps, but a model "
                "with a state learns from sequences; override td_target or td_loss"
            )

    def require_turns(self) -> None:
        if not self._takes_turns:
            raise InputError(
                f"{type(self.alg).__name__}.learn takes no `{_IN_GAMES}`, so it cannot learn by "
                "self-play; add that keyword, or use parl_dqn's DQN or DoubleDQN"
            )

    def q_values(self, obs: np.ndarray, state: np.ndarray | None = None) -> np.ndarray:
        """[B, A]. A recurrent model's `state` is moved on in place; without one, it is zeros."""
        if self.backend is None:
            plans = compilation_of(self.alg)
            q = plans.function(predict_tensor)(obs) if plans else None
            return predict_array(self.alg, obs) if q is None else q
        if not (size := self.state_size):
            return self.backend.forward(obs)
        state = np.zeros((len(obs), size), np.float32) if state is None else state
        out = self.backend.forward_in_state(obs, state)
        state[:] = out[:, -size:]
        return out[:, :-size]

    def noisy_q_values(self, obs: np.ndarray, state: np.ndarray | None) -> np.ndarray:
        """`q_values` under fresh noise, for a model with noisy layers."""
        work = self.q_values if state is None else partial(self.q_values, state=state)
        return self._noise.exploring(work, obs)

    def learn_rows(self, rows: Rows) -> float:
        """A DQN's own update, on a window as our memory made it."""
        return self.alg.learn_rows(for_hooks(rows))

    def learn_by_signature(self, rows: Rows, own: bool) -> Any:
        """`learn`, which checks what it gets. If it is a user's `own`, it gets tensors."""
        alg, (obs, action, reward, next_obs, terminal) = self.alg, (rows[name] for name in _FIVE)
        more = {name: x for name, x in rows.items() if name not in (*_FIVE, "discount")}
        if not own:
            return alg.learn(obs, action, reward, next_obs, terminal, **more)
        if "next_mask" in more:
            self._require("next_mask")
        if more["steps"].max() > 1:
            self._require("steps")
        columns = [action.astype(np.int64), reward, terminal.astype(np.float32)]
        if not self._keywords:
            columns[0] = action.astype(np.int32)
            columns = [column.reshape(len(column), -1) for column in columns]
        action, reward, terminal = map(paddle.to_tensor, columns)
        more["steps"] = more["steps"].astype(np.float32)
        named = [*self._keywords, *(n for n in more if self._takes_all or n == _IN_GAMES)]
        keywords = {name: paddle.to_tensor(more[name]) if name in more else None for name in named}
        obs, next_obs = (to_model_input(alg.model, x) for x in (obs, next_obs))
        return alg.learn(obs, action, reward, next_obs, terminal, **keywords)

    def priorities(self) -> np.ndarray:
        if getattr(self.alg, "last_priority", None) is None:
            raise InputError(
                f"prioritized replay needs {type(self.alg).__name__}.learn to leave each "
                "sample's |TD error| in self.last_priority"
            )
        return np.asarray(self.alg.last_priority)

    def describe_backend(self) -> str:
        return self.backend.announce() if self.backend else backend_of(self.alg)

    def first_priorities(self, rows: Rows) -> np.ndarray:
        """For transitions not yet learnt from: by a DQN's own hooks, else the plain |TD error|."""
        rows = for_hooks(rows | {"weight": np.ones(len(rows["action"]), np.float32)})
        if self.backend is not None:
            work = self.backend.priorities
            with evaluating(self.alg.model):
                return self._noise.learning(work, rows) if self._noise else work(rows)
        next_q = np.where(rows.get("next_mask", True), self.q_values(rows["next_obs"]), -np.inf)
        target = rows["reward"] + rows["discount"] * next_q.max(axis=1)
        return np.abs(self.q_values(rows["obs"])[np.arange(len(target)), rows["action"]] - target)

    def after_update(self, updates: int) -> None:
        alg = self.alg
        if hasattr(alg, "after_update"):
            alg.after_update()
            return
        due = updates % getattr(alg, "sync_every", DEFAULTS.sync_every) == 0
        if due and hasattr(alg, "sync_target"):
            tau = getattr(alg, "tau", 1.0)
            alg.sync_target() if tau == 1 else alg.sync_target(decay=1 - tau)

    def _require(self, keyword: str) -> None:
        if keyword not in self._keywords:
            raise InputError(
                f"{type(self.alg).__name__}.learn takes no `{keyword}`, so it cannot learn with "
                f"{_FEATURES[keyword]}; add that keyword, or use parl_dqn's DQN or DoubleDQN"
            )

"""From a batch of observations to actions: for training, evaluation, actors and export alike."""

import ctypes
from functools import cached_property, partial
from typing import Any

import numpy as np

from parl_dqn._common.arrays import require_like
from parl_dqn._common.errors import InputError
from parl_dqn._common.jit import Bound
from parl_dqn.agents import acting_kernels
from parl_dqn.agents.adapter import Adapter
from parl_dqn.agents.back_reference import BackReference
from parl_dqn.agents.compatibility import (
    encoder_for,
    require_fit,
    settle_input_scale,
    tell_of_parts,
)
from parl_dqn.agents.exploration import choose_each
from parl_dqn.agents.feedback import feedback_for
from parl_dqn.agents.history import Totals
from parl_dqn.agents.horizon_choice import HorizonChoice
from parl_dqn.algorithms import DQN
from parl_dqn.core.algorithm import models_of
from parl_dqn.env.actions import random_actions, require_legal_action
from parl_dqn.env.task import Task
from parl_dqn.env.team_spaces import TeamEncoder
from parl_dqn.models.inputs import Shapes

_NO_MASKS = np.zeros((0, 0), bool)


class Policy:
    """An algorithm's greedy policy for a task, which its model must fit.

    It takes encoded observations [N, ...] and masks [N, A] or None, and gives actions from 0.
    A recurrent model's states [N, size] are moved on in place; without them, they are zeros.
    """

    def __init__(self, alg: Any, task: Task) -> None:
        self.alg, self.task, self.actions = alg, task, task.actions
        space, branches = task.model_space, task.model_actions.branches
        if branches and not isinstance(alg, DQN):
            raise InputError(
                f"several actions at once need a DQN or a subclass, not a {type(alg).__name__}"
            )
        self.adapter = Adapter(alg)
        self.state_size = self.adapter.state_size * (task.agents or 1)
        for model in models_of(alg).values():
            tell_of_parts(model, space)
        encoder = encoder_for(alg.model, space)
        self.encoder = task.encoder = (
            TeamEncoder(task.observation_space) if task.agents else encoder
        )
        task.feedback = partial(feedback_for, alg) if self.adapter.state_size else None
        if isinstance(alg, DQN):
            if branches:
                alg.set_branches(branches)
            alg.join_agent(Shapes(None if encoder.axes else space.shape, encoder.shape))
        settle_input_scale(alg, space)
        require_fit(self.adapter, encoder, task.model_actions)

    def __call__(self, obs: np.ndarray, mask: np.ndarray | None, state: Any = None) -> np.ndarray:
        return self.actions.best(self.q_values(obs, mask, state=state))

    def q_values(
        self, obs: np.ndarray, mask: Any = None, noisy: bool = False, state: Any = None
    ) -> np.ndarray:
        """[N, A], with -inf for illegal actions."""
        if self.task.agents:  # each is a row for the model
            rows = obs.reshape(-1, obs.shape[2])
            states = None if state is None else state.reshape(len(rows), -1)
            q = self._of_rows(rows, noisy, states).reshape(len(obs), -1)
        else:
            q = self._of_rows(obs, noisy, state)
        if mask is None:
            return q
        require_legal_action(self.actions, mask)
        return np.where(mask, q, -np.inf)

    def _of_rows(self, obs: np.ndarray, noisy: bool, state: Any) -> np.ndarray:
        count, adapter, given = len(obs), self.adapter, state
        if spare := _padded(count) - count:
            obs = np.concatenate([obs, obs[:spare]])
            state = None if state is None else np.concatenate([state, state[:spare]])
        with adapter.lock:
            q = adapter.noisy_q_values(obs, state) if noisy else adapter.q_values(obs, state)
        if state is not given:
            given[:] = state[:count]
        return q if len(obs) == count else q[:count]


def _padded(count: int) -> int:
    """The backend keeps buffers for a few batch sizes, and the count varies as episodes end."""
    return count if count <= 8 else count + -count % (1 << count.bit_length() - 3)


class ExploringPolicy:
    """At random in the warm-up, and then by the agent's rule."""

    agent = BackReference()

    def __init__(self, greedy: Policy, agent: Any, seed: Any, envs: int) -> None:
        self.greedy, self.agent = greedy, agent
        self.rng, self.totals = np.random.default_rng(seed), Totals()
        self.warms_up_at_random = True  # not with weights that have learnt already
        self.own_rule = True  # until the loop has found that `choose` is EpsilonGreedy's
        self._acts: dict[int, Bound] = {}
        self.held = np.zeros((envs, 2), np.int64)  # see acting_kernels.py
        adapter, scaling = greedy.adapter, getattr(greedy.alg, "value_scaling", None)
        self.horizons = HorizonChoice(greedy.alg) if scaling and scaling.horizons else None
        plain = not (adapter.noisy or adapter.state_size or greedy.actions.branches)
        self._backend = adapter.backend if plain and len(greedy.encoder.shape) == 1 else None

    def __call__(
        self, obs: np.ndarray, mask: np.ndarray | None, state: Any = None, envs: Any = None
    ) -> np.ndarray:
        """`envs` says whose the rows are, unless they are the first environments'."""
        held = self.held if envs is None else self.held[envs]
        if (choice := self.horizons) is None or not self.greedy.alg.value_scaling.learns_all:
            actions = self._explore(obs, mask, state, held)
        else:
            with self.greedy.adapter.lock:
                vars(choice.output)["explores"] = True
                try:
                    actions = self._explore(obs, mask, state, held)
                finally:
                    vars(choice.output)["explores"] = False
        if envs is not None:
            self.held[envs] = held
        return actions

    def state_dict(self) -> dict[str, Any]:
        state = {"held": self.held.copy()} if self.held.any() else {}
        return state | ({"horizons": self.horizons.state_dict()} if self.horizons else {})

    def load_state_dict(self, state: dict[str, Any]) -> None:
        held = state.get("held", np.zeros_like(self.held))
        require_like("its held actions", held, self.held.shape, self.held.dtype)
        self.held[:, 0], self.held[:, 1] = held[:, 0] % self.greedy.actions.count, held[:, 1]
        if self.horizons:
            self.horizons.load_state_dict(state["horizons"])

    def _explore(self, obs: np.ndarray, mask: Any, state: Any, held: np.ndarray) -> np.ndarray:
        greedy, agent = self.greedy, self.weak_owner()  # type: ignore[attr-defined]
        step, actions = agent.steps - agent.warmup_steps, greedy.actions
        if step < 0:
            if self.warms_up_at_random:
                if state is not None:
                    greedy.q_values(obs, state=state)
                return random_actions(len(obs), actions, mask, self.rng)
            step = 0
        count = len(obs)
        if self.horizons:
            self.horizons.was_tried = True
        if not self.own_rule and (act := self._acts.get(count) or self._bind(obs)):
            chosen, epsilon = np.empty(count, np.int64), agent.exploration.epsilon(step)
            masks = _NO_MASKS if mask is None else np.ascontiguousarray(mask, bool)
            with greedy.adapter.lock:
                best_q = act(obs, masks, epsilon, agent.hold_steps, held, chosen)
            if best_q == best_q:  # not NaN
                self.totals.decisions += count
                self.totals.best_q += best_q
                return chosen
            self._acts.clear()
        q = greedy.q_values(obs, mask, greedy.adapter.noisy, state)
        if not actions.branches:
            return self._choose(q, mask, step, agent.hold_steps, held)
        mask = np.ones(q.shape, bool) if mask is None else mask  # padding is never legal
        tables = zip(actions.tables(q, -np.inf), actions.tables(mask, False))
        return actions.joined([self._choose(*table, step, 1, held) for table in tables])

    def _bind(self, obs: np.ndarray) -> Bound | None:
        """The guards, the network and epsilon-greedy in one call, for so many observations."""
        if self._backend is None:
            return None
        count, size = obs.shape
        with self._backend.lock:
            call = self._backend.native_forward(((_padded(count), size), obs.dtype))
        if call is None:
            return None
        like = obs, _NO_MASKS, 0.0, 1, self.held, np.empty(0, np.int64)
        act = self._acts[count] = Bound(acting_kernels.act, *call[:-1], *self._stream, like=like)
        vars(act)["owner"] = call.owner
        return act

    def _choose(self, q: np.ndarray, mask: Any, step: int, hold: int, held: Any) -> np.ndarray:
        rule = self.agent.exploration
        if self.own_rule:
            chosen, best_q = choose_each(rule, q, mask, step, self.rng)
        else:
            chosen, epsilon = np.empty(len(q), np.int64), float(rule.epsilon(step))
            q = np.ascontiguousarray(q, np.float32)
            best_q = acting_kernels.epsilon_greedy(q, epsilon, hold, held, *self._stream, chosen)
        self.totals.decisions += len(chosen)
        self.totals.best_q += best_q
        return chosen

    @cached_property
    def _stream(self) -> tuple[Any, int]:
        addresses = self.rng.bit_generator.ctypes
        return ctypes.cast(addresses.next_double, ctypes.c_void_p).value, addresses.state_address

    def __getstate__(self) -> dict[str, Any]:
        """A copy has a stream of its own."""
        return {name: value for name, value in vars(self).items() if name != "_stream"}

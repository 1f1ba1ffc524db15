"""From a batch of observations to actions: for training, evaluation, actors and export alike."""

from typing import Any

import gymnasium
import numpy as np

from parl_dqn.agents.adapter import Adapter
from parl_dqn.agents.back_reference import BackReference
from parl_dqn.agents.compatibility import encoder_for, require_fit, settle_input_scale
from parl_dqn.agents.exploration import choose_all, random_actions, require_legal_action
from parl_dqn.agents.history import Totals
from parl_dqn.algorithms.dqn import join_agent, set_branches
from parl_dqn.env.actions import actions_of
from parl_dqn.models.inputs import Shapes


class Policy:
    """An algorithm's greedy policy for those spaces, which its model must fit.

    It takes encoded observations [N, ...] and masks [N, A] or None, and gives actions from 0.
    A recurrent model's states [N, size] are moved on in place; without them, they are zeros.
    """

    def __init__(self, alg: Any, observations: gymnasium.Space, actions: gymnasium.Space) -> None:
        self.actions = actions_of(actions)
        if self.actions.branches:
            set_branches(alg, self.actions.branches)
        self.alg, self.adapter = alg, Adapter(alg)
        self.encoder = encoder_for(alg.model, observations)
        from_env = None if self.encoder.axes else observations.shape
        join_agent(alg, Shapes(from_env, self.encoder.shape))
        settle_input_scale(alg, observations)
        require_fit(self.adapter, self.encoder, self.actions)

    def __call__(self, obs: np.ndarray, mask: np.ndarray | None, state: Any = None) -> np.ndarray:
        return self.actions.best(self.q_values(obs, mask, state=state))

    def q_values(
        self, obs: np.ndarray, mask: Any = None, noisy: bool = False, state: Any = None
    ) -> np.ndarray:
        """[N, A], with -inf for illegal actions."""
        count, adapter, given = len(obs), self.adapter, state
        # The backend keeps buffers for a few batch sizes, and N varies as episodes end.
        if count > 8 and (spare := -count % (1 << count.bit_length() - 3)):
            obs = np.concatenate([obs, obs[:spare]])
            state = None if state is None else np.concatenate([state, state[:spare]])
        with adapter.lock:
            q = adapter.noisy_q_values(obs, state) if noisy else adapter.q_values(obs, state)
        if state is not given:
            given[:] = state[:count]
        q = q if len(obs) == count else q[:count]
        if mask is None:
            return q
        require_legal_action(self.actions, mask)
        return np.where(mask, q, -np.inf)


class ExploringPolicy:
    """At random in the warm-up, and then by a rule.

    `owner` has `steps`, `warmup_steps` and `exploration`, which may change at any time.
    """

    owner = BackReference()

    def __init__(self, greedy: Policy, owner: Any, seed: Any) -> None:
        self.greedy, self.owner = greedy, owner
        self.rng, self.totals = np.random.default_rng(seed), Totals()
        self.warms_up_at_random = True  # not with weights that have learnt already

    def __call__(self, obs: np.ndarray, mask: np.ndarray | None, state: Any = None) -> np.ndarray:
        greedy, step = self.greedy, self.owner.steps - self.owner.warmup_steps
        actions = greedy.actions
        if step < 0 and self.warms_up_at_random:
            if state is not None:
                greedy.q_values(obs, state=state)
            return random_actions(len(obs), actions, mask, self.rng)
        q = greedy.q_values(obs, mask, greedy.adapter.noisy, state)
        if not actions.branches:
            return self._choose(q, mask, step)
        mask = np.ones(q.shape, bool) if mask is None else mask  # padding is never legal
        tables = zip(actions.tables(q, -np.inf), actions.tables(mask, False))
        return actions.joined([self._choose(*table, step) for table in tables])

    def _choose(self, q: np.ndarray, mask: np.ndarray | None, step: int) -> np.ndarray:
        chosen, best_q = choose_all(self.owner.exploration, q, mask, max(step, 0), self.rng)
        self.totals.decisions += len(chosen)
        self.totals.best_q += best_q
        return chosen

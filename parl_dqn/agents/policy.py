"""From a batch of observations to actions: for training, evaluation, actors and export alike."""

from typing import Any

import gymnasium
import numpy as np

from parl_dqn.agents.adapter import Adapter
from parl_dqn.agents.compatibility import encoder_for, require_fit, settle_input_scale
from parl_dqn.agents.exploration import choose_all, random_actions, require_legal_action
from parl_dqn.agents.history import Totals
from parl_dqn.env.actions import Actions


class Policy:
    """An algorithm's greedy policy for those spaces, which its model must fit.

    It takes encoded observations [N, ...] and masks [N, A] or None, and gives actions from 0.
    """

    def __init__(self, alg: Any, observations: gymnasium.Space, actions: gymnasium.Space) -> None:
        self.actions = Actions(actions)
        self.alg, self.adapter = alg, Adapter(alg)
        self.encoder = encoder_for(alg.model, observations)
        settle_input_scale(alg, observations)
        require_fit(self.adapter, self.encoder, self.actions.count)

    def __call__(self, obs: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        return self.q_values(obs, mask).argmax(1)

    def q_values(self, obs: np.ndarray, mask: Any = None, noisy: bool = False) -> np.ndarray:
        """[N, A], with -inf for illegal actions."""
        count = len(obs)
        # The backend keeps buffers for a few batch sizes, and N varies as episodes end.
        if count > 8 and (spare := -count % (1 << count.bit_length() - 3)):
            obs = np.concatenate([obs, obs[:spare]])
        with self.adapter.lock:
            q = self.adapter.noisy_q_values(obs) if noisy else self.adapter.q_values(obs)
        q = q if len(obs) == count else q[:count]
        if mask is None:
            return q
        require_legal_action(mask)
        return np.where(mask, q, -np.inf)


class ExploringPolicy:
    """At random in the warm-up, and then by a rule.

    `owner` has `steps`, `warmup_steps` and `exploration`, which may change at any time.
    """

    def __init__(self, greedy: Policy, owner: Any, seed: Any) -> None:
        self.greedy, self.owner = greedy, owner
        self.rng, self.totals = np.random.default_rng(seed), Totals()
        self.warms_up_at_random = True  # not with weights that have learnt already

    def __call__(self, obs: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        greedy, step = self.greedy, self.owner.steps - self.owner.warmup_steps
        if step < 0 and self.warms_up_at_random:
            return random_actions(len(obs), greedy.actions.count, mask, self.rng)
        q = greedy.q_values(obs, mask, greedy.adapter.noisy)
        actions, best_q = choose_all(self.owner.exploration, q, mask, max(step, 0), self.rng)
        self.totals.decisions += len(actions)
        self.totals.best_q += best_q
        return actions

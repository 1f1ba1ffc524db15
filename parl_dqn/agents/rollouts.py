"""The learner of PQN. Its memory holds only the latest rollout, and each is learnt from once."""

from itertools import pairwise
from typing import Any

import numpy as np

from parl_dqn._common.errors import InputError
from parl_dqn.agents.learner import Learner, Size, steps_until_multiple
from parl_dqn.algorithms.batch import for_hooks
from parl_dqn.datasets.reading import Dataset
from parl_dqn.memory import ReplayMemory, Sampler
from parl_dqn.memory.record import Rows
from parl_dqn.memory.windows import lambda_returns
from parl_dqn.settings.schema import Settings

_SHUFFLING = 4  # a random stream of the agent's seed
_NO_REPLAY = "PQN learns from rollouts, so it takes no memory or n_step"


class RolloutLearner(Learner):
    keeps_every_step, follows_rewards = True, False

    @staticmethod
    def require_usable(settings: Settings) -> None:
        if settings.actors:
            raise InputError("PQN learns from its own latest steps; give it num_envs, not actors")

    @staticmethod
    def updates_in(steps: int, settings: Settings, envs: int) -> int:
        return steps // (envs * settings.rollout_steps) * settings.epochs * settings.minibatches

    @staticmethod
    def size_of_update(settings: Settings, alg: Any) -> Size:
        steps, remedy = settings.num_envs * alg.rollout_steps, "num_envs or rollout_steps"
        stored = 3 * steps  # in the memory, as a window, and shuffled
        return Size(f"a rollout of {steps:,} steps", steps / alg.minibatches, stored, remedy)

    def memory_for(self, given: Any, size: int, sampler: Sampler | None, envs: int) -> ReplayMemory:
        alg = self.agent.alg
        if self.adapter.state_size:
            raise InputError("a model with a state needs sequence replay, and PQN has no replay")
        if given is not None or sampler is not None or self.agent.n_step > 1:
            raise InputError(_NO_REPLAY)
        if (size := envs * alg.rollout_steps) < alg.minibatches:
            raise InputError(
                f"a rollout has {size} steps (num_envs times rollout_steps), too few for "
                f"{alg.minibatches} minibatches"
            )
        return ReplayMemory(size)

    def keep_for_good(self, dataset: Dataset) -> None:
        raise InputError("PQN learns from its own latest steps, so it takes no dataset")

    def steps_until_update(self, agent: Any) -> int:
        return steps_until_multiple(agent, agent.memory.max_size)

    def updates_due(self, agent: Any) -> int:
        return agent.steps % agent.memory.max_size == 0 and agent.steps >= agent.warmup_steps

    def update(self, agent: Any) -> float:
        """All the epochs of a rollout. It returns their mean loss."""
        alg, size, losses = agent.alg, len(agent.memory), []
        if not size or agent.n_step > 1:
            raise InputError(_NO_REPLAY if size else "there is no rollout to learn from yet")
        edges = np.linspace(0, size, min(alg.minibatches, size) + 1, dtype=int).tolist()
        rng = np.random.default_rng([agent.seed, _SHUFFLING, self.totals.updates])
        with self.adapter.lock:
            rollout = self._with_returns(agent)
            for _ in range(alg.epochs):
                order = rng.permutation(size)
                rollout = {name: column.take(order, 0) for name, column in rollout.items()}
                for start, stop in pairwise(edges):
                    minibatch = {name: column[start:stop] for name, column in rollout.items()}
                    losses.append(alg.learn_rows(minibatch))
                    self.count_update(losses[-1])
        return float(np.mean(losses))

    def _with_returns(self, agent: Any) -> Rows:
        """`reward` is the λ-return, and there is no `discount`."""
        alg, ring = agent.alg, agent.memory.step_ring
        agent.memory.set_window(1, self.adapter.gamma())
        rows = for_hooks(agent.memory.windows_at(np.arange(ring.first, ring.end)))
        rows["weight"] = np.ones(len(ring.ids), np.float32)
        self.scales.fit(agent, self.totals.updates)
        self.scales.scale_rewards(agent.memory, rows)
        targets, rewards = alg.targets_and_rewards(rows)
        rows["reward"] = lambda_returns(
            ring, targets, rewards, rows.pop("discount"), float(alg.q_lambda)
        )
        return rows

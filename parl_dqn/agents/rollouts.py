"""The learner of PQN. Its memory holds only the latest rollout, and each is learnt from once."""

from itertools import pairwise
from typing import Any

import numpy as np

from parl_dqn._common.arrays import require_like
from parl_dqn._common.errors import InputError
from parl_dqn.agents.learner import Learner
from parl_dqn.algorithms.batch import Arrays, trusted_arrays
from parl_dqn.memory.replay import sample_ids, store, stored_ids
from parl_dqn.memory.transitions import Transitions

_SHUFFLING = 4  # a random stream of the agent's seed


def rollout_size(alg: Any, envs: int) -> int:
    size = envs * alg.rollout_steps
    if size < alg.minibatches:
        raise InputError(
            f"a rollout has {size} steps (num_envs times rollout_steps), too few for "
            f"{alg.minibatches} minibatches"
        )
    return size


class RolloutLearner(Learner):
    def __init__(self, agent: Any, *args: Any) -> None:
        super().__init__(agent, *args)
        # By slot of the memory: the step's environment, and its number within its episode.
        self._places = np.zeros((2, agent.memory.max_size), np.int64)

    def steps_until_update(self) -> int:
        return self.steps_until_multiple(self.agent.memory.max_size)

    def consume(self, rows: Transitions) -> bool:
        agent, memory = self.agent, self.agent.memory
        slots = (stored_ids(memory).stop + np.arange(len(rows.action))) % memory.max_size
        self._places[:, slots] = rows.env, rows.length
        store(memory, self.as_learnt(rows))
        if due := self.is_due(memory.max_size):
            agent.learn()
        return due

    def learn_once(self) -> float:
        """All the epochs of a rollout. It returns their mean loss."""
        memory, alg = self.agent.memory, self.agent.alg
        if not memory:
            raise InputError("there is no rollout to learn from yet")
        self.adapt_inputs()
        rollout, size, losses = self._with_returns(), len(memory), []
        edges = np.linspace(0, size, min(alg.minibatches, size) + 1, dtype=int).tolist()
        rng = np.random.default_rng([self.agent.seed, _SHUFFLING, self.totals.updates])
        for _ in range(alg.epochs):
            rollout = rollout.shuffled(rng.permutation(size))
            for start, stop in pairwise(edges):
                losses.append(alg.learn_returns(rollout.select(slice(start, stop))))
                self.count_update(losses[-1])
        return float(np.mean(losses))

    def _with_returns(self) -> Arrays:
        memory, alg = self.agent.memory, self.agent.alg
        ids = np.arange(stored_ids(memory).start, stored_ids(memory).stop)
        sample = self.scaled(sample_ids(memory, ids))
        steps = trusted_arrays(*sample[:7], sample.next_mask, alg.gamma, self.opponent_next(sample))
        following = _following(*self._places[:, ids % memory.max_size])
        return steps._replace(reward=alg.lambda_returns(steps, following), discount=None)

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "places": self._places.copy()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        require_like("its rollout", state["places"], self._places.shape, self._places.dtype)
        super().load_state_dict(state)
        self._places = np.array(state["places"])


def _following(env: np.ndarray, length: np.ndarray) -> np.ndarray:
    """For each step, the row of the next one in its episode, or -1."""
    order, following = np.argsort(env, kind="stable"), np.full(len(env), -1)
    goes_on = (np.diff(env[order]) == 0) & (np.diff(length[order]) == 1)
    following[order[:-1][goes_on]] = order[1:][goes_on]
    return following

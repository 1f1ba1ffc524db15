"""An actor's work: it explores, sums n-step returns and rates them, and never learns."""

from collections.abc import Callable
from typing import Any

import numpy as np

from parl_dqn.agents.algorithm_state import load_values
from parl_dqn.agents.dqn_agent import DQNAgent
from parl_dqn.agents.history import Totals
from parl_dqn.distributed.frame_stream import FrameSender, Layout
from parl_dqn.distributed.shipment import Shipment
from parl_dqn.memory.replay import Sample
from parl_dqn.runs.factory import assemble
from parl_dqn.settings.schema import Settings

_EPSILON_SPREAD = 7  # alpha in Horgan et al. (2018)


def actor_epsilon(largest: float, index: int, count: int) -> float:
    return largest ** (1 + _EPSILON_SPREAD * index / max(count - 1, 1))


def acting_agent(settings: Settings, index: int, seed: int) -> "ActingAgent":
    changes = {
        "seed": seed,
        "epsilon_end": actor_epsilon(settings.epsilon_end, index, settings.actors),
        "memory_size": 1,
        "device": "cpu",
        "threads": 1,
    }
    return assemble(ActingAgent, settings.model_copy(update=changes))


class _Outbox:
    """In place of the replay memory."""

    def __init__(self) -> None:
        self.rows: list[tuple[Any, ...]] = []
        self.episodes: dict[int, tuple[float, int]] = {}

    def append(self, *row: Any, steps: int, next_mask: np.ndarray | None) -> None:
        self.rows.append((*row, steps, next_mask))

    def take(self, count: int) -> tuple[list[tuple[Any, ...]], dict[int, tuple[float, int]]]:
        rows, episodes = self.rows[:count], self.episodes
        self.rows = self.rows[count:]
        self.episodes = {row - count: end for row, end in episodes.items() if row >= count}
        return rows, {row: end for row, end in episodes.items() if row < count}


class ActingAgent(DQNAgent):
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        layout = Layout.of(self.memory._storage)
        # A frame is last named a stack and an n-step span after it was first, in any lane.
        window = 2 * len(self._collector.lanes) * (self.n_step + layout.history + 1)
        self._sender = FrameSender(layout, window)
        self._prioritized = self.memory.sampler.prioritized
        self._outbox = _Outbox()
        self.memory = self._outbox  # type: ignore[assignment]

    def adopt(self, publication: dict[str, Any]) -> None:
        """The published network also stands in for the target one, as in the paper."""
        load_values(self.alg, publication)
        if self._prioritized and hasattr(self.alg, "sync_target"):
            self.alg.sync_target()

    def collect(
        self, learner_steps: int, cancelled: Callable[[], bool] = lambda: False
    ) -> Shipment:
        """The warm-up and epsilon go by the learner's count of steps."""
        self.steps, self._totals, count = learner_steps, Totals(), self.settings.actor_batch
        with self._driver.left_alone_by(self, self.exploration):
            while len(self._outbox.rows) < count:
                if cancelled():  # a slow simulator could not finish the batch and still be closed
                    raise InterruptedError("the order was cancelled")
                self._take_step(self._explore)
        rows, episodes = self._outbox.take(count)
        sample = self._as_sample(rows)
        pairs = np.stack([sample.obs, sample.next_obs], 1).reshape(-1, *self._encode.shape)
        return Shipment(
            self._sender.pack(pairs),
            sample.action.astype(np.int32),
            sample.reward,
            sample.terminal,
            sample.steps.astype(np.int32),
            sample.next_mask,
            self._driver.first_priorities(sample) if self._prioritized else None,
            episodes,
            self._totals.decisions,
            self._totals.best_q,
        )

    def _as_sample(self, rows: list[tuple[Any, ...]]) -> Sample:
        obs, action, reward, next_obs, terminal, steps, masks = zip(*rows)
        mask, all_legal = None, np.ones(self._action_count, bool)
        if any(given is not None for given in masks):
            mask = np.stack([all_legal if given is None else given for given in masks])
        return Sample(
            np.stack(obs),
            np.array(action, np.int64),
            np.array(reward, np.float32),
            np.stack(next_obs),
            np.array(terminal, bool),
            np.array(steps, np.int64),
            np.ones(len(rows), np.float32),
            np.arange(len(rows)),
            mask,
        )

    def _end_episode(self, score: float, length: int) -> None:
        self._outbox.episodes[len(self._outbox.rows) - 1] = score, length

    def _learn_if_due(self) -> None:
        pass

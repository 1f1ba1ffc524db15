"""The learner of a model with a state: R2D2's sequence replay (Kapturowski et al., 2019)."""

from typing import Any

import numpy as np

from parl_dqn._common.errors import InputError
from parl_dqn.agents.feedback import feedback_for
from parl_dqn.agents.learner import ReplayLearner, Size, batch_size_for
from parl_dqn.agents.policy import ExploringPolicy
from parl_dqn.datasets.reading import Dataset
from parl_dqn.memory import ReplayMemory
from parl_dqn.memory.windows import sequence_window
from parl_dqn.settings.schema import Settings
from parl_dqn.sources.source import Source

_LANES = 32  # parts of a dataset that the model goes through side by side
_OFFSETS = 5  # a random stream of the agent's seed
_UNTOLD = 0.125  # the share of sequences without rewards, so that it can also act without them
_SHARE_OF_LARGEST = 0.9  # in a sequence's priority; the rest is its mean error


class SequenceLearner(ReplayLearner):
    """`batch_size` counts sequences. Each lies at random around a step that the sampler drew."""

    def __init__(
        self, agent: Any, policy: ExploringPolicy, source: Source, options: Settings, seed: Any
    ) -> None:
        super().__init__(agent, policy, source, options, seed)
        self._length, self._burn_in = options.sequence_length, options.burn_in
        self.adapter.require_sequences()

    @staticmethod
    def size_of_update(settings: Settings, alg: Any) -> Size:
        size = batch_size_for(settings.batch_size, alg.model)
        rows = size * (settings.sequence_length + settings.burn_in + (settings.n_step or 1))
        remedy = "batch_size, sequence_length or burn_in"
        return Size(f"a batch of {size:,}", rows, 0, remedy)

    def prepare_memory(self, memory: ReplayMemory) -> None:
        size = self.adapter.state_size * (self.task.agents or 1 + self.task.is_game)
        for name, shape in (("previous", ()), ("state", (size,))):
            if name not in memory.step_ring.columns:
                memory.add_column(name, shape)

    def keep_for_good(self, dataset: Dataset) -> None:
        super().keep_for_good(dataset)
        ring = self.agent.memory.step_ring
        next, previous, terminal = (
            ring.columns[n][: ring.pinned] for n in ("next", "previous", "terminal")
        )
        # Not only if all are alone: in shuffled data, a few rows follow each other by chance.
        if 2 * ((next < 0) & (previous < 0) & ~terminal).sum() > (~terminal).sum():
            raise InputError(
                "most rows of the dataset do not go on from the one before, so a recurrent model "
                "has no sequence to learn from; put each episode's steps in order"
            )

    def _refresh_logged_states(self, memory: ReplayMemory) -> None:
        """Logged steps came without states, so the model goes through their episodes."""
        ring = memory.step_ring
        size, states = ring.pinned, ring.columns["state"]
        is_start, state = (
            ring.columns["previous"][:size] < 0,
            np.zeros_like(states, shape=(_LANES, states.shape[1])),
        )
        (starts,) = is_start.nonzero()
        firsts = starts[starts.searchsorted(np.arange(_LANES) * size // _LANES, "right") - 1]
        lasts = np.append(firsts[1:], size)
        for time in range((lasts - firsts).max()):
            slots = np.minimum(firsts + time, size - 1)
            state[is_start[slots]], going = 0, firsts + time < lasts
            states[slots[going]] = state[going]
            self.adapter.q_values(memory.windows_at(ring.ids_at(slots))["obs"], state)
            state += self._feedback_at(memory, slots)

    def _feedback_at(self, memory: ReplayMemory, slots: np.ndarray) -> Any:
        columns = memory.step_ring.columns
        return feedback_for(self.adapter.alg, columns["action"][slots], columns["reward"][slots])

    def learn_from(self, agent: Any, memory: ReplayMemory) -> tuple[Any, Any, Any]:
        ring, (ids, weight) = memory.step_ring, self._draw(agent, memory)
        self.scales.fit(agent, self.totals.updates)
        if ring.pinned and self.totals.updates % max(100, ring.pinned // 100) == 0:
            self._refresh_logged_states(memory)
        rng = np.random.default_rng([agent.seed, _OFFSETS, self.totals.updates])
        offsets, sizes = rng.integers(self._length, size=len(ids)), (self._length, self._burn_in)
        with memory.ring_lock:
            rows, real, slots = sequence_window(
                ring, ids, offsets, *sizes, agent.n_step, self.adapter.gamma()
            )
            if np.ndim(told := self._feedback_at(memory, slots)):
                told[: self._burn_in] *= rows.get("begun", 1)
                rows["told"] = told * (rng.random((len(ids), 1)) >= _UNTOLD)
        # A sequence's weights add up to its length times its own.
        rows["weight"] = (real * (weight * self._length / real.sum(0))).astype(np.float32).ravel()
        loss = self.learn_window(agent, rows)
        errors = self.priorities(rows).reshape(real.shape) * real
        mean = errors.sum(0) / real.sum(0)
        return ids, loss, _SHARE_OF_LARGEST * errors.max(0) + (1 - _SHARE_OF_LARGEST) * mean

    def _draw(self, agent: Any, memory: ReplayMemory) -> tuple[np.ndarray, np.ndarray]:
        """Sequences are read from the memory, so of a sample only the ids and the weights count."""
        if not self.overrides.memory_sample:
            with memory.ring_lock:
                return memory.draw_ids(agent.batch_size)
        rows, ids = self.draw_by_override(agent, memory)
        stored = memory.windows_at(ids := np.asarray(ids, np.int64), agent.n_step)
        if not all(np.array_equal(rows[name], column) for name, column in stored.items()):
            raise InputError(
                f"{type(memory).__name__}.sample changes the steps that it draws, but a recurrent "
                "model learns from the stored sequences around them; change them in a wrapper"
            )
        return ids, rows["weight"]

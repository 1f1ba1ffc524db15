"""The learner of a model with a state, which replays sequences (Kapturowski et al., 2019)."""

from typing import Any

import numpy as np

from parl_dqn._common.errors import InputError, whole_number
from parl_dqn._common.ownership import is_own
from parl_dqn.agents.learner import ReplayLearner
from parl_dqn.algorithms.batch import trusted_arrays
from parl_dqn.memory.n_step import NStepReturns
from parl_dqn.memory.replay import Sample, extra_column, is_pinned, sample_ids, sample_slots
from parl_dqn.memory.sequences import Ends, sequences_around, store_linked
from parl_dqn.memory.transitions import Transitions

_LANES = 32  # parts of a dataset that the model goes through side by side
_OFFSETS = 5  # a random stream of the agent's seed
_SHARE_OF_LARGEST = 0.9  # in a sequence's priority; the rest is its mean error


class SequenceLearner(ReplayLearner):
    """`batch_size` counts sequences. Each lies at random around a step that the sampler drew."""

    def __init__(self, agent: Any, *args: Any, sequence_length: int, burn_in: int) -> None:
        super().__init__(agent, *args)
        self._length = whole_number("sequence_length", sequence_length, most=2**12)
        self._burn_in = whole_number("burn_in", burn_in, 0, 2**12)
        self._ends: Ends = {}
        self._logged, self._logged_starts = 0, np.zeros(0, np.int64)
        self.adapter.require_sequences()
        extra_column(agent.memory, "state", np.zeros(self.adapter.state_size, np.float32))

    def new_returns(self, envs: int) -> NStepReturns:
        return NStepReturns(1, envs)  # rewards are summed when they are replayed

    def keep(self, rows: Transitions) -> None:
        store_linked(self.agent.memory, rows, self._ends)

    def keep_for_good(self, logged: Transitions) -> None:
        # Not only if all are alone: in shuffled data, a few rows follow each other by chance.
        alone = (logged.length == 1) & logged.ended & ~logged.terminal
        if 2 * alone.sum() > (~logged.terminal).sum():
            raise InputError(
                "most rows of the dataset do not go on from the one before, so a recurrent model "
                "has no sequence to learn from; put each episode's steps in order"
            )
        super().keep_for_good(logged)
        self._ends, (self._logged_starts,) = {}, (logged.length == 1).nonzero()
        self._logged = len(logged.length)

    def _refresh_logged_states(self) -> None:
        """Logged steps came without states, so the model goes through their episodes."""
        memory, size, starts = self.agent.memory, self._logged, self._logged_starts
        states, state = (
            extra_column(memory, "state"),
            np.zeros((_LANES, self.adapter.state_size), np.float32),
        )
        firsts = starts[starts.searchsorted(np.arange(_LANES) * size // _LANES, "right") - 1]
        lasts = np.append(firsts[1:], size)
        is_start = np.isin(np.arange(size), starts)
        for time in range((lasts - firsts).max()):
            slots = np.minimum(firsts + time, size - 1)
            state[is_start[slots]], going = 0, firsts + time < lasts
            states[slots[going]] = state[going]
            self.adapter.q_values(sample_slots(memory, slots).obs, state)

    def learn_from(self, drawn: Sample) -> tuple[Any, Any]:
        agent, gamma = self.agent, float(self.agent.alg.gamma)
        if not is_own(agent.memory.sample):
            _require_as_stored(agent.memory, drawn)
        period = max(100, self._logged // 100)
        if self._logged and is_pinned(agent.memory) and self.totals.updates % period == 0:
            self._refresh_logged_states()
        rng = np.random.default_rng([agent.seed, _OFFSETS, self.totals.updates])
        offsets = rng.integers(self._length, size=len(drawn.ids))
        steps, state, burn_in, begun, next_rows, real = sequences_around(
            agent.memory, drawn, offsets, self._length, self._burn_in, agent.n_step, gamma
        )
        arrays = trusted_arrays(*self.scaled(steps)[:7], steps.next_mask, gamma)
        arrays = arrays._replace(state=state, burn_in=burn_in, begun=begun, next_rows=next_rows)
        loss = self.adapter.learn_arrays(arrays)
        errors = np.abs(self.adapter.priorities().reshape(real.shape)) * real
        mean = errors.sum(0) / real.sum(0)
        return loss, _SHARE_OF_LARGEST * errors.max(0) + (1 - _SHARE_OF_LARGEST) * mean

    def state_dict(self) -> dict[str, Any]:
        ends = [(env, *end) for env, end in self._ends.items()]
        return {**super().state_dict(), "ends": np.array(ends, np.int64).reshape(-1, 3)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        ends = {env: (id, length) for env, id, length in state["ends"].astype(np.int64).tolist()}
        super().load_state_dict(state)
        self._ends = ends


def _require_as_stored(memory: Any, drawn: Sample) -> None:
    """Sequences are read from the memory, so of a sample only the ids and the weights count."""
    if not all(map(np.array_equal, drawn[:6], sample_ids(memory, np.asarray(drawn.ids))[:6])):
        raise InputError(
            f"{type(memory).__name__}.sample changes the steps that it draws, but a recurrent "
            "model learns from the stored sequences around them; change them in a wrapper"
        )

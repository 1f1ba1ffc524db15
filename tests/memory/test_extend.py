import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from parl_dqn import InputError, Proportional, RankBased, ReplayMemory, SharedFrames, Uniform


def transitions(rng, count, images=False):
    frames = rng.integers(256, size=(count + 2, 4, 4), dtype=np.uint8)
    stacks = np.stack([frames[:-1], frames[1:]], 1) if images else rng.random((count + 1, 3))
    return {
        "obs": stacks[:-1],
        "action": rng.integers(3, size=count),
        "reward": rng.normal(size=count),
        "next_obs": stacks[1:],
        "terminal": rng.random(count) < 0.3,
        "steps": rng.integers(1, 4, size=count),
        "next_mask": rng.random((count, 3)) < 0.7,
    }


@pytest.mark.parametrize("images", [False, True])
@pytest.mark.parametrize("sampler", [Uniform, Proportional, RankBased])
@given(st.lists(st.integers(0, 45), min_size=1, max_size=4))  # some go twice round the ring
def test_extend_equals_that_many_appends(sampler, images, counts):
    rng = np.random.default_rng(counts)
    batched, singly = (
        ReplayMemory(20, sampler=sampler(), seed=0, storage=SharedFrames(2) if images else None)
        for _ in range(2)
    )
    for count in 3, *counts:
        rows = transitions(rng, count, images)
        batched.extend(**rows)
        for *five, steps, mask in zip(*rows.values()):
            singly.append(*five, steps=steps, next_mask=mask)
        samples, errors = [batched.sample(50), singly.sample(50)], rng.random(50)
        np.testing.assert_equal(*samples)
        for memory in batched, singly:
            memory.update_priorities(samples[0].ids, errors)
        assert len(batched) == len(singly)


def test_lists_columns_and_one_number_of_steps_are_taken():
    memory = ReplayMemory(9)
    memory.extend([[1], [2]], [[0], [1]], [0.5, 1], [[2], [3]], [0, 1], steps=3)
    sample = memory.sample(40)
    assert set(map(tuple, np.column_stack(sample[:6]))) == {
        (1, 0, 0.5, 2, 0, 3),
        (2, 1, 1, 3, 1, 3),
    }


FAULTS = {
    "obs holds a NaN": {"obs": [[0, 0, 0], [0, np.nan, 0]]},
    "a row for each transition": {"next_obs": np.zeros((3, 3))},
    "obs has shape": {"obs": np.zeros((2, 4))},
    "action must be a whole number": {"action": [0, 0.5]},
    "one number for each of 2": {"reward": 1.0},
    "the reward is inf": {"reward": [0, np.inf]},
    "steps must be a whole number": {"steps": [1, 0]},
    "next_mask must have 3 entries": {"next_mask": np.ones((2, 4))},
}


@pytest.mark.parametrize("cause", FAULTS)
def test_one_bad_row_keeps_all_out(cause):
    rng, memory = np.random.default_rng(0), ReplayMemory(3)
    memory.extend(**transitions(rng, 3))
    before = copy.deepcopy(memory.state_dict())
    with pytest.raises(InputError, match=cause):
        memory.extend(**{**transitions(rng, 2), **FAULTS[cause]})
    np.testing.assert_equal(memory.state_dict(), before)

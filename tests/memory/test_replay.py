import copy

import numpy as np
import pytest

from parl_dqn import InputError, Proportional, RankBased, ReplayMemory, SharedFrames, Uniform

GOOD = {"obs": [0, 1], "act": 1, "reward": 2.0, "next_obs": [3, 4], "terminal": False}
BAD = [
    {"obs": [np.nan, 0]},
    {"obs": (np.zeros(2), {})},
    {"next_obs": [np.inf, 0]},
    {"next_obs": [1, 2, 3]},
    {"next_obs": None},
    {"reward": np.nan},
    {"reward": 1e39},
    {"reward": [1, 2]},
    {"act": -1},
    {"act": 0.5},
    {"act": 2**31},
    {"steps": 0},
    {"steps": 2**31},
    {"terminal": np.array([True, False]), "next_mask": [1, 0]},
    {"next_mask": [[1, 0]]},
]


def test_a_transition_comes_back_as_it_went_in():
    memory = ReplayMemory(3)
    memory.append([0, 1], np.int64(2), np.float32(3), [4, 5], 1, steps=6, next_mask=[1, 0, 1])
    sample = memory.sample(1)
    assert [field.tolist() for field in sample[:6]] == [[[0, 1]], [2], [3], [[4, 5]], [True], [6]]
    assert sample.next_mask.tolist() == [[True, False, True]]
    np.testing.assert_equal(memory.sample_batch(1), sample[:5])


def test_a_row_without_a_mask_does_not_inherit_its_slots_last():
    memory = ReplayMemory(1)
    memory.append(**GOOD, next_mask=[1, 0])
    memory.append(**GOOD)
    assert memory.sample(1).next_mask.all()


@pytest.mark.parametrize("fault", BAD, ids=str)
@pytest.mark.parametrize("stored", [0, 1])
def test_a_bad_transition_changes_nothing(fault, stored):
    memory = ReplayMemory(1, sampler=Proportional())
    if stored:
        memory.append([5, 6], 0, 7.0, [8, 9], True)
    before = copy.deepcopy(memory.state_dict())
    with pytest.raises(InputError):
        memory.append(**{**GOOD, **fault})
    np.testing.assert_equal(memory.state_dict(), before)


@pytest.mark.parametrize(("kept", "given"), [(np.uint8, np.float32), (np.float32, np.uint8)])
def test_images_are_not_cast_between_uint8_and_float(kept, given):
    memory, image = ReplayMemory(2, (1, 4, 4), obs_dtype=kept), np.ones((1, 4, 4), given)
    with pytest.raises(InputError, match="the memory holds"):
        memory.append(image, 0, 0.0, image, False)


def test_a_memory_larger_than_the_machine_is_refused_with_its_size():
    gib = 10**9 * (2 * 4 * 84 * 84 + 17) / 2**30
    with pytest.raises(InputError, match=f"{gib:,.1f} GiB"):
        ReplayMemory(10**9, (4, 84, 84))


def test_an_empty_memory_has_no_sample():
    with pytest.raises(InputError, match="empty"):
        ReplayMemory(3, 2).sample(1)


def image_memory(sampler, count):
    memory = ReplayMemory(
        6, (2, 3, 3), sampler=sampler(), storage=SharedFrames(2), obs_dtype=np.uint8, seed=count
    )
    for id in range(count):
        frames = np.arange(id, id + 3, dtype=np.uint8).repeat(9).reshape(3, 3, 3)
        memory.append(frames[:2], id, 0.0, frames[1:], False)
        memory.update_priorities([id], [1 / (id + 1)])
    return memory


@pytest.mark.parametrize("sampler", [Uniform, Proportional, RankBased])
@pytest.mark.parametrize(("saved", "present"), [(0, 9), (3, 9), (9, 3)])
def test_a_loaded_state_replaces_whatever_was_there(sampler, saved, present):
    source, target = image_memory(sampler, saved), image_memory(sampler, present)
    target.load_state_dict(source.state_dict())
    for memory in (source, target):
        memory.append(np.ones((2, 3, 3), np.uint8), 0, 0.0, np.zeros((2, 3, 3), np.uint8), True)
    np.testing.assert_equal(tuple(target.sample(50)), tuple(source.sample(50)))


@pytest.mark.parametrize(
    ("sampler", "path", "value"),
    [
        (Uniform, ["first"], 0),
        (Uniform, ["first"], 10),
        (Uniform, ["end"], 2**70),
        (Uniform, ["kind", "max_size"], 7),
        (Uniform, ["columns", "reward"], np.zeros(7, np.float32)),
        (Uniform, ["columns", "next"], np.full(6, 6, np.int32)),
        (Uniform, ["storage", "written"], -1),
        (Uniform, ["storage", "positions"], np.full((6, 4), 10**9)),
        (Uniform, ["storage", "positions"], np.full((6, 4), -1)),
        (Uniform, ["storage", "recent_hashes"], np.zeros(0, np.uint32)),
        (Proportional, ["sampler", "priorities"], np.ones(7)),
        (Proportional, ["sampler", "priorities"], np.full(6, np.nan)),
        (RankBased, ["sampler", "ids"], np.arange(10_000)),
        (RankBased, ["sampler", "errors"], np.full(6, np.nan)),
    ],
)
def test_a_state_with_wrong_indices_is_refused_whole(sampler, path, value):
    state = part = copy.deepcopy(image_memory(sampler, 9).state_dict())
    for key in path[:-1]:
        part = part[key]
    part[path[-1]] = value
    memory = image_memory(sampler, 4)
    with pytest.raises(InputError):
        memory.load_state_dict(state)
    np.testing.assert_equal(memory.state_dict(), image_memory(sampler, 4).state_dict())

import tracemalloc
from collections import deque

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from parl_dqn import InputError, Proportional, RankBased, ReplayMemory, SharedFrames, Uniform
from parl_dqn.state.archive import read_archive, write_archive

SAMPLERS = [Uniform, Proportional, RankBased]


def stacks(frames, history, padding="repeat"):
    """What an agent sees at each frame of one episode."""
    recent = deque([frames[0] * (padding == "repeat")] * history, history)
    seen = []
    for frame in frames:
        recent.append(frame)
        seen.append(np.concatenate(recent))
    return seen


def flat_frames(values):
    return [np.full((1, 84, 84), value, np.uint8) for value in values]


def store_episode(memory, values, n=1):
    seen = stacks(flat_frames(values), 4)
    for t in range(len(seen) - 1):
        memory.append(seen[t], 0, 0.0, seen[min(t + n, len(seen) - 1)], False)


def drawn_pairs(memory):
    sample = memory.sample(200)
    pairs = zip(sample.obs[:, :, 0, 0].tolist(), sample.next_obs[:, :, 0, 0].tolist())
    return {(tuple(obs), tuple(next_obs)) for obs, next_obs in pairs}


def test_the_frame_before_a_truncation_is_not_followed_by_the_next_episode():
    memory = ReplayMemory(8, storage=SharedFrames(4))
    store_episode(memory, [10, 11, 12])
    store_episode(memory, [20, 21])
    assert {(a[-1], b[-1]) for a, b in drawn_pairs(memory)} == {(10, 11), (11, 12), (20, 21)}


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize("n", [1, 3, 20])
def test_stacks_stay_consecutive_across_the_write_position(sampler, n):
    memory = ReplayMemory(8, sampler=sampler(), storage=SharedFrames(4), seed=0)
    store_episode(memory, range(1, 14), n)

    def ending_at(frame):
        return tuple(range(frame - 3, frame + 1))

    assert drawn_pairs(memory) == {(ending_at(t), ending_at(min(t + n, 13))) for t in range(5, 13)}


def test_a_new_episode_holds_no_frame_of_the_last():
    memory = ReplayMemory(8, storage=SharedFrames(4))
    store_episode(memory, [1] * 5)
    store_episode(memory, [2] * 3)
    assert drawn_pairs(memory) == {((1,) * 4,) * 2, ((2,) * 4,) * 2}


def n_step_pairs(rng, history, n, frame_shape, padding):
    """One environment's endless (obs, next_obs). Few pixels are lit, so frames recur by chance."""
    while True:
        frames = np.zeros((rng.integers(2, 15), *frame_shape), np.uint8)
        frames[:, -1, -1, -2:] = rng.integers(rng.choice([2, 256]), size=(len(frames), 2))
        seen = stacks(frames, history, padding)
        for t in range(len(seen) - 1):
            yield seen[t], seen[min(t + n, len(seen) - 1)]


@settings(max_examples=60)
@given(
    capacity=st.sampled_from([1, 5, 40]),
    history=st.integers(1, 4),
    n=st.integers(1, 5),
    envs=st.integers(1, 3),
    window=st.sampled_from([1, 4, 64]),
    frame_shape=st.sampled_from([(1, 2, 3), (3, 4, 5), (1, 50, 60)]),
    padding=st.sampled_from(["repeat", "zero"]),
    data_format=st.sampled_from(["NCHW", "NHWC"]),
    sampler=st.sampled_from(SAMPLERS),
    seed=st.integers(0, 1000),
)
def test_every_row_equals_a_whole_stack_memorys(
    tmp_path_factory,
    capacity,
    history,
    n,
    envs,
    window,
    frame_shape,
    padding,
    data_format,
    sampler,
    seed,
):
    def new_memory():
        storage = SharedFrames(history, data_format, window=window)
        return ReplayMemory(capacity, sampler=sampler(), storage=storage, seed=seed)

    rng, memory, whole = np.random.default_rng(seed), new_memory(), []
    sources = [n_step_pairs(rng, history, n, frame_shape, padding) for _ in range(envs)]
    checkpoint_at, path = rng.integers(150), tmp_path_factory.getbasetemp() / "frames.zip"
    for id in range(150):
        pair = np.array(next(sources[id % envs]))
        whole.append(pair if data_format == "NCHW" else pair.transpose(0, 2, 3, 1))
        try:
            memory.append(whole[id][0], id, 0.0, whole[id][1], False)
        except InputError:  # far too small a window; what it holds must still be right
            assert window < 64 and len(memory) < capacity // 3
        if id == checkpoint_at:
            write_archive(path, "checkpoint", memory.state_dict())
            memory = new_memory()
            memory.load_state_dict(read_archive(path, "checkpoint"))
        if id % 5 == 0:
            sample = memory.sample(2 * len(memory))
            assert id - len(memory) < sample.action.min() and len(memory) <= capacity
            expected = np.array([whole[row] for row in sample.action])
            assert np.array_equal(sample.obs, expected[:, 0])
            assert np.array_equal(sample.next_obs, expected[:, 1])
            memory.update_priorities(sample.ids, rng.random(len(sample.ids)))


def test_different_frames_with_one_hash_stay_apart():
    # The first two pixels weigh 1 and 2 in the hash.
    a, b = np.array([[[[2, 0]]], [[[0, 1]]]], np.uint8)
    memory = ReplayMemory(1, storage=SharedFrames(1))
    memory.append(a, 0, 0.0, b, False)
    assert memory.sample(1).next_obs.ravel().tolist() == [0, 1]


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_full_memory_takes_at_most_7800_bytes_a_transition_and_stays_flat(sampler):
    capacity, rng = 2500, np.random.default_rng(0)
    frames = rng.integers(256, size=(104, 84, 84), dtype=np.uint8)

    def fill(memory, count):
        for step in range(count):
            t = step % 100  # episodes of 100 steps
            memory.append(frames[t : t + 4], 0, 0.0, frames[t + 1 : t + 5], t == 99)

    fill(ReplayMemory(1, sampler=sampler(), storage=SharedFrames(4)), 100)  # loads the kernels
    tracemalloc.start()
    try:
        memory = ReplayMemory(capacity, sampler=sampler(), storage=SharedFrames(4))
        fill(memory, 1)
        at_first = tracemalloc.get_traced_memory()[0]
        fill(memory, capacity + 500)
        at_last = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert len(memory) == capacity
    assert at_last <= 7800 * capacity
    assert at_last == pytest.approx(at_first, rel=0.005)
    assert memory.nbytes == pytest.approx(at_last, rel=0.01)


def test_stacks_that_share_nothing_are_refused():
    memory, rng = ReplayMemory(60, storage=SharedFrames(4)), np.random.default_rng(0)
    with pytest.raises(InputError, match="share few frames"):
        for obs, next_obs in rng.integers(256, size=(30, 2, 4, 84, 84), dtype=np.uint8):
            memory.append(obs, 0, 0.0, next_obs, False)


@pytest.mark.parametrize(("shape", "dtype"), [((3, 8, 8), np.uint8), ((4, 8, 8), np.float32)])
def test_what_is_not_a_stack_of_uint8_frames_is_refused(shape, dtype):
    with pytest.raises(InputError, match="divide into 4 frames"):
        ReplayMemory(8, shape, storage=SharedFrames(4), obs_dtype=dtype)

"""Observations on their way from one storage to another, as from an actor to the learner."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from parl_dqn import SharedFrames
from parl_dqn.memory.storage import Storage


def link(make, rows, shape, dtype):
    ends = make(), make()
    for end in ends:
        end.allocate(rows, shape, np.dtype(dtype))
    return ends


@given(
    history=st.integers(1, 4),
    data_format=st.sampled_from(["NCHW", "NHWC"]),
    window=st.integers(1, 12),
    shades=st.integers(1, 200),
    sizes=st.lists(st.integers(1, 9), min_size=1, max_size=12),
)
def test_stacks_arrive_as_they_left(history, data_format, window, shades, sizes):
    rng, axis = np.random.default_rng(0), 0 if data_format == "NCHW" else 2
    palette = rng.integers(256, size=(shades, 2, 3, 2), dtype=np.uint8)
    shape = np.concatenate([palette[0]] * history, axis).shape
    sender, receiver = link(
        lambda: SharedFrames(history, data_format, window=window), 2 * history * 9, shape, np.uint8
    )
    for size in sizes:
        picks = rng.integers(shades, size=(2, size, history))
        sent = np.array([[np.concatenate(palette[row], axis) for row in side] for side in picks])
        arrived = receiver.receive(sender.send(*sent))
        assert arrived.dtype == np.uint8 and np.array_equal(arrived, sent)


def test_a_frame_is_sent_again_only_after_it_has_left_the_window():
    sender, _ = link(lambda: SharedFrames(1, window=2), 4, (1, 1, 1), np.uint8)
    messages = [[[1, 1], [2, 3]], [[2], [3]], [[1], [3]]]
    sent = [sender.send(*np.array(m, np.uint8)[..., None, None, None]) for m in messages]
    assert [frames.ravel().tolist() for _, frames, _ in sent] == [[1, 2, 3], [], [1]]


def test_one_hot_codes_travel_as_indices():
    sender, receiver = link(lambda: Storage([500]), 3, (500,), np.float32)
    sent = np.eye(500, dtype=np.float32)[[[7, 499, 0], [8, 3, 1]]]
    message = sender.send(*sent)
    assert message.nbytes == 24 and np.array_equal(receiver.receive(message), sent)

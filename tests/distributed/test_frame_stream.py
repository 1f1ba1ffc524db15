import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from parl_dqn.distributed.frame_stream import FrameReceiver, FrameSender, Layout


@given(
    history=st.integers(1, 4),
    axis=st.sampled_from([0, 2]),
    window=st.integers(1, 12),
    shades=st.integers(1, 30),
    sizes=st.lists(st.integers(1, 9), min_size=1, max_size=6),
)
def test_observations_arrive_as_they_left(history, axis, window, shades, sizes):
    rng, layout = np.random.default_rng(0), Layout(history, axis)
    palette = rng.integers(256, size=(shades, 2, 3, 2), dtype=np.uint8)
    sender, receiver = FrameSender(layout, window), FrameReceiver(layout)
    for size in sizes:
        picks = rng.integers(shades, size=(size, history))
        sent = np.stack([np.concatenate(palette[row], axis) for row in picks])
        arrived = receiver.unpack(sender.pack(sent))
        assert arrived.dtype == np.uint8 and np.array_equal(arrived, sent)


def test_a_frame_is_sent_again_only_after_it_has_left_the_window():
    sender = FrameSender(Layout(1, 0), window=2)
    messages = [[1, 2, 1, 3], [2, 3], [1, 3]]
    packed = [sender.pack(np.array(values, np.float32)[:, None]) for values in messages]
    assert [p.frames.ravel().tolist() for p in packed] == [[1, 2, 3], [], [1]]

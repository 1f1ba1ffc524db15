import numpy as np
import pytest
from gymnasium.spaces import (
    Box,
    Dict,
    Discrete,
    MultiBinary,
    MultiDiscrete,
    Sequence,
    Text,
    Tuple,
)

from parl_dqn import InputError
from parl_dqn.env.spaces import ObservationEncoder

A, B = Discrete(2), Box(0, 9, (1,))


@pytest.mark.parametrize(
    ("space", "obs", "expected"),
    [
        (Discrete(3), 1, [0, 1, 0]),
        (Discrete(3, start=-1), np.int64(-1), [1, 0, 0]),
        (Tuple([A, B]), (1, [7]), [0, 1, 7]),
        (Dict([("a", A), ("b", B)]), {"b": [7], "a": 0}, [1, 0, 7]),
        (Dict([("b", B), ("a", A)]), {"a": 0, "b": [7]}, [1, 0, 7]),
        (Dict(x=Tuple([B, Dict(y=A)])), {"x": ([7], {"y": 1})}, [7, 0, 1]),
        (MultiBinary(3), np.array([1, 0, 1], np.int8), [1, 0, 1]),
        (MultiDiscrete([2, 3], start=[0, 5]), [1, 5], [0, 1, 1, 0, 0]),
        (Box(0, 1, (2,), np.float64), np.array([0.5, 0.25]), [0.5, 0.25]),
        (Box(0, 1, (2,), bool), np.array([True, False]), [1, 0]),
        (Box(0, 9, (2, 2)), np.asfortranarray([[1, 2], [3, 4]]), [1, 2, 3, 4]),
        (Box(0, 9, ()), 3.0, [3]),
        (Dict(a=Box(0, 9, (2,), np.uint8)), {"a": np.array([0.5, 300])}, [0.5, 300]),
    ],
    ids=str,
)
def test_observations_become_float32_vectors_one_fixed_way(space, obs, expected):
    encode = ObservationEncoder(space, "vector")
    assert encode(obs).tolist() == expected
    assert (encode(obs).dtype, encode.shape) == (np.float32, (len(expected),))


@pytest.mark.parametrize(
    ("space", "obs"),
    [
        (A, 2),
        (A, -1),
        (A, 0.5),
        (A, np.inf),
        (B, [np.nan]),
        (B, [1, 2]),
        (B, None),
        (Tuple([A, B]), (1,)),
        (Dict(a=A, b=B), {"a": 1}),
        (Dict(a=A, b=B), {"a": 1, "b": [np.inf]}),
        (MultiDiscrete([2, 3]), [2, 0]),
        (MultiBinary(2), np.array([1, np.nan])),
    ],
    ids=str,
)
def test_an_observation_outside_its_space_is_refused(space, obs):
    with pytest.raises(InputError, match="observation"):
        ObservationEncoder(space, "vector")(obs)


def test_the_whole_result_of_a_reset_gets_a_hint():
    with pytest.raises(InputError, match=r"reset\(\) returns \(obs, info\)"):
        ObservationEncoder(B, "vector")((np.zeros(1), {}))


@pytest.mark.parametrize(
    ("space", "form", "remedy"),
    [
        (Text(5), "vector", "wrap the environment"),
        (Tuple([A, Sequence(A)]), "vector", r"obs\[1\] is a Sequence.*FilterObservation"),
        (Box(0, 255, (8, 8, 3), np.uint8), "vector", "use a CNN"),
        (Box(0, 255, (8, 8, 3), np.float32), "image", "DtypeObservation"),
        (B, "image", "use an MLP"),
        (A, "image", "use an MLP"),
    ],
)
def test_a_space_that_does_not_suit_says_what_to_do(space, form, remedy):
    with pytest.raises(InputError, match=remedy):
        ObservationEncoder(space, form)


@pytest.mark.parametrize(
    ("shape", "encoded", "data_format"),
    [
        ((84, 84), (1, 84, 84), "NCHW"),
        ((4, 84, 84), (4, 84, 84), "NCHW"),
        ((3, 30, 40), (3, 30, 40), "NCHW"),
        ((210, 160, 3), (210, 160, 3), "NHWC"),
        ((10, 10, 10), (10, 10, 10), "NHWC"),
        ((2, 30, 40, 3), (6, 30, 40), "NCHW"),
        ((2, 3, 30, 40), (6, 30, 40), "NCHW"),
    ],
)
def test_the_channels_of_an_image_are_found(shape, encoded, data_format):
    encode = ObservationEncoder(Box(0, 255, shape, np.uint8), "image")
    image = encode(np.full(shape, 200, np.uint8))
    assert (image.shape, encode.guess_data_format()) == (encoded, data_format)
    assert image.dtype == np.uint8 and (image == 200).all()  # the model scales, and nothing else


def test_a_stack_of_colour_frames_becomes_planes_in_order():
    stack = np.random.default_rng(0).integers(256, size=(2, 5, 6, 3), dtype=np.uint8)
    planes = [frame[:, :, colour] for frame in stack for colour in range(3)]
    encode = ObservationEncoder(Box(0, 255, stack.shape, np.uint8), "image")
    np.testing.assert_array_equal(encode(stack), planes)


def test_floats_are_never_cast_to_uint8():
    with pytest.raises(InputError, match="float"):
        ObservationEncoder(Box(0, 255, (4, 4), np.uint8), "image")(np.full((4, 4), 0.5))

"""From an environment's own observations to a network's, one fixed way."""

import math
from functools import reduce
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import iterate

from parl_dqn._common.arrays import require_finite
from parl_dqn._common.errors import InputError

Path = tuple[Any, ...]  # keys and indices, into a Dict or a Tuple


def is_image(space: spaces.Space) -> bool:
    if not isinstance(space, spaces.Box):
        return False
    if len(space.shape) == 2:
        return _is_pixels(space)
    return len(space.shape) in (3, 4) and sorted(space.shape)[-2] >= 3


def is_board(space: Any, history: int = 1) -> bool:
    """A small image, or a grid of whole numbers; not a table of floats or a stack of vectors."""
    if is_image(space):
        return max(space.shape) < 20 and len(space.shape) < 4
    grid = isinstance(space, spaces.Box) and len(space.shape) == 2 and history == 1
    return grid and space.dtype.kind in "biu" and 4 <= min(space.shape) <= max(space.shape) < 20


def declared_scale(space: Any) -> float:
    """What brings an integer image to about 0..1: its largest bound. Other images have 1."""
    largest = max(float(space.high.max()), -float(space.low.min()))
    # The ends of a wide dtype stand for "no bound".
    return largest if space.dtype.kind in "iu" and 1 < largest < 2**24 else 1.0


class ObservationEncoder:
    """Turns an observation into a fresh array of `shape` and `dtype`.

    form "vector": flat float32. Discrete parts are one-hot, and a Dict goes by sorted key.
    form "table": likewise, also where the numbers could be taken for an image.
    form "image": three axes. (H, W) gains a channel; a stack (K, H, W, C) becomes (K * C, H, W).
    form "own": a Box keeps its shape; any other space is a vector.
    """

    def __init__(self, space: spaces.Space, form: str) -> None:
        self.space = space
        self._raw_shape = space.shape or ()
        self.axes: tuple[int, ...] | None = None  # a transpose that comes before the reshape
        self.dtype: np.dtype = np.dtype(np.float32)
        self._as_it_is: tuple[int, ...] | None = None  # the shape, if it needs no change
        self.is_box = isinstance(space, spaces.Box)
        self._leaves = [] if self.is_box else _leaves(space, ())
        self.shape: tuple[int, ...] = (sum(spaces.flatdim(leaf) for _, leaf in self._leaves),)
        if not isinstance(space, spaces.Box):
            if form == "image":
                raise InputError(f"a CNN takes images, not {type(space).__name__}; use an MLP")
            return
        self.shape = space.shape or (1,)
        if form in ("vector", "table"):
            if form == "vector" and is_image(space) and _is_pixels(space):
                raise InputError(f"the observations are uint8 images {space.shape}; use a CNN")
            self.shape = (math.prod(space.shape),)
        elif form == "image":
            self._arrange_channels(space)
        if len(self.shape) > 1 and space.dtype in (np.uint8, bool):
            self.dtype = np.dtype(np.uint8 if space.high.max() > 1 else bool)
        if self.shape == space.shape and self.axes is None:
            self._as_it_is = self.shape

    @property
    def for_model(self) -> "ObservationEncoder":
        """That of what the model gets at a time."""
        return self

    def __call__(self, obs: Any) -> np.ndarray:
        return self._from_box(obs, ()) if self.is_box else self._flatten(obs)

    def borrowed(self, obs: Any) -> np.ndarray:
        """Perhaps `obs` itself, for a caller who copies it at once and checks that it is finite."""
        if type(obs) is np.ndarray and obs.dtype is self.dtype and obs.shape == self._as_it_is:
            return obs if obs.flags.c_contiguous else obs.copy()
        return np.ascontiguousarray(self(obs))

    def batch(self, observations: Any, env: Any) -> np.ndarray:
        """Those of a vector environment, as [N, *shape], and `borrowed`."""
        fits = type(observations) is np.ndarray and observations.dtype is self.dtype
        if fits and observations.shape[1:] == self._as_it_is and len(observations) == env.num_envs:
            return np.ascontiguousarray(observations)
        if self.is_box:
            return np.ascontiguousarray(self._from_box(observations, (env.num_envs,)))
        return np.stack([*map(self._flatten, iterate(env.observation_space, observations))])

    def parts(self) -> list[tuple[Path, int, Any]]:
        """The path, the start in the vector and the space of each part. A Box has none."""
        starts = np.cumsum([0, *(spaces.flatdim(leaf) for _, leaf in self._leaves)]).tolist()
        return [(path, start, leaf) for (path, leaf), start in zip(self._leaves, starts)]

    def part_shapes(self) -> dict[Any, Any]:
        """By key, in the order in which they lie. A Discrete part has the shape of its one-hot."""
        shapes: dict[Any, Any] = {}
        for (*keys, last), leaf in self._leaves:
            is_code = isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete) or not leaf.shape
            inner = reduce(lambda outer, key: outer.setdefault(key, {}), keys, shapes)
            inner[last] = (spaces.flatdim(leaf),) if is_code else leaf.shape
        return shapes

    def images(self) -> list[tuple[int, Any]]:
        """The start and the space of each image in a Dict or a Tuple."""
        return [(start, leaf) for _, start, leaf in self.parts() if is_image(leaf)]

    def guess_data_format(self) -> str:
        """Where an image's channels are: apart from two equal sides, or else on the shorter end."""
        if len(self.space.shape or ()) != 3:
            return "NCHW"
        first, middle, last = self.shape
        if first == middle or middle == last:
            return "NHWC" if first == middle and (last <= 16 or first == last) else "NCHW"
        return "NHWC" if last < first else "NCHW"

    def _arrange_channels(self, space: spaces.Box) -> None:
        if len(space.shape) not in (2, 3, 4):
            raise InputError(f"a CNN takes images, not observations of {space.shape}; use an MLP")
        if space.dtype.kind == "f" and (space.high == 255).all():
            raise InputError(
                f"the images are {space.dtype} from 0 to 255, and floats are not scaled; wrap the "
                "environment in gymnasium.wrappers.DtypeObservation(env, numpy.uint8)"
            )
        if len(space.shape) == 2:
            self.shape = (1, *space.shape)
        elif len(space.shape) == 4:
            self.axes = (0, 3, 1, 2) if space.shape[3] <= space.shape[1] else (0, 1, 2, 3)
            stack, channels, height, width = (space.shape[axis] for axis in self.axes)
            self.shape = (stack * channels, height, width)

    def _from_box(self, obs: Any, leading: tuple[int, ...]) -> np.ndarray:
        if self.dtype.kind != "f" and np.asarray(obs).dtype.kind == "f":
            raise InputError(f"the observation is float, but its space says {self.space.dtype}")
        try:
            array = np.array(obs, self.dtype, order="C")  # a copy: some environments reuse one
        except (TypeError, ValueError, OverflowError):
            raise self._misfit(obs) from None
        if array.shape != (shape := leading + self._raw_shape):
            if [n for n in array.shape if n != 1] != [n for n in shape if n != 1]:
                raise self._misfit(obs)
            array = array.reshape(shape)
        if self.dtype.kind != "f" and getattr(obs, "dtype", None) != self.dtype:
            changed = np.reshape(obs, shape)[np.reshape(obs, shape) != array]
            if len(changed):
                raise InputError(
                    f"the observation holds {changed[0]}, but its space is {self.space}"
                )
        require_finite("the observation", array)
        if self.axes == (0, 3, 1, 2):
            array = np.moveaxis(array, -1, -3)
        return array if self.shape == self._raw_shape else array.reshape(leading + self.shape)

    def _flatten(self, obs: Any) -> np.ndarray:
        out, start = np.zeros(self.shape, np.float32), 0
        try:
            for path, leaf in self._leaves:
                value = obs
                for key in path:
                    value = value[key]
                size = spaces.flatdim(leaf)
                if isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete):
                    out[start + _one_hot_places(leaf, value, path)] = 1
                else:  # not by way of the space's dtype, which could cut off a fraction or a NaN
                    out[start : start + size] = np.asarray(value, np.float32).reshape(size)
                start += size
        except InputError:
            raise
        except (TypeError, ValueError, LookupError, OverflowError):
            raise self._misfit(obs) from None
        require_finite("the observation", out)
        return out

    def _misfit(self, obs: Any) -> InputError:
        got = f"shape {obs.shape}" if isinstance(obs, np.ndarray) else repr(obs)[:80]
        hint = ""
        if isinstance(obs, tuple) and len(obs) == 2 and isinstance(obs[1], dict):
            hint = "; reset() returns (obs, info)"
        wanted = f"a Box of shape {self.space.shape}" if self.is_box else self.space
        return InputError(f"the observation ({got}) does not fit its space, {wanted}{hint}")


def _is_pixels(space: spaces.Box) -> bool:
    return space.dtype == np.uint8 and space.high.max() == 255


def _one_hot_places(space: Any, value: Any, path: Path) -> Any:
    """The value may have any dtype, and any shape of the right size."""
    if isinstance(space, spaces.Discrete):
        index = (value if type(value) is int else np.asarray(value).item()) - space.start
        if 0 <= index < space.n and index == int(index):
            return int(index)
    else:
        sizes = space.nvec.ravel().astype(np.int64)
        indices = np.asarray(value, float).reshape(sizes.shape) - space.start.ravel()
        if ((indices >= 0) & (indices < sizes) & (indices == np.floor(indices))).all():
            return sizes.cumsum() - sizes + indices.astype(np.int64)
    raise InputError(
        f"the observation{_subscripts(path)} ({np.asarray(value).tolist()!s:.80}) does not fit "
        f"its space, {space}: it must be whole numbers within that range"
    )


def _subscripts(path: Path) -> str:
    return "".join(f"[{key!r}]" for key in path)


def _leaves(space: spaces.Space, path: Path) -> list[tuple[Path, Any]]:
    if isinstance(space, spaces.Dict):
        parts = sorted(space.spaces.items(), key=lambda item: str(item[0]))
    elif isinstance(space, spaces.Tuple):
        parts = list(enumerate(space.spaces))  # type: ignore[arg-type]
    elif isinstance(
        space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary
    ):
        return [(path, space)]
    elif path:
        raise InputError(
            f"obs{_subscripts(path)} is a {type(space).__name__}, which has no fixed size; drop it "
            "with Gymnasium's wrapper, as in --wrappers FilterObservation 'filter_keys=[a, b]', "
            "where a and b are the keys to keep"
        )
    else:
        raise InputError(
            f"{type(space).__name__} observations have no fixed size; wrap the environment to give "
            "a Box, Discrete, MultiDiscrete, MultiBinary, or a Tuple or Dict of them"
        )
    return [leaf for key, part in parts for leaf in _leaves(part, (*path, key))]

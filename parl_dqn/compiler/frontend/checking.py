"""Holding a plan against Paddle. Both really run, and all that they change is put back."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import product
from numbers import Number
from typing import Any

import numpy as np
import paddle

from parl_dqn._common.means import muted
from parl_dqn._paddle import private
from parl_dqn._paddle.tensors import as_tensor, memory_of
from parl_dqn.compiler.frontend.effects import Effect
from parl_dqn.compiler.frontend.recording import Recording, generator_rewinder

TRIES = 3  # rounding can flip a ReLU or an argmax, so one disagreement proves nothing
STEPPING = "step", "minimize"  # the optimizer's methods that a check stands in for
_TOLERANCE = 2e-3
_OF_ALL_GRADIENTS = 1e-5  # a gradient that should be 0, as before batch norm, is only rounding


def agrees(
    recording: Recording,
    effects: Sequence[Effect],
    ours: Callable[[], tuple[bool, Any]],
    theirs: Callable[[], Any],
    gives_gradients: bool,
) -> bool | None:
    """None if the plan's run fails. `ours` says whether it held, and gives its result.

    With `gives_gradients`, that is a list: an output, and then gradients.
    """
    with _undone(recording, effects):
        recording.draws_as_paddle = True
        try:
            held, result = ours()
        finally:
            recording.draws_as_paddle = False
        if not held:
            return None
        values, gradients = _observed(recording, effects, result)
        steps = [[(weight, read()) for weight, read in step] for _, step in recording.steps]
    with _undone(recording, effects), _stepping_by(recording, steps) as stepped:
        expected, their_gradients = _observed(recording, effects, theirs())
    gradients += [gradient for step in steps for _, gradient in step]
    their_gradients += stepped
    for own, seen in ((gradients, values), (their_gradients, expected)) if gives_gradients else ():
        own += seen[0][1:]
        del seen[0][1:]
    slack = _OF_ALL_GRADIENTS * math.hypot(*(np.linalg.norm(g) for g in gradients if g is not None))
    return _close(values, expected, 0) and _close(gradients, their_gradients, slack)


def _observed(recording: Recording, effects: Sequence[Effect], result: Any) -> tuple[Any, Any]:
    values = [result, *(effect.observe() for effect in effects), *recording.changed_tensors()]
    return _copied(values), _copied([weight.grad for weight, _ in recording.gradients.values()])


def _copied(value: Any) -> Any:
    if isinstance(value, list | tuple | dict):
        return [*map(_copied, value.values() if isinstance(value, dict) else value)]
    if isinstance(value, paddle.Tensor | np.ndarray | np.generic | Number):
        return np.array(value.numpy() if isinstance(value, paddle.Tensor) else value)
    return value if value is None else np.zeros(0)  # Python has computed the rest on both sides


@contextmanager
def _stepping_by(recording: Recording, steps: list[Any]) -> Iterator[list[Any]]:
    """Notes Paddle's gradients at each step, and has it step by the plan's.

    Adam would turn the rounding of a gradient near 0 into a whole step, in either direction.
    """
    seen, waiting = [], iter(steps)

    def step(optimizer: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
        for weight, gradient in next(waiting):
            seen.append(_copied(weight.grad))
            private.set_gradient(weight, as_tensor(gradient))
        private.refresh_rate(optimizer)
        return getattr(type(optimizer), name)(optimizer, *args, **kwargs)

    optimizers = {id(optimizer): optimizer for optimizer, _ in recording.steps}.values()
    try:
        for optimizer, name in product(optimizers, STEPPING):
            vars(optimizer)[name] = partial(step, optimizer, name)
        yield seen
    finally:
        for optimizer, name in product(optimizers, STEPPING):
            vars(optimizer).pop(name, None)


@contextmanager
def _undone(recording: Recording, effects: Sequence[Effect]) -> Iterator[None]:
    with ExitStack() as undo, muted():
        undo.callback(generator_rewinder())
        for optimizer, _ in recording.steps:
            undo.callback(private.refresh_rate, optimizer)
        for container in {id(x): x for effect in effects for x in effect.containers}.values():
            undo.callback(_refill, container, container.copy())
        for tensor in recording.changed_tensors():
            undo.callback(_put_back, tensor, private.holder_of(tensor), memory_of(tensor).copy())
        for weight, _ in recording.gradients.values():
            undo.callback(_set_gradient, weight, _copied(weight.grad))
        yield


def _refill(container: Any, before: Any) -> None:
    if not isinstance(container, dict):
        container.clear()
        (container.update if isinstance(container, set) else container.extend)(before)
        return
    for key in container.keys() - before.keys():  # it may be a module's, so it is never empty
        del container[key]
    container.update(before)


def _put_back(tensor: paddle.Tensor, holder: paddle.Tensor, before: np.ndarray) -> None:
    private.move_into(tensor, holder)
    memory_of(tensor)[:] = before


def _set_gradient(weight: paddle.Tensor, gradient: np.ndarray | None) -> None:
    if gradient is not None:
        private.set_gradient(weight, as_tensor(gradient))
    elif weight.grad is not None:
        weight.clear_gradient(False)


def _close(ours: Any, theirs: Any, slack: float) -> bool:
    if isinstance(ours, list) and isinstance(theirs, list):
        return len(ours) == len(theirs) and all(_close(*pair, slack) for pair in zip(ours, theirs))
    if not (isinstance(ours, np.ndarray) and isinstance(theirs, np.ndarray)):
        return ours is theirs
    if ours.shape != theirs.shape or ours.dtype.kind not in "biuf":
        return ours.shape == theirs.shape
    finite = np.isfinite(theirs)
    gap = np.linalg.norm(np.subtract(ours[finite], theirs[finite], dtype=float))
    same_rest = np.array_equal(ours[~finite], theirs[~finite], equal_nan=True)
    return bool(gap <= _TOLERANCE * np.linalg.norm(theirs[finite]) + 1e-6 + slack) and same_rest


def has_numbers(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.size > 0 and value.dtype.kind in "biuf"


def probes(arrays: Sequence[Any]) -> Iterator[list[Any]]:
    """Arrays of the same forms. The later ones also suit a logarithm, or a cast to an index."""
    rng = np.random.default_rng(0)

    def like(array: np.ndarray, mild: bool) -> np.ndarray:
        drawn: np.ndarray
        if array.dtype.kind == "f":
            drawn = rng.uniform(0.1, 1.9, array.shape) if mild else rng.normal(array)
        elif array.dtype.kind == "b":  # a mask keeps its legal actions
            drawn = array | (rng.random(array.shape) < 0.5)
        else:
            top = 255 if array.dtype == np.uint8 else max(1, int(array.max()))
            drawn = rng.integers(0, 1 if mild else top, array.shape, endpoint=True)
        return np.asarray(drawn, array.dtype)

    for mild in [False] * TRIES + [True] * TRIES:
        yield [like(x, mild) if has_numbers(x) else x for x in arrays]

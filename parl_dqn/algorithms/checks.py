"""Checks on what hooks return. Paddle would broadcast a wrong shape without a word."""

from typing import Any

import paddle

from parl_dqn._common.errors import InputError


def returned(hook: str, value: Any, *shape: int | None) -> paddle.Tensor:
    """`value`, if it is a tensor of that shape. None stands for any size."""
    if not isinstance(value, paddle.Tensor):
        raise InputError(f"{hook} must return a Paddle tensor, not {type(value).__name__}")
    actual = list(value.shape)
    if len(actual) != len(shape) or any(n not in (None, m) for n, m in zip(shape, actual)):
        wanted = ", ".join("actions" if size is None else str(size) for size in shape)
        raise InputError(f"{hook} returned shape {actual}, but must return [{wanted}]")
    return value


def returned_target(target: Any, size: int) -> paddle.Tensor:
    """A target is [B], or [B, N] with N above 1 for a loss that takes a distribution."""
    if isinstance(target, paddle.Tensor) and target.ndim == 2 and target.shape[1] > 1:
        return returned("td_target", target, size, target.shape[1])
    return returned("td_target", target, size)


def returned_samples(target: paddle.Tensor, size: int) -> paddle.Tensor:
    if len(target.shape) != 2 or target.shape[0] != size:
        raise InputError(
            f"td_target returned shape {list(target.shape)}, but quantile regression needs "
            f"samples of the return, [{size}, samples]"
        )
    return target


def with_atoms(alg: Any, out: Any) -> Any:
    """`out`, if it holds a distribution for each action."""
    if len(out.shape) != 3 or out.shape[2] < 2:
        raise InputError(
            f"{type(alg).__name__} learns a distribution, so its model must give "
            f"[B, actions, atoms] with 2 or more atoms, not {list(out.shape)}"
        )
    return out


def returned_pair(result: Any, size: int) -> tuple[paddle.Tensor, paddle.Tensor]:
    if not isinstance(result, tuple | list) or len(result) != 2:
        got = f"shape {list(result.shape)}" if hasattr(result, "shape") else type(result).__name__
        raise InputError(f"td_loss must return (loss [{size}], priority [{size}]), not {got}")
    loss, priority = (returned("td_loss", part, size) for part in result)
    if loss.stop_gradient:
        raise InputError("td_loss returned a loss that does not depend on `out`, so none is learnt")
    return loss, priority

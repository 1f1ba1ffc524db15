"""Per-sample tensor functions that losses are written in."""

import paddle


def pick(values: paddle.Tensor, action: paddle.Tensor) -> paddle.Tensor:
    """Each row's entry for its action: [B], or [B, atoms].

    Args:
        values: [B, A] or [B, A, atoms].
        action: [B].
    """
    if values.ndim == 3:
        return paddle.take_along_axis(values, action.reshape([-1, 1, 1]), axis=1).squeeze(1)
    return paddle.index_sample(values, action.unsqueeze(1)).squeeze(1)


def best_legal(q: paddle.Tensor, mask: paddle.Tensor) -> paddle.Tensor:
    """Each row's legal action of highest value, [B].

    Args:
        q: [B, A].
        mask: bool [B, A], true where an action is legal.
    """
    return paddle.where(mask, q, paddle.full_like(q, float("-inf"))).argmax(axis=-1)


def squared(error: paddle.Tensor) -> paddle.Tensor:
    return error.square()


def huber(error: paddle.Tensor) -> paddle.Tensor:
    """error^2 / 2 up to |error| = 1, and linear from there."""
    size = error.abs()
    return paddle.where(size <= 1, 0.5 * error.square(), size - 0.5)


LOSSES = {"mse": squared, "huber": huber}

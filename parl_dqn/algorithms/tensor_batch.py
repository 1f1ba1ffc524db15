"""A batch that `learn` got as tensors, left where it is: to read a GPU's tensor is to wait for it.

So its values are not checked beforehand. A bad one makes the loss NaN, which stops the update.
"""

from typing import Any

import paddle

from parl_dqn.algorithms.batch import Arrays, Batch
from parl_dqn.models.inputs import to_model_input


class Tensors(Arrays):
    """The same columns, in tensors that the caller of `learn` does not hold."""


class TensorBatch(Batch):
    def __init__(self, tensors: Any, model: paddle.nn.Layer) -> None:
        super().__init__(tensors, model)
        self.obs = to_model_input(model, tensors.obs.clone())  # the model may change the original
        self.next_obs = to_model_input(model, tensors.next_obs)
        self.action, self.reward, self.discount = tensors.action, tensors.reward, tensors.discount
        self._weight: paddle.Tensor = tensors.weight
        if tensors.next_mask is not None:
            self.next_mask = tensors.next_mask

    def _check_actions(self, count: int) -> None:
        given, self.action = self.action, self.action.clip(0, count - 1)
        self._weight = _nan_unless(given == self.action, self._weight)

    def importance_weights(self) -> paddle.Tensor:
        return self._weight


@paddle.no_grad()
def as_tensors(
    obs: Any,
    action: Any,
    reward: Any,
    next_obs: Any,
    terminal: Any,
    weight: Any,
    steps: Any,
    next_mask: Any,
    gamma: float,
) -> Tensors | None:
    """What `checked_arrays` would give, as tensors. None unless all are tensors that fit."""
    if not (_is_real(obs) and _is_real(next_obs) and obs.ndim > 1 and obs.shape[0]):
        return None
    if obs.shape != next_obs.shape or obs.dtype != next_obs.dtype:
        return None
    size = obs.shape[0]
    weight = paddle.ones([size]) if weight is None else weight
    steps = paddle.full([size], steps) if type(steps) is int else steps
    columns = action, reward, terminal, weight, steps
    if not all(_is_real(column) and column.shape in ([size], [size, 1]) for column in columns):
        return None
    if next_mask is not None:
        if not (_is_real(next_mask) and next_mask.ndim == 2):
            return None
        next_mask = next_mask.astype("bool")
        next_mask = next_mask | ~next_mask.any(axis=1, keepdim=True)  # as in `trusted_arrays`

    table = paddle.stack([column.astype("float32").reshape([size]) for column in columns])
    table, valid = _finite(table)
    action, reward, terminal, weight, steps = table.unbind()
    in_range = (terminal >= 0) & (terminal <= 1) & (weight >= 0) & (steps >= 1)
    valid = valid & in_range & (action == action.floor())
    if obs.dtype == paddle.uint8:
        obs, next_obs = obs.clone(), next_obs.clone()
    else:
        (obs, first), (next_obs, second) = (_finite(x.astype("float32")) for x in (obs, next_obs))
        valid = valid & first & second
    power = paddle.full([size], gamma, "float64") ** steps.astype("float64")
    discount = power.astype("float32") * (1 - terminal)
    action, weight = action.astype("int64"), _nan_unless(valid, weight)
    fields: Any = obs, action, reward, next_obs, discount, weight, next_mask
    return Tensors(*fields)


def _nan_unless(valid: paddle.Tensor, weight: paddle.Tensor) -> paddle.Tensor:
    return paddle.where(valid, weight, paddle.full_like(weight, float("nan")))


def _is_real(value: Any) -> bool:
    return isinstance(value, paddle.Tensor) and not value.is_complex()


def _finite(values: paddle.Tensor) -> tuple[paddle.Tensor, paddle.Tensor]:
    """With 0 for each NaN or infinity, which would stay in batch norm; and whether it had none."""
    finite = values.isfinite()
    return paddle.where(finite, values, paddle.zeros_like(values)), finite.all()

"""Paddle's loss functions."""

from typing import Any

from parl_dqn.compiler.graph import Invalid, Node, Unsupported, stands_for
from parl_dqn.compiler.ops import elementwise as e
from parl_dqn.compiler.ops.activations import softplus
from parl_dqn.compiler.ops.arithmetic import detach, real
from parl_dqn.compiler.ops.indexing import TakeAlong
from parl_dqn.compiler.ops.memory import Within
from parl_dqn.compiler.ops.normalization import log_softmax
from parl_dqn.compiler.ops.reductions import mean, total
from parl_dqn.compiler.ops.shapes import reshape


def _reduced(losses: Node, reduction: str) -> Node:
    return {"none": losses, "mean": mean(losses), "sum": total(losses)}[reduction]


@stands_for("nn.functional.square_error_cost")
def square_error(input: Node, label: Node) -> Node:
    return e.square(real(input) - real(label))


@stands_for("nn.functional.mse_loss")
def mse_loss(input: Node, label: Node, reduction: str = "mean") -> Node:
    return _reduced(square_error(input, label), reduction)


@stands_for("nn.functional.l1_loss")
def l1_loss(input: Node, label: Node, reduction: str = "mean") -> Node:
    return _reduced(e.absolute(real(input) - real(label)), reduction)


@stands_for("nn.functional.smooth_l1_loss")
def smooth_l1_loss(
    input: Node, label: Node, reduction: str = "mean", delta: Any = 1.0, is_huber: Any = True
) -> Node:
    if input.shape != label.shape:
        raise Unsupported("its input and its label differ in shape")
    size = e.absolute(real(input) - real(label))
    losses = e.where(size <= delta, 0.5 * e.square(size), delta * (size - 0.5 * delta))
    return _reduced(losses / delta if is_huber is False else losses, reduction)


@stands_for("_C_ops.kldiv_loss")
def kl_divergence(x: Node, target: Node, reduction: str, is_log: bool = False) -> Node:
    target = detach(real(target))
    if is_log:
        return _reduced(e.exp(target) * (target - x), reduction)
    return _reduced(
        e.where(target > 0, target * (e.log(e.maximum(target, 1e-37)) - x), 0), reduction
    )


@stands_for("nn.functional.nll_loss")
def nll_loss(input: Node, label: Node, reduction: str = "mean") -> Node:
    if real(input).ndim != 2 or label.shape != input.shape[:1]:
        raise Unsupported("it is not given a label for each row")
    return _reduced(-reshape(TakeAlong(1)(input, reshape(label, [-1, 1])), [-1]), reduction)


@stands_for("nn.functional.binary_cross_entropy_with_logits")
def logistic_loss(logit: Node, label: Node, reduction: str = "mean") -> Node:
    if real(logit).shape != real(label).shape:
        raise Invalid("its input and its label differ in shape")
    label = Within(0, 1)(detach(label))
    return _reduced(softplus(logit) - logit * label, reduction)


@stands_for("nn.functional.cross_entropy")
def cross_entropy(
    input: Node,
    label: Node,
    weight: None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    soft_label: bool = False,
    axis: int = -1,
    use_softmax: bool = True,
    label_smoothing: float = 0.0,
) -> Node:
    other_axis = axis not in (-1, input.ndim - 1)
    if weight is not None or ignore_index >= 0 or other_axis or label_smoothing or not use_softmax:
        raise Unsupported("it has weights, smoothing or another option")
    logs = log_softmax(input)
    if soft_label:
        # Paddle's gradient and its mean take each row's sum to be 1.
        label = detach(real(label))
        label = label / Within(1 - 1e-5, 1 + 1e-5)(total(label, -1, None, True))
        return _reduced(-total(label * logs, -1, None, True), reduction)
    taken = TakeAlong(input.ndim - 1)(logs, reshape(label, [*input.shape[:-1], 1]))
    return _reduced(-reshape(taken, label.shape), reduction)

"""Paddle's optimizers and gradient clipping, as formulas for the new weights and states."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

from parl_dqn.compiler.graph import Node
from parl_dqn.compiler.ops import elementwise as e
from parl_dqn.compiler.ops.memory import Change
from parl_dqn.compiler.ops.reductions import reduced
from parl_dqn.compiler.ops.shapes import reshape

_POWERS_AT_ONCE = 8


@dataclass
class Trained:
    """A weight, whose gradient is `scale * gradient`. `state` has Paddle's accumulators by name."""

    weight: Node
    gradient: Node
    scale: Node
    rate: Node
    state: dict[str, Node]
    decay: float = 0.0  # AdamW's

    def regularize(self, l2: float) -> None:
        if l2:
            self.gradient = e.blend(self.scale, self.gradient, l2, self.weight)
            self.scale = e.copy(1.0)


def joint_norm(gradients: Sequence[Node]) -> Node:
    return e.sqrt(reduce(e.add, [reduced("squares", g, None, False) for g in gradients]))


def shrinking(norm: Node, limit: Node) -> Node:
    """The factor that brings a norm down to the limit."""
    return e.where(e.less(limit, norm), e.divide(limit, norm), 1)


def adam(weights: Sequence[Trained], beta1: float, beta2: float, epsilon: float) -> list[Change]:
    changes, factors = [], []
    for start in range(0, len(weights), _POWERS_AT_ONCE):
        powers: dict[Node, Node] = {}
        for w in weights[start : start + _POWERS_AT_ONCE]:
            power1, power2 = w.state["beta1_pow_acc"], w.state["beta2_pow_acc"]
            powers.update({power1: power1 * beta1, power2: power2 * beta2})
            correction = e.sqrt(1 - power2)
            factors.append((w.rate * correction / (1 - power1), epsilon * correction))
        changes.append(Change(powers, [node for pair in factors[start:] for node in pair]))
    for w, pair in zip(weights, factors):
        rate, least = (reshape(factor, []) for factor in pair)
        mean, square = w.state["moment1"], w.state["moment2"]
        new_mean = e.blend(beta1, mean, _rest(beta1) * w.scale, w.gradient)
        new_square = e.blend(beta2, square, _rest(beta2) * w.scale * w.scale, e.square(w.gradient))
        decayed = w.weight * (1 - w.rate * w.decay) if w.decay else w.weight
        new_weight = e.adam_step(decayed, rate, new_mean, new_square, least)
        changes.append(Change({mean: new_mean, square: new_square, w.weight: new_weight}))
    return changes


def rmsprop(
    weights: Sequence[Trained], rho: float, epsilon: float, momentum: float, centered: bool
) -> list[Change]:
    changes = []
    for w in weights:
        g = w.scale * w.gradient
        square, mean, velocity = (w.state[k] for k in ("mean_square", "mean_grad", "momentum"))
        new = {square: e.blend(rho, square, _rest(rho), e.square(g))}
        spread = new[square]
        if centered:
            new[mean] = e.blend(rho, mean, _rest(rho), g)
            spread = spread - e.square(new[mean])
        new[velocity] = e.blend(momentum, velocity, w.rate, g / e.sqrt(spread + epsilon))
        changes.append(Change({**new, w.weight: w.weight - new[velocity]}))
    return changes


def sgd(
    weights: Sequence[Trained], momentum: float = 0.0, use_nesterov: bool = False
) -> list[Change]:
    changes = []
    for w in weights:
        step, new = w.scale * w.gradient, {}
        if "velocity" in w.state:
            velocity = new[w.state["velocity"]] = momentum * w.state["velocity"] + step
            step = step + momentum * velocity if use_nesterov else velocity
        changes.append(Change({**new, w.weight: w.weight - w.rate * step}))
    return changes


def _rest(share: Any) -> Node:
    """1 - share in float32, as Paddle has it. For 0.999 that is off by a part in 80,000."""
    return e.subtract(1.0, share)

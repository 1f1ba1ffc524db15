"""Adam, in place on a Paddle optimizer's own moments, so that either backend can go on from it."""

import math

import numpy as np
import paddle

from parl_dqn.core.paddle_private import accumulators_of
from parl_dqn.fused.layers import Unsupported, view
from parl_dqn.fused.network import FusedNetwork
from parl_dqn.fused.plan import CHUNK, Plan, buffer
from parl_dqn.fused.plan_kernels import ADAM, BLEND, SUM_SQUARES


class FusedAdam:
    def __init__(self, optimizer: paddle.optimizer.Optimizer, network: FusedNetwork) -> None:
        _require_plain_adam(optimizer, network.parameters)
        self._optimizer = optimizer
        self._numbers = buffer(5)  # lr, beta1, beta2, epsilon, gradient scale
        self._numbers[1:4] = optimizer._beta1, optimizer._beta2, optimizer._epsilon

        chunks = [g[i : i + CHUNK] for g in network.gradients for i in range(0, g.size, CHUNK)]
        self._squares = buffer(len(chunks))
        self._measure = Plan()
        for index, chunk in enumerate(chunks):
            total = self._squares[index : index + 1]
            self._measure.elementwise(SUM_SQUARES, chunk, shared=(total,), wait=False)

        states = dict(zip(map(id, optimizer._parameter_list), accumulators_of(optimizer)))
        self._step = Plan()
        powers: list[tuple[np.ndarray, float]] = []
        for parameter, *arrays in zip(network.parameters, network.weights, network.gradients):
            state = {kind: view(tensor) for kind, tensor in states[id(parameter)].items()}
            shared = state["beta1_pow_acc"], state["beta2_pow_acc"], self._numbers
            arrays += state["moment1"], state["moment2"]
            self._step.elementwise(ADAM, *arrays, shared=shared, wait=False)
            powers += zip(shared, self._numbers[1:3])
        for index, (power, beta) in enumerate(powers):
            shares = buffer(2)
            shares[0] = beta
            self._step.elementwise(BLEND, power, power, shared=(shares,), wait=index == 0)

    def gradient_norm(self) -> float:
        self._measure.run()
        return math.sqrt(sum(self._squares.tolist()))

    def step(self, gradient_scale: float) -> None:
        self._numbers[0] = self._optimizer.get_lr()
        self._numbers[4] = gradient_scale
        self._step.run()


def _require_plain_adam(
    optimizer: paddle.optimizer.Optimizer, parameters: list[paddle.Tensor]
) -> None:
    if type(optimizer) is not paddle.optimizer.Adam or "step" in vars(optimizer):
        raise Unsupported(f"the optimizer is {type(optimizer).__name__}, not Paddle's own Adam")
    constants = optimizer._beta1, optimizer._beta2, optimizer._epsilon
    if (
        optimizer.regularization is not None
        or optimizer._grad_clip is not None
        or getattr(optimizer, "_amsgrad", False)
        or any(isinstance(constant, paddle.Tensor) for constant in constants)
    ):
        raise Unsupported("Adam has weight decay, its own clipping, AMSGrad or tensor constants")
    if sorted(map(id, optimizer._parameter_list)) != sorted(map(id, parameters)):
        raise Unsupported("the optimizer does not hold exactly the model's parameters")
    if len({parameter.name for parameter in parameters}) != len(parameters):
        raise Unsupported("two parameters have the same name")
    for parameter in parameters:
        own_rate = parameter.optimize_attr.get("learning_rate", 1.0) != 1.0
        if parameter.stop_gradient or parameter.regularizer is not None or own_rate:
            raise Unsupported("a parameter is frozen, or has its own regularizer or learning rate")

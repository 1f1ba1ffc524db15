import time
from functools import partial

import numpy as np
import paddle
import pytest
from algorithms.support import assert_learn_alike, on_both_backends, random_batch
from paddle import nn
from paddle.optimizer import SGD, Adam, AdamW, Momentum, RMSProp

from parl_dqn import DQN, make_agent
from parl_dqn._paddle.private import accumulators_of


def in_groups(kind, learning_rate, parameters, **own):
    groups = [{"params": parameters[:3]}, {"params": parameters[3:], "learning_rate": 0.5, **own}]
    return kind(
        learning_rate, parameters=groups, **{"epsilon": 1e-2} if kind is not Momentum else {}
    )


OPTIMIZERS = {
    "adam": partial(Adam, epsilon=1e-2, beta1=0.8),
    "adam l2": partial(Adam, epsilon=1e-2, weight_decay=0.3),
    "adam norm": partial(Adam, epsilon=1e-2, grad_clip=nn.ClipGradByGlobalNorm(0.2)),
    "adamw": partial(AdamW, epsilon=1e-2, weight_decay=2.0),
    "rmsprop": partial(RMSProp, epsilon=1e-3),
    "rmsprop centered": partial(RMSProp, epsilon=1e-3, momentum=0.5, centered=True),
    "nature": "rmsprop",
    "sgd": SGD,
    "sgd value": partial(SGD, weight_decay=0.2, grad_clip=nn.ClipGradByValue(0.05)),
    "momentum": Momentum,
    "l1": partial(SGD, weight_decay=paddle.regularizer.L1Decay(0.1)),  # Paddle takes the step
    "each norm": partial(SGD, grad_clip=nn.ClipGradByNorm(0.05)),
    **{
        f"{kind.__name__} groups": partial(in_groups, kind, **own)
        for kind, own in {
            Adam: {"epsilon": 0.1, "beta1": 0.5, "grad_clip": nn.ClipGradByGlobalNorm(0.1)},
            AdamW: {"epsilon": 0.1, "weight_decay": 2.0},
            RMSProp: {"rho": 0.5, "weight_decay": 0.3},
            Momentum: {"momentum": 0.5, "weight_decay": 0.3},
        }.items()
    },
    "nesterov": partial(Momentum, use_nesterov=True, weight_decay=0.2),
}


class Timed(DQN):
    def td_target(self, batch):
        self.began = time.time()
        return super().td_target(batch)


@pytest.mark.parametrize("name", OPTIMIZERS)
@pytest.mark.parametrize(("kind", "max_norm"), [(DQN, None), (DQN, 0.5), (Timed, 0.5)])
def test_steps_and_states_are_paddles(name, kind, max_norm):
    pair = on_both_backends(kind=kind, optimizer=OPTIMIZERS[name], max_grad_norm=max_norm)
    for alg in pair:
        alg.model.head[0].bias.stop_gradient = True
    assert_learn_alike(*pair, *(random_batch(seed=seed) for seed in range(5)))
    for ours, theirs in zip(*(accumulators_of(alg.optimizer) for alg in pair)):
        for part in theirs:
            np.testing.assert_allclose(ours[part].numpy(), theirs[part].numpy(), 1e-3, 1e-6)
    assert pair[0].backend == "fused"
    assert (pair[0].update_backend.describe() == "fused") == (kind is DQN and name != "l1")


def test_many_layers_and_a_scheduler():
    paddle.seed(0)
    model = nn.Sequential(*[nn.Linear(4, 4) for _ in range(30)], nn.Linear(4, 3))
    pair = on_both_backends(model)
    for alg in pair:
        alg.optimizer.set_lr_scheduler(paddle.optimizer.lr.ExponentialDecay(1e-3, 0.5))
    assert_learn_alike(*pair)
    assert pair[0].update_backend.describe() == "fused"


def test_the_nature_presets_optimizer_runs_fused():
    agent = make_agent("CartPole-v1", optimizer="rmsprop")
    assert agent.alg.update_backend.describe() == "fused"

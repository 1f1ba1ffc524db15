"""Layers that a model keeps in plain containers."""

import paddle
import pytest
from paddle import nn

from parl_dqn import DQN, Agent, Algorithm, Dueling, InputError, Model


class Keeping(Model):
    def __init__(self, keep):
        super().__init__()
        self.out = nn.Linear(4, 2)
        self.body = keep(self)

    def forward(self, obs):
        return self.out(obs)


def in_a_circle(model):
    circle = [model.out]
    circle.append(circle)
    return circle


@pytest.mark.parametrize("use", [DQN, Dueling, lambda model: Agent(Algorithm(model))])
@pytest.mark.parametrize(
    "keep",
    [
        lambda _: [nn.Linear(4, 4), nn.Linear(4, 4)],
        lambda _: {"first": (nn.ReLU(), [nn.Sequential(nn.Linear(4, 4))])},
        lambda model: (model.out, model.create_parameter([2])),
        lambda _: [nn.Dropout()],
    ],
)
def test_what_paddle_would_not_train_is_refused(keep, use):
    with pytest.raises(InputError, match=r"Keeping\.body .* nn\.LayerList, nn\.LayerDict"):
        use(Keeping(keep))


def test_a_layer_that_was_added_later_is_not_left_out_of_a_file(tmp_path):
    agent = Agent(DQN(Keeping(lambda _: [])))
    agent.alg.model.body.append(nn.Linear(4, 4))
    with pytest.raises(InputError, match="LayerList"):
        agent.save(tmp_path / "weights")


@pytest.mark.parametrize(
    "keep",
    [
        lambda model: [model.out, model.out.weight, nn.Sequential(model.out)],
        lambda _: {"squash": nn.Tanh(), "sizes": [4, 2], "noise": paddle.ones([2])},
        lambda _: nn.LayerList(
            [nn.Linear(4, 4), nn.LSTM(4, 4), nn.utils.weight_norm(nn.Linear(4, 4))]
        ),
        in_a_circle,
    ],
)
def test_what_is_also_registered_or_has_no_weights_is_taken(keep):
    model = Keeping(keep)
    assert Agent(Algorithm(model)).alg.model is model

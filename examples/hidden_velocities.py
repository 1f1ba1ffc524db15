"""A model with a state of its own, on CartPole with the velocities hidden.

python examples/hidden_velocities.py
"""

import gymnasium
import paddle
from gymnasium.spaces import Box
from gymnasium.wrappers import TransformObservation
from paddle import nn

import parl_dqn


def blind_cartpole() -> gymnasium.Env:
    """It shows the cart's place and the pole's angle, so motion shows only over time."""
    env = gymnasium.make("CartPole-v1")
    space = Box(env.observation_space.low[::2], env.observation_space.high[::2])
    return TransformObservation(env, lambda obs: obs[::2], space)


class GRUModel(parl_dqn.Model):
    state_size = 64

    def __init__(self, obs_dim: int, act_dim: int) -> None:
        super().__init__()
        self.features = nn.Sequential(nn.Linear(obs_dim, 64), nn.ReLU())
        self.cell = nn.GRUCell(64, self.state_size)
        self.head = nn.Sequential(nn.Linear(self.state_size, 64), nn.ReLU(), nn.Linear(64, act_dim))

    def forward(self, obs: paddle.Tensor, state: paddle.Tensor) -> tuple[paddle.Tensor, ...]:
        _, state = self.cell(self.features(obs), state)
        return self.head(state), state


if __name__ == "__main__":
    settings = {"n_step": 10, "lr": 2e-3, "loss": "mse", "epsilon_end": 0.1, "normalize_obs": True}
    settings |= {"sequence_length": 16, "learn_every": 8, "steps": 100_000}
    agent = parl_dqn.make_agent(blind_cartpole, model=GRUModel, **settings)
    agent.fit(100_000)
    print(agent.evaluate(blind_cartpole()))

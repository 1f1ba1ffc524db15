"""Builds a Model, an Algorithm and an Agent by hand, and trains them on CartPole."""

import gymnasium
import paddle

from parl_dqn import MLP, DoubleDQN, DQNAgent, Dueling, EpsilonGreedy

STEPS = 50_000
LEARN_EVERY = 4


def main() -> None:
    paddle.seed(0)  # the first weights; the agent's seed fixes the rest

    # The model is the forward network.
    model = Dueling(MLP(obs_dim=4, act_dim=2, hidden=(64, 64)))

    # The algorithm owns the loss, the optimizer and the target network.
    algorithm = DoubleDQN(
        model,
        gamma=0.995,
        lr=4e-3,
        lr_end=1e-4,
        lr_decay_updates=STEPS // LEARN_EVERY,
        max_grad_norm=10,
        sync_every=20,
    )

    # The agent acts, remembers, and decides when to learn.
    agent = DQNAgent(
        algorithm,
        gymnasium.make("CartPole-v1"),
        exploration=EpsilonGreedy(start=1.0, end=0.15, decay_steps=4000),
        n_step=30,
        learn_every=LEARN_EVERY,
        seed=0,
    )
    agent.fit(STEPS)
    print("return:", agent.evaluate(gymnasium.make("CartPole-v1"), episodes=20))


if __name__ == "__main__":
    main()

"""Double DQN on CartPole as one writes it for PARL: a model, an agent and a loop by hand.

Only the imports differ: for PARL they name `gym` and `parl`.
"""

import argparse

import gymnasium as gym
import numpy as np
import paddle
from paddle import nn

import parl_dqn as parl
from parl_dqn.env import CompatWrapper
from parl_dqn.utils import ReplayMemory, logger
from parl_dqn.utils.scheduler import LinearDecayScheduler

WARMUP_STEPS = 500
LEARN_EVERY = 2  # steps
SYNC_EVERY = 100  # updates
BATCH_SIZE = 64
LR = 1e-3


class QNetwork(parl.Model):
    def __init__(self, obs_dim, act_dim):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(obs_dim, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, act_dim)
        )

    def forward(self, obs):
        return self.layers(obs)


class BalancingAgent(parl.Agent):
    def __init__(self, algorithm, act_dim, total_steps):
        super().__init__(algorithm)
        assert isinstance(act_dim, int)
        self.act_dim = act_dim
        self.epsilon = LinearDecayScheduler(1.0, total_steps // 3)
        self.lr = LinearDecayScheduler(LR, total_steps // LEARN_EVERY)
        self.updates = 0

    def predict(self, obs):
        return int(self.alg.predict(paddle.to_tensor(obs, dtype="float32")).argmax())

    def sample(self, obs):
        explore = np.random.random() < max(self.epsilon.step(), 0.05)
        return np.random.randint(self.act_dim) if explore else self.predict(obs)

    def learn(self, obs, act, reward, next_obs, terminal):
        self.alg.optimizer.set_lr(max(self.lr.step(), LR / 10))
        loss = self.alg.learn(
            paddle.to_tensor(obs),
            paddle.to_tensor(act[:, None], dtype="int32"),
            paddle.to_tensor(reward[:, None]),
            paddle.to_tensor(next_obs),
            paddle.to_tensor(terminal[:, None].astype("float32")),
        )
        self.updates += 1
        if self.updates % SYNC_EVERY == 0:
            self.alg.sync_target()
        return float(loss)


def train(agent, env, memory, steps):
    obs, losses = env.reset(), []
    for step in range(1, steps + 1):
        action = agent.sample(obs)
        next_obs, reward, done, _ = env.step(action)
        memory.append(obs, action, reward, next_obs, done)
        obs = env.reset() if done else next_obs
        if memory.size() >= WARMUP_STEPS and step % LEARN_EVERY == 0:
            losses.append(agent.learn(*memory.sample_batch(BATCH_SIZE)))
        if step % 2000 == 0:
            logger.info(f"step {step}: loss {np.mean(losses[-1000:]):.3f}")
    return losses


def play(agent, env):
    obs, score, done = env.reset(), 0.0, False
    while not done:
        obs, reward, done, _ = env.step(agent.predict(obs))
        score += reward
    return score


def main(steps, seed, save):
    np.random.seed(seed)
    paddle.seed(seed)
    env = CompatWrapper(gym.make("CartPole-v1"))
    env.seed(seed)
    obs_dim, act_dim = env.observation_space.shape[0], env.action_space.n

    algorithm = parl.algorithms.DDQN(QNetwork(obs_dim, act_dim), gamma=0.99, lr=LR)
    agent = BalancingAgent(algorithm, act_dim, steps)
    train(agent, env, ReplayMemory(50_000, obs_dim, 0), steps)

    score = np.mean([play(agent, env) for _ in range(5)])
    logger.info(f"mean return of 5 greedy episodes: {score:.1f}")
    if save:
        agent.save(save)
    return score


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=12_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--save", metavar="FILE", help="where to write the weights")
    main(**vars(parser.parse_args()))

"""Agents whose checkpoints between them hold every kind of state.

python tests/samples/agents.py DIR writes their checkpoints, and what each does next, to a new DIR.
"""

import json
import sys
from pathlib import Path

import gymnasium
import numpy as np
import paddle
from gymnasium.vector import SyncVectorEnv

import parl_dqn
from parl_dqn import C51, DQN, MLP, DQNAgent, EpsilonGreedy, RankBased, ReplayMemory

SAVED_AT, MORE = 31, 20  # 31 ends inside a vector step


class Ring(gymnasium.Env):
    """Walks round 9 places for 7 steps. One of three moves is forbidden at each."""

    observation_space = gymnasium.spaces.Discrete(9)
    action_space = gymnasium.spaces.Discrete(3, start=1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.time = int(self.np_random.integers(9)), 0
        return self.place, self.info()

    def step(self, action):
        self.place, self.time = (self.place + action) % 9, self.time + 1
        return self.place, self.place / 8, False, self.time == 7, self.info()

    def info(self):
        return {"action_mask": np.arange(3) != self.place % 3}


class Counting(DQNAgent):
    def learn(self):
        self._lessons = getattr(self, "_lessons", 0) + 1
        self.alg.gamma = 1 - 1 / (2 + self._lessons)
        return super().learn()


def _agent(alg, env, kind=DQNAgent, sampler=None):
    # Greedy after the warm-up, so that what follows does not depend on the order of random draws.
    options = {"n_step": 3, "batch_size": 4, "warmup_steps": 12, "learn_every": 2, "seed": 0}
    memory = ReplayMemory(24, sampler=sampler)
    return kind(alg, env, memory=memory, exploration=EpsilonGreedy(0, 0), **options)


def native_vector():
    env = gymnasium.make_vec("CartPole-v1", 3, "vector_entry_point")
    return _agent(DQN(MLP(4, 2, (4,)), lr_end=0, lr_decay_updates=30), env, sampler=RankBased())


def masks_and_noise():
    alg = C51(MLP(9, 3, (4,), noisy=True, atoms=5), v_min=0, v_max=5)
    return _agent(alg, SyncVectorEnv([Ring] * 2))


def own_loop():
    return _agent(DQN(MLP(9, 3, (4,))), Ring(), Counting)


def atari():
    small = {"convs": [(1, 12, 12)], "hidden": [2], "history": 2, "n_step": 2, "memory_size": 6}
    greedy = {"epsilon_start": 0, "epsilon_end": 0, "warmup_steps": 12, "batch_size": 2}
    return parl_dqn.make_agent("ALE/Pong-v5", num_envs=2, **small, **greedy)


AGENTS = native_vector, masks_and_noise, own_loop, atari


def go_on(agent, steps):
    if not isinstance(agent, Counting):
        agent.fit(steps, progress=False)
        return
    for t in range(agent.steps, agent.steps + steps):
        mask = np.arange(3) != t % 3
        agent.observe(t % 9, 1 + t % 3, t / 10, (t + 1) % 9, t % 7 == 6, False, next_mask=mask)


def facts_of(agent):
    weights = np.concatenate([array.ravel() for array in agent.get_weights().values()])
    sample = agent.memory.sample(6)
    return {
        "weights": weights[-20:].tolist(),
        "history": [*agent.history.steps, *agent.history.returns, *agent.history.lengths],
        "sample": [float(np.sum(column, dtype=float)) for column in sample if column is not None],
    }


def write(folder):
    folder.mkdir()
    facts = {}
    for build in AGENTS:
        paddle.seed(0)
        agent = build()
        go_on(agent, SAVED_AT)
        agent.save_checkpoint(folder / f"{build.__name__}.npz")
        go_on(agent, MORE)
        facts[build.__name__] = facts_of(agent)
    (folder / "facts.json").write_text(json.dumps(facts) + "\n")


if __name__ == "__main__":
    write(Path(sys.argv[1]))

"""Environments from Gymnasium and from MinAtar (Young and Tian, 2019), each with a rule."""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Discrete
from gymnasium.wrappers import TimeLimit, TransformAction, TransformReward


def with_rule(env: gymnasium.Env, rule: Callable[[Any], int]) -> gymnasium.Env:
    env.rule = rule
    return env


def planned(env: gymnasium.Env) -> gymnasium.Env:
    """Its rule comes from value iteration on its own table of transitions."""
    table, q = env.unwrapped.P, np.zeros((env.observation_space.n, env.action_space.n))
    rows = [(s, a, *outcome) for s in table for a in table[s] for outcome in table[s][a]]
    state, action, odds, onward, reward, ends = map(np.array, zip(*rows))
    for _ in range(500):
        targets, q = reward + 0.99 * ~ends * q.max(1)[onward], np.zeros_like(q)
        np.add.at(q, (state, action), odds * targets)
    return with_rule(env, lambda obs: int(q[obs].argmax()))


def cliff() -> gymnasium.Env:
    return planned(TimeLimit(gymnasium.make("CliffWalking-v1"), 200))


def lake() -> gymnasium.Env:
    return planned(gymnasium.make("FrozenLake8x8-v1"))


def taxi() -> gymnasium.Env:
    return planned(gymnasium.make("Taxi-v4"))


def blackjack() -> gymnasium.Env:
    def hits(obs: tuple[int, int, int]) -> int:
        total, dealer, soft = obs
        return int(total < (18 if soft else 13 if 2 <= dealer <= 6 else 17))

    return with_rule(gymnasium.make("Blackjack-v1"), hits)


def pendulum() -> gymnasium.Env:
    def swing_up(obs: np.ndarray) -> int:
        """It pumps in the energy to get up, and balances near the top."""
        cos, sin, speed = obs
        missing = 15 * (1 - cos) - speed**2 / 2
        torque = -10 * sin - 2 * speed if cos > 0.85 else 2 * np.sign(speed * missing)
        return 2 + int(np.clip(round(torque), -2, 2))

    torques = np.linspace(-2, 2, 5, dtype=np.float32)[:, None]
    env = TransformAction(gymnasium.make("Pendulum-v1"), torques.__getitem__, Discrete(5))
    return with_rule(env, swing_up)


def tiny_cartpole() -> gymnasium.Env:
    env = TransformReward(gymnasium.make("CartPole-v1"), lambda reward: reward / 1000)
    return with_rule(env, lambda obs: int(obs @ (0.1, 0.5, 10, 2) > 0))


def acrobot() -> gymnasium.Env:
    return with_rule(gymnasium.make("Acrobot-v1"), lambda obs: 2 * int(obs[5] > 2 * obs[4]))


def car() -> gymnasium.Env:
    return with_rule(gymnasium.make("MountainCar-v0"), lambda obs: 2 * int(obs[1] >= 0))


def lander() -> gymnasium.Env:
    from gymnasium.envs.box2d.lunar_lander import heuristic

    env = gymnasium.make("LunarLander-v3")
    return with_rule(env, lambda obs: heuristic(env, obs))


def breakout() -> gymnasium.Env:
    from minatar.gym import BaseEnv

    def follow(obs: np.ndarray) -> int:
        """Toward where the ball goes next. The planes are the paddle, the ball and its trail."""
        paddle, ball, trail = obs.any(0).argmax(0)[:3]
        goal = min(max(2 * ball - trail, 0), 9)
        return 0 if goal == paddle else 1 if goal < paddle else 2

    env = BaseEnv("breakout", use_minimal_action_set=True)
    return with_rule(TimeLimit(env, 1000), follow)

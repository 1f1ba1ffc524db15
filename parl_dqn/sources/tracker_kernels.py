"""Moving episodes on by a step, which is written into a queue."""

import numpy as np

from parl_dqn._common.jit import helper, kernel

# `side` is -1 while a game's second player is to move, since the score is the first one's.
EPISODE = np.dtype([("length", "i8"), ("score", "f8"), ("side", "f8"), ("live", "?")], align=True)
_LARGEST = float(np.finfo(np.float32).max)


@helper(inline="always")
def _record(
    episode: np.void,
    obs: np.ndarray,
    env: int,
    reward: float,
    terminal: bool,
    ended: bool,
    next_obs: np.ndarray,
    step: np.void,
    kept_obs: np.ndarray,
    kept_next_obs: np.ndarray,
) -> None:
    for i in range(len(obs)):
        kept_obs[i] = obs[i]
    for i in range(len(obs)):
        kept_next_obs[i] = next_obs[i]
    for i in range(len(obs)):
        obs[i] = next_obs[i]
    episode["length"] += 1
    episode["score"] += reward * episode["side"]
    episode["live"] = not ended
    step["env"], step["reward"], step["terminal"], step["ended"] = env, reward, terminal, ended
    step["length"], step["score"] = episode["length"], episode["score"]


@kernel
def record_step(
    episodes: np.ndarray,
    obs: np.ndarray,
    env: int,
    reward: float,
    terminal: bool,
    ended: bool,
    next_obs: np.ndarray,
    steps: np.ndarray,
    kept_obs: np.ndarray,
    kept_next_obs: np.ndarray,
    row: int,
) -> bool:
    """False, with nothing changed, if the reward or the observation is not finite."""
    flat, finite = next_obs.ravel(), abs(reward) <= _LARGEST
    for value in flat:
        finite &= abs(value + 0) <= _LARGEST
    if finite:
        kept, kept_next = kept_obs[row].ravel(), kept_next_obs[row].ravel()
        own = obs[env].ravel()
        _record(episodes[env], own, env, reward, terminal, ended, flat, steps[row], kept, kept_next)
    return finite


@kernel
def record_steps(
    episodes: np.ndarray,
    obs: np.ndarray,
    envs: np.ndarray,
    reward: np.ndarray,
    terminal: np.ndarray,
    ended: np.ndarray,
    next_obs: np.ndarray,
    steps: np.ndarray,
    kept_obs: np.ndarray,
    kept_next_obs: np.ndarray,
    row: int,
) -> None:
    """For those `envs` of a vector environment, whose results have been checked."""
    own, new = obs.reshape(len(obs), -1), next_obs.reshape(len(obs), -1)
    kept, kept_next = kept_obs.reshape(len(steps), -1), kept_next_obs.reshape(len(steps), -1)
    for i, env in enumerate(envs):
        _record(
            episodes[env],
            own[env],
            env,
            reward[env],
            terminal[env],
            ended[env],
            new[env],
            steps[row + i],
            kept[row + i],
            kept_next[row + i],
        )

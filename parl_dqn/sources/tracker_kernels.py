"""Moving episodes on by a step, which is written into a queue."""

import numpy as np

from parl_dqn._common.jit import helper, kernel

# `side` is -1 while a game's second player is to move, since the score is the first one's.
EPISODE = np.dtype([("length", "i8"), ("score", "f8"), ("side", "f8"), ("live", "?")], align=True)
_LARGEST = float(np.finfo(np.float32).max)


@helper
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


@helper(inline="always")
def _are_finite(values: np.ndarray) -> bool:
    finite = True
    for value in values:
        finite &= abs(value + 0) <= _LARGEST
    return finite


@kernel(nogil=False)
def record_step(
    episodes: np.ndarray,
    obs: np.ndarray,
    steps: np.ndarray,
    kept_obs: np.ndarray,
    kept_next_obs: np.ndarray,
    row: int,
    env: int,
    reward: float,
    terminal: bool,
    ended: bool,
    next_obs: np.ndarray,
) -> bool:
    """False, with nothing changed, if the reward or the observation is not finite."""
    flat = next_obs.ravel()
    if finite := abs(reward) <= _LARGEST and _are_finite(flat):
        kept = kept_obs[row], kept_next_obs[row]
        _record(episodes[env], obs[env], env, reward, terminal, ended, flat, steps[row], *kept)
    return finite


@kernel(nogil=False)
def record_steps(
    episodes: np.ndarray,
    obs: np.ndarray,
    steps: np.ndarray,
    kept_obs: np.ndarray,
    kept_next_obs: np.ndarray,
    row: int,
    reward: np.ndarray,
    terminal: np.ndarray,
    ended: np.ndarray,
    next_obs: np.ndarray,
) -> bool:
    """`record_step` for all of a vector environment. An episode that is not live begins anew."""
    if not (_are_finite(reward) and _are_finite(next_obs.ravel())):
        return False
    for env, new in enumerate(next_obs.reshape(obs.shape)):
        episode, own = episodes[env], obs[env]
        if episode["live"]:
            results, kept = (reward[env], terminal[env], ended[env]), (kept_obs, kept_next_obs)
            _record(episode, own, env, *results, new, steps[row], kept[0][row], kept[1][row])
            row += 1
        else:
            episode["length"], episode["score"], episode["side"], episode["live"] = 0, 0, 1, True
            for i in range(len(own)):
                own[i] = new[i]
    return True

"""The windows of drawn steps, the guards and the plan of an update, in one call."""

import numpy as np

from parl_dqn._common.jit import kernel
from parl_dqn.compiler.cpu import machine_kernels
from parl_dqn.compiler.cpu.machine_kernels import call_address, prefetch
from parl_dqn.compiler.frontend import guard_kernels
from parl_dqn.compiler.frontend.guard_kernels import reads_hold
from parl_dqn.memory import link_kernels
from parl_dqn.memory.link_kernels import sum_windows


@kernel(
    built_from=[machine_kernels.__file__, guard_kernels.__file__, link_kernels.__file__],
    nogil=False,
)
def learn(
    guards: np.ndarray,
    entry: np.ndarray,
    uses: np.ndarray,
    inputs: tuple[np.ndarray, ...],
    stored: tuple[np.ndarray, ...],
    room: tuple[np.ndarray, ...],
    ids: np.ndarray,
    weights: np.ndarray,
    first: int,
    end: int,
    n_step: int,
    gamma: float,
    reward_scale: float,
) -> bool:
    """False, with no weight changed, where that will not do. `room` is a window's."""
    for id in ids:  # they arrive from RAM while the guards are checked
        slot = id % len(stored[0])
        for column in (stored[0].ctypes.data, stored[1].ctypes.data, stored[3].ctypes.data):
            prefetch(column + 4 * slot)
        prefetch(stored[2].ctypes.data + slot)
        prefetch(stored[-1].ctypes.data + stored[-1].strides[0] * slot)
    if not (reads_hold(guards) and sum_windows(stored, *room, ids, first, end, n_step, gamma)):
        return False
    uses[0] += 1
    _, sums, actions, _, pairs, _, returns = room
    obs, action, reward, next_obs, discount, weight = inputs
    for row in range(len(ids)):
        reward[row, 0], discount[row, 0] = sums[0, row] * np.float32(reward_scale), sums[1, row]
        weight[row, 0] = weights[row]
        for k in range(returns.shape[1]):
            reward[row, k] = returns[row, k] * np.float32(reward_scale)
        for i in range(action.shape[1]):
            action[row, i] = actions[row, i]
        for i in range(obs.shape[1]):
            obs[row, i], next_obs[row, i] = pairs[0, row, i], pairs[1, row, i]
    return call_address(entry[0], entry[1], entry[2], entry[3], entry[4], entry[5])

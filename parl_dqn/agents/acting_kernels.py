"""Epsilon-greedy, alone or in one call with a compiled network.

`function` and `state` are the addresses of the policy's random stream. A random action is
held for up to `hold` steps; each row of `held` has that action, and the steps that are left.
"""

import numpy as np

from parl_dqn._common.jit import helper, kernel
from parl_dqn.compiler.cpu import machine_kernels
from parl_dqn.compiler.cpu.machine_kernels import call_address, next_double
from parl_dqn.compiler.frontend import guard_kernels
from parl_dqn.compiler.frontend.guard_kernels import reads_hold


@helper
def _duration(longest: int, function: int, state: int) -> int:
    """n steps, with odds of 1 / n**2 (Dabney et al., 2021)."""
    left = 0.0
    for n in range(1, longest + 1):
        left += 1 / n**2
    left *= next_double(function, state)
    for n in range(1, longest):
        left -= 1 / n**2
        if left < 0:
            return n
    return longest


@helper
def _choose(
    q: np.ndarray,
    epsilon: float,
    hold: int,
    held: np.ndarray,
    function: int,
    state: int,
    actions: np.ndarray,
) -> float:
    total = 0.0
    for row in range(len(actions)):
        best = legal = 0
        for action in range(q.shape[1]):
            legal += q[row, action] != -np.inf
            best = action if q[row, action] > q[row, best] else best
        actions[row], total = best, total + q[row, best]
        if hold > 1 and held[row, 1] > 0:
            held[row, 1] = held[row, 1] - 1 if q[row, held[row, 0]] != -np.inf else -1
            if held[row, 1] >= 0:
                actions[row] = held[row, 0]
                continue
        uniform = next_double(function, state)
        if uniform < epsilon:
            uniform /= epsilon  # among many rows, one number serves twice
            if len(actions) == 1:
                uniform = next_double(function, state)
            skip = int(legal * uniform)
            for action in range(q.shape[1]):
                if q[row, action] != -np.inf and skip >= 0:
                    actions[row], skip = action, skip - 1
            if hold > 1:
                held[row, 0], held[row, 1] = actions[row], _duration(hold, function, state) - 1
    return total


@kernel(built_from=[machine_kernels.__file__])
def epsilon_greedy(
    q: np.ndarray,
    epsilon: float,
    hold: int,
    held: np.ndarray,
    function: int,
    state: int,
    actions: np.ndarray,
) -> float:
    """Fills `actions`, never with one whose value is -inf. Returns the sum of the best values."""
    return _choose(q, epsilon, hold, held, function, state, actions)


@kernel(built_from=[machine_kernels.__file__, guard_kernels.__file__], nogil=False)
def act(
    guards: np.ndarray,
    entry: np.ndarray,
    input: np.ndarray,
    q: np.ndarray,
    uses: np.ndarray,
    function: int,
    state: int,
    obs: np.ndarray,
    masks: np.ndarray,
    epsilon: float,
    hold: int,
    held: np.ndarray,
    actions: np.ndarray,
) -> float:
    """`epsilon_greedy` on a `NativeCall`'s output. NaN, with nothing drawn, where that will not do.

    `input` may have more rows than `obs`, and `masks` none.
    """
    if not reads_hold(guards):
        return np.nan
    uses[0] += 1
    for row in range(len(input)):
        for i in range(input.shape[1]):
            input[row, i] = obs[row % len(obs), i]
    if not call_address(entry[0], entry[1], entry[2], entry[3], entry[4], entry[5]):
        return np.nan
    for row in range(len(masks)):
        if masks.shape[1] != q.shape[1] or not masks[row].any():
            return np.nan
        for action in range(q.shape[1]):
            q[row, action] = q[row, action] if masks[row, action] else -np.inf
    return _choose(q, epsilon, hold, held, function, state, actions)

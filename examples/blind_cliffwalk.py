"""The Blind Cliffwalk of "Prioritized Experience Replay" (Schaul et al., 2016).

A chain has n states and two actions. The right action moves on, the wrong one ends the episode,
and only the last step of the chain pays. The memory holds the transitions of all 2**n action
sequences, so the one reward is buried among failures. This counts the Q-learning updates that each
sampler needs to learn the true values. It uses the memory classes alone, without Paddle.
"""

import argparse
import functools
import itertools
from collections.abc import Iterator

import numpy as np

from parl_dqn import Proportional, RankBased, ReplayMemory, Sampler, Uniform

SAMPLERS = {
    "uniform": Uniform,
    # The default epsilon of 0.01 is as large as the errors that are left near the end.
    "proportional": functools.partial(Proportional, alpha=1.0, epsilon=1e-4),
    "rank-based": functools.partial(RankBased, alpha=1.0),
}
STEP_SIZE = 0.25
LEARNT_BELOW = 1e-3  # mean squared error of the Q table


def right_action(state: int) -> int:
    return state % 2  # it alternates, so that no one action is always good


def all_transitions(states: int) -> Iterator[tuple[int, int, float, int, bool]]:
    for actions in itertools.product((0, 1), repeat=states):
        for state, action in enumerate(actions):
            right, last = action == right_action(state), state == states - 1
            ended = last or not right
            yield state, action, float(right and last), 0 if ended else state + 1, ended
            if ended:
                break


def true_values(states: int, gamma: float) -> np.ndarray:
    values = np.zeros((states, 2))
    for state in range(states):
        values[state, right_action(state)] = gamma ** (states - 1 - state)
    return values


def updates_to_learn(states: int, sampler: Sampler, seed: int) -> int:
    rng, gamma = np.random.default_rng(seed), 1 - 1 / states
    transitions = list(all_transitions(states))
    memory = ReplayMemory(len(transitions), obs_dim=1, sampler=sampler, seed=seed)
    for index in rng.permutation(len(transitions)):
        memory.append(*transitions[index])

    q, truth = rng.normal(0, 0.1, (states, 2)), true_values(states, gamma)
    updates = 0
    while np.mean((q - truth) ** 2) >= LEARNT_BELOW:
        drawn = memory.sample(1)
        entry = int(drawn.obs.item()), drawn.action.item()
        future = 0 if drawn.terminal.item() else q[int(drawn.next_obs.item())].max()
        error = drawn.reward.item() + gamma * future - q[entry]
        q[entry] += STEP_SIZE * error  # the task has no noise, so no importance weight is needed
        memory.update_priorities(drawn.ids, [error])
        updates += 1
    return updates


def median_updates(states: int, seeds: int) -> dict[str, float]:
    return {
        name: float(np.median([updates_to_learn(states, make(), seed) for seed in range(seeds)]))
        for name, make in SAMPLERS.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description="Updates that each sampler needs, as a median.")
    parser.add_argument("--states", type=int, nargs="+", default=[6, 8, 10])
    parser.add_argument("--seeds", type=int, default=5)
    args = parser.parse_args()
    print("states" + "".join(f"{name:>20}" for name in SAMPLERS))
    for states in args.states:
        medians = median_updates(states, args.seeds)
        cells = [f"{n:,.0f} ({medians['uniform'] / n:.1f}x)" for n in medians.values()]
        print(f"{states:>6}" + "".join(f"{cell:>20}" for cell in cells), flush=True)


if __name__ == "__main__":
    main()

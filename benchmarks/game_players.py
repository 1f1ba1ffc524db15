"""A self-play run against random play, and against a player who searches.

python benchmarks/game_players.py runs/tictactoe runs/connect-four

In tic-tac-toe the search is perfect. In Connect Four it looks at its own move and the reply: it
wins at once if it can, and else avoids losing at once. Among equal moves it picks at random.
"""

import functools
import sys
from typing import Any

import numpy as np

from parl_dqn import load_agent

GAMES = 2000
Cells = frozenset[tuple[int, int]]


def has_line(cells: Cells, length: int) -> bool:
    return any(
        all((row + k * down, column + k * across) in cells for k in range(1, length))
        for row, column in cells
        for down, across in ((0, 1), (1, 0), (1, 1), (1, -1))
    )


def moves(taken: Cells, drops: bool) -> dict[int, tuple[int, int]]:
    """The cell that each legal action fills."""
    if drops:
        return {c: (r, c) for c in range(7) for r in range(6) if (r, c) not in taken}
    return {3 * r + c: (r, c) for r in range(3) for c in range(3) if (r, c) not in taken}


@functools.lru_cache(2**16)
def values(own: Cells, other: Cells, drops: bool, depth: int) -> dict[int, int]:
    """For each action, 1 if it wins within `depth` moves, -1 if it loses, and else 0."""
    found = {}
    for action, cell in moves(own | other, drops).items():
        if has_line(own | {cell}, 4 if drops else 3):
            found[action] = 1
        else:
            replies = values(other, own | {cell}, drops, depth - 1) if depth > 1 else {}
            found[action] = -max(replies.values(), default=0)
    return found


def searcher(seed: int) -> Any:
    rng = np.random.default_rng(seed)

    def move(obs: dict[str, np.ndarray], mask: np.ndarray) -> int:
        planes = np.moveaxis(obs["observation"], 2, 0)
        own, other = (frozenset(map(tuple, np.argwhere(plane).tolist())) for plane in planes)
        drops = planes.shape[1:] == (6, 7)
        found = values(own, other, drops, 2 if drops else 9)
        return rng.choice([a for a, value in found.items() if value == max(found.values())])

    return move


if __name__ == "__main__":
    for run in sys.argv[1:]:
        agent = load_agent(run, "last")
        for name, opponent in (("random play", None), ("the search", searcher(0))):
            returns = np.array(agent.evaluate(agent.env, GAMES, seed=1, opponent=opponent).returns)
            sides = (
                f"{side}, {np.mean(own > 0):.1%} won and {np.mean(own < 0):.1%} lost"
                for side, own in (("first", returns[::2]), ("second", returns[1::2]))
            )
            print(f"{run} against {name}: {'; '.join(sides)}", flush=True)

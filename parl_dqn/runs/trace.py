"""`eval --trace`: a row for each step that a policy takes."""

import csv
import io
import math
from pathlib import Path
from typing import Any

import numpy as np

from parl_dqn._common.files import PathLike, write_text
from parl_dqn._common.own_files import require_replaceable
from parl_dqn._common.text_cells import csv_cell, marked_csv
from parl_dqn.agents.dqn_agent import DQNAgent
from parl_dqn.agents.evaluation import AgentPlayer, opponent_for, play_in
from parl_dqn.agents.loop import Loop
from parl_dqn.evaluation.episodes import episodes_of
from parl_dqn.evaluation.players import Match
from parl_dqn.evaluation.playing import Step
from parl_dqn.evaluation.result import Evaluation, numbers_in

_FIRST = "episode", "seed", "step"
_MOST_NUMBERS = 1000  # of an observation; an image does not belong in a table


def trace(
    agent: DQNAgent,
    path: PathLike,
    episodes: int,
    *,
    seed: int | None,
    epsilon: float,
    max_steps: int | None,
    opponent: Any = None,
    opening: int = 0,
) -> Evaluation:
    """`evaluate`, on the agent's own environment."""
    player = _Tracing(loop := agent.training_loop, path)
    match = Match(player, epsilon, opponent_for(loop, opponent), opening)
    played = episodes_of(seed, episodes)
    result = play_in(loop, agent.env, match, played, max_steps, on_step=player.add)
    player.write()
    return result


class _Tracing(AgentPlayer):
    """The agent's player, which notes what it saw and how it valued each action."""

    def __init__(self, loop: Loop, path: PathLike) -> None:
        super().__init__(loop)
        self._path, self._rows = Path(path).expanduser(), list[dict[str, Any]]()
        self._seen: dict[str, Any] = {}
        header = ",".join(_FIRST).encode() + b",action"
        require_replaceable(self._path, "a trace", lambda data: header in data[:50])

    def act(self, obs: Any, mask: Any) -> Any:
        self._look(obs, mask)
        return super().act(obs, mask)

    def watch(self, obs: Any, mask: Any) -> None:
        self._look(obs, mask)
        super().watch(obs, mask)

    def _look(self, obs: Any, mask: Any) -> None:
        q = _columns("q", self.loop.q_values(obs, mask), most=math.inf)
        self._seen = _columns("obs", obs) | {k: "" if x == -np.inf else x for k, x in q.items()}

    def add(self, step: Step) -> None:
        """In a game, a move of the opponent has no observation and no Q-values."""
        row = dict(zip(_FIRST, step)) | _columns("action", step.action) | {"reward": step.reward}
        row |= {"terminated": int(step.terminated), "truncated": int(step.truncated), **self._seen}
        self._rows.append(row | {f"info_{k}": v for k, v in numbers_in(step.info).items()})
        self._seen = {}

    def write(self) -> None:
        names = [*dict.fromkeys(name for row in self._rows for name in row)]
        writer = csv.DictWriter(text := io.StringIO(), names, lineterminator="\n")
        writer.writerows([{name: csv_cell(name) for name in names}, *self._rows])
        write_text(self._path, marked_csv(text.getvalue()))


def _columns(name: str, value: Any, most: float = _MOST_NUMBERS) -> dict[str, Any]:
    if isinstance(value, dict | tuple):
        parts = value.items() if isinstance(value, dict) else enumerate(value)
        each = (_columns(f"{name}_{key}", part, most) for key, part in parts)
        return {name: x for columns in each for name, x in columns.items()}
    numbers = np.array(value)
    if numbers.size > most or numbers.dtype.kind not in "biuf":
        return {}
    numbers = numbers.astype(int) if numbers.dtype == bool else numbers
    return {"_".join(map(str, (name, *place))): x for place, x in np.ndenumerate(numbers)}

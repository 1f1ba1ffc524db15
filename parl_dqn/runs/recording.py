"""The `record` command: a run's policy plays, and its episodes become a dataset."""

from pathlib import Path
from typing import Any

from parl_dqn._common.errors import InputError
from parl_dqn._common.files import PathLike
from parl_dqn.agents.dqn_agent import DQNAgent
from parl_dqn.datasets.writing import Logging, require_writable, write_dataset
from parl_dqn.env.games import is_game
from parl_dqn.evaluation.episodes import seed_for
from parl_dqn.evaluation.result import Evaluation


def record(
    agent: DQNAgent, out: PathLike, episodes: int, seed: int = 0, **options: Any
) -> Evaluation:
    """`options` are those of `evaluate`. Whatever the seed, no evaluation has these episodes."""
    if is_game(agent.env):
        raise InputError("a dataset does not say whose turn it is, so a game cannot be recorded")
    out, log = Path(out).expanduser(), Logging(agent.env)
    require_writable(out, agent.env)
    result = agent.evaluate(log, episodes, seed=seed_for("recording", seed), **options)
    policy = f"{type(agent.alg).__name__} with epsilon {options.get('epsilon', 0):g}"
    write_dataset(out, log, f"Played by parl_dqn's {policy}: {result}")
    return result

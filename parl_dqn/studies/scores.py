"""scores.json: how one run, or one baseline, did in each test episode."""

import json
from dataclasses import dataclass
from pathlib import Path

from parl_dqn._common.files import write_text
from parl_dqn.evaluation.result import Evaluation
from parl_dqn.migrations.sweeps import upgrade_scores
from parl_dqn.state.archive import require_version

NAME, VERSION = "scores.json", 2


@dataclass(frozen=True)
class Scores:
    """A baseline's `best` and `last` are the same, and it has played the validation episodes."""

    best: Evaluation
    last: Evaluation
    key: str | None  # what was scored, and on what: see Trial.key
    steps: int = 0
    seconds: float = 0.0  # of training
    validation: Evaluation | None = None

    def write(self, folder: Path) -> None:
        played = {n: x.as_json() for n, x in vars(self).items() if isinstance(x, Evaluation)}
        stored = {
            "format_version": VERSION,
            **{"best": self.best.mean, "last": self.last.mean, "episodes": len(self.best.returns)},
            **{"steps": self.steps, "seconds": self.seconds, "key": self.key, "played": played},
        }
        write_text(folder / NAME, json.dumps(stored) + "\n")


def read_scores(folder: Path) -> Scores | None:
    """None where there are none, or they are damaged. A sweep then makes them again."""
    try:
        stored = json.loads((folder / NAME).read_bytes())
        version = stored["format_version"]
    except (OSError, ValueError, LookupError, TypeError):
        return None
    require_version(folder / NAME, version, VERSION)
    try:
        stored = upgrade_scores(stored, version)
        played = {name: Evaluation.from_json(x) for name, x in stored["played"].items()}
        return Scores(key=stored["key"], steps=stored["steps"], seconds=stored["seconds"], **played)
    except (ValueError, LookupError, TypeError, AttributeError):
        return None

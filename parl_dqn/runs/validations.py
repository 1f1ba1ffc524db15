"""What a run knows of its evaluations beyond their returns. validation.json has a part of it."""

import json
import math
from typing import Any

import numpy as np

from parl_dqn._common.files import write_text
from parl_dqn.evaluation.result import Evaluation
from parl_dqn.runs.folder import RunFolder
from parl_dqn.runs.json_files import reading_json

VERSION = 1


class Validations:
    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._info: list[dict[str, Any]] = []
        self.steps_played = 0
        self.confirmed: float | None = None  # the return that the best weights are sure of

    def add(self, step: int, result: Evaluation) -> None:
        self.steps_played += sum(result.lengths)
        means = {key: float(np.mean(values)) for key, values in result.info.items()}
        if means := {key: mean for key, mean in means.items() if math.isfinite(mean)}:
            self._info.append({"step": step, "info": means})

    def write(self) -> None:
        if self._info:
            text = json.dumps({"format_version": VERSION, "evaluations": self._info})
            self._folder.write("validation", lambda path: write_text(path, text + "\n"))

    def state_dict(self) -> dict[str, Any]:
        return {"info": self._info, "steps": self.steps_played, "confirmed": self.confirmed}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._info, self.steps_played = state["info"], state["steps"]
        self.confirmed = state["confirmed"]


def validation_info(folder: RunFolder, key: str) -> dict[int, float]:
    """By step, the mean of that key in the last `info` of the validation episodes."""
    if not folder.validation.exists():
        return {}
    with reading_json(folder.validation, VERSION) as (stored, _):
        return {e["step"]: e["info"][key] for e in stored["evaluations"] if key in e["info"]}

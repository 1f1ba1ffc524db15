"""Writes a run with every kind of argument. From tests/: python -m samples.arguments DIR"""

import datetime
import json
import shutil
import sys
from pathlib import Path

import gymnasium
from samples.write import RUN_OBS, q_values

from parl_dqn import load_agent, train

ARGUMENTS = {
    "goal": (2, 2),
    "code": "000001",
    "country": "NO",
    "day": datetime.date(2020, 1, 2),
    "time": datetime.datetime(2020, 1, 2, 10, 30),
    "data": Path("data/train.csv"),
}


def make_env(**_):
    return gymnasium.make("CartPole-v1")


def write(folder):
    given = {"hidden": (4,), "warmup_steps": 20, "memory_size": 50, "batch_size": 4}
    given |= {"eval_every": 100, "eval_episodes": 2, "visualdl": False, "lr_decay_steps": 160}
    given |= {"env_args": {**ARGUMENTS, "api_key": "not stored"}}
    run, longer = (
        train("samples.arguments:make_env", folder / name, steps=steps, **given)
        for name, steps in (("run", 120), ("longer", 160))
    )
    facts = {"best": q_values(load_agent(run, env_args=given["env_args"]), RUN_OBS)}
    facts["run at 160"] = q_values(longer.agent, RUN_OBS)
    (folder / "facts.json").write_text(json.dumps(facts, indent=2) + "\n")
    shutil.rmtree(longer.path)
    for name in (".lock", "train.log"):
        (run.path / name).unlink(missing_ok=True)


if __name__ == "__main__":
    write(Path(sys.argv[1]))

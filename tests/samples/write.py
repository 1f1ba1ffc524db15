"""Writes a sample of every stored format into a new folder: python tests/samples/write.py DIR

Samples of a released version are never written again: they stand for the files that users have.
"""

import json
import shutil
import sys
from pathlib import Path

import gymnasium
import numpy as np

from parl_dqn import (
    CNN,
    PERDQN,
    DQNAgent,
    Proportional,
    ReplayMemory,
    SharedFrames,
    load_agent,
    sweep,
)
from parl_dqn.cli import main
from parl_dqn.runs.folder import RunFolder
from parl_dqn.settings.file import settings_text
from parl_dqn.studies.held_out import HeldOut
from parl_dqn.studies.kept_presets import keep_presets
from parl_dqn.studies.plan import Trial, plan_trials
from parl_dqn.studies.trial import run_trial

RUN = (
    "train CartPole-v1 --steps 120 --hidden 4 --warmup-steps 20 --memory-size 50 --batch-size 4 "
    "--n-step 3 --log-every 50 --eval-every 100 --eval-episodes 2 --eval-epsilon 1 "
    "--seed 3 --no-visualdl"
)
RUN_OBS = np.array([[0.1, -0.2, 0.03, 0.4]], np.float32)
FRAMES_OBS = np.arange(72, dtype=np.uint8).reshape(1, 2, 6, 6)


class Counter(gymnasium.Env):
    """Every pixel shows the episode's step count. An episode has 7 steps."""

    observation_space = gymnasium.spaces.Box(0, 255, (6, 6), np.uint8)
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.count = 0
        return np.zeros((6, 6), np.uint8), {}

    def step(self, action):
        self.count += 1
        return np.full((6, 6), self.count, np.uint8), float(action), self.count == 7, False, {}


def frames_agent():
    model = CNN((2, 6, 6), 2, convs=((2, 3, 2),), hidden=(4,))
    memory = ReplayMemory(24, sampler=Proportional(), storage=SharedFrames(2, window=12))
    env = gymnasium.wrappers.FrameStackObservation(Counter(), 2)
    options = {"n_step": 2, "batch_size": 4, "warmup_steps": 8, "learn_every": 2, "seed": 0}
    return DQNAgent(PERDQN(model), env, memory=memory, **options)


def q_values(agent, obs):
    return agent.alg.predict(obs).numpy()[0].tolist()


def write_run_with_actors(path):
    main([*RUN.split(), "--actors", "2", "--actor-batch", "16", "--out", str(path)])
    for name in (".lock", "train.log"):
        (path / name).unlink()


def write_sweep(path):
    """As it stands just before its first run trains."""
    (trial,) = plan_trials({"env": "Acrobot-v1"}, ["rainbow"], {}, [0], path)
    trial.path.mkdir(parents=True)
    trial.folder.settings.write_text(settings_text(trial.settings))
    keep_presets(path, {trial.settings.preset: trial.preset})


def write_study(path):
    """With only the files that a report reads."""
    settings = {"steps": 40, "eval_every": 20, "eval_episodes": 2, "visualdl": False}
    options = {"baselines": {"Random": "random"}, "seeds": 2, "episodes": 3, "metric": "-cost"}
    rows = sweep("scored_envs:Parcels", path, **options, **settings).rows
    for pattern in ("*.npz", "*.log", ".lock", "sweep*", "presets.json", "summary.json"):
        for file in path.rglob(pattern):
            file.unlink()
    (path / "rows.json").write_text(json.dumps(rows))


def write(folder):
    folder.mkdir()
    main([*RUN.split(), "--out", str(folder / "run")])
    run = RunFolder(folder / "run")
    run_trial(Trial("", run.read_settings(), run.path, None), HeldOut(2))
    for name in (".lock", "train.log", "output.log"):
        (folder / "run" / name).unlink(missing_ok=True)
    facts = {w: q_values(load_agent(folder / "run", w), RUN_OBS) for w in ("best", "last")}
    main([*RUN.split(), "--steps", "160", "--out", str(folder / "longer")])
    facts["run at 160"] = q_values(load_agent(folder / "longer", "last"), RUN_OBS)
    shutil.rmtree(folder / "longer")

    write_run_with_actors(folder / "actors_run")
    write_sweep(folder / "sweep")
    write_study(folder / "study")

    agent = frames_agent()
    agent.fit(38, progress=False)
    agent.save_checkpoint(folder / "agent_checkpoint.npz")
    agent.save(folder / "agent.pdparams")
    facts["agent"] = q_values(agent, FRAMES_OBS)
    facts["total priority"] = agent.memory.sampler.tree.total
    agent.fit(20, progress=False)
    facts["agent at 58"] = q_values(agent, FRAMES_OBS)
    (folder / "facts.json").write_text(json.dumps(facts, indent=2) + "\n")


if __name__ == "__main__":
    write(Path(sys.argv[1]))

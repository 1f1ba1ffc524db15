"""Small real runs through the command line, and ways to disturb them."""

import csv
import gc
import io
import json
import multiprocessing
import os
import sys
from contextlib import contextmanager
from itertools import count

import numpy as np
import pytest
from gymnasium.envs.classic_control import CartPoleEnv

import parl_dqn
from parl_dqn import Evaluation
from parl_dqn._common.workers import attempt
from parl_dqn.cli import main

# The memory wraps, and no period divides another.
SMALL = (  # noqa: SIM905
    "CartPole-v1 --algo per --steps 600 --hidden 16 --warmup-steps 50 --memory-size 200 "
    "--batch-size 8 --n-step 3 --sync-every 7 --log-every 100 --eval-every 250 --eval-episodes 2 "
    "--epsilon-decay-steps 400 --lr-end 1e-4 --lr-decay-steps 500 --learn-every 2 --gamma 0.995 "
    "--preset default --no-visualdl"
).split()
FIXED_BETA = "--replay-args", "beta_increment=0.002"  # else it rises over the steps first asked for
ROW_STEPS = ["100", "200", "250", "300", "400", "500", "600"]


class InThisProcess:
    """Another place for a sweep to run, which spares each test Paddle's import."""

    def __init__(self, count):
        pass

    def map(self, function, items):
        return ((item, attempt(function, item)) for item in items)

    def close(self):
        pass


def cli(*args):
    return main([str(arg) for arg in args])


def train(out, *flags):
    return cli("train", *SMALL, "--out", out, *flags)


def summary(run):
    return json.loads((run / "summary.json").read_text())


def weights(run, which="last"):
    with np.load(run / f"{which}.npz") as archive:
        return [archive[name].tobytes() for name in archive.files if name != "manifest.json"]


@contextmanager
def best_at(step):
    """Evaluations score by how near they are to that step."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "parl_dqn.runs.training.Run._play_validation",
            lambda run: Evaluation([-abs(run.agent.steps - step)], [1], [False]),
        )
        yield


def rows(run):
    """metrics.csv without the two columns that depend on the clock."""
    with open(run / "metrics.csv", newline="") as file:
        return [{k: v for k, v in row.items() if "second" not in k} for row in csv.DictReader(file)]


def outcome(run):
    facts = {name: value for name, value in summary(run).items() if name != "seconds"}
    return facts, rows(run), weights(run), weights(run, "best")


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {path.relative_to(folder): path.read_bytes() for path in files}


def at_env_step(number, action):
    """Calls `action` in that step of any CartPole. It is never undone, so use it in `forked`."""
    step, numbers = CartPoleEnv.step, count(1)

    def counted(self, act):
        if next(numbers) == number:
            action()
        return step(self, act)

    CartPoleEnv.step = counted


def signal_at_env_step(number, signal):
    at_env_step(number, lambda: os.kill(os.getpid(), signal))


def forked(command):
    """The exit code and output of `command` in a process of its own, which has Paddle loaded."""
    if not hasattr(os, "fork"):
        pytest.skip("needs fork")
    context = multiprocessing.get_context("fork")
    reader, writer = context.Pipe(duplex=False)

    def child():
        sys.stdout = sys.stderr = io.StringIO()
        code = command()
        writer.send(sys.stdout.getvalue()[-4000:])
        sys.exit(code)

    process = context.Process(target=child, daemon=True)
    gc.freeze()  # or it may collect an earlier test's emulator, whose threads it does not have
    process.start()
    gc.unfreeze()
    process.join(300)
    process.kill()
    return process.exitcode, reader.recv() if reader.poll() else ""


QUICK = {"hidden": (32,), "warmup_steps": 200, "batch_size": 32, "lr": 3e-3, "learn_every": 2}
QUICK |= {"gamma": 0.5, "n_step": 1, "epsilon_decay_steps": 500, "sync_every": 50}
QUICK |= {"lr_decay_steps": 2000}  # the same, however many steps are first asked for


def quick_run(env, out, steps=400, **settings):
    """For the toy environments, which these settings learn in 2,000 steps."""
    return parl_dqn.train(env, out, steps=steps, visualdl=False, **(QUICK | settings))


def notices(run):
    lines = (run.path / "train.log").read_text().splitlines()
    return [line.partition("notice: ")[2] for line in lines if "notice: " in line]


def assert_resumes_exactly(env, folder, stop=173, steps=300, again=None, **settings):
    """`again` has what a resume must be handed."""
    settings = {"warmup_steps": 50, "batch_size": 4, "eval_every": 100, "log_every": 50} | settings
    settings = {"eval_episodes": 2, "memory_size": 120} | settings
    whole = quick_run(env, folder / "whole", steps, **settings)
    stopped = quick_run(
        env, folder / "parts", steps, callbacks=lambda agent: agent.steps == stop, **settings
    )
    assert stopped.summary["steps"] == stop
    parl_dqn.resume(stopped, **(again or {}))
    assert outcome(stopped.path) == outcome(whole.path)
    return whole

import json
import os
import shlex
import signal
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil
import pytest
from run_support import SMALL, InThisProcess, cli, contents, outcome, summary, train

from parl_dqn import InputError, load_agent
from parl_dqn._common.failures import Failure
from parl_dqn._common.workers import LocalWorkers
from parl_dqn.settings.presets import PRESETS, resolve
from parl_dqn.studies.choices import checked_seeds, typed_values
from parl_dqn.studies.plan import plan_trials

BASE = [word for word in SMALL if word not in ("--algo", "per")]
OWN_ALGORITHMS = """
import os, pathlib, time, psutil
from parl_dqn import PERDQN

class Raises(PERDQN):
    def after_update(self):
        super().after_update()
        if not os.path.exists("mended"):
            raise RuntimeError("no luck")

class Crashes(PERDQN):
    def after_update(self):
        psutil.Process().kill()

class Dawdles(PERDQN):
    def after_update(self):
        super().after_update()
        if os.path.exists("dawdle"):
            pathlib.Path("training").touch()
            time.sleep(0.5)
"""


@pytest.fixture
def home(tmp_path, monkeypatch):
    (tmp_path / "own_sweep.py").write_text(OWN_ALGORITHMS)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    return tmp_path


@pytest.fixture
def in_process(home, monkeypatch):
    monkeypatch.setattr("parl_dqn.studies.sweep.LocalWorkers", InThisProcess)


def sweep(flags):
    return cli("sweep", *BASE, "--episodes", 3, "--out", "out", *shlex.split(flags))


def table(text):
    rows = [
        [cell.strip() for cell in line.split("|")[1:-1]]
        for line in text.split("\n\n")[1].splitlines()
    ]
    return {row[0]: row[1:] for row in [row for row in rows if row][2:]}


def scores(run):
    return json.loads((run / "scores.json").read_text())


@pytest.mark.parametrize(
    "task",
    [
        "harder_envs:Cue --recurrent --sequence-length 4",
        "harder_envs:Knobs",
        "toy_games:Nim",
        "CartPole-v1 --dataset steps.npz --offline",
    ],
)
def test_a_run_of_any_kind_is_that_of_train(home, in_process, task):
    if "Nim" in task:
        pytest.importorskip("pettingzoo")
    cli("train", "CartPole-v1", "--steps", 1, "--out", "logger")
    cli("record", "logger", "--episodes", 5, "--out", "steps.npz")
    flags = [*task.split(), "--steps", 120, "--batch-size", 4, "--hidden", 8, "--threads", 1]
    flags += ["--warmup-steps", 40, "--eval-episodes", 2, "--no-visualdl"]
    assert cli("sweep", *flags, "--seeds", 3, "--episodes", 2, "--out", "out") == 0
    assert cli("train", *flags, "--seed", 3, "--out", "alone") == 0
    (run,) = home.glob("out/*/seed3")
    assert outcome(run) == outcome(home / "alone") and scores(run)["episodes"] == 2


def test_variants_never_share_a_folder(tmp_path):
    with pytest.raises(InputError, match="would share a folder"):
        plan_trials({"env": "E"}, [], {"env_args.map": ["a b", "a_b"]}, [0], tmp_path)


@pytest.mark.parametrize("name", ["sweep.md", "sweep.csv", "sweep.tex", "sweep.png"])
def test_a_users_own_report_is_not_replaced(in_process, home, capsys, name):
    (home / "out").mkdir()
    (home / "out" / name).write_text("mine")
    assert sweep("--seeds 0") == 2
    assert f"{name} would be overwritten" in capsys.readouterr().err
    assert contents(home / "out") == {Path(name): b"mine"}


def test_notes_under_the_table_are_not_lost(in_process, home):
    assert [sweep("--seeds 0 --steps 10") for _ in range(2)] == [0, 0]
    with open(home / "out/sweep.md", "a") as file:
        file.write("\nToo short to tell.\n")
    assert sweep("--seeds 0 --steps 10") == 2
    assert "Too short" in (home / "out/sweep.md").read_text()


def test_the_grid_has_each_combination_once_on_top_of_the_preset():
    varied = [["lr", "1e-3", "0.001", "2e-3"], ["hidden", "8,8"], ["replay-args.alpha", "0.5"]]
    given = {"env": "CartPole-v1", "replay_args": {"beta": 1}}
    seeds = checked_seeds(["3-4,9", "4"])
    trials = plan_trials(given, ["dqn", "DDQN", "double"], typed_values(varied), seeds, Path("o"))
    assert [(t.settings.seed, t.settings.algo, t.settings.lr) for t in trials] == [
        (seed, algo, lr) for seed in (3, 4, 9) for algo in ("dqn", "double") for lr in (1e-3, 2e-3)
    ]
    first = trials[0].settings
    assert trials[0].path == Path("o/dqn_lr=0.001_hidden=8,8_replay_args.alpha=0.5/seed3")
    assert (first.hidden, first.replay_args) == ((8, 8), {"beta": 1, "alpha": 0.5})
    assert (first.n_step, first.threads) == (PRESETS["CartPole-v1"]["n_step"], 1)


def test_a_sweep_outlasts_the_retuning_of_its_preset(in_process, monkeypatch):
    def sweep(*more):
        return cli("sweep", "CartPole-v1", "--steps", 40, "--episodes", 1, "--out", "o", *more)

    def plan():
        return plan_trials({"env": "CartPole-v1", "steps": 40}, ["dqn", "per"], {}, [1], Path("o"))

    assert sweep("--algos", "dqn", "--seeds", 0, "--eval-episodes", 1) == 0
    before = [trial.settings for trial in plan()]
    monkeypatch.setitem(PRESETS, "CartPole-v1", {**PRESETS["CartPole-v1"], "n_step": 2, "lr": 0.5})
    assert [trial.settings for trial in plan()] == before
    assert sweep("--algos", "dqn", "per", "--seeds", "0-1", "--eval-episodes", 1) == 0
    assert load_agent("o/per/seed1").n_step == before[0].n_step != 2

    Path("o/presets.json").unlink()  # as sweeps of the first release are
    assert sweep("--algos", "dqn", "--seeds", "0-2", "--eval-episodes", 1) == 0
    assert load_agent("o/dqn/seed2").n_step == before[0].n_step


@pytest.mark.parametrize(
    ("text", "cause"),
    [("{", "Expecting"), ("[]", "list"), ('{"format_version": 9}', "format version 9")],
)
def test_kept_presets_that_cannot_be_read_are_named(text, cause, tmp_path):
    (tmp_path / "presets.json").write_text(text)
    with pytest.raises(InputError, match=f"presets.json.*{cause}"):
        plan_trials({"env": "CartPole-v1"}, [], {}, [0], tmp_path)


def test_any_value_gets_a_folder_of_its_own_inside_the_sweep(tmp_path):
    varied = {"env_args.map": ["../../a", "..:..:a", "x" * 400, "x" * 401]}
    paths = {t.path.resolve() for t in plan_trials({"env": "E"}, [], varied, [0], tmp_path)}
    assert len(paths) == 4
    for path in paths:
        assert path.parent.parent == tmp_path.resolve()
        path.mkdir(parents=True)


@pytest.mark.slow
def test_a_sweep_is_ordinary_runs_with_their_table_and_picture(in_process, home, capsys):
    assert sweep("--algos dqn per --seeds 1 2") == 0
    saved = (home / "out/sweep.md").read_text()
    assert saved in capsys.readouterr().out
    assert (home / "out/sweep.png").read_bytes().startswith(b"\x89PNG")
    assert train(home / "alone", "--seed", 2) == 0
    assert outcome(home / "out/per/seed2") == outcome(home / "alone")

    runs = [home / "out/per/seed1", home / "out/per/seed2"]
    for which, column in (("best", 1), ("last", -3)):
        agents = [load_agent(run, which) for run in runs]
        means = [agent.evaluate(agent.env, 3).mean for agent in agents]
        assert [scores(run)[which] for run in runs] == means
        shown = table(saved)["per"][column].split()[0]
        assert float(shown) == pytest.approx(np.mean(means), abs=0.051)


@pytest.mark.slow
def test_workers_find_an_environment_by_its_file_and_wrap_it(home, capfd):
    (home / "swept_game.py").write_text("from gymnasium.envs.classic_control import CartPoleEnv")
    limits = (f"TimeLimit max_episode_steps={steps}" for steps in (3, 4))
    flags = "--steps", 30, "--seeds", 0, "--episodes", 1, "--action-repeat", 2, "--out", "out"
    assert cli("sweep", "swept_game.py:CartPoleEnv", "--vary", "wrappers", *limits, *flags) == 0
    assert sorted(scores(run)["best"] for run in home.glob("out/*/seed0")) == [3, 4]
    assert "action_repeat has no effect" in capfd.readouterr().err


def test_repeating_does_only_what_is_new_and_refuses_other_settings(in_process, home, capsys):
    run = home / "out/auto/seed0"
    assert sweep("--seeds 0") == 0
    before = contents(run)
    assert sweep("--seeds 0-1") == 0
    assert "2 runs in out, 1 of them left" in capsys.readouterr().err
    assert sweep("--seeds 0-2 --gamma 0.5") == 2
    assert "gamma 0.995, not 0.5" in capsys.readouterr().err
    assert sweep("--seeds 0-2 --steps 500") == 2
    assert contents(run) == before and not (home / "out/auto/seed2").exists()

    assert sweep("--seeds 0 --episodes 4") == 0
    assert scores(run)["episodes"] == 4
    assert (run / "train.log").read_bytes() == before[Path("train.log")]
    (run / "scores.json").write_text("{")
    assert sweep("--seeds 0 --steps 700") == 0
    assert scores(run)["steps"] == summary(run)["steps"] == 700


GUARDED = """
import os
from gymnasium.envs.classic_control import CartPoleEnv

class Env(CartPoleEnv):
    def __init__(self, api_key, size=1):
        super().__init__()
        assert api_key == "hunter" + "2"
        self.key = api_key

    def step(self, action):
        if os.path.exists("down"):
            raise ConnectionError(f"no answer to ?key={self.key}")
        return super().step(action)
"""


@pytest.mark.slow
def test_a_sweep_uses_a_secret_and_never_shows_it(home, capfd):
    (home / "swept_api.py").write_text(GUARDED)
    flags = "swept_api.py:Env --env-args api_key=hunter2 --vary env_args.size 1 2 --seeds 0 "
    flags += "--episodes 1 --workers 1 --backend paddle --lr-decay-steps 9 --out out --steps"
    (home / "down").touch()
    assert cli("sweep", *flags.split(), 20) == 1
    (home / "down").unlink()
    assert cli("sweep", *flags.split(), 30) == 0
    assert [scores(run)["steps"] for run in home.glob("out/*/seed0")] == [30, 30]
    said = "".join(capfd.readouterr())
    assert "no answer" in said and "hunter2" not in said
    files = contents(home / "out")
    assert not [path for path, data in files.items() if b"hunter2" in bytes(path) + data]


@pytest.mark.parametrize(
    "flags",
    [
        "env_args.api_key hunter2 hunter3",
        "env_args.api_key=hunter2",
        "env_args.headers '{authorization: hunter2}'",
        "wrappers 'mine:Guard password=hunter2'",
    ],
)
def test_a_secret_cannot_be_varied(in_process, home, capsys, flags):
    assert sweep(f"--vary {flags}") == 2
    error = capsys.readouterr().err
    assert "--vary" in error and "hunter" not in error and not (home / "out").exists()


def test_a_failed_run_is_reported_and_tried_again(in_process, home, capsys):
    assert sweep("--algos own_sweep:Raises dqn --seeds 0") == 1
    output = capsys.readouterr()
    assert [row[0] for row in table(output.out).values()] == ["0 of 1", "1"]
    assert "own_sweep:Raises, seed 0: failed: RuntimeError: no luck" in output.err
    assert "in after_update" in next(home.glob("out/own*/seed0/output.log")).read_text()
    (home / "mended").touch()
    assert sweep("--algos own_sweep:Raises dqn --seeds 0") == 0


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--algos dqn dobule", "did you mean double?"),
        ("--algos dqn absent_module:Mine", "absent_module"),
        ("--algos dqn --algo per", "both set and varied"),
        ("--vary gamma 0.9 1.5", "gamma"),
        ("--vary gama 0.9", "did you mean gamma?"),
        ("--vary lr=1,2", "a name and values"),
        ("--vary lr 1 --vary lr 2", "twice"),
        ("--vary seed 1 2", "--seeds"),
        ("--vary lr.x 1", "replay_args.alpha"),
        ("--replay rank --vary replay_args.alpha 0.5 -1", "alpha=-1"),
        ("--vary env_args.wind 1", "wind"),
        ("--seeds 4-0", "4-0"),
        ("--seeds 0-99999999999", "at most"),
        ("--seed 3", "--seeds"),
        ("--workers 0", "--workers"),
        ("--episodes 0", "--episodes"),
        ("--out own_sweep.py", "is a file"),
    ],
)
def test_bad_settings_are_refused_before_any_run_starts(in_process, home, capsys, flags, cause):
    assert sweep(flags) == 2
    error = capsys.readouterr().err
    assert cause in error and error.count("\n") == 1
    assert not (home / "out").exists()


def test_workers_are_reused_have_one_thread_and_outlast_a_crash(monkeypatch):
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    pid, threads = "__import__('os').getpid()", "__import__('os').environ['OPENBLAS_NUM_THREADS']"
    workers = LocalWorkers(2)
    try:
        pids = {result for _, result in workers.map(eval, [pid] * 6)}
        results = dict(workers.map(eval, ["__import__('os')._exit(7)", "1 / 0", threads, "2"]))
    finally:
        workers.close()
    assert len(pids) == 2 and not any(map(psutil.pid_exists, pids))
    assert results == {
        "__import__('os')._exit(7)": Failure("its process died (exit code 7)"),
        "1 / 0": Failure("ZeroDivisionError: division by zero"),
        threads: "1",
        "2": 2,
    }


def test_a_worker_prints_through_streams_of_its_own_in_any_language(tmp_path, monkeypatch):
    """A Windows console's streams fail once their descriptors lead elsewhere."""
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    code = (
        "import pathlib, sys; from parl_dqn.studies.trial import _output_into\n"
        "assert sys.stdout is not sys.__stdout__ and sys.stderr is not sys.__stderr__\n"
        f"with _output_into(pathlib.Path({str(tmp_path / 'log')!r})):\n"
        "    print('出'); print('错', file=sys.stderr)"
    )
    with closing(LocalWorkers(1)) as workers:
        assert [result for _, result in workers.map(exec, [code])] == [None]
    assert (tmp_path / "log").read_text("utf-8") == "出\n错\n"


@pytest.mark.slow
def test_sweep_plot_and_export_work_in_a_folder_with_a_space_and_chinese(tmp_path):
    (here := tmp_path / "我的 实验").mkdir()
    (here / "小车.py").write_text("from gymnasium.envs.classic_control import CartPoleEnv")
    flags = "--steps=30", "--seeds=0", "--episodes=1", "--eval-episodes=1", "--backend=paddle"
    out = here / "第 一次"
    for words in (
        ["sweep", "小车.py:CartPoleEnv", *flags, "--out", out.name],
        ["plot", out.name],
        ["export", out / "auto/seed0", "--out", out / "策略"],
    ):
        command = [sys.executable, "-m", "parl_dqn", *words]
        result = subprocess.run(command, cwd=here, capture_output=True)
        assert result.returncode == 0, result.stderr
    assert (out / "sweep.md").read_text("utf-8").startswith("小车.py:CartPoleEnv: Return")
    assert {"sweep.png", "plot.png", "策略.pdiparams"} <= {path.name for path in out.iterdir()}
    assert [*tmp_path.iterdir()] == [here]  # and none with a misspelt name


def wait_until(condition):
    deadline = time.monotonic() + 600
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.slow
def test_a_sweep_stopped_in_every_way_leaves_no_process_and_ends_as_an_unbroken_one(
    in_process, home
):
    flags = "--algos own_sweep:Dawdles --seeds 0 --workers 1"
    command = [sys.executable, "-m", "parl_dqn", "sweep", *BASE, "--out", "out", *flags.split()]
    (home / "dawdle").touch()
    steps = [0]
    if os.name == "nt":  # where one process can only end another
        ways = [(os.kill, signal.SIGTERM, 15)]
    else:
        ways = [
            (os.killpg, signal.SIGINT, 130),  # as a terminal sends it
            (os.kill, signal.SIGTERM, 143),
            (os.kill, signal.SIGKILL, -9),
        ]
    for send, number, code in ways:
        (home / "training").unlink(missing_ok=True)
        with subprocess.Popen(command, stderr=subprocess.PIPE, start_new_session=True) as parent:
            wait_until(lambda p=parent: (home / "training").exists() or p.poll() is not None)
            children = psutil.Process(parent.pid).children(recursive=True)
            send(parent.pid, number)
            said = parent.communicate()[1].decode().splitlines()[1:]
        assert parent.returncode == code and children
        assert said == ["stopped; the same command goes on from here"] * (code > 128)
        wait_until(lambda them=children: all(map(has_ended, them)))
        (run,) = home.glob("out/*/seed0")
        assert summary(run)["status"] == "stopped" and summary(run)["steps"] > steps[-1]
        steps.append(summary(run)["steps"])

    (home / "dawdle").unlink()
    assert sweep(flags) == 0
    assert f"step {steps[-1]} of 600" in (run / "train.log").read_text()
    assert train(home / "unbroken") == 0
    assert outcome(run) == outcome(home / "unbroken")


@pytest.mark.slow
def test_a_sweep_carries_on_past_a_run_that_takes_its_process_with_it(home, capsys):
    assert sweep("--algos own_sweep:Crashes dqn --seeds 0 --workers 1") == 1
    assert "own_sweep:Crashes, seed 0: failed: its process died (" in capsys.readouterr().err
    assert summary(home / "out/dqn/seed0")["status"] == "finished"


@pytest.mark.parametrize(
    "env", ["Acrobot-v1", "MountainCar-v0", "LunarLander-v3", "FrozenLake-v1", "Taxi-v3", "Taxi-v4"]
)
def test_the_classic_environments_have_presets(env):
    assert resolve({"env": env}).preset == env


def test_a_sweep_has_the_preset_that_train_would_find(tmp_path):
    pytest.importorskip("ale_py")
    (trial,) = plan_trials({"env": "Pong-v4"}, [], {}, [0], tmp_path)
    assert trial.settings == resolve({"env": "Pong-v4", "threads": 1})

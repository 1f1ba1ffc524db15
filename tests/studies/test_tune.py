import json
import shlex
import shutil
import signal
import sys
from pathlib import Path

import pytest
from ray_support import command, own_task, two_nodes
from run_support import InThisProcess, cli, contents, summary, weights

from parl_dqn import Evaluation
from parl_dqn._common.workers import LocalWorkers
from parl_dqn.settings.presets import PRESETS, resolve
from parl_dqn.studies import search, trial
from parl_dqn.studies.search import Candidate, search_space, suggest

pytest.importorskip("optuna")

SAMPLE = Path(__file__).parents[1] / "samples/v2/search"
# All but lr and gamma is fixed. At the default rate of 1e-6 it learns nothing.
TASK = (
    "toy_envs:Prices --config start.yaml --steps 400 --hidden 8 --warmup-steps 20 --batch-size 16 "
    "--n-step 1 --learn-every 1 --sync-every 20 --loss mse --epsilon-end 0.1 --no-normalize-obs "
    "--epsilon-decay-steps 50 --eval-every 100 --eval-episodes 2 --no-visualdl --episodes 5"
)


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("parl_dqn.studies.sweep.LocalWorkers", InThisProcess)
    monkeypatch.setattr("parl_dqn.studies.tune.GROUP", 4)
    (tmp_path / "start.yaml").write_text("lr: 1e-6\n")
    return tmp_path


def tune(flags, out="out"):
    return cli("tune", *TASK.split(), "--out", out, *shlex.split(flags))


def trials(out):
    return json.loads((out / "search.json").read_text())["trials"]


def test_a_search_prunes_and_its_winner_learns_on_fresh_seeds(home, capsys):
    assert tune("--trials 6 --vary lr 1e-6 3e-2 --vary gamma 0 0.5") == 0
    out, found = home / "out", trials(home / "out")
    assert len(found) == 6 and (found[0]["choice"], found[0]["state"]) == ({}, "pruned")
    for number, one in enumerate(found):
        run, complete = out / f"trial{number}", one["state"] == "complete"
        assert summary(run)["steps"] == (100, 200, 400)[len(one["scores"]) - 1]
        assert complete == (len(one["scores"]) == 3) == (run / "checkpoint.npz").exists()

    def fresh(pattern):
        files = sorted(out.glob(f"fresh/{pattern}/seed*/scores.json"))
        assert [file.parent.name for file in files] == ["seed1", "seed2", "seed3"]
        return [json.loads(file.read_text())["last"] for file in files]

    assert min(fresh("trial[1-9]")) > 8.5 and sum(fresh("trial0")) < sum(fresh("trial[1-9]"))
    assert "| as given |" in capsys.readouterr().out

    # The file repeats the winner's run, though that was trained in three stages.
    assert cli("train", "--config", out / "best.yaml", "--out", "again") == 0
    (winner,) = out.glob("fresh/trial[1-9]")
    assert weights(home / "again") == weights(out / winner.name)


def test_a_stopped_search_ends_as_an_unbroken_one(home, monkeypatch, capsys):
    assert tune("--trials 5", "unbroken") == 0
    train, calls = trial._train, []

    def stopping(one):
        calls.append(one)
        if len(calls) in (3, 7):
            signal.raise_signal(signal.SIGTERM)
        train(one)

    monkeypatch.setattr(trial, "_train", stopping)
    assert [tune("--trials 5") for _ in range(3)] == [143, 143, 0]
    assert "the same command goes on from here" in capsys.readouterr().err
    for name in ("search.json", "best.yaml"):
        assert (home / "out" / name).read_text() == (home / "unbroken" / name).read_text()

    before, calls[:] = trials(home / "out"), [None] * 10
    assert tune("--trials 5") == 0 and len(calls) == 10
    assert tune("--trials 6") == 0
    assert trials(home / "out")[:5] == before and len(trials(home / "out")) == 6


MORTAL = """
import pathlib, psutil
from parl_dqn import DoubleDQN

class Mortal(DoubleDQN):
    def after_update(self):
        super().after_update()
        for death in [*pathlib.Path().glob("death*")][:1]:
            death.unlink()
            psutil.Process().kill()
"""


@pytest.mark.slow
def test_a_trial_whose_worker_is_killed_is_not_held_to_have_failed(home, monkeypatch, capsys):
    (home / "mortal.py").write_text(MORTAL)
    flags = "--trials 1 --algo mortal.py:Mortal --workers 1 --backend paddle"
    assert tune(flags, "unbroken") == 0
    monkeypatch.setattr("parl_dqn.studies.sweep.LocalWorkers", LocalWorkers)
    monkeypatch.setattr("parl_dqn.studies.tune._TRIES", 2)
    for number in range(3):
        (home / f"death{number}").touch()
    assert tune(flags) == 1
    assert "the same command tries it again" in capsys.readouterr().err
    assert tune(flags) == 0 and not [*home.glob("death*")]
    assert trials(home / "out") == trials(home / "unbroken")


def test_a_search_writes_no_secret_and_goes_on_with_it(home, capsys):
    (home / "tuned_api.py").write_text(
        "def guard(env, api_key):\n    assert api_key == 'hunter' + '2'\n    return env\n"
    )
    for count in (1, 2):
        assert tune(f"--trials {count} --wrappers tuned_api.py:guard api_key=hunter2") == 0
    assert "hunter2" not in "".join(capsys.readouterr())
    assert not any(b"hunter2" in data for data in contents(home / "out").values())


def test_small_scores_are_told_with_their_digits(home, monkeypatch, capsys):
    monkeypatch.setattr(trial, "_score", lambda *_: Evaluation([0.00041]))
    assert tune("--trials 1") == 0
    assert "trial 0, step 100: 0.00041 with" in capsys.readouterr().err


def test_best_settings_that_were_edited_are_not_replaced(home, capsys):
    assert tune("--trials 1") == 0
    best = home / "out/best.yaml"
    best.write_text(edited := best.read_text().replace("\nsteps: 400", "\nsteps: 9000"))
    assert tune("--trials 2") == 2
    assert "best.yaml would be overwritten" in capsys.readouterr().err
    assert best.read_text() == edited


def test_a_search_keeps_its_space_and_preset_under_a_later_release(home, monkeypatch):
    assert tune("--trials 1") == 0
    monkeypatch.setitem(PRESETS, "default", {"memory_size": 77})
    monkeypatch.setitem(search._FOR_ALL, "gamma", "0.123")
    assert tune("--trials 2") == 0
    text = (home / "out/trial1/settings.yaml").read_text()
    assert "memory_size: 100000" in text and "0.123" not in text


def test_the_sample_of_a_search_goes_on(home):
    shutil.copytree(SAMPLE, "out")
    before = trials(home / "out")
    assert tune("--trials 3") == 0
    after = trials(home / "out")
    assert [one["state"] for one in before] == ["running"] * 3
    assert [one["choice"] for one in after] == [one["choice"] for one in before]
    assert "complete" in [one["state"] for one in after]


def test_a_trial_that_diverges_is_a_result(home, capsys):
    assert tune("--trials 2 --vary lr 1e30 --max-grad-norm none") == 0
    assert [one["state"] for one in trials(home / "out")] == ["complete", "failed"]
    assert "trial 1, step 100: failed" in capsys.readouterr().err


def test_a_fault_of_every_trial_is_not_held_against_them(home, monkeypatch):
    with monkeypatch.context() as broken:
        broken.setattr("toy_envs.Prices.step", lambda *_: 1 / 0)
        assert tune("--trials 2") == 1
    assert tune("--trials 2") == 0
    assert "failed" not in [one["state"] for one in trials(home / "out")]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--trials 0", "--trials"),
        ("--vary steps 10 20", "cannot take steps"),
        ("--vary n_step 1 2", "n_step is both set and varied"),
        ("--vary gamma 0.9 2", "gamma"),
        ("--vary algo_args.nothing 1", "nothing"),
        ("--lr 1e-3 --gamma 0.9", "every setting that tune searches is fixed"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(home, flags, cause, capsys):
    assert tune(flags) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line and not (home / "out").exists()


def test_a_folder_with_another_search_is_left_alone(home, capsys):
    assert tune("--trials 1") == 0
    before = contents(home / "out")
    for flags, cause in {
        "--steps 800": "steps 400, not 800",
        "--episodes 6": "episodes 5, not 6",
        "--noisy": "noisy False, not True",
        "--lr 1e-6": "lr searched, not fixed",
        "--vary lr 0.1": "--vary",
    }.items():
        assert tune(flags) == 2 and cause in capsys.readouterr().err
    assert contents(home / "out") == before
    (home / "out/search.json").write_text("{")
    assert tune("") == 2 and "cannot read" in capsys.readouterr().err
    (home / "out/search.json").unlink()
    assert tune("") == 2 and "best.yaml would be overwritten" in capsys.readouterr().err


def test_without_optuna_it_says_what_to_install(home, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "optuna", None)
    assert tune("") == 2 and ".[tune]" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("given", "searched", "left_out"),
    [
        ({}, "n_step", "rollout_steps"),
        ({"algo": "pqn"}, "q_lambda", "n_step"),
        ({"algo": "c51"}, "lr", "loss"),
        ({"noisy": True}, "lr", "epsilon_decay_steps"),
        ({"tau": 0.01}, "lr", "sync_every"),
    ],
)
def test_the_space_suits_the_algorithm(given, searched, left_out):
    space = search_space(resolve({"env": "CartPole-v1", **given}), (), {})
    assert searched in space and left_out not in space


def test_suggestions_gather_where_scores_were_high():
    space = {"a": list("0123456789"), "b": ["x", "y", "z"]}
    found = []
    for _ in range(5):
        for one in suggest(space, found, 8, 0):
            score = -abs(int(one.choice["a"]) - 7) - 3 * (one.choice["b"] != "y")
            found.append(Candidate(one.choice, [score] * 3, "complete"))
    # Random choices would average -5.1.
    assert sum(one.scores[0] for one in found[-16:]) / 16 > -2.5


@pytest.mark.slow
def test_a_search_runs_on_a_cluster(tmp_path):
    pytest.importorskip("ray")
    task = [*own_task(tmp_path), "--steps", 400, "--trials", 3, "--episodes", 2, "--workers", 2]
    with (
        two_nodes(tmp_path / "nodes") as (_, address),
        command(tmp_path, "tune", *task, "--ray-address", address, "--out", "out") as program,
    ):
        assert program.exit_code() == 0, program.output
    assert "complete" in [one["state"] for one in trials(tmp_path / "out")]
    assert "ray_address: null" in (tmp_path / "out/best.yaml").read_text()
    assert (tmp_path / "out/fresh/sweep.md").exists()


def test_a_search_goes_on_when_a_whole_group_fails_late(home, monkeypatch):
    train = trial._train

    def failing(one):
        if one.settings.steps == 400 and one.path.name in ("trial0", "trial1"):
            raise FloatingPointError
        train(one)

    monkeypatch.setattr(trial, "_train", failing)
    monkeypatch.setattr(trial, "_score", lambda *_: Evaluation([1.0]))  # so that none is pruned
    assert tune("--trials 2 --vary lr 1e-6 --vary gamma 0.99") == 1
    assert tune("--trials 3 --vary lr 1e-6 --vary gamma 0.99") == 0
    assert [one["state"] for one in trials(home / "out")] == ["failed", "failed", "complete"]

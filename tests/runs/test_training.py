import json
import shutil
import sys

import gymnasium
import numpy as np
import pytest
import yaml
from run_support import (
    FIXED_BETA,
    ROW_STEPS,
    best_at,
    cli,
    contents,
    outcome,
    rows,
    summary,
    train,
    weights,
)

import parl_dqn
from parl_dqn.settings.presets import resolve


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    run = tmp_path_factory.mktemp("unbroken")
    assert train(run) == 0
    return run


@pytest.fixture
def run(unbroken, tmp_path):
    return shutil.copytree(unbroken, tmp_path / "run")


def test_a_run_trains_exactly_its_steps_and_leaves_its_files(unbroken):
    names = "best.npz checkpoint.npz last.npz metrics.csv settings.yaml summary.json train.log"
    assert " ".join(sorted(map(str, contents(unbroken)))) == names
    assert (summary(unbroken)["status"], summary(unbroken)["steps"]) == ("finished", 600)
    assert [row["step"] for row in rows(unbroken)] == ROW_STEPS
    assert [row["step"] for row in rows(unbroken) if row["eval_return"]] == ["250", "500", "600"]


def test_the_metrics_are_means_over_each_period(unbroken):
    env = gymnasium.make("CartPole-v1")
    settings = yaml.safe_load((unbroken / "settings.yaml").read_text())
    del settings["format_version"], settings["env"]
    history = parl_dqn.make_agent(env, **settings).fit(600, progress=False)
    ends, returns, start = np.array(history.steps), np.array(history.returns), 0
    for row in rows(unbroken):
        step = int(row["step"])
        finished = returns[(start < ends) & (ends <= step)]
        assert float(row["return"] or 0) == pytest.approx(finished.mean() if len(finished) else 0)
        assert int(row["episodes"]) == (ends <= step).sum()
        assert float(row["epsilon"]) == pytest.approx(max(0.01, 1 - 0.99 * (step - 50) / 400))
        start = step


def test_the_best_weights_are_those_of_the_best_evaluation(tmp_path):
    run, until_best = tmp_path / "run", tmp_path / "until best"
    with best_at(300):
        train(run, "--eval-every", 50, *FIXED_BETA)
    _, step = max((float(row["eval_return"]), int(row["step"])) for row in rows(run))
    assert summary(run)["best_step"] == step < 600
    train(until_best, "--steps", step, *FIXED_BETA)
    assert weights(run, "best") == weights(until_best) != weights(run)


def test_a_seed_fixes_the_run_and_another_changes_it(unbroken, tmp_path):
    train(tmp_path / "same")
    train(tmp_path / "other", "--seed", 2)
    assert outcome(tmp_path / "same") == outcome(unbroken)
    assert weights(tmp_path / "other") != weights(unbroken)


def test_extra_evaluations_do_not_change_what_is_learnt(unbroken, tmp_path):
    train(tmp_path, "--eval-every", 70, "--eval-episodes", 3, "--eval-epsilon", 0.5)
    assert weights(tmp_path) == weights(unbroken)


def test_a_runs_own_settings_file_reproduces_it(unbroken, tmp_path):
    assert cli("train", "--config", unbroken / "settings.yaml", "--out", tmp_path) == 0
    assert outcome(tmp_path) == outcome(unbroken)
    assert (tmp_path / "settings.yaml").read_text() == (unbroken / "settings.yaml").read_text()


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--backend", "paddle", "--dueling", "--learn-every", 20],
        ["--num-envs", 3, "--replay", "rank", "--tau", 0.1, "--optimizer", "rmsprop"],
    ],
    ids=["fused", "paddle", "vector"],
)
def test_a_run_extended_in_pieces_ends_like_an_unbroken_one(tmp_path, flags):
    whole, split = tmp_path / "whole", tmp_path / "split"
    train(whole, *flags, *FIXED_BETA)
    train(split, *flags, *FIXED_BETA, "--steps", 31)
    for steps in (317, 600):
        assert cli("resume", split, "--steps", steps) == 0
        assert (summary(split)["status"], summary(split)["steps"]) == ("finished", steps)
    assert weights(split) == weights(whole)
    assert [row["step"] for row in rows(split)] == sorted([*ROW_STEPS, "31", "317"], key=int)
    assert yaml.safe_load((split / "settings.yaml").read_text())["steps"] == 600


def test_resuming_a_finished_run_changes_nothing(run, unbroken):
    assert cli("resume", run) == 0
    assert outcome(run) == outcome(unbroken)


def test_stop_return_ends_a_run_early_and_can_be_lifted(tmp_path, unbroken):
    assert train(tmp_path, "--stop-return", 1) == 0
    assert (summary(tmp_path)["status"], summary(tmp_path)["steps"]) == ("solved", 250)
    cli("resume", tmp_path, "--stop-return", "none")
    assert outcome(tmp_path) == outcome(unbroken)


def test_resuming_to_a_step_count_goes_on_past_a_solved_task(tmp_path, unbroken):
    train(tmp_path, "--stop-return", 1)
    cli("resume", tmp_path, "--steps", summary(unbroken)["steps"])
    assert outcome(tmp_path) == outcome(unbroken)


def test_a_presets_early_stop_gives_way_to_a_step_count():
    cartpole = {"env": "CartPole-v1"}
    assert resolve(cartpole).stop_return == 500
    assert resolve({**cartpole, "steps": 90_000}).stop_return is None
    assert resolve({**cartpole, "steps": 90_000, "stop_return": 400}).stop_return == 400


def test_eval_scores_the_stored_policy(unbroken, capsys):
    assert cli("eval", unbroken, "--episodes", 2, "--seed", 0, "--json") == 0
    result = json.loads(capsys.readouterr().out)
    assert result["mean"] == sum(result["returns"]) / 2 == summary(unbroken)["eval_mean"]


def test_a_folder_that_holds_a_run_is_refused_with_the_resume_command(run, capsys):
    before = contents(run)
    assert train(run, "--seed", 5) == 2
    assert f"parl-dqn resume {run}" in capsys.readouterr().err
    assert contents(run) == before


def test_other_files_in_the_folder_are_never_overwritten(tmp_path, capsys):
    (tmp_path / "metrics.csv").write_text("mine")
    assert train(tmp_path) == 2
    assert "metrics.csv would be overwritten" in capsys.readouterr().err
    assert list(contents(tmp_path).values()) == [b"mine"]


def test_without_out_each_run_gets_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for _ in range(2):
        assert cli("train", "CartPole-v1", "--steps", 5, "--algo", "double", "--no-visualdl") == 0
    names = sorted(path.name for path in (tmp_path / "runs").iterdir())
    assert names == ["CartPole-v1-double-seed0", "CartPole-v1-double-seed0-2"]


def edit(path, old, new):
    assert old in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old, new, 1))


@pytest.mark.parametrize(
    ("harm", "steps", "cause"),
    [
        (lambda run: None, 599, "at step 600 already"),
        (lambda run: (run / "checkpoint.npz").unlink(), 700, "checkpoint.npz is missing"),
        (
            lambda run: edit(run / "checkpoint.npz", b"<f4", b"<i4"),
            700,
            "checkpoint.npz is damaged",
        ),
        (lambda run: shutil.copy(run / "last.npz", run / "checkpoint.npz"), 700, "weights file"),
        (lambda run: edit(run / "settings.yaml", b"0.995", b"0.5"), 700, "gamma 0.995, not 0.5"),
    ],
    ids=["fewer steps", "deleted", "damaged", "wrong kind", "edited settings"],
)
def test_a_resume_that_cannot_be_right_is_refused_and_changes_nothing(
    run, capsys, harm, steps, cause
):
    harm(run)
    before = contents(run)
    assert cli("resume", run, "--steps", steps) == 2
    assert cause in capsys.readouterr().err
    assert contents(run) == before


def test_an_environment_that_does_not_repeat_itself_goes_on_with_a_notice(
    tmp_path, monkeypatch, capsys
):
    train(tmp_path, "--steps", 3)
    kind = type(gymnasium.make("CartPole-v1").unwrapped)
    reset = kind.reset
    monkeypatch.setattr(
        kind, "reset", lambda self, seed, options: reset(self, seed=seed and seed + 1)
    )
    assert cli("resume", tmp_path, "--steps", 100) == 0
    assert "notice: the environment did not repeat itself" in capsys.readouterr().out
    assert summary(tmp_path)["steps"] == 100


def test_a_log_gets_no_progress_bar_just_because_ipykernel_is_loaded(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "ipykernel", sys)
    assert train(tmp_path) == 0
    assert "\r" not in capsys.readouterr().err

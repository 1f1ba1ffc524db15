"""No number that a run gives may flatter it."""

import numpy as np
import pytest
from run_support import cli, contents
from scored_envs import InOrder, Long, Noise, OwnGenerator, Parcels

from parl_dqn import InputError, evaluate, load_agent, plot, resume, train
from parl_dqn.evaluation.episodes import VALIDATION
from parl_dqn.runs.metrics import read_metrics

SMALL = {"hidden": 16, "visualdl": False, "warmup_steps": 100, "algo": "dqn"}
UNTRAINED = {**SMALL, "warmup_steps": 10**6}


def column(run, name):
    return [row[name] for row in read_metrics(run.path / "metrics.csv") if row[name] is not None]


@pytest.mark.parametrize("env", [Parcels, OwnGenerator, InOrder])
def test_the_evaluations_of_a_run_share_their_episodes(env, tmp_path):
    run = train(env, tmp_path, steps=400, eval_every=100, **UNTRAINED)
    assert len(scores := column(run, "eval_return")) == 4 and len(set(scores)) == 1


def test_training_validation_recording_and_the_test_share_no_episode(tmp_path, monkeypatch):
    monkeypatch.setattr(Parcels, "resets", resets := [])
    options = {"steps": 200, "seed_episodes": True, "eval_env_args": {"toll": 1}, **SMALL}
    run = train(Parcels, tmp_path / "run", **options)
    training, played = ({seed for t, seed in resets if t == toll} - {0} for toll in (0, 1))
    test = set(evaluate("random", Parcels, 200).seeds)
    streams = [training, played - test, test]
    for name, flags in (("a", ()), ("b", ()), ("c", ("--seed", 0)), ("d", ("--seed", 0))):
        resets.clear()
        assert (
            cli("record", run.path, "--episodes", 9, "--out", tmp_path / f"{name}.npz", *flags) == 0
        )
        streams.append({seed for _, seed in resets} - {0})
    assert streams.pop() == streams[-1] and min(map(len, streams)) >= 9
    assert len(set().union(*streams)) == sum(map(len, streams))


def test_a_run_ends_with_an_interval_beside_baselines_on_the_same_episodes(tmp_path, capsys):
    run = train(Parcels, tmp_path, steps=6000, gamma=0, env_args={"spread": 3}, **SMALL)
    summary, env, said = run.summary, Parcels(spread=3), capsys.readouterr().out
    own = evaluate(run, env, count := summary["eval_episodes"])
    assert count > 20 and [own.mean, *own.interval] == [
        summary["eval_mean"],
        *summary["eval_interval"],
    ]
    expected = {"episodes": count, "beaten": True}
    assert summary["baselines"] == {
        "random": {"mean": evaluate("random", env, count).mean, **expected},
        "constant": {"mean": evaluate(lambda obs: 1, env, count).mean, "action": 1, **expected},
    }
    assert said.count("the policy beats it") == 2 and f"over {count} new episodes" in said


def test_it_says_so_when_it_has_not_beaten_them_and_spends_a_tenth(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(Parcels, "resets", resets := [])
    run = train(Parcels, tmp_path, steps=5000, eval_env_args={"toll": 1}, **UNTRAINED)
    assert not run.summary["baselines"]["constant"]["beaten"]
    assert "the policy has not beaten it" in capsys.readouterr().out
    played = 5 * sum(toll == 1 and seed != 0 for toll, seed in resets)
    assert 300 < played - 2 * 50 <= 505  # one validation and the policy's first ten are owed anyway


def test_an_environment_that_fails_under_a_constant_action_does_not_cost_the_run(tmp_path, capsys):
    class Brittle(Parcels):
        def step(self, action):
            if self.toll and action == 1:
                raise OverflowError
            return super().step(action)

    def always_0(agent):
        *_, weight, bias = agent.alg.model.parameters()
        weight.set_value(0 * weight)
        bias.set_value(np.float32([1, 0]))

    options = {"steps": 2000, "eval_env_args": {"toll": 1}, "callbacks": always_0, **UNTRAINED}
    assert train(Brittle, tmp_path, **options).summary["status"] == "finished"
    assert "a baseline was left out" in capsys.readouterr().out


def test_noise_neither_solves_a_task_nor_scores(tmp_path):
    options = {"eval_every": 10, "eval_episodes": 3, **UNTRAINED}
    lucky = train(Noise, tmp_path / "a", callbacks=lambda agent: agent.steps == 50, **options)
    best, summary = lucky.summary["best_validation"], lucky.summary
    assert summary["status"] == "stopped"
    assert summary["eval_mean"] == evaluate("random", Noise, summary["eval_episodes"]).mean != best

    class Lucky(Noise):  # 0.4 in validation
        def step(self, action):
            obs, reward, *rest = super().step(action)
            return obs, 0.4 if self.np_random_seed in validation else reward, *rest

    validation = evaluate("random", Noise, 3, seed=VALIDATION).seeds
    run = train(Lucky, tmp_path / "b", steps=200, stop_return=0.3, **options)
    assert (run.summary["status"], run.summary["best_validation"]) == (
        "finished",
        pytest.approx(0.4),
    )
    run = train(Lucky, tmp_path / "c", steps=200, stop_return=-1, **options)
    assert (run.summary["status"], run.summary["steps"]) == ("solved", 10)
    assert resume(run, env=Lucky).summary["steps"] == 10


def test_an_episode_as_long_as_one_of_training_is_played_to_its_end(tmp_path):
    options = {"eval_episodes": 1, "eval_every": 50_000, **UNTRAINED}
    run = train(Long, tmp_path / "a", steps=12_001, **options)
    assert (run.summary["eval_mean"], run.summary["eval_capped"]) == (1, 0)
    assert load_agent(run).evaluate(Long, 1).returns == [1]
    assert train(Long, tmp_path / "b", steps=50, **options).summary["eval_capped"] == 1


@pytest.mark.parametrize("killed", [False, True])
def test_a_resume_without_the_eval_env_is_refused(killed, tmp_path):
    run = train(Parcels, tmp_path, steps=50, eval_env=Parcels(toll=100), **UNTRAINED)
    if killed:  # before its first checkpoint
        for name in ("checkpoint.npz", "last.npz"):
            (tmp_path / name).unlink()
        text = (tmp_path / "summary.json").read_text()
        (tmp_path / "summary.json").write_text(text.replace("finished", "running"))
    before = contents(tmp_path)
    with pytest.raises(InputError, match="eval_env"):
        resume(run, steps=100)
    assert contents(tmp_path) == before


def test_on_another_eval_env_the_best_weights_are_scored_anew(tmp_path):
    first = train(Parcels, tmp_path, steps=50, **UNTRAINED).summary
    second = resume(tmp_path, steps=100, eval_env=Parcels(toll=100)).summary
    assert second["best_validation"] == pytest.approx(first["best_validation"] - 100)


def test_eval_env_args_are_saved_and_go_over_env_args(tmp_path):
    arguments = {"env_args": {"spread": 0, "toll": 7}, "eval_env_args": {"toll": 100}}
    train("scored_envs:Parcels", tmp_path / "a", steps=50, **arguments, **UNTRAINED)
    run = resume(tmp_path / "a", steps=100)
    assert all(-105 <= score <= -100 for score in column(run, "eval_return"))
    assert all(-12 <= score <= -7 for score in column(run, "return"))
    for env, cause in ((Parcels, "tol"), (Parcels(), "eval_env_args needs")):
        with pytest.raises(InputError, match=cause):
            train(env, tmp_path / "b", eval_env_args={"tol": 1})
    assert not (tmp_path / "b").exists()


def test_the_td_error_is_the_same_measure_for_every_algorithm(tmp_path):
    """The luck of an instance cannot be foreseen, so no algorithm gets near an error of 0."""
    options = {**SMALL, "steps": 4000, "gamma": 0, "log_every": 500}
    for number, more in enumerate(
        ({"algo": "double"}, {"algo": "per"}, {"algo": "qrdqn"}, {"reward_scale": 0.01})
    ):
        run = train(Parcels, tmp_path / str(number), **options | more)
        assert 0.5 < np.mean(column(run, "mean_td_error")[-4:]) < 2.2
    titles = [ax.get_title() for ax in plot(tmp_path).axes]
    assert "mean absolute TD error" in titles and not any("loss" in title for title in titles)

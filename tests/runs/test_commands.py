"""`train` and `resume` from Python, and going on from another run's weights."""

import shutil
import signal
import sys

import gymnasium
import numpy as np
import paddle
import pytest
from run_support import SMALL, best_at, cli, contents, notices, outcome, quick_run, rows, weights
from toy_envs import Counter, Prices

from parl_dqn import InputError, Model, load_agent, make_agent, resume, train
from parl_dqn.runs.folder import RunFolder


def test_python_and_the_command_line_make_the_same_run(tmp_path):
    assert cli("train", *SMALL, "--out", tmp_path / "typed") == 0
    settings = dict(RunFolder(tmp_path / "typed").read_settings())
    run = train(out=tmp_path / "called", **settings)
    assert outcome(run.path) == outcome(tmp_path / "typed") and run.summary["status"] == "finished"


def test_the_agent_is_as_training_left_it(tmp_path):
    with best_at(300):
        run = quick_run(Prices, tmp_path, 600, eval_every=30)
    assert run.summary["best_step"] < run.agent.steps == len(run.agent.memory) == 600
    np.testing.assert_equal(run.agent.get_weights(), load_agent(run.path, "last").get_weights())


def test_objects_are_never_stored_and_resume_takes_them_again(tmp_path, capsys):
    class Local(Model):
        def __init__(self, obs_dim, act_dim, hidden):
            super().__init__()
            self.fc = paddle.nn.Linear(obs_dim, act_dim)

        def forward(self, obs):
            return self.fc(obs)

    def table(prices):
        return Prices(level=prices[0])

    for index, given in enumerate(
        [
            lambda: {"env": gymnasium.make("CartPole-v1"), "model": Local},
            lambda: {"env": table, "env_args": {"prices": np.ones(3)}, "wrappers": [lambda e: e]},
        ]
    ):
        whole = quick_run(out=tmp_path / f"whole{index}", eval_every=111, lr_end=None, **given())
        path = quick_run(
            out=tmp_path / str(index), steps=255, eval_every=111, lr_end=None, **given()
        ).path
        assert " object>" in (path / "settings.yaml").read_text()
        assert cli("resume", path) == cli("eval", path) == 2
        assert "resume(run_dir, env=...)" in capsys.readouterr().err
        resumed = resume(path, steps=400, **given())
        assert weights(path) == weights(whole.path) and "new episode" not in str(notices(resumed))
        assert load_agent(path, "last", **given()).predict(np.ones(4 - 2 * index)) in (0, 1)


def test_a_class_from_a_notebook_is_found_while_the_notebook_lives(tmp_path, monkeypatch):
    kind = type("InCell", (Prices,), {"__module__": "__main__"})
    with monkeypatch.context() as patch:
        patch.setattr(sys.modules["__main__"], "InCell", kind, raising=False)
        patch.chdir(tmp_path)
        path = quick_run(kind, None, 50).path.resolve()
        assert path.name == "InCell-auto-seed0" and resume(path, steps=60).agent.steps == 60
    with pytest.raises(InputError, match="InCell was defined in a script or a notebook"):
        resume(path, steps=70)
    assert resume(path, steps=70, env=kind).agent.steps == 70


def test_a_vector_environment_is_evaluated_on_one_of_its_own_or_on_eval_env(tmp_path):
    assert (
        quick_run(gymnasium.vector.SyncVectorEnv([Counter] * 2), tmp_path / "a").summary[
            "eval_mean"
        ]
        == 3
    )
    native = gymnasium.make_vec("CartPole-v1", 2, "vector_entry_point")
    with pytest.raises(InputError, match="eval_env"):
        quick_run(native, tmp_path / "b")
    assert quick_run(native, tmp_path / "b", eval_env="CartPole-v1").summary["eval_mean"] > 8


def test_resume_refuses_another_setting_and_says_what_to_do(tmp_path):
    before = contents(quick_run(Prices, tmp_path, 50).path)
    with pytest.raises(InputError, match="lr 0.003, not 0.1.*init_from"):
        resume(tmp_path, lr=0.1)
    assert contents(tmp_path) == before


def test_callbacks_get_each_step_and_each_row_and_may_stop_the_run(tmp_path):
    steps, seen = [], []
    callbacks = [lambda agent: steps.append(agent.steps), lambda agent: agent.steps == 250]
    run = quick_run(Prices, tmp_path, log_every=100, callbacks=callbacks, on_row=seen.append)
    assert (run.summary["stopped_by"], steps) == ("callback", list(range(1, 251)))
    resume(tmp_path, on_row=seen.append)
    assert [row["step"] for row in seen] == [100, 200, 300, 400]
    assert seen[-1]["loss"] == pytest.approx(float(rows(tmp_path)[-1]["loss"]))


@pytest.mark.parametrize(
    ("number", "error"), [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, SystemExit)]
)
def test_a_signal_saves_the_run_and_then_reaches_the_program(number, error, tmp_path):
    with pytest.raises(error):
        quick_run(
            Prices, tmp_path, callbacks=lambda a: a.steps == 9 and signal.raise_signal(number)
        )
    assert RunFolder(tmp_path).read_summary()["steps"] == 9


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    env_args = {"level": 3000.0, "pay": 1000.0}
    out = tmp_path_factory.mktemp("trained")
    return quick_run(Prices, out, 2000, env_args=env_args, normalize_obs=True, dueling=True)


def test_fine_tuning_acts_on_the_weights_from_the_first_step(trained, tmp_path):
    source = shutil.copytree(trained.path, tmp_path / "source")
    flags = "--env-args", "pay=10", "--steps", 100, "--log-every", 100, "--epsilon-end", 0.02
    assert cli("train", "--init-from", source, *flags, "--out", tmp_path / "run") == 0
    (row,) = rows(tmp_path / "run")
    assert float(row["return"]) > 88 and row["epsilon"] == "0.02"
    shutil.rmtree(source)
    run = resume(tmp_path / "run", steps=300)
    assert run.agent.settings.env_args == {"level": 3000, "pay": 10}
    assert run.summary["reward_scale"] == 0.001  # the unit that its Q-values are in


def test_fine_tuning_takes_another_environment_and_refuses_weights_that_do_not_fit(trained):
    with pytest.warns(UserWarning, match="another env"):
        agent = make_agent(Prices(level=3000), init_from=trained, epsilon_start=0.5)
    assert agent.evaluate(agent.env, 5).mean > 9 and agent.exploration.start == 0.5
    with pytest.raises(InputError, match="init_from: .*has shape"):
        make_agent("CartPole-v1", init_from=trained.path)
    with pytest.raises(InputError, match="neither a run folder nor a file"):
        make_agent(Prices, init_from="nowhere")


def test_eval_takes_other_arguments_and_a_cap(trained, capsys):
    assert cli("eval", trained.path, "--env-args", "pay=0", "--eval-max-steps", 4) == 0
    assert capsys.readouterr().out.startswith("0.0 +/- 0.0 over 10 episodes (10 cut")


def test_fine_tuning_keeps_the_arguments_of_the_same_environment_alone(trained):
    assert make_agent(Prices, init_from=trained).env.level == 3000
    with pytest.warns(UserWarning, match="another env, so it is not given"):
        assert make_agent(lambda: Prices(), init_from=trained).env.level == 0


def test_an_eval_env_gets_the_wrappers_and_the_history(tmp_path):
    run = quick_run(
        Prices,
        tmp_path,
        wrappers="TimeLimit max_episode_steps=2",
        history=2,
        eval_env=Prices(pay=100),
    )
    assert 0 < run.summary["eval_mean"] <= 200 and run.summary["eval_mean"] % 10 == 0


def test_plain_arguments_beside_an_object_stay_as_they_were(tmp_path):
    level = {"level": np.zeros(2)}
    run = quick_run(Prices, tmp_path, 50, env_args={**level, "pay": 2})
    with pytest.raises(InputError, match="was trained with env_args"):
        resume(run, env_args={**level, "pay": 7})
    assert resume(run, env_args=level).agent.env.pay == load_agent(run, env_args=level).env.pay == 2

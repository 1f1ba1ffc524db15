"""A resume replays seeds and actions: up to a bound, and never deaf to a request to stop."""

import signal
import time

import gymnasium
import numpy as np
import pytest
from agents.support import NEVER, fit, outcome, small_agent, stored
from gymnasium.envs.classic_control import CartPoleEnv
from run_support import cli, forked, signal_at_env_step, summary, weights
from toy_envs import Counter

pytestmark = pytest.mark.filterwarnings("error:the environment")

ENVS = {
    "native": lambda: gymnasium.make_vec("CartPole-v1", 50, "vector_entry_point"),
    "endless": lambda: Counter(length=NEVER),
}


@pytest.mark.parametrize("env", ENVS)
@pytest.mark.slow
def test_a_resume_is_exact_up_to_50_000_replayed_steps_and_then_says_so(env, tmp_path, monkeypatch):
    monkeypatch.setattr("parl_dqn.sources.vector.MOST_REPLAYED_AT_ONCE", 50_000)

    def agent():
        return small_agent(ENVS[env](), warmup_steps=49_990)

    unbroken, resumed, path = fit(agent(), 50_000), agent(), tmp_path / "checkpoint"
    unbroken.save_checkpoint(path)
    resumed.load_checkpoint(path)
    np.testing.assert_equal(outcome(fit(resumed, 150)), outcome(fit(unbroken, 150)))

    unbroken.save_checkpoint(path)
    resumed = agent()
    resumed.env.step = None
    with pytest.warns(UserWarning, match="more than 50,000 steps back.*new episode"):
        resumed.load_checkpoint(path)
    del resumed.env.step
    np.testing.assert_equal(outcome(resumed), outcome(unbroken))
    sample = stored(fit(resumed, 150).memory)
    moved = 1 if env == "endless" else 0.02 * sample.obs[:, 1]
    np.testing.assert_allclose(sample.next_obs[:, 0] - sample.obs[:, 0], moved, atol=1e-6)


def test_a_native_vector_env_resumes_exactly_for_longer(tmp_path):
    unbroken, resumed = (small_agent(ENVS["native"](), warmup_steps=59_990) for _ in range(2))
    fit(unbroken, 60_000).save_checkpoint(tmp_path / "checkpoint")
    resumed.load_checkpoint(tmp_path / "checkpoint")
    np.testing.assert_equal(outcome(fit(resumed, 150)), outcome(fit(unbroken, 150)))


class Endless(CartPoleEnv):
    delay = 0.0

    def step(self, action):
        time.sleep(self.delay)
        self.steps_beyond_terminated = None
        return super().step(action)[0].clip(-9, 9), 1.0, False, False, {}


gymnasium.register("Endless-v0", Endless)


@pytest.mark.parametrize(("cause", "code"), [("SIGTERM", 143), ("time limit", 0)])
@pytest.mark.slow
def test_a_run_can_be_stopped_while_it_replays_and_is_still_exact(cause, code, tmp_path):
    def start(name, steps):
        flags = "--hidden 4 --warmup-steps 550 --eval-max-steps 5 --no-visualdl".split()  # noqa: SIM905
        flags += ["--lr-decay-steps", 700]
        assert cli("train", "Endless-v0", *flags, "--steps", steps, "--out", tmp_path / name) == 0
        return tmp_path / name

    def slow_resume():
        Endless.delay = 1.0  # the whole replay would outlast the patience of `forked`
        if cause == "SIGTERM":
            signal_at_env_step(2, signal.SIGTERM)
        return cli("resume", run, "--steps", 700, *["--max-minutes", 0.02] * (code == 0))

    run = start("split", 600)
    assert forked(slow_resume)[0] == code
    assert (summary(run)["stopped_by"], summary(run)["steps"]) == (cause, 600)
    assert cli("resume", run) == 0
    assert weights(run) == weights(start("unbroken", 700))

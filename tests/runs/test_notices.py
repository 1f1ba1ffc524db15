"""What a run says of causes of not learning, and of settings without effect."""

from pathlib import Path

import gymnasium
import numpy as np
import paddle
import pytest
from run_support import notices, quick_run
from toy_envs import Cell, Counter, Prices, Spot

from parl_dqn import DQN, Exploration, Model, make_agent, resume, train
from parl_dqn.settings.file import read_settings


class Own(Model):
    def __init__(self, obs_dim, act_dim, level=0):
        super().__init__()
        self.fc, self.level = paddle.nn.Linear(obs_dim, act_dim), level

    def forward(self, obs):
        return self.fc(obs - self.level)


class Dead(Own):
    def forward(self, obs):
        return self.fc(paddle.nn.functional.relu(obs - 100))


class Soft(Own):
    def forward(self, obs):
        return paddle.nn.functional.softmax(self.fc(obs))


class Quiz(gymnasium.Env):
    """One of two questions. The right answer pays 1, so the true values sum to 1."""

    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.question = int(self.np_random.integers(2))
        return self.question, {}

    def step(self, action):
        return 0, float(action == self.question), True, False, {}


def test_values_that_have_learnt_to_sum_to_one_are_no_softmax(tmp_path):
    run = quick_run(Quiz, tmp_path, 3000, lr_end=0, loss="mse")
    assert run.agent.alg.predict(np.eye(2)).numpy().sum(1) == pytest.approx(1, abs=1e-5)
    assert notices(run) == []


class Greedy(DQN):
    def td_target(self, batch):
        return super().td_target(batch) + 50


class First(Exploration):
    def choose(self, q, step, rng):
        return 0


RAW = {"normalize_obs": False}


@pytest.mark.parametrize(
    ("env", "settings", "line", "setting"),
    [
        (Prices, {"env_args": {"level": 500}, **RAW}, "about 500 in size", "normalize_obs"),
        (Prices, {"env_args": {"spread": 1e-3}, **RAW}, "inputs reach only", "normalize_obs"),
        (
            Cell,
            {"env_args": {"high": 255}, "center_images": False, "boards": False, **RAW},
            "only 0.031",
            "normalize_obs",
        ),
        (Prices, {"env_args": {"pay": 0}}, "no reward has been seen", "epsilon_decay_steps"),
        (Prices, {"model": Dead, "hidden": None}, "the same Q-values", "lr"),
        (Prices, {"env_args": {"pay": 900}, "reward_scale": 1}, "reach 900", "to about 0.001"),
        (Prices, {"model": Soft, "hidden": None}, "always sum to 1", "softmax"),
        (Prices, {"algo": Greedy}, "allow no return beyond 2", "lr"),
        (
            Counter,
            {"env_args": {"length": 10**6}, "eval_episodes": 1},
            "10,000 steps",
            "eval_max_steps, or raise eval_every; if the environment lacks a time limit",
        ),
    ],
)
def test_a_known_cause_gets_one_line_with_the_setting(env, settings, line, setting, tmp_path):
    run = quick_run(env, tmp_path, 1000, log_every=100, eval_every=500, **settings)
    (said,) = (notice for notice in notices(run) if line in notice)
    assert setting in said


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        ("CartPole-v1", {"steps": 15_000}),
        ("CartPole-v1", {"algo": "munchausen", "preset": "default"}),
        ("Acrobot-v1", {"eval_episodes": 3}),
        ("FrozenLake-v1", {}),
        (Spot, {"steps": 1500}),
        (Prices, {"env_args": {"level": 500}, "model": Own, "model_args": {"level": 500}}),
    ],
)
def test_a_healthy_run_says_nothing(env, settings, tmp_path):
    assert notices(train(env, tmp_path, **{"steps": 5000, "visualdl": False} | settings)) == []


@pytest.mark.parametrize(
    "settings",
    [
        {"model": Own, "hidden": 8},
        {"convs": "8 3 1"},
        {"action_repeat": 4},
        {"v_max": 5},
        {"algo": "qrdqn", "loss": "huber"},
        {"lr_end": None, "lr_decay_steps": 5},
        {"beta_steps": 5},
        {"exploration": First, "hold_steps": 5},
        {"model": Own, "scale_values": True},
        {"exploration": First, "epsilon_end": 0.1},
        {"actor_batch": 5},
        {"noisy": True, "epsilon_decay_steps": 5},
        {"eval_every": 5000},
        {"stop_return": 100},
    ],
    ids=lambda settings: list(settings)[-1],
)
def test_a_setting_without_effect_gets_a_notice(settings):
    with pytest.warns(UserWarning) as caught:
        make_agent("CartPole-v1", **settings)
    assert [str(w.message).partition(":")[0] for w in caught] == [
        f"{[*settings][-1]} has no effect"
    ]


@pytest.mark.filterwarnings("error")
def test_what_only_a_preset_set_gets_none():
    agent = make_agent(gymnasium.make("CartPole-v1"), model=Own, exploration=First)
    assert (agent.settings.eval_every, agent.settings.epsilon_end) == (2500, 0.15)


def test_a_run_says_so_in_its_log(tmp_path):
    (notice,) = notices(quick_run(Prices, tmp_path, 50, model=Own, stop_return=99, warmup_steps=99))
    assert notice == "hidden has no effect: Own.__init__ has no such argument"


def test_an_earlier_versions_settings_file_gets_none(tmp_path):
    settings = read_settings(Path(__file__).parents[1] / "samples/v1/run/settings.yaml")
    assert notices(train(out=tmp_path, **settings)) == []


def test_a_resumed_run_keeps_its_presets_allowance_for_evaluation(tmp_path):
    train("CartPole-v1", tmp_path, steps=10, visualdl=False)
    run = resume(tmp_path, steps=12_500)
    assert max(run.agent.history.eval_returns) * 40 > 3 * 2500 and notices(run) == []

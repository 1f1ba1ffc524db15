import copy

import gymnasium
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from scored_envs import Parcels

from parl_dqn import DQN, MLP, DQNAgent, EpsilonGreedy, make_agent, resume, train
from parl_dqn.runs.metrics import read_metrics


class Adaptive(EpsilonGreedy):
    level = 0.5

    def __init__(self):
        super().__init__()
        self.heard = []

    def epsilon(self, step):
        return self.level

    def on_episode(self, score, info):
        self.heard.append([score, float(info["cost"])])
        self.level = min(1.0, -score / 15)
        self.log("level", self.level)


def vector(mode):
    return gymnasium.vector.VectorWrapper(SyncVectorEnv([Parcels] * 3, autoreset_mode=mode))


@pytest.mark.parametrize("make", [Parcels, *(lambda m=mode: vector(m) for mode in AutoresetMode)])
def test_a_rule_hears_each_training_episode_and_no_other(make):
    agent = DQNAgent(DQN(MLP(1, 2)), make(), exploration=Adaptive(), warmup_steps=30, seed=0)
    agent.fit(90, eval_env=Parcels, eval_every=30, progress=False)
    assert len(agent.history.returns) == 18
    assert agent.exploration.heard == [pytest.approx([x, -x]) for x in agent.history.returns]


def test_it_hears_a_loop_of_ones_own_and_a_copy_has_its_own():
    agent = make_agent(Parcels, exploration=Adaptive)
    agent.observe([1.0], 0, -2.0, [-1.0], False, False)
    clone = copy.deepcopy(agent)
    clone.observe([-1.0], 0, -1.0, [1.0], True, False, info={"cost": 3})
    assert (agent.exploration.heard, clone.exploration.heard) == ([], [[-3, 3]])


def test_what_it_logs_is_a_column_and_a_resume_is_exact(tmp_path):
    options = {"exploration": Adaptive, "warmup_steps": 20, "log_every": 50, "num_envs": 2}
    options |= {"visualdl": False, "lr_decay_steps": 200}
    whole = train(Parcels, tmp_path / "whole", steps=200, **options)
    train(Parcels, tmp_path / "parts", steps=200, callbacks=lambda a: a.steps == 109, **options)
    parts = resume(tmp_path / "parts", exploration=Adaptive)
    assert parts.agent.exploration.heard == whole.agent.exploration.heard
    for row in read_metrics(parts.path / "metrics.csv"):
        assert row["level"] == pytest.approx(-row["return"] / 15)

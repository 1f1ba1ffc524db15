"""Candidates, teams, goals and mixed actions go through every command, as any task does."""

import csv
from importlib.util import find_spec

import numpy as np
import paddle
import pytest
from agents.support import fit, whole_state
from parl_users.support import ROOT
from run_support import InThisProcess, cli

import parl_dqn
from parl_dqn import DoubleDQN, Model, make_agent

TEAM = f"{ROOT}/tests/toy_teams.py:Shifts"
SHOP = f"{ROOT}/examples/job_shop/job_shop.py:JobShop"
OFFERS = f"{ROOT}/tests/models/test_candidates.py"
GREENHOUSE = f"{ROOT}/examples/greenhouse.py:Greenhouse"
TASKS = {
    "candidates": {"env": SHOP, "model": "candidates", "dueling": True},
    "dict model": {"env": f"{OFFERS}:Offers", "model": f"{OFFERS}:Scorer"},
    "goals": {"env": f"{ROOT}/examples/bit_flipping.py:BitFlipping", "hindsight": True},
    "box": {"env": "Pendulum-v1", "action_bins": 5, "env_args": {"max_episode_steps": 9}},
    "mixed": {"env": GREENHOUSE, "action_bins": 3},
    "team": {"env": TEAM, "algo": "c51", "env_args": {"masks": "info"}, "n_step": 2},
    "team, vdn": {"env": TEAM, "algo": "vdn", "num_envs": 2},
    "team, qmix": {"env": TEAM, "algo": "qmix", "recurrent": True, "sequence_length": 3},
}
SMALL = {"warmup_steps": 30, "batch_size": 8, "memory_size": 70, "replay": "proportional"}
SMALL |= {"steps": 150, "learn_every": 3, "sync_every": 7}

pytestmark = pytest.mark.filterwarnings("error:.*(differ from an unbroken run)")


@pytest.fixture(params=TASKS)
def task(request):
    if "team" in request.param:
        pytest.importorskip("pettingzoo")
    return SMALL | TASKS[request.param]


def test_a_resume_is_exact(task, tmp_path):
    fit(first := make_agent(**task), 83).save_checkpoint(tmp_path / "saved.npz")
    unbroken = whole_state(fit(first, 67))
    (second := make_agent(**task)).load_checkpoint(tmp_path / "saved.npz")
    np.testing.assert_equal(whole_state(fit(second, 67)), unbroken)
    assert second.alg.update_backend.describe() == "fused" and second.alg.updates == 41


def test_a_run_is_evaluated_traced_and_exported(task, tmp_path):
    run = parl_dqn.train(out=tmp_path / "run", eval_episodes=2, **task)
    assert cli("eval", run.path, "--episodes", 2, "--trace", tmp_path / "trace.csv") == 0
    with open(tmp_path / "trace.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    score = parl_dqn.evaluate(run, episodes=2).mean
    assert sum(float(row["reward"]) for row in rows) / 2 == pytest.approx(score)
    assert not [name for name in rows[0] if "parl_dqn" in name]
    for format in ("paddle", "onnx") if find_spec("paddle2onnx") else ("paddle",):
        assert parl_dqn.export_policy(run, tmp_path / format, format)  # which it checks itself


def test_a_sweep_ends_in_a_report(task, tmp_path, monkeypatch):
    monkeypatch.setattr("parl_dqn.studies.sweep.LocalWorkers", InThisProcess)
    larger = {"test_env_args": {"instances": "larger.csv"}} if task["env"] == SHOP else {}
    options = {"seeds": 2, "episodes": 2, "eval_episodes": 2, "baselines": {"Chance": "random"}}
    study = parl_dqn.sweep(out=tmp_path / "sweep", **options, **larger, **task)
    assert "Chance" in str(parl_dqn.report(study, tmp_path / "paper"))


def test_an_export_gives_the_numbers_of_each_part_in_order(tmp_path):
    agent = fit(make_agent(GREENHOUSE, action_bins=9, warmup_steps=20), 60)
    parl_dqn.export_policy(agent, tmp_path / "policy", "paddle")
    obs = np.random.default_rng(0).uniform(0, 30, (20, 3)).astype(np.float32)
    action, _ = paddle.jit.load(str(tmp_path / "policy"))(paddle.to_tensor(obs))
    assert action.tolist() == [[*x["heater"], x["vent"]] for x in map(agent.predict, obs)]


class Own(Model):
    def __init__(self, obs_dim, act_dim):
        super().__init__()
        self.fc1, self.fc2 = paddle.nn.Linear(obs_dim, 8), paddle.nn.Linear(8, act_dim)

    def forward(self, obs):
        return self.fc2(paddle.tanh(self.fc1(obs)))


@pytest.mark.parametrize("in_numpy", [False, True])
def test_a_users_model_and_hooks_learn_as_on_paddle(task, in_numpy):
    kind = {"vdn": parl_dqn.VDN, "qmix": parl_dqn.QMIX}.get(task.get("algo"), DoubleDQN)

    class Clipped(kind):
        def td_target(self, batch):
            target = super().td_target(batch).clip(-3, 3)
            return paddle.to_tensor(np.fmin(target.numpy(), 2)) if in_numpy else target

    def weights(backend):
        settings = (
            {"model": Own} | task | {"algo": Clipped, "replay": "uniform", "recurrent": False}
        )
        settings |= {"backend": backend, "optimizer": "rmsprop", "lr": 1e-4, "epsilon_end": 1}
        agent = fit(make_agent(**settings), 45)
        assert backend == "auto" or agent.alg.backend == backend
        return np.concatenate([x.numpy().ravel() for x in agent.alg.trained_layers().parameters()])

    np.testing.assert_allclose(
        weights("auto" if in_numpy else "fused"), weights("paddle"), atol=2e-5
    )

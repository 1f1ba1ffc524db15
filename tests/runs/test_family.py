"""Every algorithm with every other part, built from settings."""

from itertools import combinations, product

import gymnasium
import numpy as np
import paddle
import pytest
from agents.support import fit, outcome
from run_support import FIXED_BETA, cli, summary, train, weights
from toy_envs import Masked, Spot

from parl_dqn import (
    C51,
    DQN,
    IQN,
    MLP,
    QRDQN,
    DQNAgent,
    Dueling,
    InputError,
    Model,
    NoisyLinear,
    RankBased,
    load_agent,
    make_agent,
)
from parl_dqn.deploy.export import write_policy
from parl_dqn.settings.presets import resolve
from parl_dqn.settings.schema import ALGORITHMS

ENVS = {"vectors": lambda: gymnasium.make("CartPole-v1"), "masks": Masked, "pixels": Spot}
AXES = {
    "algo": ("dqn", "c51", "qrdqn", "iqn", "munchausen", "rainbow"),
    "env": tuple(ENVS),
    "replay": ("uniform", "proportional", "rank"),
    "double": (False, True),
    "dueling": (False, True),
    "noisy": (False, True),
    "n_step": (1, 3),
    "backend": ("fused", "paddle"),
}
SMALL = {"hidden": (8, 8), "batch_size": 8, "warmup_steps": 12, "sync_every": 3, "memory_size": 40}


def covering_set():
    """Few rows, in which any two values of different axes meet."""
    rows = {row: set(combinations(enumerate(row), 2)) for row in product(*AXES.values())}
    unmet = set().union(*rows.values())
    while unmet:
        row = max(rows, key=lambda row: len(rows[row] & unmet))
        unmet -= rows[row]
        yield row


@pytest.mark.parametrize("row", list(covering_set()), ids=lambda row: "-".join(map(str, row)))
def test_it_learns_resumes_exactly_and_exports(row, tmp_path):
    settings = {**dict(zip(AXES, row)), **SMALL}
    if settings["algo"] in ("c51", "rainbow"):
        settings.update(v_min=-1, v_max=10)
    env = ENVS[settings.pop("env")]
    agent = make_agent(env(), **settings)
    untrained = agent.alg.model.get_weights()
    fit(agent, 30).save_checkpoint(tmp_path / "half.npz")
    expected = outcome(fit(agent, 25))
    assert all(
        (expected[0][name] != old).any() for name, old in untrained.items() if "weig" in name
    )
    assert agent.alg.backend == settings["backend"]

    resumed = make_agent(env(), **settings, seed=5)
    resumed.load_checkpoint(tmp_path / "half.npz")
    np.testing.assert_equal(outcome(fit(resumed, 25)), expected)
    # An export is written only if it gives the agent's own values.
    assert all(
        file.exists()
        for file in write_policy(agent.training_loop.policy.greedy, tmp_path / "policy", "paddle")
    )


@pytest.mark.parametrize("algo", ["rainbow", "iqn"])
def test_a_run_resumes_and_exports_to_onnx(algo, tmp_path):
    whole, halves = tmp_path / "whole", tmp_path / "halves"
    flags = "--algo", algo, *FIXED_BETA * (algo in ("per", "rainbow"))
    assert train(whole, *flags, "--steps", 200) == 0
    assert train(halves, *flags, "--steps", 100) == 0
    assert cli("resume", halves, "--steps", 200) == 0
    assert summary(halves)["status"] == "finished" and weights(halves) == weights(whole)
    assert type(load_agent(whole).alg).__name__ == ALGORITHMS[algo]
    pytest.importorskip("paddle2onnx")
    assert cli("export", whole, "--format", "onnx", "--out", tmp_path / "policy.onnx") == 0


@pytest.mark.parametrize("backend", ["fused", "paddle"])
def test_noise_explores_and_is_absent_from_evaluation(backend):
    agent = make_agent("CartPole-v1", noisy=True, warmup_steps=0, backend=backend)
    obs = np.ones(4, np.float32)
    assert agent.exploration.epsilon(0) == 0
    q = agent.alg.predict(obs).numpy()
    assert {agent.sample(obs) for _ in range(60)} == {0, 1}
    assert {agent.predict(obs) for _ in range(20)} == {q.argmax()}
    assert (agent.alg.sample(obs).numpy() != q).all()

    plain = MLP(4, 2, agent.settings.hidden)
    plain.set_weights({k: v for k, v in agent.alg.model.get_weights().items() if "sigma" not in k})
    expected = DQN(plain, backend=backend).predict(obs).numpy()
    np.testing.assert_array_equal(agent.alg.predict(obs).numpy(), expected)


def test_epsilon_is_off_with_noise_unless_it_is_given():
    assert DQNAgent(DQN(MLP(4, 2, noisy=True)), "CartPole-v1").exploration.epsilon(0) == 0
    assert resolve({"noisy": True, "epsilon_start": 0.5}).epsilon_start == 0.5
    steady = resolve({"noisy": True, "epsilon_end": 0.1})
    assert steady.epsilon_start == steady.epsilon_end == 0.1
    assert resolve({"algo": "rainbow", "noisy": False}).epsilon_start == 1


def test_rainbow_is_a_preset_whose_parts_can_be_changed():
    agent = make_agent("CartPole-v1", algo="rainbow")
    assert type(agent.alg) is C51 and agent.alg.double and agent.memory.sampler.prioritized
    assert isinstance(agent.alg.model, Dueling) and agent.alg.model.noisy
    assert resolve({"algo": "rainbow", "preset": "nature"}).n_step == 3
    agent = make_agent("CartPole-v1", algo="rainbow", dueling=False, replay="rank", n_step=1)
    assert (type(agent.alg.model), type(agent.memory.sampler), agent.n_step) == (MLP, RankBased, 1)


class Coarse(C51):
    atoms = 5


class NoisyAtoms(Model):
    def __init__(self, obs_dim, act_dim, atoms):
        super().__init__()
        self.layer, self.shape = NoisyLinear(obs_dim, act_dim * atoms), [-1, act_dim, atoms]

    def forward(self, obs):
        return self.layer(obs).reshape(self.shape)


@pytest.mark.parametrize(
    ("settings", "atoms"),
    [
        ({"algo": Coarse}, 5),
        ({"algo": type("Own", (IQN,), {})}, IQN.atoms),
        ({"algo": "qrdqn", "algo_args": {"atoms": 9}}, 9),
        ({"algo": QRDQN, "model": NoisyAtoms, "noisy": True}, QRDQN.atoms),
    ],
)
def test_the_head_follows_the_algorithms_class(settings, atoms):
    agent = fit(make_agent("CartPole-v1", warmup_steps=40, batch_size=4, **settings), 50)
    assert agent.alg.model(paddle.ones([1, 4])).shape == [1, 2, atoms] and agent.alg.updates
    assert getattr(agent.alg, "v_min", 0) == 0


class Quiet(Model):
    def __init__(self, obs_dim, act_dim):
        super().__init__()
        self.layer = paddle.nn.Linear(obs_dim, act_dim)

    def forward(self, obs):
        return self.layer(obs)


class Squashed(Quiet):
    def forward(self, obs):
        return paddle.tanh(self.layer(obs))


@pytest.mark.parametrize("algo", ["dqn", "c51", "qrdqn", "iqn", "rainbow"])
def test_a_users_own_model_gets_any_head(algo, tmp_path):
    settings = {"model": Quiet, "algo": algo, "dueling": True, "noisy": True, "warmup_steps": 40}
    agent, other = (make_agent("CartPole-v1", seed=seed, **settings) for seed in range(2))
    agent.fit(80, progress=False)
    assert agent.alg.update_backend.describe() == "fused" and agent.alg.updates
    obs = paddle.ones([2, 4])
    assert list(agent.alg.model(obs).shape) == [2, 2, *filter(None, [agent.alg.atoms])]
    assert not np.allclose(agent.alg.sample(obs).numpy(), agent.alg.predict(obs).numpy())
    agent.save(tmp_path / "weights")
    other.restore(tmp_path / "weights")
    np.testing.assert_array_equal(other.alg.predict(obs).numpy(), agent.alg.predict(obs).numpy())


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"algo": "qrdqn", "loss": "mse"}, "compares distributions"),
        ({"algo": "dqn", "algo_args": {"atoms": 5}}, "takes no atoms"),
        ({"algo": "c51", "model": Squashed}, r"for atoms, Squashed.forward must return"),
        ({"algo": "iqn", "model": Squashed}, "for atoms and cosines, Squashed"),
        ({"noisy": True, "model": Squashed}, "for noisy, Squashed"),
        ({"dueling": True, "model": Squashed}, "for dueling, Squashed"),
    ],
)
def test_settings_that_do_not_go_together_are_refused(settings, reason):
    with pytest.raises(InputError, match=reason):
        make_agent("CartPole-v1", **settings)

import gymnasium
import numpy as np
import paddle
import pytest
from run_support import best_at, train, weights

from parl_dqn import (
    DQN,
    MLP,
    PERDQN,
    Dueling,
    InputError,
    Proportional,
    RankBased,
    load_agent,
    make_agent,
)
from parl_dqn.settings.presets import PRESETS

QUICK = {"hidden": 8, "warmup_steps": 20, "batch_size": 4, "memory_size": 100}


class Tempered(DQN):
    temperature = 1.0

    def __init__(self, model, bonus=0.0, **options):
        super().__init__(model, **options)
        self.bonus = bonus


def parameters(agent):
    return [parameter.numpy().tobytes() for parameter in agent.alg.model.parameters()]


def trained(env="CartPole-v1", **settings):
    agent = make_agent(env, **QUICK, **settings)
    agent.fit(100, progress=False)
    return parameters(agent)


def test_settings_reach_the_parts_on_top_of_the_preset():
    agent = make_agent(
        "CartPole-v1", algo="per", dueling=True, gamma=0.5, replay_args={"alpha": 0.3}, **QUICK
    )
    assert type(agent.alg) is PERDQN and type(agent.alg.model) is Dueling
    assert type(agent.memory.sampler) is Proportional and agent.memory.sampler.alpha == 0.3
    assert (agent.alg.gamma, agent.batch_size, agent.memory.max_size) == (0.5, 4, 100)
    assert agent.n_step == agent.settings.n_step == PRESETS["CartPole-v1"]["n_step"]


def test_any_algorithm_takes_any_sampler():
    agent = make_agent("CartPole-v1", algo="dqn", replay="rank-based", **QUICK)
    assert (type(agent.alg), type(agent.memory.sampler)) == (DQN, RankBased)


def test_the_seed_fixes_everything_for_an_id_and_for_an_environment():
    assert trained(seed=1) == trained(gymnasium.make("CartPole-v1"), seed=1) != trained(seed=2)


def test_an_own_algorithm_gets_keywords_and_class_attributes():
    own = {"bonus": "2.0", "temperature": "1e-1"}  # in quotes, as some editors leave numbers
    alg = make_agent("CartPole-v1", algo=Tempered, algo_args=own, gamma=0.5, **QUICK).alg
    assert (alg.bonus, alg.temperature, alg.gamma, Tempered.temperature) == (2.0, 0.1, 0.5, 1.0)


def test_the_network_follows_the_observations():
    model = make_agent("FrozenLake-v1", env_args={"map_name": "8x8"}, **QUICK).alg.model
    assert type(model) is MLP
    assert [p.shape for p in model.parameters()] == [[64, 8], [8], [8, 4], [4]]
    assert make_agent("CartPole-v1", history=3, **QUICK).alg.model.parameters()[0].shape == [12, 8]


@pytest.mark.parametrize(
    ("env", "settings", "cause"),
    [
        ("CartPole-v1", {"batchsize": 4}, "did you mean batch_size"),
        ("CartPole-v1", {"algo": Tempered, "algo_args": {"temprature": 1}}, "mean temperature"),
        ("CartPole-v1", {"algo": "parl_dqn:DobleDQN"}, "parl_dqn has no class DobleDQN"),
        ("CartPole-v1", {"algo": "absent_module:Mine"}, "cannot import absent_module"),
        ("CartPole-v1", {"memory_size": 10**13}, "GiB"),
        ("Pendulum-v1", {}, "(?i)continuous"),
        (gymnasium.make("CartPole-v1"), {"num_envs": 2}, "need an id"),
        (gymnasium.make_vec("CartPole-v1", 2, "sync"), {"history": 2}, "history needs"),
    ],
)
def test_what_cannot_be_built_is_refused_with_its_cause(env, settings, cause):
    with pytest.raises(InputError, match=cause):
        make_agent(env, **settings)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    run = tmp_path_factory.mktemp("run")
    plain = "--no-layer-norm", "--no-normalize-obs", "--no-scale-values"
    with best_at(300):
        train(run, "--eval-every", 50, *plain)
    assert weights(run, "best") != weights(run, "last")
    return run


@pytest.mark.parametrize("which", ["best", "last"])
def test_load_agent_acts_by_the_stored_weights(run, which):
    w1, b1, w2, b2 = (np.frombuffer(data, np.float32) for data in weights(run, which)[:4])
    agent = load_agent(run) if which == "best" else load_agent(run, "last")
    assert parameters(agent) == weights(run, which)[:4]
    for obs in np.random.default_rng(0).normal(size=(20, 4)).astype(np.float32):
        q = np.maximum(obs @ w1.reshape(4, 16) + b1, 0) @ w2.reshape(16, 2) + b2
        assert agent.predict(obs) == q.argmax()


def test_load_agent_leaves_the_global_random_streams_alone(run):
    def draws(between):
        np.random.seed(5)
        paddle.seed(5)
        between()
        return np.random.rand(), paddle.rand([1]).item()

    assert draws(lambda: load_agent(run)) == draws(lambda: None)


def test_load_agent_names_what_is_missing(run, tmp_path):
    with pytest.raises(InputError, match="not a run folder"):
        load_agent(tmp_path)
    (tmp_path / "settings.yaml").write_bytes((run / "settings.yaml").read_bytes())
    with pytest.raises(InputError, match="no weights yet"):
        load_agent(tmp_path)


@pytest.mark.parametrize(
    ("env", "settings", "native"),
    [
        ("CartPole-v1", {}, True),
        ("CartPole-v1", {"env_args": {"sutton_barto_reward": True}}, True),
        ("CartPole-v1", {"wrappers": ["FlattenObservation"]}, False),
        ("CartPole-v1", {"history": 2}, False),
        ("CartPole-v1", {"vectorization": "sync"}, False),
        ("Acrobot-v1", {}, False),
    ],
)
def test_num_envs_takes_the_native_vector_form_where_that_is_the_same_task(env, settings, native):
    agent = make_agent(env, num_envs=3, **QUICK, **settings)
    agent.fit(300, progress=False)
    assert isinstance(agent.env, gymnasium.vector.SyncVectorEnv) != native
    if "env_args" in settings:
        assert set(agent.history.returns) == {-1}


def test_a_checkpoint_of_copies_names_the_setting_that_opens_it(tmp_path):
    old, new = (
        make_agent("CartPole-v1", num_envs=4, vectorization="sync", **QUICK) for _ in range(2)
    )
    old.fit(42, progress=False)
    old.save_checkpoint(tmp_path / "copies")
    with pytest.raises(InputError, match="vectorization"):
        make_agent("CartPole-v1", num_envs=4, **QUICK).load_checkpoint(tmp_path / "copies")
    new.load_checkpoint(tmp_path / "copies")
    for agent in (old, new):
        agent.fit(200, progress=False)
    assert new.history == old.history


def test_init_from_with_another_algorithm_takes_that_ones_settings(tmp_path):
    assert train(tmp_path, "--no-double", "--steps", 60) == 0
    assert make_agent("CartPole-v1", init_from=tmp_path, algo="double").alg.double
    with pytest.warns(UserWarning, match="without layer_norm"):
        settings = make_agent("CartPole-v1", init_from=tmp_path, algo="pqn").settings
    assert (settings.hidden, settings.warmup_steps, settings.q_lambda) == ((16,), 0, 0.9)

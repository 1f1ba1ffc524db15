"""An agent whose layers were left to the defaults takes those of the file that it is given."""

from pathlib import Path

import numpy as np
import pytest
from samples.write import RUN_OBS, q_values
from toy_envs import Prices

from parl_dqn import DQN, MLP, DQNAgent, Dueling, InputError, load_agent, make_agent

SAMPLES = Path(__file__).parents[1] / "samples"
OBS = np.float32([[0.3, -0.2]])


def fit(agent, steps):
    agent.fit(steps, progress=False)
    return agent


@pytest.mark.parametrize("preset", [None, "default"])
@pytest.mark.parametrize("version", ["v1", "v2"])
def test_released_weights_give_the_same_values(version, preset):
    run, agent = SAMPLES / version / "run", make_agent("CartPole-v1", preset=preset)
    agent.restore(run / "last.npz")
    started = make_agent("CartPole-v1", preset=preset, init_from=run / "last.npz")
    expected = q_values(load_agent(run, "last"), RUN_OBS)
    assert q_values(agent, RUN_OBS) == q_values(started, RUN_OBS) == expected
    assert fit(agent, 1004).alg.updates == 2


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_released_checkpoint_goes_on_as_its_run_does(version):
    run = SAMPLES / version / "run"
    agent = make_agent("CartPole-v1", preset="default", loss="mse")
    given = load_agent(run, "last")
    for each in (agent, given):
        each.load_checkpoint(run / "checkpoint.npz")
    for each in (agent, given):
        each.alg.loss = "mse"
        fit(each, 40)
    np.testing.assert_equal(agent.get_weights(), given.get_weights())


@pytest.mark.parametrize(
    "settings",
    [{"hidden": (8, 4), "dueling": True}, {"algo": "per", "layer_norm": False}, {"gamma": 0.5}],
    ids=str,
)
def test_todays_files_say_which_layers_they_have(settings, tmp_path):
    first = fit(make_agent(Prices, warmup_steps=20, **settings), 60)
    first.save(tmp_path / "weights")
    first.save_checkpoint(tmp_path / "checkpoint")
    restored, resumed = make_agent(Prices), make_agent(Prices)
    restored.restore(tmp_path / "weights")
    assert q_values(restored, OBS) == q_values(first, OBS)
    resumed.load_checkpoint(tmp_path / "checkpoint")
    np.testing.assert_equal(fit(resumed, 40).get_weights(), fit(first, 40).get_weights())


def test_so_do_the_shapes_of_a_network_that_was_built_by_hand(tmp_path):
    model = Dueling(MLP(2, 2, (8, 6), layer_norm=True))
    first, agent = fit(DQNAgent(DQN(model), Prices(), warmup_steps=20), 40), make_agent(Prices)
    first.save(tmp_path / "weights")
    agent.restore(tmp_path / "weights")
    assert q_values(agent, OBS) == q_values(first, OBS)


def test_layers_that_were_chosen_stay_and_a_refusal_changes_nothing(tmp_path):
    make_agent(Prices, hidden=8, algo="dqn").save(tmp_path / "weights")
    agent = make_agent(Prices, hidden=16)
    alg, settings = agent.alg, agent.settings
    with pytest.raises(InputError, match="has shape"):
        agent.restore(tmp_path / "weights")
    assert agent.alg is alg and agent.settings is settings and fit(agent, 1004).alg.updates == 2


@pytest.mark.parametrize("algo", ["auto", "dqn"])
def test_a_models_own_weights_fit_the_same_settings(algo, tmp_path):
    first = fit(make_agent(Prices, algo=algo, warmup_steps=20), 60)
    first.save(path := tmp_path / "weights", first.alg.model)
    (restored := make_agent(Prices, algo=algo)).restore(path)
    for agent in (restored, make_agent(Prices, algo=algo, init_from=path)):
        assert q_values(agent, OBS) == q_values(first, OBS)


def test_c51s_released_weights_keep_the_range_of_their_preset(tmp_path):
    first = make_agent("CartPole-v1", algo="c51", v_min=0, v_max=200)
    first.save(tmp_path / "weights", first.alg.model)  # with no more than a released file has
    (agent := make_agent("CartPole-v1", algo="c51")).restore(tmp_path / "weights")
    assert q_values(agent, RUN_OBS) == q_values(first, RUN_OBS)


def test_actors_get_the_layers_that_the_agent_has_taken():
    pytest.importorskip("ray")
    agent = make_agent("CartPole-v1", actors=2)
    agent.restore(SAMPLES / "v2/run/last.npz")
    assert agent.training_loop.source._settings.hidden == agent.settings.hidden == (4,)


def test_an_agent_that_fits_a_file_already_keeps_its_parts(tmp_path):
    DQNAgent(DQN(MLP(4, 2, (64, 64))), "CartPole-v1").save(tmp_path / "weights")
    alg = (agent := make_agent("CartPole-v1")).alg
    agent.restore(tmp_path / "weights")
    assert agent.alg is alg


@pytest.mark.parametrize("settings", [{}, {"layer_norm": False}], ids=["a preset's", "stored"])
def test_a_users_model_keeps_its_own_layer_norm(settings):
    class Normed(MLP):
        def __init__(self, obs_dim, act_dim, layer_norm=True):
            super().__init__(obs_dim, act_dim, layer_norm=layer_norm)

    assert make_agent("CartPole-v1", model=Normed, **settings).alg.model.layer_norm

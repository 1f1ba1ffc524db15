import copy

import gymnasium
import numpy as np
import pytest
from agents.support import fit, small_agent, whole_state
from gymnasium.spaces import Box
from gymnasium.vector import SyncVectorEnv
from toy_envs import Counter, Samples

from parl_dqn import CNN, DQN, MLP, DQNAgent, EpsilonGreedy, InputError, ReplayMemory

OBS = np.zeros(1)


@pytest.mark.parametrize(
    ("sizes", "env_id", "options", "message"),
    [
        ((3, 2), "Pendulum-v1", {}, "is continuous; set action_bins"),
        ((5, 2), "CartPole-v1", {}, "obs_dim=4"),
        ((4, 3), "CartPole-v1", {}, "act_dim=2"),
        ((4, 2), "CartPole-v1", {"memory": ReplayMemory(9, 5)}, r"shape \(5,\)"),
        ((4, 2), "CartPole-v1", {"memory": 1000}, "ReplayMemory"),
        ((4, 2), "CartPole-v1", {"exploration": 0.1}, "EpsilonGreedy"),
        ((4, 2), "CartPole-v1", {"exploration": EpsilonGreedy}, "EpsilonGreedy"),
        ((4, 2), "CartPole-v1", {"n_step": 0}, "n_step"),
        ((4, 2), "CartPole-v1", {"learn_every": 0.5}, "learn_every"),
        ((4, 2), "CartPole-v1", {"seed": -1}, "seed"),
    ],
)
def test_parts_that_do_not_fit_are_refused_at_construction(sizes, env_id, options, message):
    with pytest.raises(InputError, match=message):
        DQNAgent(DQN(MLP(*sizes)), gymnasium.make(env_id), **options)


def test_a_model_in_place_of_an_algorithm_is_refused():
    with pytest.raises(InputError, match=r"DQN\(model\)"):
        DQNAgent(MLP(1, 3), Counter())


def small_cnn():
    return DQN(CNN((3, 8, 8), 2, convs=[(2, 3, 1)], hidden=(4,)))


def test_channels_on_the_wrong_end_get_the_remedy():
    with pytest.raises(InputError, match="data_format='NHWC'"):
        DQNAgent(small_cnn(), Samples(Box(0, 255, (8, 8, 3), np.uint8)))


def test_evaluation_images_must_be_scaled_like_the_training_ones():
    agent = DQNAgent(small_cnn(), Samples(Box(0, 1, (3, 8, 8))), memory=ReplayMemory(9))
    with pytest.raises(InputError, match="spaces differ"):
        agent.evaluate(Samples(Box(0, 255, (3, 8, 8), np.uint8)))


CALLS = {
    "negative steps": lambda a: a.fit(-1),
    "fractional steps": lambda a: a.fit(1.5),
    "callback": lambda a: a.fit(5, callbacks=["stop"]),
    "eval_episodes": lambda a: a.fit(5, eval_env=Counter(), eval_episodes=0),
    "eval observations": lambda a: a.fit(5, eval_env=gymnasium.make("MountainCar-v0")),
    "eval actions": lambda a: a.evaluate(Counter(first_action=1)),
    "eval vector": lambda a: a.evaluate(SyncVectorEnv([Counter])),
    "eval epsilon": lambda a: a.evaluate(Counter(), epsilon=2),
    "obs shape": lambda a: a.sample(np.zeros(2)),
    "mask shape": lambda a: a.sample(OBS, [1, 1]),
    "empty mask": lambda a: a.sample(OBS, [0, 0, 0]),
    "nan obs": lambda a: a.predict(OBS + np.nan),
    "action range": lambda a: a.observe(OBS, 3, 0, OBS, False, False),
    "action text": lambda a: a.observe(OBS, "left", 0, OBS, False, False),
    "nan reward": lambda a: a.observe(OBS, 0, np.nan, OBS, False, False),
    "huge reward": lambda a: a.observe(OBS, 0, 1e39, OBS, False, False),
    "reward text": lambda a: a.observe(OBS, 0, "one", OBS, False, False),
    "inf next_obs": lambda a: a.observe(OBS, 0, 0, OBS + np.inf, False, False),
    "next_mask": lambda a: a.observe(OBS, 0, 0, OBS, False, False, next_mask=[1]),
}


@pytest.mark.parametrize("call", CALLS)
def test_a_bad_call_changes_nothing(call):
    agent = fit(small_agent(Counter(), n_step=3), 25)
    before = whole_state(agent)
    with pytest.raises(InputError):
        CALLS[call](agent)
    np.testing.assert_equal(whole_state(agent), before)


@pytest.mark.parametrize(
    ("name", "fault"), [("reward", {"rewards": (np.nan,)}), ("observation", {"start": np.inf})]
)
def test_a_nan_from_the_environment_reaches_neither_memory_nor_weights(name, fault):
    agent = fit(small_agent(Counter(), learn_every=1), 25)
    before = whole_state(agent)
    vars(agent.env).update(fault)
    with pytest.raises(InputError, match=f"{name}.*NaN"):
        fit(agent, 5)
    for part in "algorithm", "memory":
        np.testing.assert_equal(whole_state(agent)[part], before[part])


@pytest.mark.parametrize("backend", ["fused", "paddle"])
@pytest.mark.parametrize(("action", "mask"), [(3, None), (10**9, None), (-1, None), (0, [1, 1])])
def test_a_row_that_does_not_fit_the_model_is_never_learnt(backend, action, mask):
    agent = small_agent(Counter(), alg={"backend": backend}, normalize_obs=False)
    agent.memory.append(OBS, 0, 1.0, OBS, False, next_mask=mask)
    state = copy.deepcopy(agent.memory.state_dict())
    state["columns"]["action"][:] = action  # as a file could have it
    agent.memory.load_state_dict(state)
    before = whole_state(agent)["algorithm"]
    with pytest.raises(InputError, match="action|next_mask"):
        agent.learn()
    np.testing.assert_equal(whole_state(agent)["algorithm"], before)

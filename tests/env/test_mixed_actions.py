"""A Box that is cut into bins, and Tuples and Dicts of actions."""

import gymnasium
import numpy as np
import pytest
from agents.support import fit
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

import parl_dqn
from parl_dqn import DQN, MLP, DQNAgent, InputError, make_agent
from parl_dqn.env.actions import random_actions
from parl_dqn.env.mixed_actions import actions_of

SMALL = {"hidden": (16,), "warmup_steps": 20, "batch_size": 8, "action_bins": 5}
BOX = spaces.Box(np.float32([-1, 0]), np.float32([1, 10]))
LEAVES = spaces.Discrete(3, start=-1), spaces.MultiBinary(2), spaces.MultiDiscrete([[2, 3]]), BOX
LEAVES += (
    spaces.Box(0, 2, (), int),
    spaces.Box(0.1, 0.7, (2, 1), np.float64),
    spaces.Box(3, 3, (1,)),
)
SPACES = st.recursive(
    st.sampled_from(LEAVES),
    lambda part: (
        st.lists(part, min_size=1, max_size=3).map(spaces.Tuple)
        | st.dictionaries(st.sampled_from("xyz"), part, min_size=1).map(spaces.Dict)
    ),
    max_leaves=5,
)


@given(SPACES, st.integers(2, 7))
def test_every_index_is_an_action_of_the_space_and_back(space, bins):
    actions = actions_of(space, bins)
    chosen = random_actions(6, actions, None, np.random.default_rng(0))
    assert actions.for_env(chosen) in gymnasium.vector.utils.batch_space(space, 6)
    for row in chosen:
        action = actions.as_sampled(actions.only(row[None]))
        assert action in space
        np.testing.assert_equal(actions.index(action), row)


def test_the_bins_reach_from_bound_to_bound_and_an_action_goes_to_the_nearest():
    actions = actions_of(BOX, 5)
    values = actions.for_env(np.arange(5)[:, None].repeat(2, 1))
    assert values.T.tolist() == [[-1, -0.5, 0, 0.5, 1], [0, 2.5, 5, 7.5, 10]]
    assert actions.index([0.3, 1.2]).tolist() == [3, 0]
    assert actions_of(spaces.Box(1, 3, (1,), int), 11).branches == (3,)
    with pytest.raises(InputError, match="is not an action"):
        actions.index([0, 11])


class Machine(gymnasium.Env):
    """The best action is the tool that it shows, at power 7.5. Tool 0 is never allowed."""

    def __init__(self, form="dict", masks="parts"):
        tool, power = spaces.Discrete(3), spaces.Box(0, 10, (1,))
        self.keys, self.masks = ("tool", "power") if form == "dict" else (0, 1), masks
        self.action_space = spaces.Dict([("tool", tool), ("power", power)])
        self.action_space = self.action_space if form == "dict" else spaces.Tuple((tool, power))
        self.observation_space = spaces.Dict({"wanted": spaces.Discrete(2, start=1)})
        if masks == "obs":
            self.observation_space["action_mask"] = spaces.Dict({"tool": spaces.MultiBinary(3)})

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.wanted, mask = self.np_random.integers(1, 3), np.int8([0, 1, 1])
        obs, parts = (
            {"wanted": self.wanted},
            {"tool": mask} if "tool" in self.keys else (mask, None),
        )
        if self.masks == "obs":
            return obs | {"action_mask": parts}, {}
        return obs, {"action_mask": parts if self.masks == "parts" else mask}

    def step(self, action):
        tool, power = (action[key] for key in self.keys)
        assert action in self.action_space and tool != 0
        reward = float(tool == self.wanted) - abs(power[0] - 7.5) / 5
        obs, info = self.reset()
        return obs, reward, True, False, info


@pytest.mark.parametrize(
    "env_args", [{}, {"form": "tuple"}, {"masks": "flat"}, {"masks": "obs"}], ids=str
)
def test_it_learns_a_choice_and_an_amount_under_a_mask(env_args):
    agent = fit(make_agent(Machine, env_args=env_args, **SMALL | {"batch_size": 32}), 2000)
    assert agent.evaluate(Machine, 10).mean == 1
    assert agent.alg.update_backend.describe() == "fused"


@pytest.mark.parametrize("masks", ["parts", "flat", "obs"])
def test_a_vector_environment_gets_its_actions_part_by_part(masks):
    envs = gymnasium.vector.SyncVectorEnv([lambda: Machine(masks=masks)] * 2)
    agent = make_agent(gymnasium.wrappers.vector.RecordEpisodeStatistics(envs), **SMALL)
    assert len(fit(agent, 60).history.returns) == 60


def test_a_rule_keeps_its_own_numbers_and_needs_no_bins():
    def rule(obs):
        return {"tool": obs["wanted"], "power": [7.123]}

    assert parl_dqn.evaluate(rule, Machine, 2).mean == pytest.approx(1 - 0.377 / 5)
    assert len(set(parl_dqn.evaluate("random", Machine, 20).returns)) > 15


def test_an_agent_that_is_built_by_hand_takes_bins_and_a_loop_of_ones_own():
    agent = DQNAgent(DQN(MLP(3, 7)), env := gymnasium.make("Pendulum-v1"), action_bins=7)
    obs, _ = env.reset(seed=0)
    assert agent.predict(obs) in env.action_space
    agent.observe(obs, np.float32([2 / 3]), -1.0, obs, False, False)
    assert agent.memory.sample(1).action.tolist() == [[4]]


def test_what_does_not_fit_is_refused(tmp_path):
    with pytest.raises(InputError, match="is continuous; set action_bins"):
        make_agent("Pendulum-v1")
    with pytest.raises(InputError, match="a Box with bounds"):
        actions_of(spaces.Box(0, np.inf), 3)
    with pytest.warns(UserWarning, match="action_bins has no effect: no action is a Box"):
        make_agent("CartPole-v1", action_bins=3)
    wider = gymnasium.wrappers.RescaleAction(gymnasium.make("Pendulum-v1"), -5, 5)
    with pytest.raises(InputError, match="spaces differ"):
        make_agent("Pendulum-v1", action_bins=3).evaluate(wider)
    make_agent("Pendulum-v1", action_bins=3).save(tmp_path / "weights.npz")
    with pytest.raises(InputError, match=r"the bounds \[\[-5.0\], \[5.0\]\], and not"):
        make_agent(wider, action_bins=3).restore(tmp_path / "weights.npz")

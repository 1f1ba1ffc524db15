import numpy as np
import pytest
from agents.support import NEVER, fit, set_constant_q, small_agent, stored
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, Tuple
from paddle import nn
from toy_envs import Counter, Masked, Samples

from parl_dqn import DQN, MLP, DQNAgent, EpsilonGreedy, InputError, Model

OBS = np.zeros(1)


def test_actions_keep_the_environments_own_numbers():
    agent = fit(small_agent(Counter(first_action=-1)), 60)
    assert set(agent.env.actions) == {-1, 0, 1}
    assert (stored(agent.memory).action - 1).tolist() == agent.env.actions
    set_constant_q(agent.alg.model, [3, 2, 1])
    assert agent.predict(OBS) == -1


@pytest.mark.parametrize(
    "space",
    [
        Discrete(4),
        Tuple([Discrete(2), Box(0, 1, (2,))]),
        Dict(b=MultiBinary(2), a=Discrete(3)),
        Box(0, 1, (3,), np.float64),
        Box(0, 1, (2, 2), bool),
    ],
    ids=str,
)
def test_each_kind_of_observation_is_learnt_from(space):
    agent = fit(small_agent(Samples(space), alg={"lr": 0.05, "gamma": 0}, learn_every=1), 80)
    assert agent.evaluate(Samples(space), 1).mean == 10  # action 1 always pays


def test_warm_up_is_random_and_then_epsilon_takes_over():
    agent = small_agent(
        Counter(), exploration=EpsilonGreedy(0, 0), warmup_steps=30, learn_every=NEVER
    )
    set_constant_q(agent.alg.model, [0, 0, 1])
    actions = fit(agent, 60).env.actions
    assert (set(actions[:30]), set(actions[30:])) == ({0, 1, 2}, {2})


@pytest.mark.parametrize(("step", "epsilon"), [(0, 1.0), (50, 0.6), (100, 0.2), (999, 0.2)])
def test_epsilon_falls_in_a_line(step, epsilon):
    rule, rng = EpsilonGreedy(1.0, 0.2, 100), np.random.default_rng(0)
    chosen = [rule.choose(np.array([0.0, 1.0]), step, rng) for _ in range(4000)]
    assert chosen.count(0) / 4000 == pytest.approx(epsilon / 2, abs=0.025)


def test_a_batch_explores_evenly_over_each_rows_legal_actions():
    q = np.tile(
        np.float32([[-np.inf, 1, 5, -np.inf, 0], [2, -np.inf, -np.inf, 1, -np.inf]]), (6000, 1)
    )
    agent = small_agent(exploration=EpsilonGreedy(0.3, 0.3))
    policy = fit(agent, 1).training_loop.policy
    actions, best = policy._choose(q, q > -9, 0, 1, policy.held), policy.totals.best_q
    first, second = (np.bincount(actions[row::2], minlength=5) / 6000 for row in (0, 1))
    assert first == pytest.approx([0, 0.1, 0.8, 0, 0.1], rel=0.15)
    assert second == pytest.approx([0.85, 0, 0, 0.15, 0], rel=0.15)
    assert best == 6000 * (5 + 2)


@pytest.mark.parametrize("epsilon", [0, 1])
def test_only_legal_actions_are_taken(epsilon):
    agent = fit(small_agent(Masked(5), exploration=EpsilonGreedy(epsilon, epsilon)), 100)
    assert all(action != time % 5 % 3 for time, action in enumerate(agent.env.actions))
    assert np.isfinite(agent.learn())  # though no final state has a legal action
    assert agent.evaluate(Masked(5), 3, epsilon=epsilon).mean == 5
    assert {agent.sample(OBS, [0, 1, 0]) for _ in range(20)} == {1}


def test_the_bootstrap_is_from_the_best_legal_action():
    agent = small_agent(Counter(), alg={"gamma": 1, "double": False})
    agent.observe(OBS, 0, 0, OBS, False, False, next_mask=[1, 0, 0])
    set_constant_q(agent.alg.model, 0)
    set_constant_q(agent.alg.target_model, [1, 100, 100])
    assert agent.learn() == pytest.approx(1)


def test_acting_is_repeatable_with_dropout_and_batch_norm():
    class Noisy(Model):
        def __init__(self, inputs, actions):
            super().__init__()
            self.layers = nn.Sequential(
                nn.Linear(inputs, 32), nn.BatchNorm1D(32), nn.Dropout(), nn.Linear(32, actions)
            )

        def forward(self, obs):
            return self.layers(obs)

    agent = fit(small_agent(Counter(), model=Noisy), 30)
    weights = agent.alg.model.get_weights()
    assert len({agent.predict(OBS + 1) for _ in range(30)}) == 1
    np.testing.assert_equal(agent.alg.model.get_weights(), weights)
    assert agent.alg.model.layers[2].training


class Scripted(DQNAgent):
    action = 2

    def sample(self, obs, mask=None):
        return self.action


def test_an_override_of_sample_drives_the_fit():
    assert fit(Scripted(DQN(MLP(1, 3)), Counter()), 5).env.actions == [2] * 5


@pytest.mark.parametrize("action", [0, 3, None])
def test_an_illegal_action_from_an_override_never_reaches_the_environment(action):
    agent = Scripted(DQN(MLP(1, 3)), Masked())
    agent.action = action
    with pytest.raises(InputError, match="action"):
        fit(agent, 1)

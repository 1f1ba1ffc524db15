import numpy as np
import pytest
from agents.support import NEVER, fit, rows, set_constant_q, small_agent
from toy_envs import Counter, InPlace, Lives

from parl_dqn import Sampler


class Oldest(Sampler):
    def draw(self, count, ids, rng):
        return np.full(count, ids.start), np.ones(count)


def collected(env, steps, **options):
    return fit(small_agent(env, warmup_steps=NEVER, alg={"gamma": 0.5}, **options), steps)


def target_learnt_from(agent, next_value):
    """With Q = 0, the squared error of the one stored transition is its target's square."""
    set_constant_q(agent.alg.model, 0)
    set_constant_q(agent.alg.target_model, next_value)
    return agent.learn() ** 0.5


@pytest.mark.parametrize(("end", "target"), [("truncated", 2), ("terminated", 1), ("both", 1)])
def test_only_termination_stops_the_bootstrap(end, target):
    assert target_learnt_from(collected(Counter(1, end=end), 1), 2) == pytest.approx(target)


def test_an_n_step_return_stops_at_a_truncation():
    agent = collected(Counter(2, end="truncated", rewards=(1, 2, 8, 8)), 3, n_step=3)
    assert rows(agent.memory) == [(0, 2, 2, False, 2), (1, 2, 2, False, 1), (0, 8, 1, False, 1)]


def test_an_n_step_return_is_discounted_by_its_own_length():
    agent = collected(Counter(9, rewards=(1, 2)), 2, n_step=2)
    agent.memory.sampler = Oldest()
    assert target_learnt_from(agent, 4) == pytest.approx(2 + 0.25 * 4)


def test_every_window_that_reaches_a_termination_is_terminal():
    agent = collected(Counter(4, rewards=(1, 2, 4, 8)), 4, n_step=3)
    expected = [(0, 3, 3, False, 3), (1, 6, 4, True, 3), (2, 8, 4, True, 2), (3, 8, 4, True, 1)]
    assert rows(agent.memory) == expected


@pytest.mark.parametrize("n", [1, 2])
def test_an_array_that_changes_in_place_is_copied(n):
    assert rows(collected(InPlace(), n, n_step=n).memory)[0][:3:2] == (0, n)


def test_life_loss_and_clipping_change_what_is_learnt_but_no_score():
    agent = collected(Lives(), 6, n_step=3, clip_rewards=True, terminal_on_life_loss=True)
    assert [(r, after, end) for _, r, after, end, _ in rows(agent.memory)] == [
        (reward, after, True) for after in (2, 4, 6) for reward in (1, 0)
    ]
    assert agent.history.returns == agent.evaluate(Lives(), 1).returns == [30]


def test_a_lost_life_is_ordinary_unless_asked():
    assert [row[3] for row in rows(collected(Lives(), 6).memory)] == [False] * 5 + [True]


@pytest.mark.parametrize("n", [1, 3])
def test_observe_stores_what_fit_would(n):
    def env():
        return Counter(4, end="truncated", rewards=(1, 2, 4), first_action=-1)

    agent, own = collected(env(), 0, n_step=n), env()
    for _ in range(2):
        obs, ended = own.reset()[0], False
        while not ended:
            action = agent.sample(obs)
            next_obs, reward, terminated, ended, _ = own.step(action)
            agent.observe(obs, action, reward, next_obs, terminated, ended)
            obs = next_obs
    fitted = collected(env(), 8, n_step=n)
    assert own.actions == fitted.env.actions
    assert (rows(agent.memory), agent.history) == (rows(fitted.memory), fitted.history)


@pytest.mark.parametrize("n", [1, 3])
def test_an_episode_that_an_own_loop_drops_does_not_run_into_the_next(n):
    agent = collected(Counter(), 0, n_step=n)
    agent.observe(np.array([0]), 0, 1, np.array([1]), False, False)
    agent.observe(np.array([50]), 0, 8, np.array([51]), True, False)
    assert rows(agent.memory) == [(0, 1, 1, False, 1), (50, 8, 51, True, 1)]
    assert agent.history.returns == [8]

import signal

import gymnasium
import numpy as np
import pytest
from agents.support import NEVER, fit, outcome, rows, set_constant_q, small_agent, stored
from gymnasium.vector import SyncVectorEnv, VectorWrapper
from matplotlib.figure import Figure
from toy_envs import Counter

from parl_dqn import History, Proportional, RankBased


def cartpole():
    return gymnasium.make("CartPole-v1")


@pytest.fixture(scope="module")
def unbroken():
    return outcome(fit(small_agent(), 120))


def test_it_takes_exactly_the_steps_asked_and_learns_on_its_cadence():
    agent = small_agent(Counter(7), warmup_steps=10, learn_every=3, updates_per_learn=2)
    updates = []
    fit(agent, 0, 16, callbacks=[lambda agent: updates.append(agent.alg.updates)])
    assert agent.steps == len(agent.env.actions) == 16
    assert updates == [0] * 11 + [2, 2, 2, 4, 4]
    assert agent.history == History(steps=[7, 14], returns=[7, 7], lengths=[7, 7])


def test_several_fits_equal_one(unbroken):
    np.testing.assert_equal(outcome(fit(small_agent(), 13, 0, 50, 57)), unbroken)


def test_another_seed_gives_another_run(unbroken):
    assert fit(small_agent(seed=2), 120).history.returns != unbroken[2]["returns"]


def test_start_states_vary_between_episodes():
    sample = stored(fit(small_agent(), 150).memory)
    starts = sample.obs[1:][sample.terminal[:-1]]
    assert len(np.unique(starts, axis=0)) == len(starts) > 2


def test_evaluations_leave_training_alone(unbroken):
    agent = fit(small_agent(), 50, eval_env=cartpole(), eval_every=20, eval_episodes=1)
    agent.evaluate(cartpole(), 2, epsilon=0.5)
    agent.evaluate(agent.env, 1)
    np.testing.assert_equal(outcome(fit(agent, 70))[:2], unbroken[:2])
    assert agent.history.eval_steps == [20, 40]


def test_evaluating_on_a_member_of_the_vector_env_leaves_training_alone():
    agent, twin = (small_agent(VectorWrapper(SyncVectorEnv([cartpole] * 2))) for _ in range(2))
    fit(agent, 31).evaluate(agent.env.unwrapped.envs[1], 1)
    np.testing.assert_equal(outcome(fit(agent, 49)), outcome(fit(twin, 80)))


def test_an_evaluation_follows_its_seed():
    agent = small_agent()
    first, again, other = (agent.evaluate(cartpole(), 4, seed=s, epsilon=1) for s in (5, 5, 6))
    assert first == again != other
    assert (first.mean, first.std) == (np.mean(first.returns), np.std(first.returns))


def test_an_endless_evaluation_is_cut_and_flagged():
    agent = small_agent(Counter())
    endless = agent.evaluate(Counter(NEVER), 1)
    assert (endless.lengths, endless.capped) == ([10_000], [True])
    assert "1 cut at the step cap" in str(endless)
    assert agent.evaluate(Counter(5), 1, max_steps=4).capped == [True]
    assert agent.evaluate(Counter(5), 1, max_steps=5).capped == [False]


def test_only_true_from_a_callback_stops_the_fit():
    seen = []
    callbacks = [lambda a: a.steps, lambda a: np.int64(a.steps) == 5, seen.append]
    assert fit(small_agent(), 100, callbacks=callbacks).steps == len(seen) == 5


def test_ctrl_c_finishes_the_step_so_that_the_run_goes_on_unchanged(unbroken):
    class Interrupting(gymnasium.Wrapper):
        def step(self, action):
            if agent.steps == 43:
                signal.raise_signal(signal.SIGINT)
            return self.env.step(action)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        agent = small_agent(Interrupting(cartpole()))
        with pytest.raises(KeyboardInterrupt):
            fit(agent, 120)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, before)
    assert agent.steps == 44
    np.testing.assert_equal(outcome(fit(agent, 76)), unbroken)


def test_after_an_environment_fails_training_goes_on_from_a_new_episode():
    class Failing(Counter):
        def step(self, action):
            result = super().step(action)
            if len(self.actions) == 2:
                raise OSError("simulator lost")
            return result

    agent = small_agent(Failing(2), n_step=3, alg={"gamma": 1})
    with pytest.raises(OSError, match="simulator lost"):
        fit(agent, 5)
    fit(agent, 2)
    assert rows(agent.memory) == [(0, 1, 1, False, 1), (0, 2, 2, True, 2), (1, 1, 2, True, 1)]
    assert agent.history.returns == [2]


@pytest.mark.parametrize("sampler", [Proportional, RankBased])
def test_the_errors_of_an_update_become_priorities(sampler):
    env = Counter(1, rewards=(0.0,) * 9 + (50.0,))
    agent = small_agent(env, sampler=sampler, learn_every=1, alg={"lr": 0})
    set_constant_q(agent.alg.model, 0)  # so each error is the reward
    fit(agent, 100)
    assert (agent.memory.sample(1000).reward == 50).mean() > 0.25  # uniform would give 0.1


def test_progress_is_a_plain_line_without_a_terminal(capsys):
    small_agent(Counter(4)).fit(10)
    assert capsys.readouterr() == ("", "step 10 of 10  return 4.0\n")


def test_the_plot_shows_the_running_mean_the_returns_and_the_evaluations():
    history = History([5, 9, 20], [2.0, 4.0, 12.0], [5, 4, 11], [10], [7.0])
    ax = history.plot(Figure().subplots(), window=2)
    assert [line.get_xydata().tolist() for line in ax.lines] == [
        [[5, 2], [9, 3], [20, 8]],
        [[5, 2], [9, 4], [20, 12]],
        [[10, 7]],
    ]


def test_an_empty_history_plots_on_axes_of_its_own():
    from matplotlib import pyplot

    pyplot.switch_backend("agg")
    ax = History().plot()
    pyplot.close(ax.figure)
    assert ax.get_xlabel() == "environment steps"

from contextlib import closing
from functools import partial

import gymnasium
import numpy as np
import pytest
from agents.support import NEVER, fit, outcome, rows, small_agent, stored
from gymnasium.spaces import Box, Dict, Discrete
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorWrapper
from gymnasium.wrappers import FrameStackObservation
from gymnasium.wrappers.vector import DictInfoToList
from toy_envs import Counter, Film, InPlace, Masked, Samples

from parl_dqn import CNN, Proportional

TAXI = max(name for name in gymnasium.registry if name.startswith("Taxi-"))
MODES = pytest.mark.parametrize("mode", AutoresetMode, ids=lambda mode: mode.name)


def wrapped(makers, **options):
    return VectorWrapper(SyncVectorEnv(makers, **options))


KINDS = pytest.mark.parametrize("kind", [SyncVectorEnv, wrapped, AsyncVectorEnv])


@KINDS
@MODES
def test_every_row_is_a_real_step_of_one_environment(kind, mode):
    makers = [
        partial(Counter, 2, first_action=-1),
        partial(Counter, 3, start=10, end="truncated", first_action=-1),
    ]
    with closing(kind(makers, autoreset_mode=mode)) as env:
        agent = fit(small_agent(env), 41)
    found = rows(agent.memory)
    assert len(found) == agent.steps == 41
    for start, length in (0, 2), (10, 3):
        own = [row for row in found if start <= row[0] < start + 10]
        episode = [(t, 1, t + 1, t == 1, 1) for t in range(start, start + length)]
        assert len(own) > 15 and own == (episode * 20)[: len(own)]
    assert set(zip(agent.history.lengths, agent.history.returns)) == {(2, 2), (3, 3)}


@KINDS
@MODES
def test_masks_and_n_step_returns_stay_with_their_environment(kind, mode):
    makers = [partial(Masked, 2), partial(Masked, 4, start=30, rewards=(10,))]
    with closing(kind(makers, autoreset_mode=mode)) as env:
        sample = stored(fit(small_agent(env, n_step=3, alg={"gamma": 1}), 60).memory)
    np.testing.assert_array_equal(sample.next_obs[:, 0], sample.obs[:, 0] + sample.steps)
    np.testing.assert_array_equal(sample.reward, sample.steps * (1 + 9 * (sample.obs[:, 0] >= 30)))
    legal = (np.arange(3) != sample.next_obs % 3) & ~sample.terminal[:, None]
    np.testing.assert_array_equal(sample.next_mask, legal)


# When Gymnasium itself resets in the same step, it overwrites such a final observation.
@pytest.mark.parametrize(
    ("kind", "mode"),
    [
        (wrapped, AutoresetMode.NEXT_STEP),
        (wrapped, AutoresetMode.DISABLED),
        (SyncVectorEnv, AutoresetMode.SAME_STEP),
    ],
)
def test_a_vector_env_that_reuses_its_arrays_is_copied(kind, mode):
    env = kind([InPlace] * 2, autoreset_mode=mode, copy=False)
    found = rows(fit(small_agent(env, warmup_steps=NEVER), 20).memory)
    assert all(next_obs == obs + 1 for obs, _, next_obs, _, _ in found)


@MODES
def test_dict_observations_are_split_by_environment(mode):
    env = wrapped([lambda: Samples(Dict(a=Discrete(3), b=Box(2, 3)), 3)] * 2, autoreset_mode=mode)
    after = stored(fit(small_agent(env), 30).memory).next_obs
    assert (after[:, :3].sum(axis=1) == 1).all() and (after[:, 3] >= 2).all()


def test_cartpoles_own_vector_env_gives_real_transitions():
    env = gymnasium.make_vec("CartPole-v1", 3, vectorization_mode="vector_entry_point")
    sample = stored(fit(small_agent(env), 150).memory)
    position, speed = sample.obs[:, 0], sample.obs[:, 1]
    np.testing.assert_allclose(sample.next_obs[:, 0], position + 0.02 * speed, atol=1e-6)
    np.testing.assert_array_equal(sample.next_obs[:, 1] > speed, sample.action == 1)
    np.testing.assert_array_equal(sample.terminal, abs(sample.next_obs[:, 2]) > np.radians(12))
    assert sample.terminal.any()


@pytest.mark.parametrize("kind", [SyncVectorEnv, wrapped])
def test_a_fit_can_stop_inside_a_vector_step(kind):
    def agent():
        return small_agent(kind([lambda: gymnasium.make("CartPole-v1")] * 3), n_step=2)

    np.testing.assert_equal(outcome(fit(agent(), 1, 49, 50)), outcome(fit(agent(), 100)))


@KINDS
@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_frames_are_shared_and_replay_rebuilds_each_stack(kind, mode):
    def stacked(length):
        return FrameStackObservation(Film(length=length), 4)

    def model(_, actions):
        return CNN((4, 48, 48), actions, convs=[(2, 8, 8)], hidden=(4,))

    with closing(kind([partial(stacked, 5), partial(stacked, 9)], autoreset_mode=mode)) as env:
        agent = small_agent(env, model=model, sampler=Proportional, n_step=3, warmup_steps=NEVER)
        fit(agent, 200)
    assert len(agent.memory) > 100 and agent.memory.nbytes < 150 * 2 * 48 * 48
    sample = stored(agent.memory)
    now = sample.obs[:, -1, 0, 0].astype(int)
    for stacks, last in (sample.obs, now), (sample.next_obs, now + sample.steps):
        expected = np.maximum(last[:, None] + np.arange(-3, 1), now[:, None] // 10 * 10)
        assert (stacks == expected[:, :, None, None]).all()


@MODES
@pytest.mark.parametrize("infos", [VectorWrapper, DictInfoToList])
def test_taxis_masks_are_obeyed_in_either_form_of_infos(infos, mode):
    makers = [partial(gymnasium.make, TAXI, max_episode_steps=limit) for limit in (5, 8)]
    sample = stored(fit(small_agent(infos(SyncVectorEnv(makers, autoreset_mode=mode))), 150).memory)
    legal_in = makers[0]().unwrapped.action_mask
    assert all(legal_in(state)[a] for state, a in zip(sample.obs.argmax(1), sample.action))
    np.testing.assert_equal(sample.next_mask, [*map(legal_in, sample.next_obs.argmax(1))])

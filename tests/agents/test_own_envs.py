"""An agent on environments of every make: masks, shapes, images, and being played by hand."""

import copy
import pickle
from functools import partial

import gymnasium
import numpy as np
import paddle
import pytest
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from gymnasium.wrappers import FrameStackObservation
from gymnasium.wrappers.vector import RecordEpisodeStatistics
from memory_support import sample_ids, stored_ids
from run_support import QUICK
from toy_envs import Camera, Cell, Counter, Drifting, Film, MaskByMethod, MaskInObservation, Samples

from parl_dqn import CNN, DQN, MLP, DQNAgent, InputError, Model, ReplayMemory, Storage, make_agent


def fit(agent, steps, **options):
    agent.fit(steps, progress=False, **options)
    return agent


def stored(agent):
    return sample_ids(agent.memory, np.array(stored_ids(agent.memory)))


def wrapped(mode, kind):
    return RecordEpisodeStatistics(SyncVectorEnv([kind] * 2, autoreset_mode=mode))


WAYS = {
    "plain": lambda kind: kind(),
    "stacked": lambda kind: FrameStackObservation(kind(), 2),
    "sync": lambda kind: SyncVectorEnv([kind] * 2),
    "async": lambda kind: AsyncVectorEnv([kind] * 2),
    **{mode: partial(wrapped, mode) for mode in ("NextStep", "SameStep")},
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("kind", [MaskInObservation, MaskByMethod])
def test_a_mask_outside_info_is_obeyed(kind, way):
    """These environments fail at an illegal action."""
    agent = fit(make_agent(WAYS[way](kind), **QUICK | {"warmup_steps": 40}), 150)
    rows = stored(agent)
    time = rows.next_obs[~rows.terminal, -1].astype(int)
    np.testing.assert_equal(rows.next_mask[~rows.terminal], np.arange(3) != time[:, None] % 3)
    env = WAYS["stacked" if way == "stacked" else "plain"](kind)
    assert agent.evaluate(env, 3, epsilon=0.5).lengths == [7] * 3
    agent.env.close()


def test_predict_and_observe_read_the_mask_in_an_observation():
    agent = make_agent(MaskInObservation)
    for action in range(3):
        obs = {"time": np.zeros(1), "action_mask": np.arange(3) == action}
        assert agent.predict(obs) == agent.sample(obs) == action
    agent = make_agent(MaskInObservation, n_step=1)
    agent.observe(obs, 2, 0.0, obs, False, False)
    assert stored(agent).next_mask.tolist() == [[False, False, True]]


def test_an_environment_that_is_set_is_the_one_that_trains():
    agent = fit(DQNAgent(DQN(MLP(1, 3)), Counter(length=9), n_step=2), 5)
    agent.env = SyncVectorEnv([partial(Counter, start=100)] * 2)
    rows = stored(fit(agent, 12))
    assert (rows.obs >= 100).sum() == 12 and (rows.next_obs - rows.obs)[:, 0].tolist() == [
        *rows.steps
    ]
    agent.env = Film()
    with pytest.raises(InputError, match="new environment's spaces differ"):
        agent.fit(1)


def play_by_hand(env):
    env.reset()
    env.step(0)


@pytest.mark.parametrize("in_callback", [False, True])
def test_playing_by_hand_in_mid_episode_leaves_training_as_it_would_be(in_callback):
    def build():
        return make_agent("CartPole-v1", warmup_steps=10, n_step=1)

    expected, agent = stored(fit(build(), 30)), build()
    if in_callback:
        fit(agent, 30, callbacks=lambda a: play_by_hand(a.env) if a.steps % 7 == 0 else None)
    else:
        play_by_hand(fit(agent, 5).env)
        fit(agent, 25)
    np.testing.assert_equal(stored(agent), expected)


def test_where_that_cannot_be_undone_only_real_steps_are_stored():
    agent = fit(DQNAgent(DQN(MLP(1, 3)), Drifting(length=9)), 5)
    play_by_hand(agent.env)
    with pytest.warns(UserWarning, match="new episode"):
        rows = stored(fit(agent, 25))
    assert (rows.next_obs - rows.obs == 1).all()


def test_a_step_that_the_user_wraps_between_fits_is_called():
    agent, calls = fit(DQNAgent(DQN(MLP(1, 3)), Counter()), 3), []
    step = agent.env.step
    agent.env.step = lambda action: calls.append(action) or step(action)
    fit(fit(agent, 3), 3)
    agent.env.reset()
    agent.env.step(0)
    assert len(calls) == 7


def test_two_agents_may_share_an_environment_which_can_still_be_copied():
    env = Counter(length=9)
    agents = [DQNAgent(DQN(MLP(1, 3)), env) for _ in range(2)]
    for steps in (2, 3, 4, 5):
        for agent in agents:
            fit(agent, steps)
    assert b"parl_dqn" not in pickle.dumps(env)
    for twin in (copy.copy(env), copy.deepcopy(env), pickle.loads(pickle.dumps(env))):
        assert twin.step(0)[0] == 6 and env.time == 5
    for agent in agents:
        assert stored(agent).obs[:, 0].tolist() == [*range(9), *range(5)]


class Flat(Model):
    def __init__(self, obs_dim, act_dim):
        super().__init__()
        self.fc = paddle.nn.Linear(obs_dim, act_dim)

    def forward(self, obs):
        return self.fc(obs)


def test_a_model_for_vectors_gets_any_shape_flattened():
    grid = Samples(spaces.Box(0, 1, (3, 2)))
    agents = [
        make_agent(grid, model=Flat, warmup_steps=8),
        make_agent("CartPole-v1", model=Flat, history=4, warmup_steps=8, dueling=True),
        DQNAgent(DQN(Flat(6, 2)), grid, warmup_steps=8),
    ]
    for agent, size in zip(agents, (6, 16, 6)):
        assert stored(fit(agent, 40)).obs.shape[1:] == (size,) and agent.alg.updates


@pytest.mark.parametrize("dtype", ["uint8", "int64"])
def test_an_image_of_small_numbers_is_scaled_by_its_bounds(dtype):
    agent = fit(make_agent(Cell(dtype), **QUICK), 1500)
    assert agent.evaluate(Cell(dtype), 5).mean == 10 and agent.alg.backend == "fused"
    assert agent.get_weights()["trunk.0.input_scale"].tolist() == [10]


def small_cnn():
    return CNN((7, 7, 3), 2, "NHWC", convs=((4, 3, 1),), hidden=(8,))


@pytest.mark.parametrize(
    "load", ["restore", "set_weights", "set_state_dict", "set_dict", "before the agent"]
)
def test_the_scale_goes_with_the_weights_and_is_255_where_they_have_none(load, tmp_path):
    obs = Cell().reset(seed=0)[0]
    for saved_on, loaded_on in ((Cell(high=255), Cell()), (Cell(), Cell(high=255))):
        first, model = DQNAgent(DQN(small_cnn()), saved_on), small_cnn()
        assert ("trunk.0.input_scale" in first.get_weights()) == (
            saved_on.observation_space.high.max() == 10
        )
        first.save(tmp_path / "weights")
        if load == "before the agent":
            model.set_weights(first.get_weights())
        agent = DQNAgent(DQN(model), loaded_on)
        if load == "restore":
            agent.restore(tmp_path / "weights")
        elif load == "set_weights":
            agent.set_weights(first.get_weights())
        elif load.endswith("dict"):
            getattr(model, load)(first.alg.model.state_dict())
        agent.alg.sync_target()
        expected = first.alg.predict(obs).numpy()
        np.testing.assert_equal(agent.alg.predict(obs).numpy(), expected)
        target = agent.alg.target_model(paddle.to_tensor(obs[None]))
        np.testing.assert_allclose(target.numpy()[0], expected, atol=1e-6)


def test_a_dict_with_an_image_gets_a_cnn_and_its_image_is_stored_once():
    agent = fit(make_agent(Camera, **QUICK | {"convs": "4 3 3", "memory_size": 4000}), 3000)
    assert agent.evaluate(Camera(), 5).mean == 10 and agent.alg.backend == "fused"
    assert agent.memory.nbytes / 4000 < 2.2 * 12 * 12 * 3  # as two float32 vectors, it is 8 times


@pytest.mark.parametrize("settings", [{}, {"history": 3, "normalize_obs": True, "dueling": True}])
def test_the_images_of_a_tuple_come_back_from_the_memory_as_they_were(settings, tmp_path):
    images = spaces.Box(0, 255, (9, 8), np.uint8), spaces.Box(0, 9, (2, 6, 6), np.uint8)
    space = spaces.Tuple([spaces.Discrete(3), images[0], spaces.Box(-1, 1, (2,)), images[1]])

    def build(**more):
        return make_agent(
            Samples(copy.deepcopy(space)), memory_size=30, warmup_steps=9, **settings, **more
        )

    agent, whole = fit(build(), 8), fit(build(), 0)
    whole.memory = ReplayMemory(30, storage=Storage())
    fit(whole, 8)
    np.testing.assert_equal(stored(agent), stored(whole))
    fit(agent, 40).save_checkpoint(tmp_path / "half")
    resumed = build()
    resumed.load_checkpoint(tmp_path / "half")
    np.testing.assert_equal(fit(resumed, 20).get_weights(), fit(agent, 20).get_weights())


def test_what_a_flat_network_saved_for_a_dict_opens_unless_another_model_is_asked_for(tmp_path):
    flat = fit(make_agent(Camera, image_parts=False, memory_size=50), 0)
    flat.memory = ReplayMemory(50, storage=Storage())
    fit(flat, 20)
    flat.save(tmp_path / "weights")
    flat.save_checkpoint(tmp_path / "checkpoint")
    joined, again = make_agent(Camera, image_parts=True), make_agent(Camera)
    for load, name in ((joined.restore, "weights"), (joined.load_checkpoint, "checkpoint")):
        with pytest.raises(InputError, match="set model='mlp'"):
            load(tmp_path / name)
    again.load_checkpoint(tmp_path / "checkpoint")
    np.testing.assert_equal(stored(fit(again, 5)), stored(fit(flat, 5)))


def test_gyms_name_for_a_stack_shares_its_frames_and_opens_what_was_saved_unshared(tmp_path):
    class Stack(gymnasium.ObservationWrapper):
        def __init__(self, name):
            super().__init__(Film(length=50))
            self.observation_space = spaces.Box(0, 255, (4, 48, 48), np.uint8)
            setattr(self, name, 4)

        def observation(self, obs):
            return np.stack([obs + age for age in range(4)])

    shared, whole = (make_agent(Stack(name), memory_size=999) for name in ("num_stack", "other"))
    assert shared.memory.nbytes < 0.35 * whole.memory.nbytes
    fit(whole, 30).save_checkpoint(tmp_path / "whole")
    shared.load_checkpoint(tmp_path / "whole")
    np.testing.assert_equal(stored(fit(shared, 5)), stored(fit(whole, 5)))


def test_an_environment_that_a_callback_sets_trains_from_the_next_step():
    def move_on(agent):
        if agent.steps == 4:
            agent.env = Counter(start=100)

    rows = stored(fit(DQNAgent(DQN(MLP(1, 3)), Counter()), 9, callbacks=move_on))
    assert rows.obs[:, 0].tolist() == [0, 1, 2, 0, 100, 101, 102, 100, 101]


def test_an_override_that_takes_no_mask_is_refused():
    class Own(DQNAgent):
        def sample(self, obs):
            return 0

        predict = sample

    agent = Own(DQN(MLP(4, 3)), MaskInObservation())
    for call in (lambda: fit(agent, 14), lambda: agent.evaluate(MaskInObservation(), 2)):
        with pytest.raises(InputError, match=r"sample must take \(obs, mask=None\)"):
            call()


def test_ending_at_lost_lives_where_there_are_none_gets_a_notice():
    with pytest.warns(UserWarning, match="terminal_on_life_loss has no effect"):
        fit(make_agent(Counter, terminal_on_life_loss=True), 2)

import gymnasium
import numpy as np
import pytest

from parl_dqn import InputError, env

pytest.importorskip("ale_py")
pytest.importorskip("cv2")
wrap_deepmind = env.atari_wrappers.wrap_deepmind


def wrapped(env_id, make_args=None, **options):
    game = wrap_deepmind(gymnasium.make(env_id, **make_args or {}), **options)
    game.seed(0)
    return game


@pytest.mark.parametrize(
    "env_id, options, shape",
    [
        ("PongNoFrameskip-v4", {}, (84, 84, 4)),
        ("ALE/Pong-v5", {"obs_format": "NCHW", "dim": 42}, (4, 42, 42)),
        ("PongNoFrameskip-v4", {"framestack": False}, (84, 84)),
    ],
)
def test_a_step_is_four_frames_in_the_shape_asked_for(env_id, options, shape):
    game = wrapped(env_id, **options)
    game.reset()
    before = game.ale.getEpisodeFrameNumber()
    obs, *_ = game.step(0)
    assert (obs.shape, obs.dtype, game.observation_space.shape) == (shape, np.uint8, shape)
    assert game.ale.getEpisodeFrameNumber() - before == 4


def test_each_life_is_an_episode_that_opens_with_the_ball_in_play():
    game, lives = wrapped("BreakoutNoFrameskip-v4", {"max_episode_steps": 10_000}), []
    for _ in range(6):
        game.reset()
        lives.append(game.ale.lives())
        while not game.step(3)[2]:  # never fires
            pass
    assert lives == [5, 4, 3, 2, 1, 5]


def test_rewards_are_signs_but_test_scores_are_raw_and_come_in_rounds():
    game = wrapped("MsPacmanNoFrameskip-v4", {"max_episode_steps": 480}, test=True, test_episodes=2)
    for _ in range(2):
        game.reset()
        rewards = []
        while not game.get_real_done():
            _, reward, done, _ = game.step(3)
            rewards.append(reward)
            if done:
                game.reset()
        assert set(rewards) == {0, 1}
        assert len(game.get_eval_rewards()) == 2
        assert sum(game.get_eval_rewards()) == 10 * sum(rewards)  # a dot pays 10


def test_another_kind_of_environment_is_refused():
    with pytest.raises(InputError, match="Atari"):
        wrapped("CartPole-v1")

import subprocess
import sys

import numpy as np
import pytest

from parl_dqn import InputError
from parl_dqn.env.make import make_env

pytest.importorskip("ale_py")

PATHS = pytest.mark.parametrize("render_mode", [None, "rgb_array"], ids=["compiled", "rendering"])


def play(env, actions, seed=0):
    results = [env.reset(seed=seed), *(env.step(action) for action in actions)]
    return np.array([result[0] for result in results]), [result[-1] for result in results]


@PATHS
@pytest.mark.parametrize(
    ("env_id", "options", "repeat", "history"),
    [
        ("ALE/Pong-v5", {}, 4, 4),
        ("PongNoFrameskip-v4", {"action_repeat": 1, "history": 2}, 1, 2),
    ],
)
def test_a_step_is_action_repeat_frames_and_shifts_the_stack(
    render_mode, env_id, options, repeat, history
):
    env = make_env(env_id, render_mode=render_mode, **options)
    seen, infos = play(env, [2, 3] * 40)
    frames = [info["episode_frame_number"] for info in infos]
    assert frames[0] <= 30 and set(np.diff(frames)) == {repeat}
    assert (seen.shape[1:], seen.dtype) == ((history, 84, 84), np.uint8)
    assert seen[0] in env.observation_space
    assert not seen[0, :-1].any() and seen[0, -1].any()
    np.testing.assert_array_equal(seen[1:, :-1], seen[:-1, 1:])


def test_both_paths_show_the_same_picture():
    compiled = make_env("ALE/Pong-v5", sticky_actions=0)
    rendering = make_env("ALE/Pong-v5", sticky_actions=0, render_mode="rgb_array")
    # Each draws its own number of no-ops, so find a start that they share.
    wanted = compiled.reset(seed=0)[1]["episode_frame_number"]
    rendering.reset(seed=0)
    assert any(rendering.reset()[1]["episode_frame_number"] == wanted for _ in range(300))
    for action in np.random.default_rng(0).integers(6, size=100):
        ours, theirs = compiled.step(action), rendering.step(action)
        assert ours[1] == theirs[1]
        assert np.abs(ours[0][-1].astype(int) - theirs[0][-1]).max() <= 2  # rounding in the resize
    assert rendering.render().shape == (210, 160, 3)


@PATHS
def test_sticky_actions_follow_the_setting(render_mode):
    def paddle_answers(sticky_actions):
        env = make_env("ALE/Pong-v5", sticky_actions=sticky_actions, render_mode=render_mode)
        return not np.array_equal(play(env, [2] * 20)[0], play(env, [3] * 20)[0])

    assert paddle_answers(0.0) and not paddle_answers(1.0)


def test_sticky_actions_default_to_the_ids_own():
    actions = np.random.default_rng(0).integers(6, size=60)
    default, quarter, never = (
        play(make_env("ALE/Pong-v5", sticky_actions=chance), actions)[0]
        for chance in (None, 0.25, 0.0)
    )
    assert np.array_equal(default, quarter) and not np.array_equal(default, never)


@pytest.mark.parametrize(
    ("env_id", "env_args"), [("ALE/Pnog-v5", {}), ("ALE/Pong-v5", {"frameskip": 4})]
)
def test_an_unknown_game_or_a_second_frame_skip_is_refused(env_id, env_args):
    with pytest.raises(InputError, match=env_id):
        make_env(env_id, env_args)


@pytest.mark.slow
@pytest.mark.parametrize("flags", ["", "--env-args mode=0"], ids=["compiled", "wrapped"])
def test_a_command_ends_without_a_report_of_leaks(tmp_path, flags):
    words = f"train ALE/Pong-v5 --steps 5 --memory-size 100 --eval-max-steps 5 {flags}".split()
    command = [sys.executable, "-m", "parl_dqn", *words, "--out", tmp_path / "run"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0 and "nanobind" not in result.stderr, result.stderr

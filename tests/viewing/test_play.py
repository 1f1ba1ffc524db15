import sys
from typing import ClassVar

import gymnasium
import numpy as np
import pytest
from PIL import Image, ImageSequence

from parl_dqn import load_agent
from parl_dqn.cli import main
from parl_dqn.viewing.play import play

QUICK = "--steps 5 --eval-episodes 1 --eval-max-steps 3000 --backend paddle --no-visualdl"


class Clock(gymnasium.Env):
    """Never ends. A frame is 0..1 floats, whose red and green spell out the step."""

    metadata: ClassVar = {"render_modes": ["rgb_array"], "render_fps": 20}
    observation_space = gymnasium.spaces.Discrete(1)
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, render_mode=None):
        self.render_mode = render_mode

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return 0, {}

    def step(self, action):
        self.time += 1
        return 0, 1.0, False, False, {}

    def render(self):
        return np.full((1, 40, 3), [*divmod(self.time, 256), 0]) / 255


class Blind(Clock):
    metadata: ClassVar = {"render_modes": []}


gymnasium.register("PlayClock-v0", Clock, disable_env_checker=True)
gymnasium.register("PlayBlind-v0", Blind, disable_env_checker=True)


def train(env, folder, *flags):
    assert main(["train", env, "--out", str(folder), *QUICK.split(), *flags]) == 0
    return str(folder)


def frames(path):
    with Image.open(path) as gif:
        return [np.array(frame.convert("RGB"), int) for frame in ImageSequence.Iterator(gif)]


def times(path):
    return [256 * frame[0, 0, 0] + frame[0, 0, 1] for frame in frames(path)]


@pytest.fixture(scope="module")
def clock(tmp_path_factory):
    return train("PlayClock-v0", tmp_path_factory.mktemp("clock"))


@pytest.fixture(scope="module")
def cartpole(tmp_path_factory):
    return train("CartPole-v1", tmp_path_factory.mktemp("cartpole"))


def test_a_gif_holds_each_step_of_each_episode_at_the_games_speed(clock, tmp_path, capsys):
    gif = tmp_path / "clock.gif"
    assert main(["play", clock, "--gif", str(gif), "--episodes", "2", "--max-steps", "3"]) == 0
    assert times(gif) == [0, 1, 2, 3, 0, 1, 2, 3]
    with Image.open(gif) as picture:
        assert (picture.size, picture.info["duration"]) == ((160, 4), 50)
    assert "2 cut at the step cap" in capsys.readouterr().out


def test_an_endless_episode_is_capped(clock, tmp_path):
    assert play(clock, tmp_path / "clock.gif").lengths == [1000]


def test_a_long_recording_is_thinned_evenly_and_keeps_its_end(clock, tmp_path):
    play(clock, tmp_path / "clock.gif", max_steps=1101)
    assert times(tmp_path / "clock.gif") == [*range(0, 1101, 2), 1101]


def test_cartpole_plays_the_episode_that_eval_scores(cartpole, tmp_path):
    pytest.importorskip("pygame")
    result = play(cartpole, tmp_path / "cartpole.gif", seed=4)
    assert result == load_agent(cartpole).evaluate("CartPole-v1", 1, seed=4)
    first, *_, last = frames(tmp_path / "cartpole.gif")
    assert first.shape == (267, 400, 3)
    assert (first != last).any()


def test_atari_is_shown_in_colour_not_as_the_network_sees_it(tmp_path):
    pytest.importorskip("ale_py")
    pytest.importorskip("cv2")
    small = ["--memory-size", "100", "--eval-max-steps", "6", "--hidden", "8"]
    play(train("ALE/Breakout-v5", tmp_path / "run", *small), tmp_path / "game.gif")
    first = frames(tmp_path / "game.gif")[0]
    assert first.shape == (210, 160, 3)
    assert (first[..., 0] != first[..., 2]).any()


def test_the_window_shows_the_game_until_it_is_closed(clock, monkeypatch):
    pygame = pytest.importorskip("pygame")
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    shown = []

    def look():
        shown.append(pygame.display.get_surface().get_at((0, 0)).g)
        if len(shown) == 3:
            pygame.event.post(pygame.event.Event(pygame.QUIT))

    monkeypatch.setattr(pygame.display, "flip", look)
    assert play(clock, max_steps=10) is None
    assert shown == [0, 1, 2]


def test_a_missing_renderer_gives_the_install_command(cartpole, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "pygame", None)
    assert main(["play", cartpole, "--gif", str(tmp_path / "cartpole.gif")]) == 2
    assert "[play]" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_wrong_calls_name_their_cause(clock, tmp_path, capsys):
    blind = train("PlayBlind-v0", tmp_path / "blind", "--eval-max-steps", "1")
    for arguments, cause in [
        ([blind, "--gif", str(tmp_path / "a.gif")], "rgb_array"),
        ([clock, "--gif", f"{clock}/best.npz"], "must end in .gif"),
        ([clock, "--gif", str(tmp_path / "a.gif"), "--max-steps", "0"], "max_steps"),
    ]:
        assert main(["play", *arguments]) == 2
        assert cause in capsys.readouterr().err
    assert not (tmp_path / "a.gif").exists()


def test_only_a_gif_of_ours_is_replaced(clock, tmp_path, capsys):
    gif = tmp_path / "holiday.gif"
    Image.new("P", (2, 2)).save(gif)
    theirs = gif.read_bytes()
    assert main(["play", clock, "--gif", str(gif)]) == 2
    assert "would be overwritten" in capsys.readouterr().err and gif.read_bytes() == theirs
    gif.unlink()
    for steps in (1, 2):
        play(clock, gif, max_steps=steps)
    assert times(gif) == [0, 1, 2]

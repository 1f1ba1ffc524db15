"""Watching a run's policy, in a window, as a GIF, or by its last frame."""

import math
import os
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from parl_dqn._common import replacing
from parl_dqn._common.errors import InputError, import_extra
from parl_dqn._common.files import PathLike, atomic_write
from parl_dqn._common.own_files import require_replaceable
from parl_dqn.env.make import is_atari
from parl_dqn.env.task import NoEnv
from parl_dqn.evaluation.result import Evaluation
from parl_dqn.runs.factory import load_agent
from parl_dqn.runs.folder import RunFolder

_ATARI_FPS = 60
_DEFAULT_FPS = 15
_GIF_STEPS = 1000
_GIF_FRAMES = 1000
_GIF_FPS = 30
_COMMENT = b"parl_dqn play"
_GIF_SIDES = (160, 400)  # the least and the most pixels on the longer side
_WINDOW_SIDES = (400, 1000)


def play(
    run_dir: PathLike,
    gif: PathLike | None = None,
    *,
    png: PathLike | None = None,
    weights: str = "best",
    episodes: int = 1,
    seed: int | None = None,
    epsilon: float | None = None,
    max_steps: int | None = None,
    env_args: dict[str, Any] | None = None,
    env: str | None = None,
    **against: Any,
) -> Evaluation | None:
    """Plays the episodes that `evaluate` would, and returns their scores.

    `against` has its `opponent` and `opening`. It returns None if the window is closed first.
    """
    settings = RunFolder(run_dir).read_settings()
    for path, suffix in ((gif, ".gif"), (png, ".png")):
        if path is not None and Path(path).suffix.lower() != suffix:
            raise InputError(f"{path} must end in {suffix}")
    if gif is not None and png is not None:
        raise InputError("a GIF may end before its episode does, so ask for --png by itself")
    if max_steps is None:
        max_steps = settings.eval_max_steps
        if gif is not None:
            max_steps = min(max_steps or _GIF_STEPS, _GIF_STEPS)
    epsilon = settings.eval_epsilon if epsilon is None else epsilon
    # pygame otherwise greets, and complains of a missing sound card or display.
    quiet = {"PYGAME_HIDE_SUPPORT_PROMPT": "1", "SDL_AUDIODRIVER": "dummy"}
    if gif or png:
        quiet["SDL_VIDEODRIVER"] = "dummy"

    env_args = {**settings.env_args, **(env_args or {})}
    env_args.pop("render_mode", None)
    agent = load_agent(run_dir, weights, env_args=env_args, env=env or settings.env)
    agent.env.close()  # first, since a simulator may allow only one instance
    rendering, fps = _rendering_env(agent)
    with replacing.environment(quiet), rendering:
        title = str(agent.settings.env)
        screen = _Gif(gif, fps) if gif else _LastFrame(png) if png else _Window(title, fps)
        try:
            shown = _Shown(rendering, screen)
            result = agent.evaluate(
                shown, episodes, seed=seed, epsilon=epsilon, max_steps=max_steps, **against
            )
        except _WindowClosed:
            return None
        screen.finish()
    return result


def _rendering_env(agent: Any) -> tuple[gymnasium.Env, float]:
    """The environment, and how many of its steps make a second."""
    settings, plain, task = agent.settings, agent.env, agent.training_loop.task
    if isinstance(plain, NoEnv):
        plain.reset()  # which says that it is none
    if is_atari(settings.env):
        import_extra("cv2", "play")
        return task.make(render_mode="rgb_array"), _ATARI_FPS / settings.action_repeat
    if "rgb_array" not in plain.metadata.get("render_modes", ()):
        raise InputError(f"{settings.env} cannot be shown: its render_modes lack 'rgb_array'")
    fps = plain.metadata.get("render_fps") or _DEFAULT_FPS
    return task.make(render_mode="rgb_array", disable_env_checker=True), fps


class _Shown(gymnasium.Wrapper):
    def __init__(self, env: gymnasium.Env, screen: "_Gif | _LastFrame | _Window") -> None:
        super().__init__(env)
        self._screen = screen

    def reset(self, **options: Any) -> Any:
        result = self.env.reset(**options)
        self._screen.show(self._frame())
        return result

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        self._screen.show(self._frame())
        return result

    def _frame(self) -> Image.Image:
        try:
            frame = np.asarray(self.env.render())
        except gymnasium.error.DependencyNotInstalled as error:
            import_extra("pygame", "play")  # the usual cause
            raise InputError(str(error)) from None
        if frame.ndim != 3 or frame.shape[2] not in (3, 4):
            raise InputError(f"render() must return an RGB image, not shape {frame.shape}")
        if frame.dtype.kind == "f" and frame.max() <= 1:  # as MinAtar's are
            frame = np.rint(255 * frame)
        return Image.fromarray(frame[..., :3].astype(np.uint8))


def _fitted(image: Image.Image, least: int, most: int) -> Image.Image:
    side = max(image.size)
    scale = math.ceil(least / side) if side < least else min(1, most / side)
    width, height = (max(1, round(scale * length)) for length in image.size)
    method = Image.Resampling.NEAREST if scale >= 1 else Image.Resampling.BOX
    return image.resize((width, height), method)


class _Gif:
    """Plays at the environment's own speed, or faster where that would take too many frames."""

    def __init__(self, path: PathLike, fps: float) -> None:
        self._path = Path(path).expanduser()
        require_replaceable(self._path, "a GIF", lambda data: _COMMENT in data)
        self._stride = math.ceil(fps / _GIF_FPS)
        self._milliseconds = round(1000 * self._stride / fps, -1)  # a GIF counts in hundredths
        self._frames: list[Image.Image] = []
        self._seen = 0
        self._skipped: Image.Image | None = None

    def show(self, image: Image.Image) -> None:
        self._skipped = image
        if self._seen % self._stride == 0:
            self._keep(image)
            if len(self._frames) >= _GIF_FRAMES:
                self._frames, self._stride = self._frames[::2], 2 * self._stride
        self._seen += 1

    def finish(self) -> None:
        if self._skipped is not None:  # how it ended is worth seeing
            self._keep(self._skipped)
        first, *rest = self._frames
        options = {"duration": self._milliseconds, "loop": 0, "comment": _COMMENT}
        with atomic_write(self._path) as file:
            first.save(file, "GIF", save_all=True, append_images=rest, **options)

    def _keep(self, image: Image.Image) -> None:
        small = _fitted(image, *_GIF_SIDES)
        self._frames.append(small.quantize(64, Image.Quantize.MAXCOVERAGE))
        self._skipped = None


class _LastFrame:
    """At full size, as for a finished schedule."""

    def __init__(self, path: PathLike) -> None:
        self._path = Path(path).expanduser()
        require_replaceable(self._path, "a picture", lambda data: _COMMENT in data)

    def show(self, image: Image.Image) -> None:
        self._image = image

    def finish(self) -> None:
        (notes := PngInfo()).add_text("Software", _COMMENT)
        with atomic_write(self._path) as file:
            self._image.save(file, "PNG", pnginfo=notes)


class _WindowClosed(Exception):
    pass


class _Window:
    """Gymnasium's own window ignores its close button, and cannot enlarge a 10x10 game."""

    def __init__(self, title: str, fps: float) -> None:
        pygame = self._pygame = import_extra("pygame", "play")
        advice = "there is no display for a window; write a file with --gif FILE"
        try:
            pygame.display.init()
        except pygame.error:
            raise InputError(advice) from None
        # Without a display, SDL falls back on drawing where nobody can see it.
        unseen = pygame.display.get_driver() in ("offscreen", "dummy")
        if unseen and "SDL_VIDEODRIVER" not in os.environ:
            raise InputError(advice)
        pygame.display.set_caption(title)
        self._clock, self._fps = pygame.time.Clock(), fps
        self._surface: Any = None

    def show(self, image: Image.Image) -> None:
        pygame, image = self._pygame, _fitted(image, *_WINDOW_SIDES)
        if self._surface is None:
            self._surface = pygame.display.set_mode(image.size)
        self._surface.blit(pygame.image.frombuffer(image.tobytes(), image.size, "RGB"), (0, 0))
        pygame.display.flip()
        for event in pygame.event.get():
            escape = event.type == pygame.KEYDOWN and event.key == pygame.K_ESCAPE
            if escape or event.type == pygame.QUIT:
                self.finish()
                raise _WindowClosed
        self._clock.tick(self._fps)

    def finish(self) -> None:
        self._pygame.display.quit()

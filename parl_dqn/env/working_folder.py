"""A simulator that changes the working folder gets its own, and all else keeps the caller's."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium


def made_in_own_folder(make: Callable[[], Any]) -> Any:
    with _working_in(home := os.getcwd()):
        env, folder = make(), os.getcwd()
    return env if folder == home else InFolder(env, folder)


class InFolder(gymnasium.Wrapper):
    def __init__(self, env: gymnasium.Env, folder: str) -> None:
        super().__init__(env)
        self._folder = folder

    def reset(self, **options: Any) -> Any:
        with _working_in(self._folder):
            return self.env.reset(**options)

    def step(self, action: Any) -> Any:
        with _working_in(self._folder):
            return self.env.step(action)

    def render(self) -> Any:
        with _working_in(self._folder):
            return self.env.render()

    def close(self) -> None:
        with _working_in(self._folder):
            self.env.close()


@contextmanager
def _working_in(folder: str) -> Iterator[None]:
    before = os.getcwd()
    os.chdir(folder)
    try:
        yield
    finally:
        os.chdir(before)

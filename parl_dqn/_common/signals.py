"""Every change to how signals are handled."""

import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from parl_dqn._common.places import users_line

STOPS = signal.SIGINT, signal.SIGTERM
_SECONDS_OF_SILENCE = 0.5


def hangups() -> list[int]:
    """A closed terminal's signal, or Windows' Ctrl-Break; unless it is ignored, as under nohup."""
    number = getattr(signal, "SIGHUP", None) or getattr(signal, "SIGBREAK", None)
    return [number] if number and signal.getsignal(number) is signal.SIG_DFL else []


@contextmanager
def handled_by(handler: Any, *numbers: int) -> Iterator[None]:
    """For the block. Outside the main thread, where Python allows no handlers, it does nothing."""
    if threading.current_thread() is not threading.main_thread():
        numbers = ()
    before = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, signal.SIG_DFL if earlier is None else earlier)


class Stopped(BaseException):
    """Its argument is the signal."""


@contextmanager
def deferred(*numbers: int, raising: bool = False) -> Iterator[list[int]]:
    """Collects those signals in the list that it yields. A second Ctrl-C interrupts at once.

    `raising` is for code that waits, and looks at no list: the first signal raises `Stopped`.
    """
    received: list[int] = []
    reminder = threading.Timer(_SECONDS_OF_SILENCE, _say_what_it_waits_for)

    def note(number: int, frame: Any) -> None:
        if number == signal.SIGINT and (number in received or (raising and received)):
            raise KeyboardInterrupt
        received.append(number)
        if raising and len(received) == 1:
            raise Stopped(number)
        if len(received) == 1:
            reminder.start()

    try:
        with handled_by(note, *numbers):
            yield received
    finally:
        reminder.cancel()


def _say_what_it_waits_for() -> None:
    frame = sys._current_frames().get(threading.main_thread().ident or 0)
    if frame and (line := users_line(traceback.walk_stack(frame))):
        with suppress(OSError, ValueError):  # the terminal may be closed
            print(f"waiting for {line}; Ctrl-C again breaks it off", file=sys.stderr, flush=True)

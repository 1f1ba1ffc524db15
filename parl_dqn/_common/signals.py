"""Every change to how signals are handled."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

STOPS = signal.SIGINT, signal.SIGTERM


def hangups() -> list[int]:
    """A closed terminal's signal, unless it is ignored, as under nohup."""
    number = getattr(signal, "SIGHUP", None)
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

    def note(number: int, frame: Any) -> None:
        if number == signal.SIGINT and (number in received or (raising and received)):
            raise KeyboardInterrupt
        received.append(number)
        if raising and len(received) == 1:
            raise Stopped(number)

    with handled_by(note, *numbers):
        yield received

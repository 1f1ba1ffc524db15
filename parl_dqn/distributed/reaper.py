"""Ends a local Ray's processes once their owner is done with them, or dead.

After a `kill -9`, two of Ray's helpers would stay for minutes, trying to report it.
"""

import subprocess
import sys
import threading
from collections.abc import Iterable
from contextlib import suppress

import psutil

_SECONDS_BETWEEN_LOOKS = 1


def reaper_of(processes: Iterable[psutil.Process]) -> "subprocess.Popen[bytes]":
    """Leaving its `with` block kills them, and all that they have started."""
    command = [sys.executable, "-m", __name__, *(str(process.pid) for process in processes)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)


def _watch(pids: Iterable[int]) -> None:
    lifeline = threading.Thread(target=sys.stdin.read)
    lifeline.start()
    roots = {process for process in psutil.process_iter() if process.pid in pids}
    family = set(roots)
    while True:
        # Noted while their parents live: an orphan cannot be traced.
        for root in roots:
            with suppress(psutil.Error):
                family.update(root.children(recursive=True))
        family = {process for process in family if process.is_running()}
        if not lifeline.is_alive():
            break
        lifeline.join(_SECONDS_BETWEEN_LOOKS)
    for process in family:
        with suppress(psutil.Error):
            process.kill()


if __name__ == "__main__":
    _watch(set(map(int, sys.argv[1:])))

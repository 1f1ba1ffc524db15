"""What a run says, to the terminal and to its train.log."""

import logging
import re
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from tqdm import tqdm

from parl_dqn._common import replacing
from parl_dqn._common.secrets import without_secrets
from parl_dqn.runs.folder import RunFolder


def notice(message: object) -> str:
    """A warning as one plain line. Gymnasium's come in colours."""
    return "notice: " + re.sub(r"\x1b\[[\d;]*m(WARN: )?", "", without_secrets(str(message)))


class Log:
    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder

    def say(self, message: object) -> None:
        # Neither a closed terminal nor a full disk is a reason to lose a run over a log line.
        with suppress(OSError, UnicodeError):
            tqdm.write(without_secrets(str(message)), sys.stdout)
            sys.stdout.flush()
        self.keep(message)

    def keep(self, message: object) -> None:
        with suppress(OSError, UnicodeError), self._folder.log.open("a", encoding="utf-8") as file:
            file.write(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {without_secrets(str(message))}\n")

    @contextmanager
    def taking_warnings(self) -> Iterator[None]:
        """And what the package logs about scaling, which belongs in the run's record too."""
        logger, handler = logging.getLogger("parl_dqn.scaling"), logging.Handler()
        handler.emit = lambda record: self.say(record.getMessage())  # type: ignore[method-assign]
        with (
            warnings.catch_warnings(),
            replacing.attribute(logger, "handlers", [handler]),
            replacing.attribute(logger, "propagate", False),
        ):
            warnings.showwarning = lambda message, *_: self.say(notice(message))
            yield

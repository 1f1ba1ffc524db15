"""How a command ends: 2 for a wrong call, 1 when a run fails, and 128 + N after signal N."""

import io
import signal
import sys
import traceback
import warnings
from collections.abc import Callable
from typing import Any

from parl_dqn._common.errors import ActorsFailed, InputError, RunFailed, Terminated
from parl_dqn._common.places import users_line
from parl_dqn._common.secrets import without_secrets
from parl_dqn._common.shell import called_from
from parl_dqn.runs.log import notice


def run_command(command: Callable[[], int | None]) -> int:
    warnings.filterwarnings("ignore", "No ccache found")  # Paddle's, about a compiler we never use
    if isinstance(sys.stdout, io.TextIOWrapper):  # Windows' pipes may lack a folder's characters
        sys.stdout.reconfigure(errors="backslashreplace")
    sys.excepthook = _print_traceback
    try:
        with warnings.catch_warnings(), called_from("shell"):
            warnings.showwarning = lambda message, *_: print(notice(message), file=sys.stderr)
            return command() or 0
    except Terminated as end:
        return end.args[0]
    except (InputError, OSError, MemoryError, ActorsFailed, RunFailed) as error:
        cause = " ".join(str(error).split("\n")).strip() or "out of memory"
        line = users_line(reversed([*traceback.walk_tb(error.__traceback__)]))
        if line and isinstance(error, OSError | MemoryError):
            cause = f"{type(error).__name__}: {cause} (from {line})"
        print(f"parl-dqn: error: {without_secrets(cause)}", file=sys.stderr)
        return 2 if isinstance(error, InputError) and not error.in_mid_run else 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


def _print_traceback(*error: Any) -> None:
    print(without_secrets("".join(traceback.format_exception(*error))), end="", file=sys.stderr)


def exit_code(summary: dict[str, Any]) -> int:
    stopped_by = summary.get("stopped_by", "")
    return 128 + signal.Signals[stopped_by] if stopped_by.startswith("SIG") else 0

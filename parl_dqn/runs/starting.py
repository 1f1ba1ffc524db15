"""Starting a run in a new folder, or going on with one, so that a refusal changes nothing."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from parl_dqn._common.errors import InputError
from parl_dqn._common.files import write_text
from parl_dqn._common.secrets import hide_secrets
from parl_dqn._common.shell import option
from parl_dqn.env.make import is_env_object
from parl_dqn.runs.folder import RunFolder
from parl_dqn.runs.training import Extras, Run
from parl_dqn.settings.schema import Settings, first_difference, validate
from parl_dqn.settings.stored import with_stored_arguments, without_objects


def start(
    settings: Settings, folder: RunFolder, deadline: float = math.inf, extras: Extras | None = None
) -> Run:
    """`deadline` is on the clock of `time.monotonic`."""
    run = Run(settings, folder, extras)  # before any file is made, so that bad input leaves nothing
    with _closing(run):
        run.prepare()
        with run.agent, folder.claim():
            write_text(folder.settings, run.settings_text)
            run.go(deadline)
    return run


def go_on(
    folder: RunFolder, deadline: float = math.inf, extras: Extras | None = None, **changes: Any
) -> Run:
    """From the checkpoint, or from the start if there is none yet."""
    stored = folder.read_settings()
    named = validate(without_objects(stored, changes))
    if difference := first_difference(stored, named, but="dataset" * bool(stored.dataset)):
        new = {n: v for n, v in changes.items() if getattr(named, n) != getattr(stored, n)}
        raise InputError(
            f"the run was trained with {difference}, which cannot change in mid-run; start a new "
            f"one with init_from: {folder.restart_command(**hide_secrets(new))}"
        )
    settings = validate({**dict(named), **with_stored_arguments(stored, changes)})
    with folder.locked():
        if not folder.checkpoint.exists():
            folder.require_nothing_to_lose()
        run = Run(settings, folder, extras, named)
        with _closing(run):
            run.load() if folder.checkpoint.exists() else run.prepare()
            run.take_best_file()
            if named.steps < run.agent.steps:
                raise InputError(
                    f"the run is at step {run.agent.steps:,} already; "
                    f"{option('steps')} is the new total"
                )
            with run.agent:  # first, so that the address of a cluster that is not there is not kept
                if named != stored:
                    write_text(folder.settings, run.settings_text)
                run.go(deadline)
    return run


@contextmanager
def _closing(run: Run) -> Iterator[None]:
    """The agent's environment is the caller's to close, unless no agent is handed back."""
    try:
        yield
    except BaseException:
        if not is_env_object(run.settings.env):
            run.agent.env.close()
        raise
    finally:
        run.close()

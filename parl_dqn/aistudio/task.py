"""One rank of a task, started by run.py in the uploaded folder."""

import argparse
import os
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from parl_dqn._common.errors import InputError, positive_number
from parl_dqn.runs.exit_codes import exit_code, run_command
from parl_dqn.runs.folder import RunFolder
from parl_dqn.settings.flags import Parser, add_setting_flags, given_settings
from parl_dqn.settings.presets import resolve
from parl_dqn.settings.schema import CHANGEABLE, validate, values_of

# The home of a script task and of a pipeline job, and where each has its data sets.
_LAYOUTS = {"root/paddlejob/workspace": "train_data/datasets", "home/aistudio": "data"}


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(lambda: _run(argv))


def _run(argv: Sequence[str] | None) -> int:
    from parl_dqn._common.machine import usable_cores
    from parl_dqn.aistudio.earlier_run import difference_from, take_up_earlier_run
    from parl_dqn.aistudio.limits import MAX_MINUTES, require_output_fits
    from parl_dqn.runs.factory import light_agent
    from parl_dqn.runs.starting import go_on, start

    parser = Parser(prog="run.py", description="Train settings.yaml as an AI Studio task.")
    parser.add_argument(
        "--max-minutes", type=float, default=MAX_MINUTES, metavar="M", help="then save and stop"
    )
    parser.add_argument("--root", type=Path, default=Path("/"), help="holds the platform's folders")
    parser.add_argument("--started", type=float, default=time.time(), help=argparse.SUPPRESS)
    parser.set_defaults(config="settings.yaml")
    add_setting_flags(parser, CHANGEABLE)
    args = parser.parse_args(argv)
    seconds = 60 * positive_number("--max-minutes", args.max_minutes)
    deadline = time.monotonic() + seconds - (time.time() - args.started)

    values = dict(resolve(given_settings(args)))
    ranks = int(os.environ.get("PADDLE_TRAINERS_NUM", 1))
    values["seed"] += int(os.environ.get("PADDLE_TRAINER_ID", 0))
    if ranks > 1 and values["threads"] is None:
        ranks_here = int(os.environ.get("PADDLE_LOCAL_SIZE", ranks))
        values["threads"] = max(1, usable_cores() // ranks_here)
    settings = validate(values)
    agent = light_agent(settings)
    agent.env.close()
    require_output_fits(settings, agent, ranks)
    del agent

    output, data = _platform_folders(args.root)
    folder = RunFolder(output / f"seed{settings.seed}")
    if not folder.settings.exists():
        take_up_earlier_run(data, folder, settings)
    if not folder.settings.exists():
        run = start(settings, folder, deadline)
    elif difference := difference_from(folder, settings):
        raise InputError(f"{folder.path} holds a run with {difference}; move it away")
    else:
        run = go_on(folder, deadline, **values_of(settings, *CHANGEABLE))
    run.agent.env.close()
    return exit_code(run.summary)


def _platform_folders(root: Path) -> tuple[Path, list[Path]]:
    """The folder that is kept, and those with data sets. Off the platform, ./output and ./data."""
    homes = [root / home for home in _LAYOUTS if os.path.isdir(root / home)] or [Path.cwd()]
    output = Path(os.environ.get("OUTPUT_PATH") or homes[0] / "output")
    data = (home / name for home in (*homes, output.parent) for name in _LAYOUTS.values())
    return output, list(dict.fromkeys(data))


if __name__ == "__main__":
    sys.exit(main())

"""Starting a task in another folder and process, where only what was packed is at hand."""

import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from traceback import walk_stack
from typing import Any

import parl_dqn
from parl_dqn._common.errors import InputError
from parl_dqn._common.failures import failure_of
from parl_dqn._common.files import write_text
from parl_dqn._common.modules import is_installed
from parl_dqn.agents.dqn_agent import DQNAgent
from parl_dqn.env.task import NoEnv
from parl_dqn.runs.factory import light_agent, take_first_weights
from parl_dqn.settings.file import read_settings
from parl_dqn.settings.schema import validate

_STEPS = 5
_VERDICT = ".verdict"
# The system's folders, and those where the platform mounts data sets.
_THERE_TOO = "/proc", "/sys", "/dev", "/etc", "/usr", "/home/aistudio/data", "/root/paddlejob"


def play_a_little(agent: DQNAgent) -> None:
    """An environment may open files and import modules only once it is played."""
    if not isinstance(agent.env, NoEnv):
        agent.evaluate(agent.env, 1, max_steps=_STEPS)


def require_start_elsewhere(
    files: Mapping[Path, Path], settings_text: str, variables: Mapping[str, str]
) -> None:
    """`files` are by their places in the task."""
    # Of PYTHONPATH, only the folders of installed packages stand for something on the platform.
    paths = [Path(path).absolute() for path in os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    paths = [path for path in paths if any(path.glob("*.dist-info"))]
    if not is_installed(ours := Path(parl_dqn.__file__).resolve().parents[1]):
        paths.insert(0, ours)
    with TemporaryDirectory() as scratch:
        for place, source in files.items():
            (scratch / place).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, scratch / place)
        write_text(Path(scratch, "settings.yaml"), settings_text)
        child = subprocess.run(
            [sys.executable, "-m", __name__],
            cwd=scratch,
            env={**os.environ, **variables, "PYTHONPATH": os.pathsep.join(map(str, paths))},
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
        verdict, cause = Path(scratch, _VERDICT), f"its process ended with code {child.returncode}"
        if cause := verdict.read_text("utf-8") if verdict.exists() else cause:
            raise InputError(
                f"the task does not start away from this folder: {cause}; add the files that it "
                "needs with --include, and open them by relative paths"
            )


def _fault() -> str:
    task, opened = Path.cwd().resolve(), dict[str, bool]()

    def note(event: str, args: tuple[Any, ...]) -> None:
        """A file that is opened by its full path is found here, and would not be there."""
        if event == "open" and isinstance(args[0], str | os.PathLike) and _is_asked_by(task):
            opened.setdefault(os.path.abspath(args[0]), os.path.isfile(args[0]))

    sys.addaudithook(note)
    try:
        agent = light_agent(validate(read_settings("settings.yaml")))
        with closing(agent.env):
            take_first_weights(agent)
            play_a_little(agent)
    except (Exception, SystemExit) as error:
        return failure_of(error).cause
    for name, was_there in [*opened.items()]:
        path = Path(name).resolve()
        at_hand = is_installed(path) or path.is_relative_to(task) or path.suffix == ".py"
        if was_there and not (at_hand or any(map(Path(name).is_relative_to, _THERE_TOO))):
            return f"it opens {name}"
    return ""


def _is_asked_by(task: Path) -> bool:
    """Whether the task's own code is behind this call, with no import or work of ours between."""
    for frame, _ in walk_stack(sys._getframe(2)):
        if str(frame.f_globals.get("__name__")).startswith(("importlib", "parl_dqn.")):
            return False
        if Path(frame.f_code.co_filename).is_relative_to(task):
            return True
    return False


if __name__ == "__main__":
    write_text(Path(_VERDICT).absolute(), _fault())

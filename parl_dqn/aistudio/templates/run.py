"""Trains settings.yaml as an AI Studio task: checks the image, installs what it lacks, and starts.

Old images have Python 3.7, which must get as far as being told so: keep to its syntax.
"""

from __future__ import annotations

import os
import re
import subprocess
import sys
import tempfile
import time
import zipfile
import zlib
from pathlib import Path
from typing import NoReturn

HERE = Path(__file__).resolve().parent
LEAST_PYTHON, LEAST_PADDLE = "3.10", "2.6.2"


def refuse(cause: str) -> NoReturn:
    print(f"run.py: error: {cause}", file=sys.stderr)
    sys.exit(2)


def release(version: str) -> tuple[int, ...]:
    return tuple(int(number) for number in [*re.findall(r"\d+", version), 0, 0][:3])


def require_at_least(name: str, version: str, least: str) -> None:
    if release(version) < release(least):
        refuse(
            f"this image is too old: it has {name} {version}. Choose one with Python "
            f"{LEAST_PYTHON} and PaddlePaddle {LEAST_PADDLE}, or newer"
        )


def installed_versions() -> dict[str, str]:
    from importlib.metadata import distributions

    found = reversed(list(distributions()))  # the first on the path is the one that is imported
    return {(d.metadata["Name"] or "").lower().replace("_", "-"): d.version for d in found}


def is_met(requirement: str, installed: dict[str, str]) -> bool:
    """Anything other than `name` or `name>=version` is left for pip to judge."""
    match = re.fullmatch(r"([\w.-]+)(?:>=([\d.]+))?", requirement.lower().replace("_", "-"))
    if match is None or match[1] not in installed:
        return False
    return release(installed[match[1]]) >= release(match[2] or "0")


def prepare_image() -> None:
    installed = installed_versions()
    paddles = {n: v for n, v in installed.items() if n.partition("-")[0] == "paddlepaddle"}
    if not paddles:
        refuse(f"this image has no PaddlePaddle. Choose one with {LEAST_PADDLE} or newer")
    for version in paddles.values():
        if release(version) != (0, 0, 0):  # the version of a build from source
            require_at_least("PaddlePaddle", version, LEAST_PADDLE)

    listed = HERE / "requirements.txt"
    lines = (line.strip() for line in listed.read_text(encoding="utf-8-sig").splitlines())
    missing = [n for n in lines if n and not n.startswith("#") and not is_met(n, installed)]
    if not missing:
        return
    # Both builds provide `paddle`, so the one that is absent gets a version that does not exist.
    pins = {"paddlepaddle": "<0", "paddlepaddle-gpu": "<0"}
    pins.update({name: f"=={version}" for name, version in paddles.items()})
    if installed.get("numpy", "").startswith("1."):
        pins["numpy"] = "<2"  # the image's compiled packages were built for it
    print(f"installing {', '.join(missing)}", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        constraints = Path(scratch, "constraints.txt")
        constraints.write_text("".join(f"{name}{pin}\n" for name, pin in pins.items()))
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
        if subprocess.call([*pip, "--no-input", "-r", str(listed), "-c", str(constraints)]):
            refuse(f"pip could not install {', '.join(missing)} beside this image's PaddlePaddle")


def unpack(name: str, visibly: bool) -> Path | None:
    """Once for each upload, so that later edits stay. Returns the folder that stands for it."""
    if not (HERE / name).exists():  # the platform may have unpacked it
        return None
    folder = HERE / f".{name}-{zlib.crc32((HERE / name).read_bytes()):08x}"
    if not folder.exists():
        scratch = tempfile.mkdtemp(prefix=".", dir=HERE)
        with zipfile.ZipFile(HERE / name) as archive:
            archive.extractall(HERE if visibly else scratch)
        os.rename(scratch, folder)  # last, so that an unpacking that was cut short is done again
    return folder


def main() -> None:
    if sys.platform == "win32":
        refuse("a task runs on Linux. To train here: parl-dqn train --config settings.yaml")
    import fcntl

    started = time.time()
    require_at_least("Python", sys.version.split()[0], LEAST_PYTHON)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # nobody is there to answer a question
    if os.environ.get("OUTPUT_PATH"):
        os.environ["OUTPUT_PATH"] = os.path.abspath(os.environ["OUTPUT_PATH"])
    os.chdir(HERE)
    with open(HERE / "run.py") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # of several ranks, one installs and the others wait
        prepare_image()
        unpack("files.zip", visibly=True)
        package = unpack("parl_dqn.zip", visibly=False)
        if package:
            paths = [str(package), os.environ.get("PYTHONPATH", "")]
            os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    # The trainer takes this process's place, so the platform's signals reach it.
    task = [sys.executable, "-u", "-m", "parl_dqn.aistudio.task", f"--started={started}"]
    os.execv(sys.executable, task + sys.argv[1:])


if __name__ == "__main__":
    main()

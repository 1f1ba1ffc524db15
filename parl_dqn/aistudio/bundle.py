"""Writing the folder that is uploaded."""

import os
import re
import shutil
import sys
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import gymnasium

import parl_dqn
from parl_dqn._common.errors import InputError
from parl_dqn._common.files import PathLike, write_text
from parl_dqn._common.importing import import_named
from parl_dqn._common.secrets import holds_secret, variable_for
from parl_dqn.aistudio.limits import require_installable, require_output_fits, require_upload_fits
from parl_dqn.aistudio.own_code import own_code
from parl_dqn.aistudio.tryout import play_a_little, require_start_elsewhere
from parl_dqn.building.unused import unused_settings
from parl_dqn.env.make import is_atari
from parl_dqn.env.recipe import wrapper_parts
from parl_dqn.runs.factory import first_weights_file, light_agent, take_first_weights
from parl_dqn.settings.file import settings_text
from parl_dqn.settings.schema import PARTS, Settings, validate

# What training imports, apart from Paddle, which the image brings.
REQUIREMENTS = (
    "filelock>=3.12",
    "gymnasium>=1.1",
    "numba>=0.60",
    "numpy>=1.26",
    "psutil>=5.9",
    "pydantic>=2.7",
    "ruamel.yaml>=0.18",
    "scipy>=1.11",
    "setuptools",
    "tqdm>=4.60",
)
_PACKAGE, _OWN_FILES = "parl_dqn.zip", "files.zip"  # run.py unpacks them
_MOST_FILES = 10  # what one upload to a script task is said to take
_FIRST_WEIGHTS, _DATASET = "first_weights.npz", "dataset.npz"
_MOVED = "env", "init_from", "dataset", *PARTS  # the task finds these however they were written
_TEMPLATES = Path(__file__).with_name("templates")


def write_bundle(
    settings: Settings, out: PathLike, include: Sequence[str] = (), require: Sequence[str] = ()
) -> dict[Path, Path]:
    """Returns the user's files that it packed, by their places in the task.

    Everything is checked first, since on the platform a mistake shows only after the queue.
    """
    out = Path(out).expanduser()
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} is not an empty folder; choose another --out")
    require = [_checked_requirement(text) for text in require]
    included = [_included(Path(path).expanduser()) for path in include]

    require_installable(settings)
    for name, value in _arguments(dict(settings)):
        if (
            isinstance(value, str)
            and "\\" in value
            and name not in _MOVED
            and os.path.exists(value)
        ):
            raise InputError(
                f"{name} is a Windows path; for AI Studio, write a relative one with /"
            )

    loaded_before, search_path = set(sys.modules), list(sys.path)
    agent = light_agent(settings)
    with closing(agent.env):
        require_output_fits(settings, agent)
        take_first_weights(agent)
        play_a_little(agent)
    for line in unused_settings(settings, agent, in_a_run=True):
        warnings.warn(line, stacklevel=1)
    modules, packages = own_code(
        _named_modules(settings), sys.modules.keys() - loaded_before, search_path
    )
    if settings.init_from is not None:
        included.append((Path(_FIRST_WEIGHTS), first_weights_file(settings.init_from)))
    if settings.dataset is not None:
        included.append((Path(_DATASET), Path(settings.dataset).expanduser()))
    listed = [*REQUIREMENTS, *_extras(settings), *require]
    known = {re.split(r"[^\w.-]", line)[0].lower() for line in listed}
    requirements = dict.fromkeys([*listed, *(p for p in packages if p.lower() not in known)])
    texts = {
        "settings.yaml": settings_text(_as_uploaded(settings)),
        "requirements.txt": "".join(f"{line}\n" for line in requirements),
    }
    for name in ("run.py", "run.sh"):  # as text, since Git for Windows gives them CRLF
        texts[name] = (_TEMPLATES / name).read_text("utf-8")
    own = _files_by_name([*modules.items(), *included], [*texts, _PACKAGE, _OWN_FILES])
    package = _files_by_name([(Path("parl_dqn"), Path(parl_dqn.__file__).parent)], ())
    require_upload_fits([*own.values(), *package.values()])
    require_start_elsewhere(own, texts["settings.yaml"], secret_variables(agent.settings))

    out.mkdir(parents=True, exist_ok=True)
    _zip(out / _PACKAGE, package)
    if len(own) + len(texts) + 1 > _MOST_FILES or any(len(name.parts) > 1 for name in own):
        _zip(out / _OWN_FILES, own)
    else:
        for place, source in own.items():
            shutil.copyfile(source, out / place)
    for name, text in texts.items():
        write_text(out / name, text)
    return own


def secret_variables(settings: Settings) -> dict[str, str]:
    """The environment variables that stand in for the secrets, which are not uploaded."""
    return {
        variable_for(name): str(value)
        for name, value in _arguments(dict(settings))
        if holds_secret(name, value)
    }


def _arguments(value: Any) -> Iterator[tuple[Any, Any]]:
    """Each name with its value, at any depth."""
    if isinstance(value, dict):
        yield from value.items()
        value = [*value.values()]
    for item in value if isinstance(value, list | tuple) else ():
        yield from _arguments(item)


def _zip(path: Path, files: dict[Path, Path]) -> None:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for name, source in files.items():
            archive.write(source, name)


def _checked_requirement(text: str) -> str:
    """On a line of its own, anything else would be an option to pip."""
    if not re.fullmatch(r"[A-Za-z0-9][\w.\[\],<>=!~*+ -]*", text) or " -" in text:
        raise InputError(f"--require takes a package, such as 'scipy>=1.11', not {text!r}")
    if re.match(r"paddlepaddle(?![a-z0-9])", text.lower()):
        raise InputError(f"--require {text}: the image's own Paddle is used, and never replaced")
    return text


def _included(path: Path) -> tuple[Path, Path]:
    """What lies under the current folder keeps its place, so relative paths to it still hold."""
    if not path.exists():
        raise InputError(f"--include {path}: no such file or folder")
    stays = not path.is_absolute() and ".." not in path.parts
    path_here = path.resolve()
    return path if stays else Path(path_here.name), path_here


def _named_modules(settings: Settings) -> set[str]:
    names = [getattr(settings, name) for name in ("env", *PARTS)]
    names += [wrapper_parts(entry)[0] for entry in settings.wrappers]
    places = {str(name).rpartition(":")[0] for name in names} - {""}
    return {import_named("a setting", place).__name__.partition(".")[0] for place in places}


def _as_uploaded(settings: Settings) -> Settings:
    """A file that is not imported as part of a package lies beside run.py there."""

    def moved(name: Any) -> Any:
        place, _, last = str(name).rpartition(":")
        if not place.endswith(".py") or "." in import_named("a setting", place).__name__:
            return name
        return f"{Path(place).name}:{last}"

    changes = {name: moved(getattr(settings, name)) for name in ("env", *PARTS)}
    changes["wrappers"] = [(moved(k), args) for k, args in map(wrapper_parts, settings.wrappers)]
    changes["init_from"] = settings.init_from and _FIRST_WEIGHTS
    changes["dataset"] = settings.dataset and _DATASET
    return validate({**dict(settings), **changes})


def _extras(settings: Settings) -> list[str]:
    env_id = str(settings.env).rpartition(":")[2]
    entry_point = str(getattr(gymnasium.registry.get(env_id), "entry_point", ""))
    needed = {
        "ale-py>=0.12": is_atari(env_id),
        "opencv-python-headless": is_atari(env_id) and settings.env_args,  # Gymnasium's wrappers
        "minatar": env_id.startswith("MinAtar/"),
        "gymnasium[box2d]": entry_point.startswith("gymnasium.envs.box2d"),
        "visualdl": settings.visualdl,
    }
    return [requirement for requirement, is_needed in needed.items() if is_needed]


def _files_by_name(sources: list[tuple[Path, Path]], taken: Iterable[str]) -> dict[Path, Path]:
    files: dict[Path, Path] = {}
    for place, source in sources:
        for file in sorted(source.rglob("*")) if source.is_dir() else [source]:
            inner = file.relative_to(source)
            if not file.is_file() or any(p.startswith((".", "__pycache__")) for p in inner.parts):
                continue
            if not file.resolve().is_relative_to(source.resolve()):  # a link that nobody named
                continue
            name = place / inner
            if str(name) in taken or not files.setdefault(name, file).samefile(file):
                raise InputError(f"{file} would take the place of the task's {name}; rename it")
    return files

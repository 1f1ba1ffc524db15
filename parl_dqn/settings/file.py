"""Settings as YAML."""

from collections.abc import Collection
from typing import Any

from parl_dqn._common.errors import InputError
from parl_dqn._common.files import PathLike
from parl_dqn.migrations.settings import upgrade_settings
from parl_dqn.settings.schema import Settings, validate
from parl_dqn.settings.stored import storable
from parl_dqn.settings.yaml_text import parse_yaml, setting_name, yaml_text
from parl_dqn.state.archive import require_version

VERSION = 3
MAX_BYTES = 64 * 1024


def read_settings(path: PathLike, beside: Collection[str] = ()) -> dict[str, Any]:
    """The settings that the file names, checked; and those of the keys `beside` that it has."""
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        raise InputError(f"{path} is larger than the {MAX_BYTES // 1024} KiB that settings may be")
    if not data.strip():
        raise InputError(f"{path} is empty")
    return parse_settings(data, path, beside)


def parse_settings(
    data: str | bytes, path: PathLike, beside: Collection[str] = ()
) -> dict[str, Any]:
    parsed = parse_yaml(data, path)
    if not isinstance(parsed, dict | None):
        raise InputError(f"{path} must have lines of the form 'name: value'")
    values = {setting_name(key): value for key, value in (parsed or {}).items()}
    require_version(path, version := values.pop("format_version", VERSION), VERSION)
    values = upgrade_settings(values, version, lambda: parse_yaml(data, path, dates=True))
    try:
        validate({name: value for name, value in values.items() if name not in beside})
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return values


def settings_text(settings: Settings) -> str:
    """A file that `read_settings` reads back as it was."""
    values = {name: _as_lists(value) for name, value in storable(settings)}
    text = yaml_text({"format_version": VERSION, **values})
    if len(text.encode()) > MAX_BYTES:
        raise InputError(f"the settings are larger than the {MAX_BYTES // 1024} KiB they may be")
    return text


def _as_lists(value: Any) -> Any:
    """Our own tuples need no tag, as those in a user's arguments do."""
    return [*map(_as_lists, value)] if type(value) is tuple else value

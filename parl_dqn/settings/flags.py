"""Settings as command-line flags."""

import argparse
import difflib
from collections.abc import Iterable
from typing import Any, NoReturn, get_origin

from parl_dqn._common.errors import InputError
from parl_dqn.settings.file import parse_yaml, read_settings
from parl_dqn.settings.schema import Settings

_LISTS = ("hidden", "convs")


class Parser(argparse.ArgumentParser):
    """Tells a wrong call in one line. Flags are never abbreviated, so new ones break no script."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise InputError(message)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        parsed, unknown = super().parse_known_args(args, namespace)
        if unknown:
            word = unknown[0].partition("=")[0]
            nearest = difflib.get_close_matches(word, self._option_string_actions, n=1)
            self.error(
                f"unknown argument {word}" + (f"; did you mean {nearest[0]}?" if nearest else "")
            )
        return parsed, unknown


def add_setting_flags(parser: argparse.ArgumentParser, names: Iterable[str] | None = None) -> None:
    """Those settings, or else ENV, --config and all of them."""
    if names is None:
        parser.add_argument("env", metavar="ENV", nargs="?", help="Gymnasium id, or module:Id")
        parser.add_argument("--config", metavar="FILE", help="YAML settings; flags go on top")
        names = [name for name in Settings.model_fields if name != "env"]
    group = parser.add_argument_group("settings")
    for name in names:
        field, flag = Settings.model_fields[name], "--" + name.replace("_", "-")
        options: dict[str, Any] = {"metavar": "X"}
        if field.annotation in (bool, bool | None):
            options = {"nargs": "?", "const": "true", "metavar": "BOOL"}
            negative = {"action": "store_const", "const": "false", "help": argparse.SUPPRESS}
            group.add_argument("--no-" + flag[2:], dest=name, **negative)  # type: ignore[arg-type]
        elif get_origin(field.annotation) is dict:
            options = {"nargs": "+", "action": "extend", "metavar": "KEY=VALUE"}
        elif name in _LISTS:
            options = {"nargs": "+", "metavar": "N"}
        group.add_argument(flag, help=field.description, **options)


def given_settings(args: argparse.Namespace) -> dict[str, Any]:
    """The file's settings with the flags on top."""
    values = read_settings(args.config) if getattr(args, "config", None) else {}
    for name, field in Settings.model_fields.items():
        value = getattr(args, name, None)
        if value is None:
            continue
        if get_origin(field.annotation) is dict:
            value = {**values.get(name, {}), **dict(key_and_value(name, text) for text in value)}
        values[name] = " ".join(value) if name in _LISTS else value
    return values


def key_and_value(setting: str, text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"{setting} takes KEY=VALUE, not {text!r}")
    return key, None if value == "None" else parse_yaml(value, f"{setting} {key}")

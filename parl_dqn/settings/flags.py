"""Settings as command-line flags."""

import argparse
import re
import sys
from collections.abc import Collection, Iterable
from typing import Any, NoReturn, get_args, get_origin

from parl_dqn._common.errors import InputError, suggestion
from parl_dqn.settings.file import read_settings
from parl_dqn.settings.schema import ELSEWHERE, Settings
from parl_dqn.settings.yaml_text import key_and_value

_SIZES, _NAMES = ("hidden", "convs", "horizons"), {"wrappers": "NAME", "log_info": "KEY"}


class Parser(argparse.ArgumentParser):
    """Tells a wrong call in one line. Flags are never abbreviated, so new ones break no script."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise InputError(message)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        words = list(sys.argv[1:] if args is None else args)
        for place in reversed(range(len(words) - 1)):  # or -makespan would be taken for a flag
            if words[place] == "--metric" and re.match(r"-\w", words[place + 1]):
                words[place : place + 2] = [f"--metric={words[place + 1]}"]
        parsed, unknown = super().parse_known_args(words, namespace)
        if unknown:
            word = unknown[0].partition("=")[0]
            other = ELSEWHERE.get(word[2:].replace("-", "_"))
            meant = "--" + other.replace("_", "-") if other else word
            self.error(f"unknown argument {word}{suggestion(meant, self._option_string_actions)}")
        return parsed, unknown


def add_setting_flags(
    parser: argparse.ArgumentParser, names: Iterable[str] | None = None, hidden: bool = False
) -> None:
    """Those settings, or else ENV, --config and all of them."""
    about, of_a_run = "those that are not given stay as the run has them", names is not None
    if names is None:
        about = "an environment's preset, if it has one, goes over these defaults"
        parser.add_argument(
            "env", metavar="ENV", nargs="?", help=Settings.model_fields["env"].description
        )
        parser.add_argument("--config", metavar="FILE", help="YAML settings; flags go on top")
        names = [name for name in Settings.model_fields if name != "env"]
    group = parser.add_argument_group("settings", about) if not hidden else parser
    for name in names:
        field, flag = Settings.model_fields[name], "--" + name.replace("_", "-")
        options: dict[str, Any] = {"metavar": "X"}
        if bool in (field.annotation, *get_args(field.annotation)):
            options = {"nargs": "?", "const": "true", "metavar": "BOOL"}
            negative = {"action": "store_const", "const": "false", "help": argparse.SUPPRESS}
            group.add_argument("--no-" + flag[2:], dest=name, **negative)  # type: ignore[arg-type]
        elif get_origin(field.annotation) is dict:
            options = {"nargs": "+", "action": "extend", "metavar": "KEY=VALUE"}
        elif name in _NAMES:
            options = {"nargs": "+", "action": "extend", "metavar": _NAMES[name]}
        elif name in _SIZES:
            options = {"nargs": "+", "metavar": "N"}
        text = str(field.description) + ("" if of_a_run else _default_of(field))
        group.add_argument(flag, help=argparse.SUPPRESS if hidden else text, **options)


def _default_of(field: Any) -> str:
    """Where there is none, the description says what happens."""
    if field.default in (None, (), {}):
        return "" if "(" in field.description else " (default: none)"
    if isinstance(field.default, bool):
        return f" (default: {'on' if field.default else 'off'})"
    return f" (default: {field.default})"


def given_settings(args: argparse.Namespace, beside: Collection[str] = ()) -> dict[str, Any]:
    """The file's settings with the flags on top. The file may also have the keys `beside`."""
    values = read_settings(args.config, beside) if getattr(args, "config", None) else {}
    for name, field in Settings.model_fields.items():
        value = getattr(args, name, None)
        if value is None:
            continue
        if get_origin(field.annotation) is dict:
            value = {**values.get(name, {}), **dict(key_and_value(name, text) for text in value)}
        values[name] = " ".join(value) if name in _SIZES else value
    return values


def as_flags(values: dict[str, Any]) -> list[str]:
    """The words that give those settings."""
    words = []
    for name, value in values.items():
        if isinstance(value, dict):
            value = [f"{key}={item}" for key, item in value.items()]
        items = value if isinstance(value, list | tuple) else [value]
        words += [f"--{name.replace('_', '-')}", *map(str, items)]
    return words

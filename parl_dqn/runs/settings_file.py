"""Settings as YAML."""

import re
from typing import Any

import yaml

from parl_dqn._common.archive import require_version
from parl_dqn._common.errors import InputError
from parl_dqn._common.files import PathLike, write_text
from parl_dqn.runs.settings import Settings, validate

VERSION = 1
MAX_BYTES = 64 * 1024
_EXPONENT = "tag:yaml.org,2002:float", re.compile(r"^[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$")


class _Loader(yaml.SafeLoader):
    """Mends where YAML 1.1 surprises: 1e-3 as text, 010 as eight, a repeated key winning."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):  # nested aliases would get around the size limit
            mark = self.peek_event().start_mark
            raise yaml.MarkedYAMLError(problem="aliases are not supported", problem_mark=mark)
        return super().compose_node(parent, index)

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if (name := _setting_name(key.value)) in seen:
                problem = f"{key.value} is set twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(name)
        return super().construct_mapping(node, deep)

    def construct_decimal(self, node: Any) -> int:
        return int(node.value) if node.value.isdigit() else self.construct_yaml_int(node)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_decimal)
for _kind in (_Loader, _Dumper):
    _kind.add_implicit_resolver(*_EXPONENT, list("-+.0123456789"))


def parse_yaml(text: str | bytes, source: object) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        # An unclosed bracket or a missing colon is found later than where it is.
        mark = error.context_mark if "could not find" in str(error.problem) else error.problem_mark
        line = mark.line + 1 if mark else 1
        raise InputError(f"{source}, line {line}: {error.problem}") from None
    except yaml.reader.ReaderError as error:
        raise InputError(f"{source} is not UTF-8 text (at byte {error.position})") from None
    except (RecursionError, ValueError) as error:
        raise InputError(f"{source} cannot be read as YAML: {error}") from None


def read_settings(path: PathLike) -> dict[str, Any]:
    """The settings that the file names, checked."""
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        raise InputError(f"{path} is larger than the {MAX_BYTES // 1024} KiB that settings may be")
    parsed = parse_yaml(data, path)
    if not isinstance(parsed, dict | None):
        raise InputError(f"{path} must have lines of the form 'name: value'")
    values = {_setting_name(key): value for key, value in (parsed or {}).items()}
    require_version(path, values.pop("format_version", VERSION), VERSION)
    try:
        validate(values)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return values


def write_settings(path: PathLike, settings: Settings) -> None:
    values = {"format_version": VERSION, **settings.model_dump(mode="json")}
    options: dict[str, Any] = {
        "sort_keys": False,
        "allow_unicode": True,
        "default_flow_style": None,
    }
    write_text(path, yaml.dump(values, Dumper=_Dumper, **options))


def _setting_name(key: Any) -> str:
    return str(key).strip().lower().replace("-", "_")

"""YAML 1.2 as people type it, and written so that every value reads back as it was."""

import io
import re
import unicodedata
from datetime import date, datetime
from pathlib import Path, PurePath
from typing import Any

from ruamel.yaml import YAML, AliasEvent, SafeConstructor, SafeRepresenter
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from parl_dqn._common.arguments import Spelled, spelled, unspelled
from parl_dqn._common.errors import InputError
from parl_dqn._common.secrets import holds_secret

# From a web page or a Chinese keyboard, where YAML needs a plain space or colon.
_LOOKALIKE = re.compile(r" *([\w-]+:?)?[\xa0\u3000]| *[\w-]+：", re.ASCII)
# The library would drop the zeros of 000001, and the line in 2020_01.
_NUMBER = re.compile(r"[-+]?(?!0\d)(\d{1,3}(_\d{3})+|[^_]+)")
# What no reader, of YAML 1.1 either, takes for anything but text.
_PLAIN = re.compile(r"(?!(?i:y|n|yes|no|on|off)$)[^\W\d][\w./:-]*")
_TAGS: dict[str, Any] = {
    "!date": date.fromisoformat,
    "!datetime": datetime.fromisoformat,
    "!path": Path,
}


class _Constructor(SafeConstructor):
    def construct_document(self, node: Any) -> Any:
        self._root = node
        return super().construct_document(node)

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        """The library's own complaint would print the values, and they may be secret."""
        seen = set()
        for key, _ in node.value if node.id == "mapping" else ():
            name = setting_name(key.value) if node is self._root else repr((key.tag, key.value))
            if name in seen:
                problem = f"{key.value} is set twice"
                raise MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(name)
        return super().construct_mapping(node, deep)

    def number(self, node: Any) -> Any:
        if not _NUMBER.fullmatch(node.value):
            return node.value
        read = self.construct_yaml_int if node.tag.endswith("int") else self.construct_yaml_float
        return spelled(read(node), node.value)


class _WithDates(_Constructor):
    pass


class _Representer(SafeRepresenter):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_data(self, data: Any) -> Any:
        if isinstance(data, str):  # on one line, so that no part is taken for a mistyped setting
            style = "'" if data.isprintable() and "：" not in data else '"'
            plain = _PLAIN.fullmatch(data)
            return self.represent_scalar("tag:yaml.org,2002:str", data, None if plain else style)
        if isinstance(data, tuple):
            return self.represent_sequence("!tuple", data, flow_style=True)
        if isinstance(data, date):
            return self.represent_scalar(f"!{type(data).__name__}", data.isoformat())
        if isinstance(data, PurePath):
            return self.represent_scalar("!path", data.as_posix())
        node = super().represent_data(unspelled(data) if isinstance(data, Spelled) else data)
        if isinstance(data, Spelled):
            node.value = data.text
        elif isinstance(data, float):  # YAML 1.1 would take 1e-08 for text
            node.value = re.sub(r"^(-?\d+)e", r"\1.0e", node.value)
        return node


for _name in ("int", "float"):
    _Constructor.add_constructor(f"tag:yaml.org,2002:{_name}", _Constructor.number)
for _name in ("timestamp", "value"):  # neither is in YAML 1.2
    _Constructor.add_constructor(f"tag:yaml.org,2002:{_name}", _Constructor.construct_scalar)
for _name in _TAGS:
    _Constructor.add_constructor(_name, lambda _, node: _TAGS[node.tag](node.value))
_Constructor.add_constructor("!tuple", lambda c, node: tuple(c.construct_sequence(node, deep=True)))
_WithDates.add_constructor("tag:yaml.org,2002:timestamp", _Constructor.construct_yaml_timestamp)


def parse_yaml(data: str | bytes, source: object, dates: bool = False) -> Any:
    """With `dates`, a bare 2020-01-02 is a date and not text."""
    data = data.encode(errors="surrogateescape") if isinstance(data, str) else data
    for line, text in enumerate(data.decode("utf-8-sig", "replace").splitlines(), 1):
        if match := _LOOKALIKE.match(text):
            name = unicodedata.name(match[0][-1]).lower()
            raise InputError(f"{source}, line {line}: it has a {name}; type a plain one")
    # In "envs\new.py:Class", a backslash is no escape.
    data = re.sub(rb'"[^\s"]+\.py:\w', lambda m: re.sub(rb"\\{1,2}", rb"\\\\", m[0]), data)
    reader = YAML(typ="safe", pure=True)
    reader.Constructor = _WithDates if dates else _Constructor
    try:
        for event in YAML(typ="safe", pure=True).parse(data):
            if isinstance(event, AliasEvent):  # nested aliases would get around the size limit
                problem = "aliases are not supported"
                raise MarkedYAMLError(problem=problem, problem_mark=event.start_mark)
        return reader.load(data)
    except MarkedYAMLError as error:
        # An unclosed bracket or a missing colon is found later than where it is.
        began_earlier = re.search("flow|simple key|quoted", str(error.context))
        mark = (began_earlier and error.context_mark) or error.problem_mark
        hint = "; put a path in single quotes" * ("escape" in str(error.problem))
        line = mark.line + 1 if mark else 1
        raise InputError(f"{source}, line {line}: {error.problem}{hint}") from None
    except ReaderError as error:
        raise InputError(f"{source} is not UTF-8 text (at byte {error.position})") from None
    except Exception as error:  # such as for !!bool x, or for a thousand brackets
        raise InputError(f"{source} cannot be read as YAML: {error}") from None


def yaml_text(values: dict[str, Any]) -> str:
    writer, stream = YAML(typ="safe", pure=True), io.StringIO()
    writer.Representer, writer.width = _Representer, 2**20
    writer.representer.sort_base_mapping_type_on_output = False
    writer.dump(values, stream)
    return stream.getvalue()


def key_and_value(setting: str, text: str) -> tuple[str, Any]:
    """Only quotes, brackets, numbers, true, false and null mean anything. The rest is text."""
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"{setting} takes KEY=VALUE, not {text!r}")
    if value == "None":
        return key, None
    secret = holds_secret(key, int(value) if re.fullmatch(r"-?\d{1,9}", value) else value)
    word = re.fullmatch(r"(?i:true|false|null)" if secret else r"[-+]?\.?\w[\w.+-]*", value)
    if word or (value.startswith(("'", '"', "[", "{")) and not secret):
        return key, parse_yaml(value, f"{setting} {key}")
    return key, value


def setting_name(key: Any) -> str:
    return str(key).strip().lower().replace("-", "_")

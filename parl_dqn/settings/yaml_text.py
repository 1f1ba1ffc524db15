"""YAML as people type it."""

import re
import unicodedata
from typing import Any

import yaml

from parl_dqn._common.errors import InputError

_EXPONENT = "tag:yaml.org,2002:float", re.compile(r"^[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$")

# From a web page or a Chinese keyboard, where YAML needs a plain space or colon.
_LOOKALIKE = re.compile(r" *([\w-]+:?)?[\xa0\u3000]| *[\w-]+：", re.ASCII)


class _Loader(yaml.SafeLoader):
    """Mends where YAML 1.1 surprises: 1e-3 as text, 010 as eight, a repeated key winning."""

    def get_single_data(self) -> Any:
        for line, text in enumerate(self.buffer.splitlines()):
            if match := _LOOKALIKE.match(text):
                name = unicodedata.name(match[0][-1]).lower()
                raise yaml.MarkedYAMLError(
                    problem=f"it has a {name}; type a plain one",
                    problem_mark=yaml.Mark("", 0, line, 0, None, 0),
                )
        return super().get_single_data()

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):  # nested aliases would get around the size limit
            mark = self.peek_event().start_mark
            raise yaml.MarkedYAMLError(problem="aliases are not supported", problem_mark=mark)
        return super().compose_node(parent, index)

    def construct_document(self, node: Any) -> Any:
        self._root = node
        return super().construct_document(node)

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
            name = setting_name(key.value) if node is self._root else str(key.value)
            if name in seen:
                problem = f"{key.value} is set twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(name)
        return super().construct_mapping(node, deep)

    def construct_decimal(self, node: Any) -> int:
        return int(node.value) if node.value.isdigit() else self.construct_yaml_int(node)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> Any:
        """On one line, so that no part of it is taken for a mistyped setting."""
        style = None if text.isprintable() and "：" not in text else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_decimal)
_Dumper.add_representer(str, _Dumper.represent_text)
for _kind in (_Loader, _Dumper):
    _kind.add_implicit_resolver(*_EXPONENT, list("-+.0123456789"))


def parse_yaml(text: str | bytes, source: object) -> Any:
    try:
        return _Loader(text).get_single_data()
    except yaml.MarkedYAMLError as error:
        # An unclosed bracket or a missing colon is found later than where it is.
        began_earlier = re.search("flow|simple key|quoted", str(error.context))
        mark = (began_earlier and error.context_mark) or error.problem_mark
        line = mark.line + 1 if mark else 1
        raise InputError(f"{source}, line {line}: {error.problem}") from None
    except yaml.reader.ReaderError as error:
        raise InputError(f"{source} is not UTF-8 text (at byte {error.position})") from None
    except (RecursionError, ValueError, LookupError, AttributeError) as error:  # such as !!bool x
        raise InputError(f"{source} cannot be read as YAML: {error}") from None


def yaml_text(values: dict[str, Any]) -> str:
    layout: dict[str, Any] = {"sort_keys": False, "default_flow_style": None, "width": 2**20}
    return yaml.dump(values, Dumper=_Dumper, allow_unicode=True, **layout)


def key_and_value(setting: str, text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"{setting} takes KEY=VALUE, not {text!r}")
    return key, None if value == "None" else parse_yaml(value, f"{setting} {key}")


def setting_name(key: Any) -> str:
    return str(key).strip().lower().replace("-", "_")

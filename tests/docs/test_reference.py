"""The pages for looking things up say what the code does."""

import inspect
import re
import runpy

import pytest
from parl_users.support import ROOT

import parl_dqn

API = (ROOT / "docs/reference.md").read_text("utf-8")
ENTRIES = dict(re.findall(r"::: parl_dqn\.(\w+)\n(?:.*members: \[(.*)\])?", API))
# Their arguments are another's, or users never build them.
WITHOUT_ARGUMENTS = {"Model", "DoubleDQN", "PERDQN", "Batch", "Settings", "InputError"}


def test_the_reference_has_every_public_name():
    assert {*ENTRIES, "DDQN"} == set(parl_dqn.__all__)


@pytest.mark.parametrize("name", ENTRIES)
def test_every_public_argument_is_described(name):
    owner = getattr(parl_dqn, name)
    members = [getattr(owner, member) for member in re.findall(r"\w+", ENTRIES[name])]
    for each in (owner, *members):
        assert each.__doc__, each
        if callable(each) and each.__name__ not in WITHOUT_ARGUMENTS:
            arguments = set(inspect.signature(each).parameters) - {"self"}
            described = set(re.findall(r"^    \**(\w+): ", inspect.getdoc(each), re.MULTILINE))
            assert described == arguments - {"args", "kwargs", "options"}, each


def test_the_page_of_settings_is_up_to_date():
    tool = runpy.run_path(str(ROOT / "docs/tools/settings_page.py"))
    page = tool["PAGE"].read_text("utf-8")
    assert page == "\n".join(tool["lines"]()), "run docs/tools/settings_page.py"
    assert "| `learn_every` | 4 |" in page

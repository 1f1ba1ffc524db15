"""The examples and the docs' code, loaded as a user would have them."""

import importlib.util
import os
import re
import sys
import types
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def run_block(page, containing):
    (code,) = (block for block in blocks(page, "python") if containing in block)
    return run(code, page)


def example(name, **renamed_imports):
    lines = (ROOT / "examples" / name).read_text(encoding="utf-8").splitlines()
    for old, new in renamed_imports.items():
        lines = [a.replace(old, new) if a.startswith(("import ", "from ")) else a for a in lines]
    return run("\n".join(lines), name)


def run(code, name):
    module = types.ModuleType("users_code")
    exec(compile(code, name, "exec"), vars(module))
    return module


def lacking(reason):
    """Skips, except in the CI step that is there to run these tests."""
    if os.environ.get("CI") == "true" and os.environ.get("PARL_DQN_REQUIRE_PARL") == "1":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def require(module):
    if module not in sys.modules and importlib.util.find_spec(module) is None:
        lacking(f"{module} is not installed; see docs/parl.md")
    return importlib.import_module(module)

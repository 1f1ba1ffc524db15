import os

import pytest
from parl_users.support import lacking, require

RECIPE = {"PARL_BACKEND": "paddle", "PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION": "python"}


@pytest.fixture(scope="session")
def parl():
    if any(os.environ.get(name) != value for name, value in RECIPE.items()):
        lacking(f"the real PARL needs {RECIPE} in the environment; see docs/parl.md")
    return require("parl")


@pytest.fixture(scope="session")
def gym():
    return require("gym")

import sys

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, database=None, deadline=None, max_examples=25)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def own_search_path(monkeypatch):
    """Naming a user's file adds its folder."""
    monkeypatch.setattr(sys, "path", list(sys.path))

import pytest

from parl_dqn._common.means import is_muted
from parl_dqn.compiler.frontend.compiled import Compiled


@pytest.fixture(autouse=True)
def setbacks(monkeypatch):
    """Why Paddle stood in for a plan. A test that expects that takes the reasons out.

    Any other test fails, since it would be comparing Paddle with itself.
    """
    reasons = []

    def noting(method):
        def noted(self, *args):
            held = method(self, *args)
            if not (held or is_muted()):  # made-up inputs need not suit the code
                reasons.append(self.reason or self.setback)
            return held

        return noted

    for name in ("run", "check"):
        monkeypatch.setattr(Compiled, name, noting(getattr(Compiled, name)))
    yield reasons
    assert not reasons

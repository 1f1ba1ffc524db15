import pytest
from run_support import cli

from parl_dqn.runs.code_digest import code_digests
from parl_dqn.runs.code_file import edits
from parl_dqn.settings.schema import Settings

SOURCE = '''
import dataclasses, functools
import numpy as np
from scored_envs import Parcels

FINE, TABLE, UNUSED, API_KEY = 2, {"a": np.arange(3)}, 1, "hunter2"
calls = 0

@dataclasses.dataclass
class Config:
    rate: float = 0.5

CONFIG = Config(0.25)

@functools.cache
def helper(x, power=2):
    return [x**power for _ in {"p", "q"}]

class Base(Parcels):
    bonus = 1

    @property
    def size(self):
        return 4

class Env(Base):
    """A task."""

    def step(self, action):
        global calls
        calls += 1
        if action and API_KEY:
            return helper(FINE) + TABLE["a"] + CONFIG.rate
        return super().step(action)

class Other(Env):
    bonus = 7
'''


def digests(source):
    exec(source, names := {"__name__": "__main__"})
    return code_digests(Settings(env=names["Env"]))


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("helper(FINE) +", "helper(FINE) -", "Env.step"),
        ("= 2, {", "= 3, {", "FINE"),
        ("arange(3)", "arange(1, 4)", "TABLE"),
        ("Config(0.25)", "Config()", "CONFIG"),
        ("x**power", "x*power", "helper"),
        ("power=2", "power=3", "helper"),
        ("calls = 0", "calls = 5", "calls"),
        ("bonus = 1", "bonus = 2", "Base.bonus"),
        ("return 4", "return 5", "Base.size"),
        ("class Env(Base)", "class Env(Parcels)", "Env"),
    ],
)
def test_an_edit_to_what_is_reached_is_named(old, new, named):
    assert any(named in name for name in edits(digests(SOURCE), digests(SOURCE.replace(old, new))))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("bonus = 7", "bonus = 8"),
        ("}, 1,", "}, 9,"),
        ("hunter2", "hunter3"),
        ("A task.", "Another."),
        ("        global", '        """Words."""\n\n        # more words\n        global'),
    ],
)
def test_other_edits_do_not_count(old, new):
    assert old in SOURCE and digests(SOURCE) == digests(SOURCE.replace(old, new))


VALUE = """
import collections, dataclasses, datetime, enum, functools, logging, sys, threading
import gymnasium, numpy as np, scipy.stats
from scored_envs import Parcels

@dataclasses.dataclass(slots=True)
class Slots:
    rate: float
    sizes: list = dataclasses.field(default_factory=lambda: [3])

    def __post_init__(self):
        self.sizes = None

class Kind(enum.Enum):
    A = 1

    def price(self):
        return 7

class Lazy:
    def __init__(self):
        self.lock, self.me = threading.Lock(), [self] * 50

    @functools.cached_property
    def size(self):
        return 2

X = %s

class Env(Parcels):
    def step(self, action):
        return X
"""


@pytest.mark.parametrize(
    ("value", "old", "new"),
    [
        ("scipy.stats.poisson(4)", "(4)", "(5)"),
        ("gymnasium.spaces.Box(0, 9)", "9", "8"),
        ("collections.deque([9])", "9", "8"),
        ("datetime.timedelta(9)", "9", "8"),
        ("np.vectorize(lambda x: x + 9)", "9", "8"),
        ("np.sin", "np.sin", "np.cos"),
        ("Slots(9)", "9", "8"),
        ("Slots", "[3]", "[4]"),
        ("Kind.A", "return 7", "return 8"),
    ],
)
def test_what_an_object_holds_counts(value, old, new):
    source = VALUE % value
    assert digests(source) == digests(source) != digests(source.replace(old, new))


@pytest.mark.parametrize(
    ("value", "use"),
    [
        ("gymnasium.spaces.Box(0, 9)", "X.sample()"),
        ("scipy.stats.poisson(4)", "X.rvs()"),
        ("np.random.default_rng()", "X.random()"),
        ("logging.getLogger('mine'), sys.stderr", "X[0].debug('')"),
        ("Lazy()", "X.size"),
    ],
)
def test_using_an_object_is_no_edit(value, use):
    assert digests(VALUE % value) == digests(VALUE % value + use) != {}


def test_a_package_that_a_method_imports_counts(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "late_package").mkdir()
    source, found = VALUE.replace("return X", "from late_package import pay") % 0, []
    for text in ("PAY = 1", "PAY = 2"):
        (tmp_path / "late_package/pay.py").write_text(text)
        found.append(digests(source))
    assert edits(*found) == ["late_package"]


def test_installed_code_has_no_digest():
    assert code_digests(Settings(env="CartPole-v1", wrappers="NormalizeReward")) == {}


def test_a_resume_with_edited_code_says_so_and_is_not_plotted_as_the_same(tmp_path, monkeypatch):
    from parl_dqn import plot

    flags = "scored_envs:Parcels", "--steps", 20, "--lr-decay-steps", 20
    for seed in range(3):
        assert cli("train", *flags, "--seed", seed, "--out", tmp_path / str(seed)) == 0
    monkeypatch.setattr("scored_envs.Parcels.draw", lambda self: 0.5)
    assert cli("resume", tmp_path / "2") == 0
    assert "your code has changed" in (tmp_path / "2/train.log").read_text()
    assert len(plot(tmp_path).legends[0].get_texts()) == 2

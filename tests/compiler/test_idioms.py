"""The list in benchmarks/idioms.py."""

import runpy

import paddle
import pytest
from parl_users.support import ROOT

IDIOMS = runpy.run_path(str(ROOT / "benchmarks/idioms.py"))
TOO_NEW = [*IDIOMS["SPELLINGS"], "where with two scalars"] * (paddle.__version__ < "3.3")

pytestmark = pytest.mark.filterwarnings("ignore:When training, we now always track")


@pytest.mark.parametrize("name", [name for name in IDIOMS["NAMES"] if name not in TOO_NEW])
def test_it_compiles_with_paddles_numbers(name):
    assert IDIOMS["fault_of"](name) == ""

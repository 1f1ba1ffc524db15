import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import parl_dqn

PROGRAM = """
import numpy as np
from parl_dqn.memory.storage_kernels import spread_evenly
out = np.zeros(1)
spread_evenly(np.full(1, 0.5), 1, 10, out, np.zeros(1))
print(out[0], len(spread_evenly.stats.cache_hits))
"""

pytestmark = pytest.mark.slow


@pytest.fixture
def install(tmp_path):
    source = Path(parl_dqn.__file__).parent
    shutil.copytree(source, tmp_path / "parl_dqn", ignore=shutil.ignore_patterns("__pycache__"))
    return tmp_path


def run_in(install):
    env = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    env.update(dict.fromkeys(["HOME", "XDG_CACHE_HOME"], str(install / "home")))
    command = [sys.executable, "-c", PROGRAM]
    return subprocess.check_output(command, cwd=install, env=env, text=True).split()


def test_a_second_process_loads_the_kernel_from_disk(install):
    assert run_in(install) == ["6.0", "0"]
    assert run_in(install) == ["6.0", "1"]


def test_kernels_work_where_no_cache_can_be_written(install):
    # Files in the folders' places stop even root, whom permissions do not.
    (install / "parl_dqn" / "memory" / "__pycache__").touch()
    (install / "home").touch()
    assert run_in(install) == ["6.0", "0"]
    assert not list(install.rglob("*.nbc"))


def test_a_damaged_kernel_is_compiled_again(install):
    run_in(install)
    (file,) = install.rglob("*.nbc")
    for damage in (lambda _: b"", lambda data: data[:2000] + bytes(4096) + data[6096:]):
        file.write_bytes(damage(file.read_bytes()))
        assert run_in(install) == ["6.0", "0"]
    assert run_in(install) == ["6.0", "1"]

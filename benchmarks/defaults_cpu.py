"""The CPU time of 100,000 steps with no settings, against another checkout's defaults.

PEER=/path/to/checkout python benchmarks/defaults_cpu.py
"""

import os
import sys
import time
from functools import partial
from pathlib import Path

from harness import compare_groups
from unlike_envs import SEEN


def cpu_seconds(checkout: str, task: str) -> float:
    sys.path.insert(0, checkout)
    from parl_dqn import make_agent

    make_agent(SEEN[task], threads=1).fit(1100, progress=False)  # loads the kernels
    began = time.process_time()
    make_agent(SEEN[task], threads=1).fit(100_000, progress=False)
    return time.process_time() - began


if __name__ == "__main__":
    checkouts = {"peer: ": os.environ["PEER"], "": str(Path(__file__).parents[1])}
    groups = [
        {f"{who}{task}": partial(cpu_seconds, path, task) for who, path in checkouts.items()}
        for task in ("Trading", "Gather")
    ]
    compare_groups(groups, "s", more_is_better=False)

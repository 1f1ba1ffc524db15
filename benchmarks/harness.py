"""Runs contestants in turn, each in a process of its own, so no library sets another's threads."""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from statistics import median

Contestants = Mapping[str, Callable[[], float]]


def compare(contestants: Contestants, unit: str, *, more_is_better: bool) -> None:
    """Prints each one's median, and its ratio to the best of those named "peer: ..."."""
    parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--skip", nargs="+", default=[], help="leave out names with these words")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        print(json.dumps(contestants[args.child]()))
        return

    results: dict[str, list[float]] = {
        name: [] for name in contestants if not any(word in name for word in args.skip)
    }
    for _ in range(args.rounds):
        for name, values in results.items():
            command = [sys.executable, sys.argv[0], "--child", name]
            child = subprocess.run(command, capture_output=True, text=True)
            if child.returncode:
                sys.exit(f"{name} failed:\n{child.stderr}")
            values.append(json.loads(child.stdout.splitlines()[-1]))
    medians = {name: median(values) for name, values in results.items()}
    peers = [value for name, value in medians.items() if name.startswith("peer:")]
    peer = (max if more_is_better else min)(peers, default=float("nan"))
    for name, value in medians.items():
        ratio = value / peer if more_is_better else peer / value
        spread = f"{min(results[name]):,.1f} to {max(results[name]):,.1f}"
        print(f"{name:40} {value:10,.1f} {unit}  {ratio:5.2f}x  ({spread})")


def compare_groups(groups: list[Contestants], unit: str, *, more_is_better: bool) -> None:
    """`compare` for each, against its own peers."""
    for contestants in groups:
        if "--child" not in sys.argv or sys.argv[-1] in contestants:
            compare(contestants, unit, more_is_better=more_is_better)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def seconds_each(work: Callable[[], object], repeats: int) -> float:
    """The mean of many calls, after a few that warm up caches and compilers."""
    for _ in range(3):
        work()
    return seconds(lambda: [work() for _ in range(repeats)]) / repeats

"""Runs contestants in turn, each in a process of its own, so no library sets another's threads.

A contestant that returns a number gets a new process for each round. One that returns an iterator
stays, and gives a number a round. Such short turns cancel out a shared machine's changes of speed.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from statistics import median

Contestants = Mapping[str, Callable[[], float | Iterator[float]]]

_MARK = "reading:"


def compare(contestants: Contestants, unit: str, *, more_is_better: bool, rounds: int = 3) -> None:
    """Prints each one's median, and its ratio, round by round, to the best "peer: ..."."""
    parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
    parser.add_argument("--rounds", type=int, default=rounds)
    parser.add_argument("--skip", nargs="+", default=[], help="leave out names with these words")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        _give_readings(contestants[args.child]())
        return

    names = [name for name in contestants if not any(word in name for word in args.skip)]
    children = [_readings(name) for name in names]
    table = [[next(child) for child in children] for _ in range(args.rounds)]
    for child in children:
        child.close()
    results = dict(zip(names, zip(*table)))
    peers = [values for name, values in results.items() if name.startswith("peer:")]
    peer = (max if more_is_better else min)(peers, key=median, default=[float("nan")])
    for name, values in results.items():
        ratios = sorted(v / p if more_is_better else p / v for v, p in zip(values, peer))
        quarter = len(ratios) // 4
        spread = f"middle half {ratios[quarter]:.2f} to {ratios[-1 - quarter]:.2f}"
        print(f"{name:40} {median(values):10,.2f} {unit}  {median(ratios):5.2f}x  ({spread})")


def compare_groups(groups: list[Contestants], unit: str, **options: object) -> None:
    """`compare` for each, against its own peers."""
    for contestants in groups:
        if "--child" not in sys.argv or sys.argv[-1] in contestants:
            compare(contestants, unit, **options)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def seconds_each(work: Callable[[], object], repeats: int) -> Iterator[float]:
    """For each round, the mean of many calls. A few come first, to warm up caches and compilers."""
    for _ in range(3):
        work()
    while True:
        yield seconds(lambda: [work() for _ in range(repeats)]) / repeats


def rates(take_steps: Callable[[int], object], steps: int) -> Iterator[float]:
    """For each round, steps a second."""
    while True:
        yield steps / seconds(lambda: take_steps(steps))


def _give_readings(result: float | Iterator[float]) -> None:
    for value in result if isinstance(result, Iterator) else [result]:
        print(f"\n{_MARK}{value}", flush=True)
        if not sys.stdin.readline():
            return


def _readings(name: str) -> Iterator[float]:
    command, pipe = [sys.executable, sys.argv[0], "--child", name], subprocess.PIPE
    while True:
        with (
            tempfile.TemporaryFile("w+") as errors,
            subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=errors, text=True) as child,
        ):
            for line in child.stdout:
                if line.startswith(_MARK):
                    yield float(line.removeprefix(_MARK))
                    print(file=child.stdin, flush=True)
            if child.wait():
                errors.seek(0)
                sys.exit(f"{name} failed:\n{errors.read()}")

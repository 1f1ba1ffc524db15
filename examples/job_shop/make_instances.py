"""Writes the instances, as Taillard (1993) made his: random times, and a random route a job."""

import csv
from pathlib import Path

import numpy as np

MACHINES = 6
FILES = {"train": (400, 6), "validation": (40, 6), "test": (100, 6), "larger": (100, 12)}

rng = np.random.default_rng(0)
for name, (count, jobs) in FILES.items():
    with open(Path(__file__).with_name(f"{name}.csv"), "w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        steps = [f"{what}{n}" for n in range(1, MACHINES + 1) for what in ("machine", "time")]
        writer.writerow(["instance", *steps])
        for instance in np.repeat(range(count), jobs):  # a row for each job
            route, times = rng.permutation(MACHINES), rng.integers(1, 100, MACHINES)
            writer.writerow([instance, *np.column_stack([route, times]).ravel()])

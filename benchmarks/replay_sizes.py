"""The round of replay.py, and the RAM that a full memory takes, as the memory grows."""

from itertools import islice
from statistics import median

import psutil
from replay import full_memory, microseconds_a_round

if __name__ == "__main__":
    next(microseconds_a_round(full_memory(100)))  # loads the kernels before RAM is measured
    memories = []  # kept, so that none is built in another's freed pages
    for size in (10**5, 10**6, 10**7):
        before = psutil.Process().memory_info().rss
        memories.append(full_memory(size))
        grown = psutil.Process().memory_info().rss - before
        taken = median(islice(microseconds_a_round(memories[-1]), 9))
        print(
            f"{size:>12,}: {taken:5.1f} us a round, "
            f"{memories[-1].nbytes / size:.0f} bytes a transition, {grown / 2**20:.0f} MiB resident"
        )

"""The round of replay.py, and the RAM that a full memory takes, as the memory grows."""

import psutil
from replay import full_memory, microseconds_a_round

if __name__ == "__main__":
    microseconds_a_round(full_memory(100))  # loads the kernels before RAM is measured
    memories = []  # kept, so that none is built in another's freed pages
    for size in (10**5, 10**6, 10**7):
        before = psutil.Process().memory_info().rss
        memories.append(full_memory(size))
        grown = psutil.Process().memory_info().rss - before
        print(
            f"{size:>12,}: {microseconds_a_round(memories[-1]):5.1f} us a round, "
            f"{memories[-1].nbytes / size:.0f} bytes a transition, {grown / 2**20:.0f} MiB resident"
        )

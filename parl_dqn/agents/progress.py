"""A progress bar for a terminal or a notebook, and plain lines for a log."""

import sys
import time

import numpy as np
from tqdm import tqdm

from parl_dqn.agents.history import History

_SECONDS_BETWEEN_LINES = 30


class Progress:
    def __init__(self, done: int, total: int) -> None:
        self._total = total
        self._bar = None
        self._last_line = time.monotonic()
        # By the stream, since other libraries import ipykernel outside a notebook too.
        if sys.stderr.isatty() or type(sys.stderr).__module__.startswith("ipykernel"):
            self._bar = tqdm(initial=done, total=total, unit="step")

    def show(self, done: int, history: History, final: bool = False) -> None:
        parts = [f"return {np.mean(history.returns[-20:]):.1f}"] if history.returns else []
        if history.eval_returns:
            parts.append(f"evaluation {history.eval_returns[-1]:.1f}")
        text = ", ".join(parts)
        if self._bar is not None:
            self._bar.set_postfix_str(text, refresh=False)
            self._bar.update(done - self._bar.n)
            if final:
                self._bar.close()
        elif final or time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            print(f"step {done:,} of {self._total:,}  {text}", file=sys.stderr, flush=True)

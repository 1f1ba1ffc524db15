"""`Algorithm.log` in a trace: a mean is one more output, which is added up after a run."""

from functools import partial
from typing import Any

import numpy as np

from parl_dqn._common.means import Means, column_name, is_muted, mean_to_log
from parl_dqn.compiler.frontend.effects import Effect
from parl_dqn.compiler.frontend.tensor_rules import apply, number_of
from parl_dqn.compiler.frontend.tracer import Tracer, rule
from parl_dqn.compiler.frontend.values import Traced

rule(is_muted)(lambda t: True)  # as in the check of a plan, nothing in it is compiled by itself


@rule(mean_to_log)
def _mean(t: Tracer, name: str, value: Any) -> Any:
    column_name("log", t.pinned(name))
    if isinstance(value, Traced):
        return number_of(t, apply("mean", t, apply("cast", t, value, "float32")))
    # In float32, a large count would be rounded.
    return t.compute(lambda x: float(np.mean(np.asarray(x), dtype=float)), value)


@rule(Means.add)
def _add(t: Tracer, means: Means, name: str, total: Any) -> None:
    t.add_effect(Effect(partial(means.add, t.pinned(name)), total))

"""`explain`: what runs compiled, what does not, and the line that decided it."""

from typing import Any

from parl_dqn._common.errors import InputError
from parl_dqn._common.ownership import stands_in_for
from parl_dqn.backends.predicting import predict_tensor
from parl_dqn.compiler.frontend.compiled import Compiled
from parl_dqn.compiler.frontend.methods import Delegates
from parl_dqn.compiler.printing import graph_text
from parl_dqn.core.compiling import compilation_of


class Explanation(str):
    """It shows in a notebook as it prints."""

    __repr__ = str.__str__


def explain(agent_or_algorithm: Any, *, graph: bool = False) -> str:
    """Says what runs compiled, and for what does not, the line of your code that decided it.

    It goes by the last action and the last update, so call it after a few steps of training.

    Args:
        agent_or_algorithm: An agent or an algorithm.
        graph: Whether to list each compiled part's operations too.
    """
    alg = getattr(agent_or_algorithm, "alg", agent_or_algorithm)
    if not hasattr(alg, "learn"):
        raise InputError(f"explain takes an agent or an algorithm, not a {type(alg).__name__}")
    if (compilation := compilation_of(alg)) is None:
        reason = "as asked" if hasattr(alg, "wanted_backend") else "it is no parl_dqn.Algorithm"
        return Explanation(f"All runs in Paddle: {reason}")
    backend = getattr(alg, "update_backend", None)
    acting = backend.last_acting() if backend else compilation.function(predict_tensor).last
    parts = {"Acting": acting}
    if learn := stands_in_for(type(alg).learn):
        method = compilation.methods.get(learn)
        parts[learn.__qualname__] = method and (method.setback or method.last)
    if backend and (len(parts) == 1 or isinstance([*parts.values()][1], Delegates)):
        parts["The update"] = backend.last_update()
    return Explanation("\n".join(f"{name}: {_verdict(x, graph)}" for name, x in parts.items()))


def _verdict(found: Any, graph: bool) -> str:
    if found is None:
        return "it has not run yet"
    if not isinstance(found, Compiled) or found.reason:
        return f"Paddle runs it, as {getattr(found, 'reason', found)}"
    return f"compiled\n{graph_text(found.parts)}" if graph else "compiled"

"""A user's own `learn` and `predict`, compiled wherever that does just what Paddle would."""

import logging
from collections.abc import Callable
from typing import Any

from parl_dqn._common.locks import Lock
from parl_dqn._common.means import is_muted
from parl_dqn._common.ownership import in_place_of, stands_in_for
from parl_dqn._paddle.private import is_under_to_static

SLOT = "parl_dqn_plans"
_log = logging.getLogger("parl_dqn")


class Compilation:
    """One algorithm's plans. They hold addresses, so a copy of the algorithm begins without."""

    def __init__(self, alg: Any) -> None:
        import parl_dqn.core.trace_rules  # noqa: F401, and only now, since Numba is slow to import

        self._alg, self.lock, self._told = alg, Lock(), set[str]()
        self.methods: dict[Callable[..., Any], Any] = {}
        self._predictions: dict[Callable[..., Any], Any] = {}
        self.functions: dict[Callable[..., Any], Any] = {}

    def call(self, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        """`function(alg, *args, **kwargs)`."""
        with self.lock:
            if (method := self.methods.get(function)) is None:
                from parl_dqn.compiler.frontend.methods import Method

                method = self.methods[function] = Method(function, self._alg)
            if (found := method.run(args, kwargs)) is not None:
                return found.result()
            if (reason := method.reason()) and reason not in self._told:
                self._told.add(reason)
                _log.info("backend: Paddle runs %s (%s)", function.__qualname__, reason)
        return function(self._alg, *args, **kwargs)

    def predict(self, function: Callable[..., Any], obs: Any) -> Any:
        """`function(alg, obs)`."""
        with self.lock:
            if function not in self._predictions:
                from parl_dqn.compiler.frontend.predictions import Prediction

                self._predictions[function] = Prediction(function, self._alg, takes_arrays=False)
            result = self._predictions[function](obs)
        return function(self._alg, obs) if result is None else result

    def function(self, function: Callable[..., Any]) -> Any:
        """`function(alg, *arrays)`, which gives one tensor, as a compiled `Function`."""
        if function not in self.functions:
            from parl_dqn.compiler.frontend.functions import Function

            self.functions[function] = Function(function, self._alg)
        return self.functions[function]


def compilation_of(alg: Any) -> Compilation | None:
    """None where it is to run in Paddle: as asked, or as no `Algorithm` of ours."""
    if getattr(alg, "wanted_backend", "paddle") == "paddle" or not hasattr(type(alg), SLOT):
        return None
    try:
        return object.__getattribute__(alg, SLOT)  # and not by a user's `__getattr__`
    except AttributeError:
        object.__setattr__(alg, SLOT, plans := Compilation(alg))
        return plans


def backend_of(alg: Any) -> str:
    """Either "fused" or "paddle". A `learn` that has not run yet is taken to compile."""
    if isinstance(said := getattr(alg, "backend", None), str):
        return said
    learn, plans = getattr(type(alg), "learn", None), compilation_of(alg)
    if plans is None or (own := stands_in_for(learn)) is None:
        return "paddle"
    method = plans.methods.get(own)
    is_refused = method and (method.setback or isinstance(method.last, Exception))
    return "paddle" if is_refused else "fused"


def compiled_learn(function: Callable[..., Any]) -> Callable[..., Any]:
    def learn(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        in_paddle = is_muted() or is_under_to_static()  # muted in a plan's check
        if in_paddle or (plans := compilation_of(self)) is None:
            return function(self, *args, **kwargs)
        return plans.call(function, args, kwargs)

    return in_place_of(function, learn)


def compiled_predict(function: Callable[..., Any]) -> Callable[..., Any]:
    def predict(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if is_muted() or kwargs or len(args) != 1 or (plans := compilation_of(self)) is None:
            return function(self, *args, **kwargs)
        return plans.predict(function, *args)

    return in_place_of(function, predict)

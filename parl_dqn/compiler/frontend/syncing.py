"""Moving a target network toward another, in one pass."""

from typing import Any

from parl_dqn._common.ownership import is_builtin
from parl_dqn.compiler.frontend.compiled import Compiled
from parl_dqn.compiler.frontend.layer_rules import guard_members
from parl_dqn.compiler.frontend.tensor_rules import require_unpatched
from parl_dqn.compiler.frontend.tracer import Tracer
from parl_dqn.compiler.frontend.traces import Traces
from parl_dqn.compiler.graph import Unsupported
from parl_dqn.compiler.ops import elementwise as e
from parl_dqn.compiler.ops.memory import store


class Sync:
    """`sync_weights(owner.model, owner.target_model, decay)`."""

    def __init__(self, owner: Any) -> None:
        self._owner = owner
        self._traces = Traces(self._trace)

    def __call__(self, decay: float) -> bool:
        """False where Paddle must do it."""
        found = self._traces.find(bool(decay))
        plan = None if isinstance(found, Unsupported) else found.fill([decay, 1 - decay])
        return plan is not None and plan.run()

    def _trace(self, t: Tracer, blends: bool) -> Compiled:
        keep, take = (t.recording.argument((), "float32") for _ in range(2))
        model, target = (t.attribute(self._owner, name) for name in ("model", "target_model"))
        method = t.attribute(model, "sync_weights_to", None)
        if model is target or not (method is None or is_builtin(method, model)):
            raise Unsupported("the model syncs in its own way")
        if method is not None:
            require_unpatched(t, method.__func__)
        guard_members(t, model)
        guard_members(t, target)
        sources, targets = model.state_dict(), target.state_dict()
        if {n: list(x.shape) for n, x in sources.items()} != {
            n: list(x.shape) for n, x in targets.items()
        }:
            raise Unsupported("the target network is not a copy of the online one")
        stores = []
        for name, tensor in {id(old): (name, old) for name, old in targets.items()}.values():
            old, new = t.recording.stored(tensor), t.recording.stored(sources[name])
            stores.append(store({old: e.blend(keep, old, take, new) if blends else new}))
        return Compiled(t, [stores])

"""How the compiler traces those of our own functions that it does not simply follow."""

from collections.abc import Callable
from functools import partial
from typing import Any

from paddle import nn

from parl_dqn._common.errors import number_in
from parl_dqn.compiler.frontend.autograd_rules import clear_grad
from parl_dqn.compiler.frontend.guards import MISSING
from parl_dqn.compiler.frontend.layer_rules import guard_members
from parl_dqn.compiler.frontend.optimizers import Optimizer
from parl_dqn.compiler.frontend.tensor_rules import array_of, node_of, number_of, require_unpatched
from parl_dqn.compiler.frontend.tracer import Manager, Tracer, rule
from parl_dqn.compiler.frontend.values import Traced
from parl_dqn.compiler.graph import Unsupported
from parl_dqn.compiler.ops import elementwise as e
from parl_dqn.compiler.ops.memory import Change, Within
from parl_dqn.core.model import BATCH_NORMS, evaluating, sync_weights, using_running_statistics
from parl_dqn.core.stand_ins import StandIn, standing_in
from parl_dqn.core.stepping import checked_step


def _overriding(t: Tracer, values: dict[tuple[int, str], Any]) -> Manager:
    def enter() -> Callable[[], None]:
        before = t.overrides
        t.overrides = before | values
        return lambda: setattr(t, "overrides", before)

    return Manager(enter)


def _evaluating(kinds: Any, t: Tracer, model: nn.Layer) -> Manager:
    layers = [layer for layer in model.sublayers(include_self=True) if isinstance(layer, kinds)]
    return _overriding(t, {(id(layer), "training"): False for layer in layers})


rule(evaluating)(partial(_evaluating, nn.Layer))
rule(using_running_statistics)(partial(_evaluating, BATCH_NORMS))


@rule(standing_in)
def _standing_in(t: Tracer, alg: Any, **models: Any) -> Manager:
    return _overriding(t, {(id(alg), name): model for name, model in models.items()})


@rule(StandIn.__getattr__)
def _passed_on(t: Tracer, stand_in: StandIn, name: str) -> Any:
    """Traced as it is written, an attribute that is absent would end the trace."""
    found = t.attribute(stand_in.stands_for, name, stand_in)
    return MISSING if found is stand_in else found


@rule(checked_step)
def _checked_step(t: Tracer, optimizer: Any, max_norm: Any, loss: Any, priorities: Any) -> Any:
    """A run that meets a number that is not finite fails, and Paddle then raises the error."""
    require_unpatched(t, checked_step)
    (stepping := Optimizer(t, optimizer)).require_own_methods()
    stepping.step(max_norm)
    clear_grad(t, optimizer, False)
    loss, priorities = (Traced(Within()(node_of(x, t))) for x in (loss, priorities))
    return number_of(t, loss), array_of(t, priorities)


@rule(sync_weights)
def _sync_weights(t: Tracer, source: nn.Layer, target: nn.Layer, decay: Any) -> None:
    require_unpatched(t, sync_weights)
    keep = t.compute(lambda share: number_in("decay", share, 0, 1), decay)
    blends, take = t.truth(keep), t.compute(lambda share: 1 - share, keep)
    for model in (source, target):
        guard_members(t, model, with_buffers=True)
    sources, targets = source.state_dict(), target.state_dict()
    shapes = [{name: list(x.shape) for name, x in side.items()} for side in (sources, targets)]
    if source is target or shapes[0] != shapes[1]:
        raise Unsupported("the target network is not a copy of the online one")
    shares = [t.recording.number(share) for share in (keep, take)] if blends else []
    for name, tensor in {id(old): (name, old) for name, old in targets.items()}.values():
        old, new = t.recording.tensor(tensor), t.recording.tensor(sources[name]).node
        new = e.blend(shares[0], old.node, shares[1], new) if blends else new
        t.recording.write_together({old: new}, Change({}))

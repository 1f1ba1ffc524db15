"""What a user keeps on a part beyond single numbers and arrays, such as a list of networks."""

import functools
import warnings
from typing import Any

import numpy as np
import paddle
from paddle.optimizer.lr import LRScheduler

from parl_dqn._common.modules import is_users_class
from parl_dqn.agents.algorithm_state import (
    load_optimizer_state,
    model_for,
    optimizer_state,
    saved_parts,
)
from parl_dqn.core.model import get_weights
from parl_dqn.core.paddle_private import scheduler_of
from parl_dqn.state.attributes import plain_attributes
from parl_dqn.state.contents import Contents, own_names


def own_state(agent: Any, first_texts: dict[str, str]) -> dict[str, Any]:
    """Empty for built-in parts. It warns of what it has to leave out.

    A text that is as it was at first, such as a path, is left to whoever builds the agent.
    """
    holders, known = _holders(agent)
    contents = _PaddleContents(known)
    state = {
        place: contents.attribute_state(value, place)
        for place, value in _own_values(holders, agent.alg).items()
        if not (isinstance(value, str) and first_texts.get(place) == value)
    }
    if contents.unsaved:
        warnings.warn(
            f"a checkpoint cannot hold {', '.join(contents.unsaved[:5])}, so a resume is exact "
            "only if training does not depend on that",
            stacklevel=1,
        )
    return {place: value for place, value in state.items() if value != {"kind": "kept"}}


def load_own_state(agent: Any, state: dict[str, Any]) -> None:
    holders, known = _holders(agent)
    contents = _PaddleContents(known)
    for place, value in state.items():
        owner, _, name = place.rpartition(".")
        if owner in holders:
            now = vars(holders[owner]).get(name)
            vars(holders[owner])[name] = contents.loaded(value, now, place)


def own_texts(agent: Any) -> dict[str, str]:
    values = _own_values(_holders(agent)[0], agent.alg)
    return {place: value for place, value in values.items() if isinstance(value, str)}


def _holders(agent: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """The objects that a user's attributes may be on, and all that is saved in other ways."""
    alg = agent.alg
    holders = {"agent": agent, "alg": alg, "exploration": agent.exploration}
    holders |= {"memory": agent.memory, "sampler": agent.memory.sampler}
    known = {f"alg.{name}": part for name, part in saved_parts(alg).items()}
    for place, part in list(known.items()):
        if isinstance(part, paddle.nn.Layer):
            layers = {
                f"{place}.{n}".rstrip("."): x for n, x in part.named_sublayers(include_self=True)
            }
            holders |= {name: x for name, x in layers.items() if is_users_class(type(x))}
            known |= layers | {f"{place}.{name}": w for name, w in part.named_parameters()}
        # Paddle's state_dict leaves out some schedulers' counters.
        elif isinstance(part, LRScheduler):
            holders[place] = part
        elif isinstance(part, paddle.optimizer.Optimizer) and scheduler_of(part) is not None:
            holders[f"{place}.lr"] = scheduler_of(part)
    return holders, known | holders | {"history": agent.history}


def _own_values(holders: dict[str, Any], alg: Any) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for owner, part in holders.items():
        names, saved = own_names(part), set[str]()
        if isinstance(part, paddle.nn.Layer):
            saved = _of_any_layer()
        elif isinstance(part, LRScheduler):
            names = list(vars(part))
        elif part is alg:
            saved = {*plain_attributes(part), *saved_parts(alg)}
        elif owner in ("agent", "exploration", "sampler"):
            saved = set(plain_attributes(part))
        names = [name for name in names if name not in saved and name not in _OURS]
        values |= {f"{owner}.{name}": vars(part)[name] for name in names}
    return values


@functools.cache
def _of_any_layer() -> set[str]:
    return {*vars(paddle.nn.Layer()), "forward"}


_OURS = "_dqn_means", "_taken"  # set from outside a class


class _PaddleContents(Contents):
    def state_of(self, value: Any, place: str, depth: int) -> dict[str, Any] | None:
        if isinstance(value, paddle.Tensor):
            return {"kind": "tensor", "value": value.numpy()}
        if isinstance(value, paddle.nn.Layer) and value.state_dict():
            modes = [layer.training for layer in value.sublayers(include_self=True)]
            frozen = [weight.stop_gradient for weight in value.parameters()]
            return {
                "kind": "model",
                "weights": get_weights(value),
                "modes": modes,
                "frozen": frozen,
            }
        if isinstance(value, paddle.optimizer.Optimizer):
            scheduler = self.state(scheduler_of(value), f"{place}.lr", depth)
            return {"kind": "optimizer", "state": optimizer_state(value), "scheduler": scheduler}
        if hasattr(value, "load_state_dict") and not isinstance(value, type):
            return {"kind": "part", "state": value.state_dict()}
        return super().state_of(value, place, depth)

    def is_helper(self, value: Any) -> bool:
        if isinstance(value, paddle.nn.Layer):
            return False
        return isinstance(value, LRScheduler) or super().is_helper(value)

    def loaded_as(self, kind: str, state: dict[str, Any], now: Any, place: str) -> Any:
        if kind == "tensor":
            if isinstance(now, paddle.Tensor) and not now.stop_gradient:
                now.set_value(np.array(state["value"]))  # in place, since an optimizer holds it
            else:
                now = paddle.to_tensor(np.array(state["value"]))
        elif kind == "model":
            now = model_for(state["weights"], now, self.known.values(), place)
            for layer, mode in zip(now.sublayers(include_self=True), state["modes"]):
                layer.training = mode
            for weight, frozen in zip(now.parameters(), state["frozen"]):
                weight.stop_gradient = frozen
        elif kind == "optimizer" and now is not None:
            load_optimizer_state(now, state["state"])
            self.loaded(state["scheduler"], scheduler_of(now), f"{place}.lr")
        elif kind == "part" and now is not None:
            now.load_state_dict(state["state"])
        else:
            return super().loaded_as(kind, state, now, place)
        return self.note(now, place)

"""What a user keeps on a part beyond single numbers and arrays, such as a list of networks."""

import functools
import json
from argparse import Namespace
from typing import Any

import gymnasium
import numpy as np
import paddle
from paddle.optimizer.lr import LRScheduler

from parl_dqn._common.modules import is_users_class
from parl_dqn._common.ownership import is_builtin
from parl_dqn._paddle.private import scheduler_of
from parl_dqn.agents.algorithm_state import (
    load_optimizer_state,
    model_for,
    optimizer_state,
    saved_parts,
)
from parl_dqn.core.model import get_weights
from parl_dqn.env.statistics import offers_state
from parl_dqn.state.attributes import named_attributes, plain_attributes
from parl_dqn.state.contents import KEPT, Contents

_PADDLES_SETTINGS = "paddle.base.libpaddle", "paddle.base.param_attr"  # dtypes, places, ParamAttr
_WITH_PLAIN_ATTRIBUTES = {"agent", "alg", "exploration", "sampler"}


def user_state(agent: Any, configs: dict[str, str]) -> dict[str, Any]:
    """Empty for built-in parts. It warns of what it has to leave out.

    `configs` is what `user_configs` gave before training.
    """
    holders, known = _holders(agent)
    contents, values = _PaddleContents(known), _own_values(holders, agent.alg)
    states = {place: contents.attribute_state(value, place) for place, value in values.items()}
    contents.warn_of_unsaved()
    states = {place: state for place, state in states.items() if state is not KEPT}
    unchanged = [place for place in configs if _as_config(values.get(place)) == configs[place]]
    return {"values": states, "unchanged": unchanged} if states else {}


def load_user_state(agent: Any, state: dict[str, Any], configs: dict[str, str]) -> None:
    """A path or a dict of settings that training never changed stays as the agent was built."""
    holders, known = _holders(agent)
    contents, values = _PaddleContents(known), _own_values(holders, agent.alg)
    for place, saved in state.get("values", {}).items():
        (owner, _, name), now = place.rpartition("."), values.get(place)
        if place in state["unchanged"] and configs.get(place) == _as_config(now):
            contents.note(now, place)
        elif owner in holders:
            value = contents.loaded(saved, now, place)
            if isinstance(holders[owner], paddle.nn.Layer) and isinstance(value, paddle.Tensor):
                setattr(holders[owner], name, value)  # a layer keeps tensors in a table
            else:
                vars(holders[owner])[name] = value
    contents.warn_of_unsaved()


def user_configs(agent: Any) -> dict[str, str]:
    values = _own_values(_holders(agent)[0], agent.alg)
    return {place: text for place, value in values.items() if (text := _as_config(value))}


def _as_config(value: Any) -> str | None:
    """As text, if it is plain data that holds a text."""
    try:
        text = json.dumps(vars(value) if isinstance(value, Namespace) else value)
    except (TypeError, ValueError, RecursionError):
        return None
    return text if '"' in text else None


def _holders(agent: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """The objects that a user's attributes may be on, and all that is saved in other ways."""
    alg = agent.alg
    holders = {"agent": agent, "alg": alg, "exploration": agent.exploration}
    others = {"memory": agent.memory, "sampler": agent.memory.sampler}
    holders |= {name: part for name, part in others.items() if is_builtin(part.state_dict)}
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
    for owner in _WITH_PLAIN_ATTRIBUTES & holders.keys():
        plain = plain_attributes(holders[owner]).items()
        known |= {f"{owner}.{name}": x for name, x in plain if isinstance(x, np.ndarray)}
    return holders, known | others | holders | {"history": agent.history}


def _own_values(holders: dict[str, Any], alg: Any) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for owner, part in holders.items():
        found, saved = dict(vars(part)), named_attributes(type(part))
        if isinstance(part, paddle.nn.Layer):
            found |= dict(part.named_buffers(include_sublayers=False))
            saved |= {*_of_any_layer(), *part.state_dict()}
        elif owner in _WITH_PLAIN_ATTRIBUTES:
            saved |= {*plain_attributes(part), *(saved_parts(alg) if part is alg else ())}
        values |= {f"{owner}.{name}": value for name, value in found.items() if name not in saved}
    return values


@functools.cache
def _of_any_layer() -> set[str]:
    return {*vars(paddle.nn.Layer()), "forward"}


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
        if offers_state(value) and not isinstance(value, gymnasium.Env):
            return {"kind": "part", "state": self.state(value.state_dict(), f"{place}()", depth)}
        if type(value).__module__.startswith(_PADDLES_SETTINGS):
            return KEPT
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
            now.load_state_dict(self.loaded(state["state"], None, f"{place}()"))
        else:
            return super().loaded_as(kind, state, now, place)
        return self.note(now, place)

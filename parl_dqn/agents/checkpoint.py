"""An agent's whole state, and loading it so that a refusal changes nothing."""

import copy
from typing import Any

import numpy as np

from parl_dqn._common.errors import InputError
from parl_dqn._common.files import PathLike
from parl_dqn.agents.algorithm_state import algorithm_state, load_algorithm_state
from parl_dqn.agents.global_random import globals_state, load_globals_state
from parl_dqn.agents.history import History
from parl_dqn.agents.loop import Loop
from parl_dqn.agents.saved_settings import changed_since_built
from parl_dqn.agents.user_state import load_user_state, user_state
from parl_dqn.settings.layout import layout_of
from parl_dqn.state.attributes import load_plain_attributes, plain_attributes

_HISTORY = "steps", "returns", "lengths", "eval_steps", "eval_returns"


def agent_state(loop: Loop) -> dict[str, Any]:
    agent, parts = loop.agent, _stepping_parts(loop)
    for part in parts.values():  # the memory may be a new one
        part.queue.link_in(agent.memory.step_ring.identity)
    return {
        "kind": _kind(loop),
        "task": loop.task.facts(),
        **({"layout": layout} if (layout := layout_of(agent.settings, True)) else {}),
        **(small := _small_state(loop)),
        **changed_since_built(agent.settings, small),
        **{name: part.state_dict() for name, part in parts.items()},
        "history": {name: np.array(getattr(agent.history, name)) for name in _HISTORY},
        "memory": agent.memory.state_dict(),
    }


def load_agent_state(loop: Loop, state: dict[str, Any], path: PathLike) -> None:
    """The environments catch up at the next step."""
    before = copy.deepcopy(_small_state(loop))
    tables = [(vars(part), dict(vars(part))) for part in (loop.agent, loop.agent.alg)]
    try:
        for name, own in _kind(loop).items():
            if state["kind"][name] != own:
                cure = "; see the setting vectorization" * (name == "way of stepping")
                raise InputError(
                    f"its {name} is {state['kind'][name]}, but this agent's is {own}{cure}"
                )
        loop.task.require_facts(state["task"])
        has_masks = bool(state["task"].get("masks")) or "next_mask" in state["memory"]["columns"]
        for name, part in _stepping_parts(loop).items():
            copy.copy(part).load_state_dict(state[name])  # a trial
        history = History(**{name: state["history"][name].tolist() for name in _HISTORY})
        _load_small_state(loop, state)
        # The memory is too large to copy, so it goes last and does its own checking first.
        loop.agent.memory.load_state_dict(state["memory"])
    except Exception as error:
        for table, entries in tables:  # loading may have added attributes
            table.clear()
            table.update(entries)
        _load_small_state(loop, before)
        cause = error if isinstance(error, InputError) else f"its contents are wrong ({error!r})"
        raise InputError(f"{path} does not fit this agent: {cause}") from None
    loop.agent.history = history
    loop.task.has_masks |= has_masks
    for name, part in _stepping_parts(loop).items():
        part.load_state_dict(state[name])
        part.queue.linked_in = loop.agent.memory.step_ring.identity


def _kind(loop: Loop) -> dict[str, Any]:
    """What must be the same for the rest to mean anything."""
    agent, source = loop.agent, loop.source
    return {
        "algorithm": type(agent.alg).__name__,
        "exploration": type(agent.exploration).__name__,
        "observation shape": list(loop.task.encoder.shape),
        **loop.task.actions.kind(),
        "number of environments": source.envs,
        "way of stepping": source.stepping,
    }


def _stepping_parts(loop: Loop) -> dict[str, Any]:
    return {"source": loop.source, "observed": loop.observed}


def _small_state(loop: Loop) -> dict[str, Any]:
    optional = {
        "own": user_state(loop.agent, loop.configs),
        "policy": loop.policy.state_dict(),
        "scales": loop.learner.scales.state_dict(loop.agent.alg.model),
        "statistics": loop.task.statistics.state_dict(),
        "carried": {} if loop.state is None else {"state": loop.state.copy()},
    }
    return {
        **{name: state for name, state in optional.items() if state},
        "attributes": plain_attributes(loop.agent),
        "algorithm": algorithm_state(loop.agent.alg),
        "exploration": plain_attributes(loop.agent.exploration),
        "totals": loop.policy.totals.state_dict(),
        "rng": loop.policy.rng.bit_generator.state,
        "global_rngs": globals_state(),
    }


def _load_small_state(loop: Loop, state: dict[str, Any]) -> None:
    agent, was_training = loop.agent, loop.agent.training
    load_plain_attributes(agent, state["attributes"])
    if agent.training != was_training:  # the model's layers have a mode of their own
        agent.train() if agent.training else agent.eval()
    load_algorithm_state(agent.alg, state["algorithm"])
    load_plain_attributes(agent.exploration, state["exploration"])
    load_user_state(agent, state.get("own", {}), loop.configs)
    loop.policy.load_state_dict(state.get("policy", {}))
    loop.learner.scales.load_state_dict(state.get("scales", {}))
    loop.task.statistics.load_state_dict(state.get("statistics", {}))
    if loop.state is not None:
        loop.state[:] = state["carried"]["state"]
    loop.policy.totals.load_state_dict(state["totals"])
    loop.policy.rng.bit_generator.state = state["rng"]
    load_globals_state(state["global_rngs"])

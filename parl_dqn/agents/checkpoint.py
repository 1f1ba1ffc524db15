"""An agent's whole state, and loading it so that a refusal changes nothing."""

import copy
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np

from parl_dqn._common.errors import InputError
from parl_dqn._common.files import PathLike
from parl_dqn.agents.algorithm_state import algorithm_state, load_algorithm_state
from parl_dqn.agents.global_random import globals_state, load_globals_state
from parl_dqn.agents.history import History, Totals
from parl_dqn.state.attributes import load_plain_attributes, plain_attributes

if TYPE_CHECKING:
    from parl_dqn.agents.dqn_agent import DQNAgent


def agent_state(agent: "DQNAgent") -> dict[str, Any]:
    return {"kind": _kind(agent), **_small_state(agent), "memory": agent.memory.state_dict()}


def load_agent_state(agent: "DQNAgent", state: dict[str, Any], source: PathLike) -> None:
    # The memory is too large to copy, so it goes last and does its own checking first.
    before = copy.deepcopy(_small_state(agent))
    history, collector = agent.history, dict(vars(agent._collector))
    try:
        for name, own in _kind(agent).items():
            if state["kind"][name] != own:
                raise InputError(f"its {name} is {state['kind'][name]}, but this agent's is {own}")
        if (first := state["attributes"]["_first_action"]) != agent._first_action:
            raise InputError(f"its actions start at {first}, but here at {agent._first_action}")
        _load_small_state(agent, state)
        agent.memory.load_state_dict(state["memory"])
    except Exception as error:
        _load_small_state(agent, before)
        agent.history = history
        vars(agent._collector).update(collector)  # the environments have not moved: no replay
        cause = error if isinstance(error, InputError) else f"its contents are wrong ({error!r})"
        raise InputError(f"{source} does not fit this agent: {cause}") from None


def _kind(agent: "DQNAgent") -> dict[str, Any]:
    """What must be the same for the rest to mean anything."""
    return {
        "algorithm": type(agent.alg).__name__,
        "exploration": type(agent.exploration).__name__,
        "observation shape": list(agent._encode.shape),
        "number of actions": agent._action_count,
        "number of environments": len(agent._collector.lanes),
        "way of stepping": type(agent._collector).__name__,
        "n_step": agent.n_step,
    }


def _small_state(agent: "DQNAgent") -> dict[str, Any]:
    return {
        "attributes": plain_attributes(agent),
        "algorithm": algorithm_state(agent.alg),
        "exploration": plain_attributes(agent.exploration),
        "collector": agent._collector.state_dict(),
        "windows": [window.state_dict() for window in agent._windows],
        "episodes": agent._episodes,
        "history": {name: np.array(values) for name, values in vars(agent.history).items()},
        "totals": asdict(agent._totals),
        "rng": agent._rng.bit_generator.state,
        "global_rngs": globals_state(),
    }


def _load_small_state(agent: "DQNAgent", state: dict[str, Any]) -> None:
    was_training = agent.training
    load_plain_attributes(agent, state["attributes"])
    if agent.training != was_training:  # the model's layers have a mode of their own
        agent.train() if agent.training else agent.eval()
    load_algorithm_state(agent.alg, state["algorithm"])
    load_plain_attributes(agent.exploration, state["exploration"])
    agent._collector.load_state_dict(state["collector"])
    for window, stored in zip(agent._windows, state["windows"], strict=True):
        window.load_state_dict(stored)
    agent._episodes = [list(episode) for episode in state["episodes"]]
    agent.history = History(**{name: array.tolist() for name, array in state["history"].items()})
    agent._totals = Totals(**state["totals"])
    agent._rng.bit_generator.state = state["rng"]
    load_globals_state(state["global_rngs"])

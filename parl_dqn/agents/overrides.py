"""Which of an agent's parts are a user's. Ours are run by quicker ways that give the same."""

from typing import Any, NamedTuple

from parl_dqn._common.ownership import is_builtin
from parl_dqn.agents.exploration import EpsilonGreedy


class Overrides(NamedTuple):
    sample: bool  # the agent's
    learn: bool  # likewise
    choose: bool
    on_episode: bool
    algorithm_learn: bool
    memory_sample: bool
    append: bool  # or extend
    sampler_add: bool


def overrides_of(agent: Any) -> Overrides:
    rule, memory = agent.exploration, agent.memory
    return Overrides(
        sample=not is_builtin(agent.sample),
        learn=not is_builtin(agent.learn),
        choose=not (isinstance(rule, EpsilonGreedy) and is_builtin(rule.choose, rule)),
        on_episode=hasattr(rule, "on_episode") and not is_builtin(rule.on_episode),
        algorithm_learn=not is_builtin(agent.alg.learn, agent.alg),
        memory_sample=not is_builtin(memory.sample),
        append=not (is_builtin(memory.append) and is_builtin(memory.extend)),
        sampler_add=not is_builtin(memory.sampler.add),
    )


def methods_of(agent: Any) -> tuple[Any, ...]:
    """While these are equal, so are the overrides. None of them keeps the agent alive."""
    memory = agent.memory
    return (
        getattr(agent.sample, "__func__", None),
        getattr(agent.learn, "__func__", None),
        agent.exploration.choose,
        getattr(agent.exploration, "on_episode", None),
        agent.alg.learn,
        memory.sample,
        memory.append,
        memory.extend,
        memory.sampler.add,
    )

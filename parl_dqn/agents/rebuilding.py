"""An agent whose layers were left to a default or a preset takes those of the file it loads."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from parl_dqn.agents.global_random import globals_untouched
from parl_dqn.settings.layout import layout_of, left_to
from parl_dqn.settings.schema import Settings, validate

_log = logging.getLogger("parl_dqn")


def changes_for(agent: Any, layout: Mapping[str, Any]) -> dict[str, Any]:
    """Empty for an agent that was built by hand."""
    if agent.training_loop.build is None:
        return {}
    own, left = layout_of(agent.settings, True), left_to(layout, agent.settings)
    return {name: value for name, value in left.items() if own.get(name, value) != value}


@contextmanager
def rebuilt(agent: Any, changes: Mapping[str, Any]) -> Iterator[None]:
    """It has new parts, on the same environment. If the block fails, it gets its own back."""
    if not changes:
        yield
        return
    before, old = dict(vars(agent)), agent.training_loop
    encoder, values = old.task.encoder, dict(agent.settings) | dict(changes)
    values["gamma"] = values["gamma"] or (None if values["horizons"] else agent.alg.gamma)
    settings = Settings.model_construct(agent.settings.model_fields_set, **dict(validate(values)))
    try:
        with globals_untouched():
            new = old.build(settings, task=old.task)
        vars(agent).update({n: getattr(new, n) for n in ("alg", "memory", "training_loop")})
        agent.settings, loop = settings, new.training_loop
        loop.agent = loop.policy.agent = loop.learner.agent = agent
        yield
    except BaseException:
        vars(agent).update(before)
        old.task.encoder = encoder
        raise
    _log.info("the agent takes the file's %s", ", ".join(changes))

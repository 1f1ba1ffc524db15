"""An agent whose layers were left to a default or a preset takes those of the file it loads."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from parl_dqn.agents.global_random import globals_untouched
from parl_dqn.settings.layout import layout_of, left_to
from parl_dqn.settings.schema import Settings, validate

_SHOWN_BY_SHAPES = {"model", "hidden", "layer_norm", "boards", "normalize_obs"}
_log = logging.getLogger("parl_dqn")


def changes_for(agent: Any, layout: Mapping[str, Any], weights: Any) -> dict[str, Any]:
    """Empty for an agent that was built by hand. `weights` are those that go with the layout."""
    if agent.training_loop.build is None:
        return {}
    own, left = layout_of(agent.settings, True), left_to(layout, agent.settings)
    shapes = {name: list(tensor.shape) for name, tensor in agent.alg.model.state_dict().items()}
    theirs = {
        n: list(np.shape(x)) for n, x in weights.items() if n in shapes or str(n).endswith("weight")
    }
    if theirs == shapes:  # other words for the same layers; but a shape hides a stride
        unsaid = {"convs"} if not (own["convs"] and left.get("convs")) else set()
        left = {n: v for n, v in left.items() if n not in _SHOWN_BY_SHAPES | unsaid}
    return {name: value for name, value in left.items() if own.get(name, value) != value}


@contextmanager
def rebuilt(agent: Any, changes: Mapping[str, Any]) -> Iterator[None]:
    """It has new parts, on the same environment. If the block fails, it gets its own back."""
    if not changes:
        yield
        return
    before, old = dict(vars(agent)), agent.training_loop
    coding, values = (old.task.encoder, old.task.feedback), dict(agent.settings) | dict(changes)
    settings = Settings.model_construct(agent.settings.model_fields_set, **dict(validate(values)))
    try:
        with globals_untouched():
            new = old.build(settings, task=old.task)
        vars(agent).update({n: getattr(new, n) for n in ("alg", "memory", "training_loop")})
        if new.training_loop.policy.horizons is None:
            vars(agent).setdefault("n_step", 1)
        elif "n_step" not in vars(new):
            vars(agent).pop("n_step", None)
        agent.settings, loop = settings, new.training_loop
        loop.agent = loop.policy.agent = loop.learner.agent = agent
        yield
    except BaseException:
        vars(agent).clear()
        vars(agent).update(before)
        old.task.encoder, old.task.feedback = coding
        raise
    _log.info("the agent takes the file's %s", ", ".join(changes))

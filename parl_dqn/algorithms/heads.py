"""Refusing a model whose head is not the one that the algorithm reads."""

from typing import Any

from parl_dqn._common.errors import InputError
from parl_dqn._common.ownership import is_builtin
from parl_dqn.models.heads import FractionEmbedding
from parl_dqn.models.normalized import network_of
from parl_dqn.models.recurrent import head_of


def require_head_for(alg: Any, model: Any, plain_q_values: Any) -> None:
    name, model = type(alg).__name__, network_of(model)
    embeds = isinstance(getattr(model, "embedding", None), FractionEmbedding)
    if alg.cosines and not embeds:
        raise InputError(
            f"{name} feeds quantile fractions to its model, so it needs an MLP or a CNN built "
            f"with atoms={alg.atoms}, cosines={alg.cosines}; make_agent gives your own that head"
        )
    if not (is_builtin(alg.q_values, alg) and is_builtin(model.forward)):
        return  # a user's own code decides what the output means
    plain = alg.q_values.__func__ is plain_q_values
    if plain and model.atoms and not head_of(model):
        raise InputError(
            f"{name} learns one value an action, but the model gives {model.atoms} atoms; "
            "build it without atoms, or use C51, QRDQN or IQN"
        )
    if not plain and not model.atoms:
        raise InputError(
            f"{name} learns a distribution, but the model gives one value an action; "
            f"build it with atoms={alg.atoms}"
        )
    if embeds and not alg.cosines:
        raise InputError(
            f"{name} needs atoms that keep their meaning, but cosines makes them quantiles at "
            "random fractions; build the model without cosines, or use IQN"
        )

"""Telling whether one seed fixes all of an environment's episodes, as Gymnasium means it to."""

import copy
from typing import Any

from gymnasium.utils.env_checker import data_equivalence

from parl_dqn.env.first_look import innermost
from parl_dqn.env.layers import is_users_layer, layers_of
from parl_dqn.env.streams import Streams, global_streams_kept

_SEEDING = {"seed", "default_rng", "RandomState", "Random"}
_RESETS = 3


def needs_a_seed_each_time(env: Any) -> bool:
    """As one does whose `reset` calls `np.random.seed(seed)`, also when that is None.

    It is tried only where `reset` names something that seeds, since a reset may be slow.
    """
    env = innermost(env)
    codes = (getattr(type(x).reset, "__code__", None) for x in layers_of(env) if is_users_layer(x))
    if not any(code and _SEEDING & set(code.co_names) for code in codes):
        return False
    try:
        return not data_equivalence(_first_episodes(env), _first_episodes(env), exact=True)
    except Exception:  # training meets the error again, and tells
        return False


def _first_episodes(env: Any) -> tuple[Any, ...]:
    with global_streams_kept():
        env.reset(seed=0)
        starts = tuple(copy.deepcopy(env.reset()[0]) for _ in range(_RESETS))
        return starts, repr(Streams(env).snapshot())

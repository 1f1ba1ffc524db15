"""The parts that cannot work together, each with its reason."""

from parl_dqn._common.errors import InputError
from parl_dqn.agents.adapter import Adapter
from parl_dqn.algorithms import PQN
from parl_dqn.env.make import stack_size
from parl_dqn.memory.replay import ReplayMemory, require_own_storing
from parl_dqn.sources.env_source import EnvSource
from parl_dqn.sources.offline import OfflineSource
from parl_dqn.sources.source import Source
from parl_dqn.sources.vector import VectorSource


def require_combination(
    source: Source, adapter: Adapter, memory: ReplayMemory, has_dataset: bool
) -> None:
    recurrent, game, pqn = bool(adapter.state_size), source.is_game, isinstance(adapter.alg, PQN)
    actors = not isinstance(source, EnvSource | OfflineSource)
    for refused, reason in (
        (recurrent and pqn, "a model with a state needs sequence replay, and PQN has no replay"),
        (recurrent and actors, "actors send no sequences; give a recurrent model num_envs instead"),
        (recurrent and game, "in self-play one state would hold what both players have seen"),
        (has_dataset and pqn, "PQN learns from its own latest steps, so it takes no dataset"),
        (has_dataset and game, "a dataset does not say whose turn it is, so a game takes none"),
        (
            has_dataset and (source.statistics.of_observations or source.statistics.of_rewards),
            "a dataset does not pass through NormalizeObservation or NormalizeReward; use the "
            "settings normalize_obs and reward_scale",
        ),
        (game and stack_size(source.env), "a game takes no history: it would mix the two views"),
        (game and isinstance(source, VectorSource), "for several games at once, use num_envs"),
    ):
        if refused:
            raise InputError(reason)
    if game:
        adapter.require_turns()
    if recurrent or game:
        require_own_storing(memory, "whose turn it is" if game else "a model's state")

"""The learner that an algorithm names."""

from typing import Any

from parl_dqn._common.errors import InputError, one_of
from parl_dqn.agents.hindsight import HindsightLearner
from parl_dqn.agents.learner import Learner, ReplayLearner
from parl_dqn.agents.rollouts import RolloutLearner
from parl_dqn.agents.sequences import SequenceLearner
from parl_dqn.settings.algorithm_presets import learns_from

_LEARNERS = {"replay": ReplayLearner, "rollouts": RolloutLearner}


def learner_for(algorithm: Any, has_state: bool = False, hindsight: bool = False) -> type[Learner]:
    """For an algorithm or its class. A model with a state is replayed in sequences."""
    name = one_of("learns_from", learns_from(algorithm), _LEARNERS)
    if hindsight and name != "replay":
        raise InputError("hindsight changes the goals of replayed steps, and PQN replays none")
    if hindsight and has_state:
        raise InputError("hindsight changes goals, which a recurrent model's stored states rest on")
    if hindsight:
        return HindsightLearner
    return SequenceLearner if has_state and name == "replay" else _LEARNERS[name]

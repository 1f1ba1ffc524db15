"""The learner that an algorithm names."""

from typing import Any

from parl_dqn._common.errors import one_of
from parl_dqn.agents.learner import Learner, ReplayLearner
from parl_dqn.agents.rollouts import RolloutLearner
from parl_dqn.agents.sequences import SequenceLearner

_LEARNERS = {"replay": ReplayLearner, "rollouts": RolloutLearner}


def learner_for(algorithm: Any, has_state: bool = False) -> type[Learner]:
    """For an algorithm or its class. A model with a state is replayed in sequences."""
    name = one_of("learns_from", getattr(algorithm, "learns_from", "replay"), _LEARNERS)
    return SequenceLearner if has_state and name == "replay" else _LEARNERS[name]

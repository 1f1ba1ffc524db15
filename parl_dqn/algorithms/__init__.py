"""The learning rules, one a file."""

from parl_dqn.algorithms.batch import Batch
from parl_dqn.algorithms.double_dqn import DDQN, DoubleDQN
from parl_dqn.algorithms.dqn import DQN
from parl_dqn.algorithms.per_dqn import PERDQN

__all__ = ["DDQN", "DQN", "PERDQN", "Batch", "DoubleDQN"]

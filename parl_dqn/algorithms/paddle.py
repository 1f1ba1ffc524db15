"""PARL programs import from here too."""

from parl_dqn.algorithms.double_dqn import DDQN
from parl_dqn.algorithms.dqn import DQN

__all__ = ["DDQN", "DQN"]

"""The learning rules, one a file."""

from parl_dqn.algorithms.batch import Batch
from parl_dqn.algorithms.c51 import C51
from parl_dqn.algorithms.cql import CQL
from parl_dqn.algorithms.double_dqn import DDQN, DoubleDQN
from parl_dqn.algorithms.dqn import DQN
from parl_dqn.algorithms.iqn import IQN
from parl_dqn.algorithms.munchausen import MunchausenDQN
from parl_dqn.algorithms.ops import best_legal, pick
from parl_dqn.algorithms.per_dqn import PERDQN
from parl_dqn.algorithms.pqn import PQN
from parl_dqn.algorithms.qmix import QMIX
from parl_dqn.algorithms.qr_dqn import QRDQN
from parl_dqn.algorithms.vdn import VDN

__all__ = [
    "C51",
    "CQL",
    "DDQN",
    "DQN",
    "IQN",
    "PERDQN",
    "PQN",
    "QMIX",
    "QRDQN",
    "VDN",
    "Batch",
    "DoubleDQN",
    "MunchausenDQN",
    "best_legal",
    "pick",
]

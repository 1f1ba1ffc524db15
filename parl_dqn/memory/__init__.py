"""Replay memories. Nothing here imports Paddle."""

from parl_dqn.memory.frames import SharedFrames
from parl_dqn.memory.proportional import Proportional
from parl_dqn.memory.rank_based import RankBased
from parl_dqn.memory.replay import ReplayMemory
from parl_dqn.memory.sampler import Sampler, Uniform
from parl_dqn.memory.storage import Storage
from parl_dqn.memory.sum_tree import SumTree

__all__ = [
    "Proportional",
    "RankBased",
    "ReplayMemory",
    "Sampler",
    "SharedFrames",
    "Storage",
    "SumTree",
    "Uniform",
]

"""PARL's three base classes."""

from parl_dqn.core.agent import Agent
from parl_dqn.core.algorithm import Algorithm
from parl_dqn.core.model import Model

__all__ = ["Agent", "Algorithm", "Model"]

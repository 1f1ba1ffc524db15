"""The built-in networks."""

from parl_dqn.models.board import BoardCNN
from parl_dqn.models.candidates import Candidates
from parl_dqn.models.cnn import CNN
from parl_dqn.models.dueling import Dueling
from parl_dqn.models.mlp import MLP
from parl_dqn.models.noisy import NoisyLinear
from parl_dqn.models.recurrent import Recurrent

__all__ = ["CNN", "MLP", "BoardCNN", "Candidates", "Dueling", "NoisyLinear", "Recurrent"]

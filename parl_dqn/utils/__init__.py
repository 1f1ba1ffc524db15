"""The helpers that programs written for PARL import from `parl.utils`."""

from parl_dqn.utils import logger, scheduler, summary, tensorboard
from parl_dqn.utils import summary as visualdl
from parl_dqn.utils.replay_memory import ReplayMemory
from parl_dqn.utils.scheduler import LinearDecayScheduler, PiecewiseScheduler
from parl_dqn.utils.utils import check_model_method

__all__ = [
    "LinearDecayScheduler",
    "PiecewiseScheduler",
    "ReplayMemory",
    "check_model_method",
    "logger",
    "scheduler",
    "summary",
    "tensorboard",
    "visualdl",
]

"""Deep Q-learning on PaddlePaddle: Models feed Algorithms, and Agents drive them.

The names in `__all__` are the public interface. Each is imported on first use, so the command
line, the memory and the environments work without waiting for Paddle.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

if TYPE_CHECKING:
    from parl_dqn._common.errors import InputError
    from parl_dqn.agents.dqn_agent import DQNAgent
    from parl_dqn.agents.exploration import EpsilonGreedy, Exploration
    from parl_dqn.agents.history import History
    from parl_dqn.algorithms import (
        C51,
        CQL,
        DDQN,
        DQN,
        IQN,
        PERDQN,
        PQN,
        QMIX,
        QRDQN,
        VDN,
        Batch,
        DoubleDQN,
        MunchausenDQN,
        best_legal,
        pick,
    )
    from parl_dqn.algorithms.parl_adapter import as_parl_algorithm
    from parl_dqn.backends.explaining import explain
    from parl_dqn.compiler.cpu.threads import set_num_threads
    from parl_dqn.core import Agent, Algorithm, Model
    from parl_dqn.deploy.export import export_policy
    from parl_dqn.evaluation.result import Evaluation
    from parl_dqn.memory import (
        Proportional,
        RankBased,
        ReplayMemory,
        Sampler,
        SharedFrames,
        Storage,
        SumTree,
        Uniform,
    )
    from parl_dqn.models import CNN, MLP, BoardCNN, Candidates, Dueling, NoisyLinear, Recurrent
    from parl_dqn.runs.commands import resume, train
    from parl_dqn.runs.evaluating import evaluate
    from parl_dqn.runs.factory import load_agent, make_agent
    from parl_dqn.settings.schema import Settings
    from parl_dqn.studies.commands import plot, sweep, tune
    from parl_dqn.studies.report import Report, report

_HOMES = {
    "_common.errors": "InputError",
    "agents.dqn_agent": "DQNAgent",
    "evaluation.result": "Evaluation",
    "agents.exploration": "EpsilonGreedy Exploration",
    "agents.history": "History",
    "algorithms": "C51 CQL DDQN DQN IQN PERDQN PQN QMIX QRDQN VDN Batch DoubleDQN MunchausenDQN",
    "algorithms.ops": "best_legal pick",
    "algorithms.parl_adapter": "as_parl_algorithm",
    "backends.explaining": "explain",
    "core": "Agent Algorithm Model",
    "compiler.cpu.threads": "set_num_threads",
    "deploy.export": "export_policy",
    "memory": "Proportional RankBased ReplayMemory Sampler SharedFrames Storage SumTree Uniform",
    "models": "CNN MLP BoardCNN Candidates Dueling NoisyLinear Recurrent",
    "runs.commands": "resume train",
    "runs.evaluating": "evaluate",
    "runs.factory": "load_agent make_agent",
    "settings.schema": "Settings",
    "studies.commands": "plot sweep tune",
    "studies.report": "Report report",
}
_PARL_MODULES = ("algorithms", "env", "utils")  # for `import parl_dqn as parl`
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names.split()}
__all__ = sorted(_HOME_OF)


def __getattr__(name: str) -> Any:
    if name in _PARL_MODULES:
        return import_module(f"parl_dqn.{name}")
    if name not in _HOME_OF:
        raise AttributeError(f"module 'parl_dqn' has no attribute {name!r}")
    return getattr(import_module(f"parl_dqn.{_HOME_OF[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, *_PARL_MODULES, "__version__"]

"""The platform's limits, and whether a task keeps to them."""

from collections.abc import Collection
from pathlib import Path

from parl_dqn._common.errors import InputError
from parl_dqn.agents.dqn_agent import DQNAgent
from parl_dqn.datasets.reading import is_npz
from parl_dqn.env.games import pettingzoo_name
from parl_dqn.settings.schema import Settings

PYTHON = 3, 10  # the newest that its images have
MAX_MINUTES = 71 * 60  # of 72 hours; the last is for an evaluation under way and the checkpoint
_UPLOAD_BYTES, _UPLOAD_FILES, _OUTPUT_BYTES = 50 * 10**6, 10_000, 20 * 10**9
_COPIES_OF_WEIGHTS = 6  # online, target, two moments, best; and a file of weights
_BYTES_A_ROW = 200  # of metrics, with its line in the log
_BYTES_AN_EPISODE = 24


def require_installable(settings: Settings) -> None:
    """The releases that we need of these packages are for Python 3.11 and newer."""
    in_minari = settings.dataset is not None and not is_npz(Path(settings.dataset).expanduser())
    for needed, package, advice in (
        (pettingzoo_name(settings.env), "PettingZoo 1.28", "train this game elsewhere"),
        (in_minari, "Minari 0.5.4", "give the dataset as a .npz file"),
        (settings.actors, "Ray 2.61", "use --num-envs in place of --actors"),
    ):
        if needed:
            raise InputError(
                f"the task needs {package}, which cannot be installed on AI Studio's Python 3.10; "
                f"{advice}"
            )


def require_upload_fits(files: Collection[Path]) -> None:
    size = sum(file.stat().st_size for file in files)
    if size > _UPLOAD_BYTES or len(files) > _UPLOAD_FILES:
        raise InputError(
            f"the task has {size / 1e6:,.0f} MB in {len(files):,} files, but AI Studio takes "
            f"{_UPLOAD_BYTES / 1e6:.0f} MB in {_UPLOAD_FILES:,}; upload data as a data set instead"
        )


def require_output_fits(settings: Settings, agent: DQNAgent, ranks: int = 1) -> None:
    """`agent` is a light one, of those settings."""
    filled = min(settings.memory_size, settings.steps)
    if agent.memory.max_size != agent.settings.memory_size:  # a rollout, of one environment
        filled = agent.memory.max_size * settings.num_envs
    memory = agent.memory.nbytes * filled / agent.memory.max_size
    weights = sum(4 * int(parameter.size) for parameter in agent.alg.model.parameters())
    rows = settings.steps // min(settings.log_every, settings.eval_every or settings.steps)
    records = rows * _BYTES_A_ROW + settings.steps // 10 * _BYTES_AN_EPISODE  # if they are short
    # The old checkpoint stays until the new one is whole.
    size = 2 * ranks * (memory + _COPIES_OF_WEIGHTS * weights + records)
    if size > _OUTPUT_BYTES:
        raise InputError(
            f"the output of {ranks} rank{'s' * (ranks > 1)} would grow to {size / 1e9:,.1f} GB, "
            f"but AI Studio keeps {_OUTPUT_BYTES / 1e9:.0f} GB; lower memory_size"
        )

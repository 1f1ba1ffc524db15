"""The one builder."""

from collections.abc import Callable
from functools import partial
from typing import Any

from parl_dqn._common.errors import InputError
from parl_dqn.agents.compatibility import encoder_for
from parl_dqn.agents.dqn_agent import DQNAgent
from parl_dqn.agents.learners import learner_for
from parl_dqn.building.parts import (
    algorithm_class,
    build_algorithm,
    build_exploration,
    build_sampler,
    set_up_process,
)
from parl_dqn.building.sizes import require_batches_fit, require_sizes_fit
from parl_dqn.datasets.reading import Dataset, read_dataset
from parl_dqn.env.make import is_env_object
from parl_dqn.env.task import NoEnv, Task
from parl_dqn.settings.algorithm_presets import learns_from
from parl_dqn.settings.schema import Settings, names_with, recipe_of, values_of
from parl_dqn.settings.stored import at_hand


def build_agent(
    settings: Settings, remote_source: Callable[..., Any] | None = None, task: Task | None = None
) -> DQNAgent:
    """`remote_source` is for settings with actors, and makes the source that stands for them."""
    settings = at_hand(settings)
    if settings.offline and settings.dataset is None:
        raise InputError("offline needs a dataset to learn from")
    dataset = None if settings.dataset is None else read_dataset(settings.dataset)
    kind = algorithm_class(settings)
    learner_for(kind).require_usable(settings)
    if task is None:
        set_up_process(settings)
    owns_env = task is None and not is_env_object(settings.env)
    task = task or _task_for(settings, dataset)
    try:
        task.remote_source = remote_source and partial(remote_source, settings)
        require_sizes_fit(settings, task.observation_space)
        alg = build_algorithm(settings, task)
        require_batches_fit(settings, alg, encoder_for(alg.model, task.model_space))
        options = values_of(settings, *names_with("owner", "agent"))
        options["dataset"] = dataset
        if learns_from(kind) == "replay":
            options["sampler"] = build_sampler(settings, alg)
        else:
            options = {n: v for n, v in options.items() if n not in names_with("needs", "replay")}
        agent = DQNAgent(alg, task, exploration=build_exploration(settings), **options)
    except Exception:
        if owns_env:
            task.env.close()
        raise
    agent.settings = settings
    agent.training_loop.build = partial(build_agent, remote_source=remote_source)
    agent.training_loop.policy.warms_up_at_random = settings.init_from is None
    return agent


def _task_for(settings: Settings, dataset: Dataset | None) -> Task:
    if dataset is not None and settings.offline and settings.env is None:
        if settings.env_args or settings.wrappers or settings.history > 1:
            raise InputError(
                "env_args, wrappers and history are for an environment, and none is named"
            )
        return Task(NoEnv(*dataset.spaces()), bins=settings.action_bins)
    if is_env_object(settings.env) and not settings.offline:
        several = settings.num_envs not in (1, getattr(settings.env, "num_envs", 1))
        if settings.env_args or several or settings.actors:
            name = "actors" if settings.actors else "env_args and num_envs"
            raise InputError(f"{name} need an id, a class or a function, to make environments from")
    alone = settings.actors or settings.offline  # it then only shows the spaces
    return Task.made_by(recipe_of(settings), 1 if alone else settings.num_envs)

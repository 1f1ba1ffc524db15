"""From settings to a ready agent."""

import warnings
from functools import partial
from pathlib import Path
from typing import Any

from gymnasium.vector import VectorEnv

from parl_dqn._common.errors import InputError, import_extra
from parl_dqn._common.files import PathLike
from parl_dqn._common.shell import called_from
from parl_dqn.agents.compatibility import encoder_for, storage_for
from parl_dqn.agents.dqn_agent import DQNAgent, loop_of
from parl_dqn.agents.global_random import globals_untouched
from parl_dqn.agents.weights import missing_wrapper
from parl_dqn.algorithms import PQN
from parl_dqn.core.weights_file import read_weights
from parl_dqn.datasets.reading import Dataset, read_dataset
from parl_dqn.env.make import as_env, id_of, is_env_object, spaces_of
from parl_dqn.memory import ReplayMemory, Storage
from parl_dqn.runs.folder import RunFolder
from parl_dqn.settings.environments import copies_of_env, single_env, training_env
from parl_dqn.settings.parts import (
    build_algorithm,
    build_exploration,
    build_sampler,
    set_up_process,
)
from parl_dqn.settings.presets import resolve
from parl_dqn.settings.schema import Settings, validate, values_of
from parl_dqn.settings.sizes import require_batches_fit, require_sizes_fit
from parl_dqn.settings.stored import at_hand, with_stored_arguments
from parl_dqn.settings.unused import unused_settings
from parl_dqn.sources.offline import NoEnv

_LIGHT_MEMORY_SIZE = 10_000


def make_agent(env: Any, **settings: Any) -> DQNAgent:
    """A seeded agent, built from an environment's preset. `agent.settings` has every value.

    It also seeds the global streams of Paddle, NumPy and Python.

    Args:
        env: An id, a class, a function, "file.py:Class", or an environment.
        **settings: Any of `Settings`, on top of the preset.
    """
    alone = env is None and settings.get("offline")
    env = env if alone or isinstance(env, str) or callable(env) else as_env(env)
    resolved = resolve({**settings, "env": env})
    agent = build_agent(resolved)
    take_first_weights(agent)
    for line in unused_settings(resolved, agent, in_a_run=False):
        warnings.warn(line, stacklevel=2)
    if is_env_object(env):
        agent.settings = resolved.model_copy(update={"env": id_of(env)})
    return agent


def take_first_weights(agent: DQNAgent) -> None:
    """Those of `init_from`, if it is set."""
    if agent.settings.init_from is not None:
        try:
            _restore(agent, first_weights_file(agent.settings.init_from))
        except InputError as error:
            raise InputError(f"init_from: {error}") from None


def _restore(agent: DQNAgent, path: Path) -> None:
    if cause := missing_wrapper(loop_of(agent), read_weights(path)):
        raise InputError(f"{cause}; add it to wrappers")
    agent.restore(path)


def first_weights_file(init_from: str) -> Path:
    source = RunFolder(init_from)
    return source.weights_file("best") if source.path.is_dir() else source.path


@called_from("python")
def load_agent(run_dir: PathLike, weights: str = "best", **settings: Any) -> DQNAgent:
    """A run's policy, on the CPU and with a small, empty memory. To train on, use `resume`.

    Args:
        run_dir: The run's folder.
        weights: "best" or "last".
        **settings: They go on top of the run's own.
    """
    folder = RunFolder(run_dir)
    stored, path = folder.read_settings(), folder.weights_file(weights)
    agent = light_agent(stored, **with_stored_arguments(stored, settings))
    _restore(agent, path)
    return agent


def light_agent(settings: Settings, /, **changes: Any) -> DQNAgent:
    """One that any machine can build: on the CPU, with one environment and a small memory."""
    light = {"device": "cpu", "memory_size": min(settings.memory_size, _LIGHT_MEMORY_SIZE)}
    light["minibatches"] = min(settings.minibatches, settings.rollout_steps)
    alone = {"num_envs": 1, "actors": 0, "ray_address": None, "dataset": None, "offline": False}
    values = {**dict(settings), **light, **alone, **changes}
    if values["env"] is None and settings.dataset is not None:
        values["env"] = NoEnv(*read_dataset(settings.dataset).spaces())
    with globals_untouched():
        return build_agent(validate(values))


def build_agent(settings: Settings) -> DQNAgent:
    settings = at_hand(settings)
    if settings.actors:
        import_extra("ray", "ray")
    elif settings.ray_address is not None:
        raise InputError("ray_address is where actors run, so it needs actors; set their number")
    if settings.offline and settings.actors:
        raise InputError("offline, no environment is stepped, so actors would have nothing to do")
    if settings.offline and settings.dataset is None:
        raise InputError("offline needs a dataset to learn from")
    dataset = None if settings.dataset is None else read_dataset(settings.dataset)
    set_up_process(settings)
    env = _env_for(settings, dataset)
    require_sizes_fit(settings, spaces_of(env)[0])
    alg = build_algorithm(settings, env)
    encoder, source, least_window = encoder_for(alg.model, spaces_of(env)[0]), env, 0
    require_batches_fit(settings, alg, encoder)
    if settings.actors:
        if isinstance(alg, PQN):
            raise InputError("PQN learns from its own latest steps; give it num_envs, not actors")
        from parl_dqn.distributed.actor_source import SHARED_WINDOW, ActorSource

        source, least_window = ActorSource(settings, env, encoder), SHARED_WINDOW
    names = "warmup_steps", "seed", "clip_rewards", "terminal_on_life_loss", "reward_scale"
    options = values_of(settings, *names, "center_images", "sequence_length", "burn_in")
    options |= {"dataset": dataset, **values_of(settings, "offline", "pretrain_updates")}
    if not isinstance(alg, PQN):
        envs, image_parts = getattr(env, "num_envs", 1), settings.rules > 1
        options |= values_of(settings, "n_step", "batch_size", "learn_every", "updates_per_learn")
        storage = storage_for(env, encoder, settings.n_step, envs, least_window, image_parts)
        options["memory"] = ReplayMemory(
            (0 if settings.offline else settings.memory_size) + (dataset.steps if dataset else 0),
            encoder.shape,
            sampler=build_sampler(settings, alg),
            storage=Storage(encoder.one_hot_parts()) if dataset else storage,
            obs_dtype=encoder.dtype,
        )
    agent = DQNAgent(alg, source, exploration=build_exploration(settings), **options)
    agent.settings = settings
    unchosen = settings.preset == "default" and not {"preset", "n_step"} & settings.model_fields_set
    if unchosen and loop_of(agent).source.is_game:
        warnings.warn(
            "the defaults are for one player; for self-play, set preset to game", stacklevel=1
        )
    if isinstance(env, VectorEnv) and isinstance(settings.env, str):
        loop_of(agent).make_copies = partial(copies_of_env, settings)
    loop_of(agent).policy.warms_up_at_random = settings.init_from is None
    return agent


def _env_for(settings: Settings, dataset: Dataset | None) -> Any:
    if not (dataset and settings.offline):
        return training_env(settings)
    if settings.env is not None:
        return single_env(settings)
    if settings.env_args or settings.wrappers or settings.history > 1:
        raise InputError("env_args, wrappers and history are for an environment, and none is named")
    return NoEnv(*dataset.spaces())

"""From settings to a ready agent."""

from typing import Any

from parl_dqn._common.errors import InputError, import_extra
from parl_dqn._common.files import PathLike
from parl_dqn.agents.compatibility import encoder_for, storage_for
from parl_dqn.agents.dqn_agent import DQNAgent
from parl_dqn.agents.global_random import globals_untouched
from parl_dqn.env.make import as_env, is_atari, spaces_of, stack_size
from parl_dqn.memory import ReplayMemory
from parl_dqn.runs.folder import RunFolder
from parl_dqn.settings.environments import single_env, training_env, with_history
from parl_dqn.settings.parts import (
    build_algorithm,
    build_exploration,
    build_sampler,
    set_up_process,
)
from parl_dqn.settings.presets import resolve
from parl_dqn.settings.schema import Settings, validate, values_of

_LIGHT_MEMORY_SIZE = 10_000


def make_agent(env: Any, **settings: Any) -> DQNAgent:
    """A seeded agent for an id or an environment: the id's preset, then `settings`.

    It also seeds the global streams of Paddle, NumPy and Python. `agent.settings` is the result.
    """
    if isinstance(env, str):
        return build_agent(resolve({**settings, "env": env}))
    env, given = as_env(env), validate(settings)
    if given.env_args or given.num_envs not in (1, getattr(env, "num_envs", 1)):
        raise InputError("env_args and num_envs need an id, to make environments from")
    if given.actors:
        raise InputError(
            "actors need an id, to make environments from; give yours one with gymnasium.register"
        )
    env_id = getattr(getattr(env, "spec", None), "id", None)
    if env_id and is_atari(env_id) and not stack_size(env):
        raise InputError(f"pass the id {env_id!r}, not the bare game, to get it preprocessed")
    # The environment is taken as it is, so a preset's history does not apply.
    resolved = resolve({**settings, "env": env_id, "history": given.history})
    return build_agent(resolved, with_history(env, given.history))


def load_agent(run_dir: PathLike, weights: str = "best", **settings: Any) -> DQNAgent:
    """A run's "best" or "last" policy, on the CPU and with a small, empty memory.

    `settings` go on top of the run's own. To go on training, resume the run instead.
    """
    folder = RunFolder(run_dir)
    stored, path = folder.read_settings(), folder.weights_file(weights)
    agent = light_agent(stored, **settings)
    agent.restore(path)
    return agent


def light_agent(settings: Settings, /, **changes: Any) -> DQNAgent:
    """One that any machine can build: on the CPU, with one environment and a small memory."""
    light = {"device": "cpu", "memory_size": min(settings.memory_size, _LIGHT_MEMORY_SIZE)}
    alone = {"num_envs": 1, "actors": 0, "ray_address": None}
    with globals_untouched():
        return build_agent(validate({**dict(settings), **light, **alone, **changes}))


def build_agent(settings: Settings, env: Any = None) -> DQNAgent:
    if settings.actors:
        import_extra("ray", "ray")
    elif settings.ray_address is not None:
        raise InputError("ray_address is where actors run, so it needs actors, as in --actors 8")
    set_up_process(settings)
    if env is None:
        env = single_env(settings) if settings.actors else training_env(settings)
    alg = build_algorithm(settings, env)
    encoder, source, least_window = encoder_for(alg.model, spaces_of(env)[0]), env, 0
    if settings.actors:
        from parl_dqn.distributed.actor_source import SHARED_WINDOW, ActorSource

        source, least_window = ActorSource(settings, env, encoder), SHARED_WINDOW
    memory = ReplayMemory(
        settings.memory_size,
        encoder.shape,
        sampler=build_sampler(settings, alg),
        storage=storage_for(
            env, encoder, settings.n_step, getattr(env, "num_envs", 1), least_window
        ),
        obs_dtype=encoder.dtype,
    )
    names = "n_step", "batch_size", "warmup_steps", "learn_every", "updates_per_learn", "seed"
    options = values_of(settings, *names, "clip_rewards", "terminal_on_life_loss")
    rule = build_exploration(settings)
    agent = DQNAgent(alg, source, memory=memory, exploration=rule, **options)
    agent.settings = settings
    return agent

"""An agent from a user's settings, or from a run's folder."""

import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

from parl_dqn._common.errors import InputError, import_extra
from parl_dqn._common.files import PathLike
from parl_dqn._common.shell import called_from
from parl_dqn.agents.dqn_agent import DQNAgent
from parl_dqn.agents.global_random import globals_untouched
from parl_dqn.agents.weights import task_facts_in
from parl_dqn.building.agent import build_agent
from parl_dqn.building.unused import unused_settings
from parl_dqn.datasets.reading import read_dataset
from parl_dqn.env.games import pettingzoo_name
from parl_dqn.env.layers import single_env_in
from parl_dqn.env.make import as_env, id_of, is_env_object
from parl_dqn.env.space_facts import space_from
from parl_dqn.env.task import NoEnv
from parl_dqn.runs.folder import RunFolder
from parl_dqn.settings.presets import PresetFound, game_preset, resolve, with_preset
from parl_dqn.settings.schema import Settings, names_with, validate
from parl_dqn.settings.stored import storable, with_stored_arguments
from parl_dqn.state.weights_file import read_weights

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
    agent = with_preset(lambda given: agent_for(resolve(given)), {**settings, "env": env})
    resolved = agent.settings
    take_first_weights(agent)
    for line in unused_settings(resolved, agent, in_a_run=False):
        warnings.warn(line, stacklevel=2)
    if is_env_object(env):
        agent.settings = resolved.model_copy(update={"env": id_of(env)})
    return agent


def agent_for(settings: Settings) -> DQNAgent:
    """`build_agent`, with the actors that the settings ask for."""
    source = None
    if settings.actors:
        import_extra("ray", "ray")
        if settings.offline:
            raise InputError(
                "offline, no environment is stepped, so actors would have nothing to do"
            )
        from parl_dqn.distributed.actor_source import ActorSource

        source = ActorSource
    elif settings.ray_address is not None:
        raise InputError("ray_address is where actors run, so it needs actors; set their number")
    agent = build_agent(settings, source)
    unchosen = settings.preset == "default" and "preset" not in settings.model_fields_set
    if unchosen and settings.init_from is None and (preset := _preset_for(agent)):
        if not is_env_object(settings.env):
            agent.env.close()
        raise PresetFound(preset)
    return agent


def _preset_for(agent: DQNAgent) -> str | None:
    task, env = agent.training_loop.task, single_env_in(agent.env)
    if task.is_game:
        return game_preset(pettingzoo_name(env) or "")
    return "mpe" if task.agents and type(env.unwrapped).__module__.startswith("mpe2.") else None


def take_first_weights(agent: DQNAgent) -> None:
    """Those of `init_from`, if it is set."""
    if (source := agent.settings.init_from) is None:
        return
    try:
        agent.restore(first_weights_file(source))
    except InputError as error:
        raise InputError(f"init_from: {_other_network(agent.settings, source) or error}") from None


def _other_network(settings: Settings, run: str) -> str | None:
    """The chosen settings that the run's weights depend on, and had other values of."""
    if not RunFolder(run).settings.is_file():
        return None
    old, new = RunFolder(run).read_settings(), storable(settings)
    names = (n for n in names_with("inherited", "always") if n in settings.model_fields_set)
    pairs = ((n, getattr(old, n), getattr(new, n)) for n in names)
    others = " and ".join(f"{name} {a}, not {b}" for name, a, b in pairs if a != b)
    return others and f"the weights do not fit, as {run} was trained with {others}"


def first_weights_file(init_from: str) -> Path:
    source = RunFolder(init_from)
    return source.weights_file("best") if source.path.is_dir() else source.path


@called_from("python")
def load_agent(run_dir: PathLike, weights: str = "best", **settings: Any) -> DQNAgent:
    """A run's policy, on the CPU and with a small, empty memory. To train on, use `resume`.

    Args:
        run_dir: The run's folder.
        weights: "best" or "last".
        **settings: They go on top of the run's own, and `env_args` on top of its `env_args`.
    """
    folder = RunFolder(run_dir)
    stored, path = folder.read_settings(), folder.weights_file(weights)
    changes = with_stored_arguments(stored, settings)
    if settings.get("env", stored.env) == stored.env and settings.get("env_args"):
        changes["env_args"] = {**stored.env_args, **settings["env_args"]}
    if (settings.get("env") or stored.env) is None and (facts := task_facts_in(read_weights(path))):
        changes["env"] = NoEnv(space_from(facts["observations"]), space_from(facts["actions"]))
    agent = light_agent(stored, **changes)
    try:
        agent.restore(path)
    except InputError:
        if not is_env_object(settings.get("env")):
            agent.env.close()
        raise
    with suppress(InputError):
        agent.training_loop.longest_episode = folder.read_summary().get("longest_episode", 0)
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
        # Whether the preset was chosen stays known.
        chosen = values.keys() - ({"preset"} - settings.model_fields_set)
        return agent_for(Settings.model_construct(chosen, **dict(validate(values))))

"""Making an environment from what names it: an id, a class, a function, or a file's class."""

import inspect
import re
from collections.abc import Callable, Mapping
from functools import partial
from importlib import metadata
from pathlib import Path
from types import ModuleType
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator
from gymnasium.vector import VectorEnv

from parl_dqn._common.arguments import as_declared
from parl_dqn._common.errors import InputError, import_extra
from parl_dqn._common.importing import import_named, member_of
from parl_dqn._common.modules import is_users_module
from parl_dqn.env.games import pettingzoo_name
from parl_dqn.env.make import NO_LIMIT, as_env, is_env_object, make_env
from parl_dqn.env.working_folder import made_in_own_folder


def env_from(given: Any) -> Any:
    """From an environment, or from anything that names one."""
    names_one = isinstance(given, str) or (callable(given) and not is_env_object(given))
    return make_named(given, {}) if names_one else as_env(given)


def make_named(name: Any, env_args: Mapping[str, Any], **options: Any) -> gymnasium.Env:
    """`options` are ours, such as `render_mode`. A class or a function need not take them."""
    if pettingzoo_name(name):
        return _make_game(name, dict(env_args), options)
    found = name if callable(name) else _find(name)
    if callable(found):
        arguments = as_declared(gymnasium.make, as_declared(found, env_args))
        return made_in_own_folder(partial(_made_by, found, arguments, options))
    try:
        return made_in_own_folder(partial(make_env, found, env_args, **options))
    except InputError as error:
        if ":" in name or not isinstance(error.__cause__, gymnasium.error.UnregisteredEnv):
            raise
        raise InputError(f"{error} {_advice(name)}") from None


def _make_game(name: Any, arguments: dict[str, Any], options: Any) -> gymnasium.Env:
    """From `pettingzoo:classic/tictactoe-v3`, or from a module's function."""
    pettingzoo, limit = (
        import_extra("pettingzoo", "games"),
        arguments.pop("max_episode_steps", None),
    )
    make = name if callable(name) else _find(name)
    if not callable(make):
        make = partial(pettingzoo.make, "aec", make)
    arguments |= {key: options[key] for key in options.keys() & {"render_mode"}}
    try:
        game = make(**as_declared(make, arguments))
    except Exception as error:  # its registry has error classes of its own
        raise InputError(
            f"cannot make the game {name}: {' '.join(str(error).split()):.300}"
        ) from error
    return as_env(game) if limit in NO_LIMIT else gymnasium.wrappers.TimeLimit(as_env(game), limit)


def _find(name: str) -> Any:
    """A class or a function, or else an id."""
    place, _, last = name.rpartition(":")
    if not place and name.endswith(".py"):
        classes = _environments_in(import_named("env", name)) or ["MyEnv"]
        choices = " or ".join(f"{name}:{kind}" for kind in classes)
        raise InputError(f"env: name the class too, as in {choices}")
    if not place:
        return name
    module = import_named("env", place, last)
    # A module may register its class under the same name, with a time limit or arguments.
    owners = map(_owner, registered_as(last))
    is_id = any(not hasattr(module, last) or owner == _top(module.__name__) for owner in owners)
    if is_id or not last.isidentifier():
        return last
    return member_of("env", module, last)


def maker_of(name: str) -> Any:
    """The class or the function behind a name, or an id's with its arguments. Nothing is made."""
    if callable(found := _find(name)):
        return found
    spec = gymnasium.registry.get(found) or registered_as(found)[-1]
    maker: Any = spec.entry_point
    if isinstance(maker, str):
        maker = load_env_creator(maker) if is_users_module(maker.partition(":")[0]) else None
    return maker, spec.kwargs, spec.max_episode_steps


def registered_as(name: str) -> list[EnvSpec]:
    """Those that an id without a version could mean."""
    return [s for s in gymnasium.registry.values() if s.name == name and s.namespace is None]


def _owner(spec: EnvSpec) -> str:
    made_by = spec.entry_point
    return _top(made_by if isinstance(made_by, str) else getattr(made_by, "__module__", ""))


def _top(module: str) -> str:
    return re.split("[.:]", module)[0]


def is_shadowed(maker: Any) -> bool:
    """Whether `module:Name`, for that class or function, would be read as an id."""
    return _top(maker.__module__) in map(_owner, registered_as(maker.__qualname__))


def _environments_in(module: ModuleType) -> list[str]:
    classes = {n: v for n, v in vars(module).items() if isinstance(v, type) and hasattr(v, "step")}
    return [name for name, kind in classes.items() if kind.__module__ == module.__name__]


def _made_by(make: Callable[..., Any], arguments: dict[str, Any], options: Any) -> gymnasium.Env:
    name, signature = getattr(make, "__name__", type(make).__name__), inspect.signature(make)
    takes, mode = signature.parameters, options.get("render_mode")
    limit = None if "max_episode_steps" in takes else arguments.pop("max_episode_steps", None)
    if limit and inspect.isfunction(make) and any(p.kind is p.VAR_KEYWORD for p in takes.values()):
        arguments["max_episode_steps"] = limit  # it may call gymnasium.make, with a shorter limit
    if mode and "render_mode" in takes:
        arguments["render_mode"] = mode
    try:
        signature.bind(**arguments)
    except TypeError as error:
        raise InputError(f"cannot make the environment {name}: {error}; see env_args") from None
    env = as_env(make(**arguments))
    if isinstance(env, VectorEnv):
        raise InputError(f"{name} must give a single environment; num_envs makes several")
    if mode and env.render_mode is None:
        env.unwrapped.render_mode = mode
    return env if limit in NO_LIMIT else gymnasium.wrappers.TimeLimit(env, limit)


def _advice(env_id: str) -> str:
    """Packages register their ids when they are imported. Reading their source runs nothing."""
    for package in metadata.distributions():
        if any(need.startswith("gymnasium") for need in package.requires or ()):
            for file in package.files or ():
                if file.parts[1:] == ("__init__.py",) and _names(file.locate(), env_id):
                    return f"Name the package that registers it: {file.parts[0]}:{env_id}"
    return f"For another package's id, type package:{env_id}; for your own, file.py:Class"


def _names(file: Any, env_id: str) -> bool:
    text = Path(file).read_text(errors="replace") if Path(file).is_file() else ""
    return f'"{env_id}"' in text.replace("'", '"')

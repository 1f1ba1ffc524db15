"""What a run takes over from the run that `init_from` names."""

import warnings
from pathlib import Path
from typing import Any

from parl_dqn._common.errors import InputError
from parl_dqn.env.make import is_env_object
from parl_dqn.settings.algorithm_presets import OVERLAYS, learns_from
from parl_dqn.settings.file import read_settings
from parl_dqn.settings.layout import layers_in, left_to
from parl_dqn.settings.schema import Settings, names_with, validate
from parl_dqn.settings.stored import storable
from parl_dqn.state.weights_file import read_weights

_NETWORK, _NEVER = names_with("inherited", "always"), names_with("inherited", "never")


def inherited(own: Settings) -> dict[str, Any]:
    """All that describes the learning; with a new `preset` or any dataset, only the network."""
    source = Path(str(own.init_from)).expanduser()
    if own.init_from is None:
        return {}
    if source.is_file():
        return left_to(layers_in(read_weights(source)), own)
    if not (source / "settings.yaml").is_file():
        raise InputError(f"init_from: {source} is neither a run folder nor a file of weights")
    values = dict(validate(read_settings(source / "settings.yaml")))
    if own.env is not None and _name(storable(own).env) != _name(values["env"]):
        if dropped := ", ".join(values["env_args"].keys() - own.env_args.keys()):
            warnings.warn(
                f"init_from: this is another env, so it is not given {dropped}", stacklevel=1
            )
        values["env_args"] = values["eval_env_args"] = {}
    if is_env_object(own.env):  # it is taken as it is
        values.update(wrappers=(), history=1)
    if "algo" in own.model_fields_set and own.algo != values["algo"]:
        values["double"] = values["double"] or None  # off for the sake of the other algorithm
        if (learner := learns_from(own.algo)) in OVERLAYS and learner != learns_from(
            values["algo"]
        ):
            its_own = {*OVERLAYS[learner], *names_with("needs", learner)}
            values = {n: v for n, v in values.items() if n in _NETWORK or n not in its_own}
            if not values["layer_norm"]:
                warnings.warn(
                    "init_from: PQN may be unstable on a network without layer_norm", stacklevel=1
                )
    task = {name: values[name] for name in ("env", "env_args", "eval_env_args")}
    if own.dataset or values["dataset"]:  # which brings settings of its own, and CQL
        network = set(_NETWORK)
        if values["algo"] in (("auto", "dqn", "double", "per") if own.dataset else ("cql",)):
            network -= {"algo", "algo_args"}
        return task | {name: values[name] for name in network}
    if own.preset is not None:
        return task | {name: values[name] for name in _NETWORK}
    return {name: value for name, value in values.items() if name not in _NEVER}


def _name(env: str | None) -> str:
    """The same for `games/snake.py:Snake` and `games.snake:Snake`."""
    place, _, last = str(env).rpartition(":")
    return f"{Path(place).stem if place.endswith('.py') else place.rpartition('.')[2]}:{last}"

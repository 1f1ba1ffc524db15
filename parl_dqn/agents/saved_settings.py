"""A checkpoint brings its own gamma, lr and the like. They must not overrule a user's unseen."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from parl_dqn._common.errors import InputError
from parl_dqn._common.files import PathLike
from parl_dqn.models.values import USUAL_GAMMA
from parl_dqn.settings.algorithm_presets import learns_from
from parl_dqn.settings.schema import Settings, declared, names_with

_PLACES = {
    **{name: ("attributes", name) for name in names_with("owner", "agent")},
    **{name: ("algorithm", "attributes", name) for name in names_with("owner", "algorithm")},
    **{n: ("exploration", n.removeprefix("epsilon_")) for n in names_with("owner", "exploration")},
    "lr": ("algorithm", "parts", "lr schedule", "start"),
    "lr_end": ("algorithm", "parts", "lr schedule", "end"),
    "reward_scale": ("scales", "reward_scale"),
}
_WITHOUT_HORIZONS = {"gamma": USUAL_GAMMA, "n_step": 1}
_KEY = "built with"


def changed_since_built(settings: Any, state: dict[str, Any]) -> dict[str, Any]:
    """To add to the state: the first value of each setting that has another by now."""
    built = {name: old for name, old, now in _pairs(settings, state) if old != now}
    return {_KEY: built} if built else {}


def settings_after_loading(settings: Any, state: dict[str, Any], path: PathLike) -> Any:
    """`agent.settings` with the checkpoint's values. One that the user chose must be the same."""
    changes: dict[str, Any] = {}
    for name, own, saved in _pairs(settings, state):
        if (saved := state.get(_KEY, {}).get(name, saved)) != own:
            if name in settings.model_fields_set and name != "seed":  # the streams are saved
                raise InputError(
                    f"{path} was trained with {name} {saved}, not {own}; leave {name} out, or "
                    "take only the weights, with init_from or restore"
                )
            changes[name] = saved
    if not changes:
        return settings
    return type(settings).model_construct(settings.model_fields_set, **dict(settings) | changes)


def _pairs(settings: Any, state: dict[str, Any]) -> Iterator[tuple[str, Any, Any]]:
    """Each name with its value in the settings and in the state. None and "auto" take any."""
    if not isinstance(settings, Settings):
        return
    unmet = {"warmup": settings.dataset, "acting": settings.offline}  # the agent then has its own
    unmet["replay"] = learns_from(settings.algo) != "replay"
    for name, keys in _PLACES.items():
        if any(map(unmet.get, declared(name, "needs"))):
            continue
        with suppress(LookupError, TypeError):
            value: Any = state
            for key in keys:
                value = value[key]
            if (own := getattr(settings, name)) is None and not settings.horizons:
                own = _WITHOUT_HORIZONS.get(name)
            if isinstance(own, int | float) and (value is not None or "attributes" in keys):
                yield name, own, value

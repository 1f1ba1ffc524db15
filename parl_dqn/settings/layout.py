"""What a file says of the agent that wrote it, so that it opens after the defaults have changed."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from parl_dqn.migrations.layouts import layers_by_shapes, layout_by_contents
from parl_dqn.settings.schema import PARTS, Settings, validate
from parl_dqn.state.weights_file import table_in

KEY = "parl_dqn.layers"
_LAYERS = (
    *("model", "hidden", "convs", "dueling", "noisy", "layer_norm", "recurrent", "state_size"),
    *("boards", "image_parts", "horizons", "scale_values", "normalize_obs"),
)
_LEARNING = "algo", "loss", "optimizer", "adam_epsilon", "replay", "memory_size"


def layout_of(settings: Any, with_learning: bool = False) -> dict[str, Any]:
    """Never a user's class: opening a file must run no code."""
    if not isinstance(settings, Settings):
        return {}
    values = {name: getattr(settings, name) for name in _LAYERS + _LEARNING * with_learning}
    values = {n: v for n, v in values.items() if n not in PARTS or v in PARTS[n]}
    return json.loads(json.dumps(values))


def layers_in(weights: Mapping[str, Any]) -> dict[str, Any]:
    if KEY not in weights:
        return layers_by_shapes(weights)
    return {name: value for name, value in table_in(weights, KEY).items() if name in _LAYERS}


def layout_in(
    checkpoint: Mapping[str, Any], settings: Any
) -> tuple[dict[str, Any], dict[str, Any]]:
    """With its weights. Both are empty for a damaged one, which is refused when it is loaded."""
    with suppress(LookupError, TypeError, AttributeError, ValueError):
        layout = checkpoint.get("layout") or layout_by_contents(checkpoint, settings.preset)
        return dict(layout), dict(checkpoint["algorithm"]["models"]["model"])
    return {}, {}


def left_to(layout: Mapping[str, Any], settings: Settings) -> dict[str, Any]:
    """Those of its values that the user has not chosen."""
    theirs = layout_of(validate({n: layout[n] for n in _LAYERS + _LEARNING if n in layout}), True)
    left = {n: theirs[n] for n in layout if n in theirs and n not in settings.model_fields_set}
    return (
        left if settings.model in PARTS["model"] else {n: left[n] for n in left if n in _LEARNING}
    )

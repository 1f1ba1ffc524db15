"""Spaces as plain data, so that weights can say what they were trained on."""

from typing import Any

import numpy as np
from gymnasium import spaces

Facts = dict[str, Any]


def facts_of(space: Any, exact: bool = False) -> Facts:
    """Unless it is `exact`, only a Box's widest bounds: an observation's coding goes by those."""
    if isinstance(space, spaces.Dict):
        return {"kind": "Dict", "parts": {str(k): facts_of(x, exact) for k, x in space.items()}}
    if isinstance(space, spaces.Tuple):
        parts = {str(i): facts_of(part, exact) for i, part in enumerate(space)}
        return {"kind": "Tuple", "parts": parts}
    if isinstance(space, spaces.Box):
        bounds = [space.low.min().item(), space.high.max().item()]
        bounds = [space.low.tolist(), space.high.tolist()] if exact else bounds
        return {"kind": "Box", "shape": [*space.shape], "dtype": space.dtype.name, "bounds": bounds}
    if isinstance(space, spaces.MultiBinary):
        return {"kind": "MultiBinary", "shape": [*space.shape]}
    kind, sizes = ("Discrete", space.n) if hasattr(space, "n") else ("MultiDiscrete", space.nvec)
    return {
        "kind": kind,
        "sizes": np.array(sizes).tolist(),
        "start": np.array(space.start).tolist(),
    }


def space_from(facts: Facts) -> spaces.Space:
    if facts["kind"] in ("Dict", "Tuple"):
        parts = {key: space_from(part) for key, part in facts["parts"].items()}
        return spaces.Dict(parts) if facts["kind"] == "Dict" else spaces.Tuple(parts.values())
    if facts["kind"] == "Box":
        low, high = (np.array(x, facts["dtype"]) if np.ndim(x) else x + 0 for x in facts["bounds"])
        return spaces.Box(low, high, facts["shape"], np.dtype(facts["dtype"]).type)
    if facts["kind"] == "MultiBinary":
        return spaces.MultiBinary(facts["shape"])
    kind: Any = spaces.Discrete if facts["kind"] == "Discrete" else spaces.MultiDiscrete
    return kind(facts["sizes"], start=facts["start"])


def moved_parts(then: Facts, now: Facts, any_sizes: bool = False) -> str | None:
    """How the parts of a Dict or a Tuple differ, so that a network would mix them up."""
    if "parts" not in then or "parts" not in now:
        return None
    old, new = _leaves(then, ""), _leaves(now, "")
    if old.keys() != new.keys():
        return f"{', '.join(sorted(new))}, and not {', '.join(sorted(old))}"
    # Bounds alone may differ, as with env_args, unless the parts have only changed places.
    swapped = sorted(map(repr, old.values())) == sorted(map(repr, new.values()))
    for name, part in () if any_sizes else old.items():
        if any(part.get(k) != new[name].get(k) for k in (part if swapped else ("shape", "sizes"))):
            return f"another kind of {name}"
    return None


def moved_actions(then: Facts, now: Facts) -> str | None:
    """How they differ so that the same Q-values would mean other actions, or other agents'."""
    old, new = _leaves(then, ""), _leaves(now, "")
    if list(old) != list(new):
        names = (", ".join(name.removeprefix("obs") for name in side) for side in (new, old))
        return ", and not ".join(names)
    for before, part in zip(old.values(), new.values()):
        if part.get("bounds") != before.get("bounds"):
            return f"the bounds {part.get('bounds')}, and not {before.get('bounds')}"
    return None


def parts_by_action(observations: Facts, actions: Facts) -> set[str]:
    """The parts of a Dict that are tables with a row for each action."""
    shapes = {key: part.get("shape", []) for key, part in observations.get("parts", {}).items()}
    return {key for key, shape in shapes.items() if shape[:-1] == [actions.get("sizes")]}


def _leaves(facts: Facts, name: str) -> dict[str, Facts]:
    if "parts" not in facts:
        return {f"obs{name}": facts}
    parts = (_leaves(part, f"{name}[{key}]") for key, part in facts["parts"].items())
    return {name: leaf for leaves in parts for name, leaf in leaves.items()}

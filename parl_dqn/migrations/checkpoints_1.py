"""Checkpoints of version 1, in the form of version 2."""

from typing import Any

import numpy as np

State = dict[str, Any]

_STEPPING = {"PlainCollector": "one by one", "VectorCollector": "together"}
_SCHEDULE_KEYS = {"start", "end", "updates", "done"}


def from_version_1(state: State) -> State:
    agent = dict(state["agent"])
    kind, attributes, parts = agent["kind"], agent["attributes"], agent["algorithm"]["parts"]
    kind["way of stepping"] = _STEPPING[kind["way of stepping"]]
    kind["first action"] = attributes.pop("_first_action")
    del attributes["_action_count"]
    if set(parts.get("_learning_rate", ())) == _SCHEDULE_KEYS:  # not a user's part of that name
        parts["lr schedule"] = parts.pop("_learning_rate")
        if "_chance" in parts:
            parts["noise"] = parts.pop("_chance")

    # Both have an entry for each environment, and then one for `observe`.
    collector, windows, so_far = agent.pop("collector"), agent.pop("windows"), agent.pop("episodes")
    agent["source"] = {
        "rng": collector["rng"],
        "episodes": collector["lanes"],
        "recordings": [{**tape, "steps": len(tape["actions"])} for tape in collector["tapes"]],
        "queue": _columns([_raw_step(step, *so_far[step["lane"]]) for step in collector["ready"]]),
    }
    score, length = so_far[-1]
    agent["own_loop"] = {"obs": windows[-1]["next_obs"], "length": length, "score": score}
    waiting = [
        {"obs": obs, "action": action, "reward": float(total), "terminal": False}
        | {"next_obs": window["next_obs"], "next_mask": window["next_mask"]}
        for window in windows
        for obs, action, total in window["waiting"]
    ]
    agent["returns"] = {"counts": [len(w["waiting"]) for w in windows], "rows": _columns(waiting)}
    return {**state, "agent": agent}


def _raw_step(step: State, score: float, length: int) -> State:
    score, length = (0.0, 0) if step["first"] else (score, length)
    same = "obs", "action", "reward", "next_obs", "next_mask", "life_lost"
    return {name: step[name] for name in same} | {
        "terminal": step["terminated"],
        "steps": 1,
        "length": length + 1,
        "score": score + step["reward"],
        "ended": step["terminated"] or step["truncated"],
        "env": step["lane"],
    }


def _columns(rows: list[State]) -> State:
    columns = {name: [row[name] for row in rows] for name in (rows[0] if rows else ())}
    masks = columns.pop("next_mask", [])
    if given := [mask for mask in masks if mask is not None]:
        columns["next_mask"] = [np.ones_like(given[0]) if m is None else m for m in masks]
    return {name: np.array(values) for name, values in columns.items()}

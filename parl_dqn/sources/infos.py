"""Reading a vector environment's `infos`: a dict of arrays, or a list with a dict for each."""

from typing import Any

import numpy as np


def entries(infos: Any, key: str) -> tuple[Any, Any] | None:
    """An index of the environments that have that key, and their values. None if none has."""
    if isinstance(infos, dict):
        if key not in infos:
            return None
        values, given = infos[key], infos.get(f"_{key}")
        if isinstance(values, np.ndarray) and values.dtype != object:
            return (slice(None), values) if given is None else (given, values[given])
        if isinstance(values, dict):  # as a mask with a part for each part of the action
            values = [info_of(values, row) for row in range(len(infos[f"_{key}"]))]
        infos = [{key: v} if given is None or given[i] else {} for i, v in enumerate(values)]
    rows = [row for row, info in enumerate(infos) if info.get(key) is not None]
    return (rows, [infos[row][key] for row in rows]) if rows else None


def info_of(infos: Any, row: int) -> dict[str, Any]:
    """As that environment gave it."""
    if not isinstance(infos, dict):
        return infos[row]
    return {
        key: info_of(values, row) if isinstance(values, dict) else values[row]
        for key, values in infos.items()
        if not (str(key).startswith("_") and key[1:] in infos)
        if f"_{key}" not in infos or infos[f"_{key}"][row]
    }


def final_obs(infos: Any, row: int) -> Any:
    return infos["final_obs"][row] if isinstance(infos, dict) else infos[row]["final_obs"]


def final_infos(infos: Any) -> Any:
    if isinstance(infos, dict):
        return infos.get("final_info", infos)
    return [info.get("final_info", info) for info in infos]

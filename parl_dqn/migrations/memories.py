"""What `ReplayMemory.state_dict` gave in versions 1 and 2, in the form of version 3."""

from typing import Any

import numpy as np

State = dict[str, Any]


def upgrade_memory(state: State) -> State:
    """Their rewards were summed before they were stored, so only sequences get links."""
    if "version" not in state:
        state = _from_version_1(state)
    if state["version"] != 2:
        return state
    state = {"pinned": 0, "window": [1, 1.0], **state, "version": 3}
    columns = {**state.pop("rows"), **state.pop("extras")}
    columns["action"] = columns.pop("branch_actions", columns["action"])
    slots = np.arange(len(columns["action"]))
    distances = columns.pop("links", None)  # to the ids before and after; 0 for none
    columns["next"] = np.full(len(slots), -1, np.int32)
    if distances is not None:
        linked = np.where(distances, (slots[:, None] + distances) % state["kind"]["max_size"], -1)
        columns["previous"], columns["next"] = linked.astype(np.int32).T
    return {**state, "columns": columns, "storage": state["storage"] and _storage(state["storage"])}


def _storage(state: State) -> State:
    if "pairs" in state:
        edges = state.get("edges")
        return {"pairs": state["pairs"], "parts": None if edges is None else np.diff(edges)}
    return {"storages": [*map(_storage, state["parts"])]} if "parts" in state else state


def _from_version_1(state: State) -> State:
    """The masks were true where an action is illegal."""
    state = {**state, "version": 2}
    masks = state.pop("masks")
    return {**state, "extras": {} if masks is None else {"next_mask": ~masks}}

"""Checkpoints of version 2, in the form of version 3."""

from typing import Any

import numpy as np

from parl_dqn.migrations.checkpoints_1 import from_version_1
from parl_dqn.migrations.memories import upgrade_memory

State = dict[str, Any]

_OF_A_STEP = "obs", "action", "reward", "next_obs", "terminal", "env", "length", "score", "ended"
_OPTIONAL = "next_mask", "state", "opponent_next", "life_lost"
_OURS = "._dqn_", "memory._branches"  # attributes that were taken for a user's


def upgrade_checkpoint(state: State, version: int) -> State:
    state = from_version_1(state) if version == 1 else state
    if version >= 3:
        return state
    run = {"run": _run(state["run"])} if "run" in state else {}
    return {**state, **run, "agent": _agent(dict(state["agent"]))}


def upgrade_best_facts(facts: State, in_checkpoint: State) -> State:
    """A best.npz of release 0.1 has no step and no return, so the checkpoint's stand for them."""
    return {**in_checkpoint, **facts}


def _run(run: State) -> State:
    """Its best weights were scored on episodes of their own, and needed no confirmation."""
    validations = {"info": [], "steps": 0, "confirmed": run["best"]["return"]}
    run = {"eval_env": False, "broken off": False, **run, "metrics": {"own": [], **run["metrics"]}}
    return {**run, "validations": validations, "best is stale": True}


def _agent(agent: State) -> State:
    kind, memory = agent["kind"], upgrade_memory(agent["memory"])
    envs, gamma = kind["number of environments"], agent["algorithm"]["attributes"].get("gamma", 1.0)
    agent["attributes"] = {"hold_steps": 1, **agent["attributes"]}
    if "lr schedule" in agent["algorithm"]["parts"]:  # a DQN, whose None was not saved
        agent["algorithm"]["attributes"].setdefault("max_grad_norm", None)
    memory["window"] = [kind.pop("n_step"), gamma]
    blank = np.zeros(kind["observation shape"], memory["kind"]["obs_dtype"])
    # These have an entry for each environment, and then one for `observe`.
    last_ids = _last_ids(agent.get("scales", {}), memory, envs + 1)
    waiting = _waiting_steps(agent.pop("returns"), gamma)
    if agent["attributes"].get("clip_rewards"):  # they are clipped again, so 0 must be exactly 0
        for step in _joined(waiting):
            step["reward"] = step["reward"].round()
    source, own_loop = agent["source"] or {}, agent.pop("own_loop")
    if source:
        queued = source["queue"]
        agent["source"] = {
            "rng": source["rng"],
            "recordings": [*map(_recording, source["recordings"])],
            "fingerprints": source.get("fingerprints", []),
            "episodes": _episodes(source["episodes"], source.get("states"), blank),
            "queue": _queue(
                [*_joined(waiting[:envs]), *_rows(queued)], len(_rows(queued)), last_ids[:envs]
            ),
        }
    else:
        agent["source"] = {}
    observed = [{**row, "env": 0} for row in _joined(waiting[envs:])]
    agent["observed"] = {
        "episodes": _episodes([own_loop], own_loop.get("states"), blank),
        "queue": _queue(observed, 0, last_ids[envs:]),
    }
    if own := agent.get("own"):
        own["values"] = {k: v for k, v in own["values"].items() if not any(x in k for x in _OURS)}
    return {**agent, "memory": memory, "task": {}}


def _last_ids(scales: State, memory: State, lanes: int) -> np.ndarray:
    """Of sequences, or of PQN's rollout, whose steps are linked here."""
    last_ids, links = np.full(lanes, -1), memory["columns"]["next"]
    for lane, id, _ in scales.pop("ends", ()):
        last_ids[lane] = id
    if (places := scales.pop("places", None)) is not None:
        size = places.shape[1]
        for id in range(memory["first"], memory["end"]):
            lane, length = places[:, id % size]
            if length > 1 and last_ids[lane] >= 0:
                links[last_ids[lane] % size] = id % size
            last_ids[lane] = id
    return last_ids


def _waiting_steps(returns: State, gamma: float) -> list[list[State]]:
    """By lane, those that waited for more rewards, each with its own reward again."""
    rows, lanes = iter(_rows(returns["rows"])), []
    for lane, count in enumerate(returns["counts"]):
        summed = [next(rows) for _ in range(count)]
        lanes.append(
            [{**row, "env": lane, "length": 2, "score": 0.0, "ended": False} for row in summed]
        )
        for step, after in zip(lanes[-1], summed[1:]):
            if "opponent_next" in step:  # it told of the whole span
                step["opponent_next"] ^= after["opponent_next"]
            step["reward"] -= (-gamma if step.get("opponent_next") else gamma) * after["reward"]
            step["next_obs"] = after["obs"]
    return lanes


def _queue(rows: list[State], uncounted: int, last_ids: np.ndarray) -> State:
    """The waiting steps were counted, and are stored with the next ones."""
    names = [name for name in (*_OF_A_STEP, *_OPTIONAL) if any(name in row for row in rows)]
    columns = {}
    for name in names:
        like = next(row[name] for row in rows if name in row)
        absent = np.full_like(like, name == "next_mask")
        columns[name] = np.array([row.get(name, absent) for row in rows])
    return {"rows": columns, "counted": len(rows) - uncounted, "last ids": last_ids}


def _episodes(positions: list[State], states: Any, blank: np.ndarray) -> State:
    live = np.array([position["obs"] is not None for position in positions])
    return {
        "obs": np.array([blank if p["obs"] is None else p["obs"] for p in positions], blank.dtype),
        "states": np.zeros((len(positions), 0), np.float32) if states is None else states,
        "length": np.array([position["length"] for position in positions], np.int64) * live,
        "score": np.array([position["score"] for position in positions], float) * live,
        "live": live,
    }


def _recording(state: State) -> State:
    """A recording that had grown too long had lost its seed."""
    actions = None if state["seed"] is None and state["steps"] else state["actions"]
    return {"statistics": {}, **state, "actions": actions, "streams": None}


def _rows(columns: State) -> list[State]:
    return [dict(zip(columns, values)) for values in zip(*columns.values())]


def _joined(lanes: list[list[State]]) -> list[State]:
    return [row for lane in lanes for row in lane]

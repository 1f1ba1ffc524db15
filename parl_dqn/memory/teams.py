"""A window of a team's steps, as a sample for each agent: by transition, and then by agent."""

import numpy as np

from parl_dqn.memory.record import Rows

_OF_THE_TEAM = "team_state", "next_team_state"  # these keep a row for each transition


def by_agent(rows: Rows, mixed: bool) -> Rows:
    """Each agent has its own reward and its own end, unless their values are `mixed`.

    A transition's weight is shared among the agents that were present. Sequences fold likewise.
    """
    present, goes_on = rows["present"], rows["next_present"]
    count = present.shape[1]
    joined = [name for name in ("obs", "next_obs", "burn_in", "next_mask", "state") if name in rows]
    samples: Rows = {name: rows[name].reshape(len(rows[name]) * count, -1) for name in joined}
    samples |= {n: rows[n].repeat(count) for n in ("reward", "discount", "steps", "terminal")}
    shares = present * (count / present.sum(1, keepdims=True))
    samples["weight"] = (rows["weight"][:, None] * shares).astype(np.float32).ravel()
    samples["action"] = rows["action"].ravel()
    if "next_rows" in rows:
        samples["next_rows"] = (rows["next_rows"][:, None] * count + np.arange(count)).ravel()
    if "begun" in rows:
        samples["begun"] = rows["begun"].repeat(count, axis=1)
    if mixed:
        samples |= {"present": present.ravel(), "next_present": goes_on.ravel()}
        samples |= {name: rows[name] for name in _OF_THE_TEAM if name in rows}
    else:
        samples["reward"] = rows["agent_rewards"].ravel()
        samples["terminal"] |= ~goes_on.ravel()
        samples["discount"] *= goes_on.ravel()
    return samples


def mean_of_agents(values: np.ndarray, rows: Rows) -> np.ndarray:
    """From a number for each sample to one for each transition."""
    present = rows["present"]
    return (values.reshape(present.shape) * present).sum(1) / present.sum(1)


def observations_in(rows: Rows) -> np.ndarray:
    """As a model gets them: in a team, one for each agent that was present."""
    return rows["obs"][rows["present"]] if "present" in rows else rows["obs"]

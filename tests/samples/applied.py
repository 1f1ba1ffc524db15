"""Agents with candidates, goals, bins and a team.

python tests/samples/applied.py DIR writes their checkpoints, and what each does next, to a new DIR.
"""

import json
import sys
from pathlib import Path

import numpy as np

import parl_dqn

ROOT = Path(__file__).parents[2]
SMALL = {"hidden": (4, 4), "warmup_steps": 12, "batch_size": 4, "memory_size": 20, "n_step": 2}
SMALL |= {"epsilon_start": 0, "epsilon_end": 0, "algo": "double"}
TASKS = {
    "candidates": ("examples/job_shop/job_shop.py:JobShop", {"model": "candidates"}),
    "goals": ("examples/bit_flipping.py:BitFlipping", {"hindsight": True}),
    "bins": ("examples/greenhouse.py:Greenhouse", {"action_bins": 3}),
    "team": ("tests/toy_teams.py:Shifts", {"algo": "qmix", "algo_args": {"mixer_size": 2}}),
}


def build(name):
    env, settings = TASKS[name]
    return parl_dqn.make_agent(f"{ROOT}/{env}", **SMALL | settings)


def what_follows(agent):
    agent.fit(20, progress=False)
    weights = [x.numpy().sum(dtype=float) for x in agent.alg.trained_layers().parameters()]
    return np.append(weights, agent.history.returns).tolist()


if __name__ == "__main__":
    (folder := Path(sys.argv[1])).mkdir()
    facts = {}
    for name in TASKS:
        (agent := build(name)).fit(31, progress=False)
        agent.save_checkpoint(folder / f"{name}.npz")
        facts[name] = what_follows(agent)
    (folder / "facts.json").write_text(json.dumps(facts) + "\n")

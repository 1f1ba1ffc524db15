"""The newest n-step transitions of each sample, after it has gone on for a while without learning.

Release 0.1.0 summed them as they came, and wrote transitions.json with this script, in tests/:
python -m samples.transitions
"""

import json
from pathlib import Path

import numpy as np
from samples import agents, own_envs  # noqa: F401, which registers two ids

from parl_dqn import make_agent
from parl_dqn.settings.file import read_settings

HERE = Path(__file__).parent
CHECKPOINTS = [
    *(f"{v}/agents/{build.__name__}.npz" for v in ("v1", "v2") for build in agents.AGENTS),
    *(f"{v}/run/checkpoint.npz" for v in ("v1", "v2")),
    *(f"v1/own_envs/{name}/checkpoint.npz" for name in ("camera", "cell")),
    *(f"v2/own_envs/{n}/checkpoint.npz" for n in ("camera", "cell", "prices", "game", "dataset")),
]


def transitions_after(name, **settings):
    """By id. A checksum stands for each observation and mask."""
    path = HERE / name
    if path.name == "checkpoint.npz":
        agent = make_agent(**read_settings(path.with_name("settings.yaml")) | settings)
    else:
        agent = getattr(agents, path.stem)()
    agent.load_checkpoint(path)
    agent.learn_every = 10**9
    agents.go_on(agent, 3)
    sample = agent.memory.sample(5000)
    _, places = np.unique(sample.ids, return_index=True)
    columns = [
        x[places].reshape(len(places), -1) for x in (*sample[:6], sample.next_mask) if x is not None
    ]
    sums = [x @ np.linspace(1, 2, x.shape[1]) for x in columns]
    return np.column_stack(sums).round(5).tolist()


if __name__ == "__main__":
    facts = {name: transitions_after(name)[-3:] for name in CHECKPOINTS}
    (HERE / "transitions.json").write_text(json.dumps(facts) + "\n")

"""Sample runs on a user's own environments: python -m samples.own_envs VERSION DIR, in tests/.

Version 1 had no wrappers and no scales, and built other networks for both of its environments.
"""

import json
import shutil
import sys
from pathlib import Path

import gymnasium
import numpy as np
from toy_envs import Camera, Cell

from parl_dqn import load_agent
from parl_dqn.cli import main

for kind in (Camera, Cell):
    gymnasium.register(f"Sample{kind.__name__}-v0", kind, disable_env_checker=True)

SMALL = (
    "--steps 45 --hidden 2 --warmup-steps 12 --memory-size 6 --batch-size 4 --eval-episodes 1 "
    "--algo per --no-visualdl"
)
RUNS = {
    "1": {
        "camera": "samples.own_envs:SampleCamera-v0",
        "cell": "samples.own_envs:SampleCell-v0 --convs 1 3 2",
    },
    "2": {
        "camera": "toy_envs:Camera --convs 1 4 4 --normalize-obs",
        "cell": "toy_envs:Cell --convs 1 3 2 --log-info right",
        "prices": "toy_envs:Prices --env-args level=900 pay=500 --wrappers NormalizeObservation",
        "pqn": "toy_envs:Cell --convs 2 3 2 --algo pqn --num-envs 2 --rollout-steps 4 "
        "--minibatches 2 --lr-decay-steps 100",
        "recurrent": "harder_envs:Knobs --recurrent --state-size 2 --sequence-length 2 --burn-in 1 "
        "--learn-every 4",
        "game": "toy_games:Nim --eval-every 20",
        "dataset": "harder_envs:Knobs --dataset samples/v2/steps.npz --pretrain-updates 3",
    },
}


def q_values(run):
    agent = load_agent(run, "last")
    obs = agent.env.reset(seed=0)[0]
    if agent.settings.env.startswith(("harder_envs", "toy_games")):
        policy = agent.training_loop.policy.greedy
        return policy.q_values(policy.encoder(obs)[None])[0].tolist()
    if isinstance(obs, dict):
        obs = np.concatenate([obs["camera"].ravel(), np.eye(3)[obs["gear"]], obs["position"]])
    return agent.alg.predict(obs).numpy().tolist()


def facts_of(run):
    """It resumes the run."""
    before = q_values(run)
    assert main(["resume", str(run), "--steps", "70", "--seed-episodes"]) == 0
    return before + q_values(run)


if __name__ == "__main__":
    folder, facts = Path(sys.argv[2]), {}
    if (folder / "facts.json").exists():
        facts = json.loads((folder / "facts.json").read_text())
    for name, flags in RUNS[sys.argv[1]].items():
        if name in facts:  # a sample is never written again
            continue
        main(["train", *SMALL.split(), *flags.split(), "--out", str(folder / name)])
        for file in (".lock", "train.log", "best.npz"):
            (folder / name / file).unlink()
        facts[name] = facts_of(shutil.copytree(folder / name, folder / "longer"))
        shutil.rmtree(folder / "longer")
    (folder / "facts.json").write_text(json.dumps(facts, indent=2) + "\n")

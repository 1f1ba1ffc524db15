"""Plays an exported policy. It needs onnxruntime and gymnasium, not parl_dqn.

parl-dqn export runs/cartpole --format onnx --out deploy/cartpole.onnx
python examples/run_onnx_export.py deploy/cartpole.onnx CartPole-v1
"""

import argparse

import gymnasium
import numpy as np
import onnxruntime

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("file", help="the .onnx file")
parser.add_argument("env", nargs="?", default="CartPole-v1", help="one with Box observations")
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--episodes", type=int, default=1)
args = parser.parse_args()

session = onnxruntime.InferenceSession(args.file, providers=["CPUExecutionProvider"])
if wrappers := session.get_modelmeta().custom_metadata_map.get("wrappers"):
    parser.error(f"this policy takes observations after {wrappers}; wrap the environment likewise")
takes_mask = "mask" in [given.name for given in session.get_inputs()]

env = gymnasium.make(args.env)
dtype = np.uint8 if env.observation_space.dtype == np.uint8 else np.float32
score = 0.0
for episode in range(args.episodes):
    obs, info = env.reset(seed=args.seed + episode)
    ended = False
    while not ended:
        inputs = {"obs": np.array([obs], dtype)}  # a batch of one
        if takes_mask:
            inputs["mask"] = np.array([info["action_mask"]], bool)
        (actions,) = session.run(["action"], inputs)
        obs, reward, terminated, truncated, info = env.step(int(actions[0]))
        score += reward
        ended = terminated or truncated
print(f"return {score / args.episodes}")

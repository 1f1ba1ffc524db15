"""Plays one episode with an exported policy. It needs onnxruntime and gymnasium, not parl_dqn.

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
args = parser.parse_args()

session = onnxruntime.InferenceSession(args.file, providers=["CPUExecutionProvider"])

env = gymnasium.make(args.env)
dtype = np.uint8 if env.observation_space.dtype == np.uint8 else np.float32
obs, _ = env.reset(seed=args.seed)
score, ended = 0.0, False
while not ended:
    (actions,) = session.run(["action"], {"obs": np.array([obs], dtype)})  # a batch of one
    obs, reward, terminated, truncated, _ = env.step(int(actions[0]))
    score += reward
    ended = terminated or truncated
print(f"return {score}")

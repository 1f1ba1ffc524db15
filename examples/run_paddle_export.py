"""Plays one episode with an exported policy. It needs paddlepaddle and gymnasium, not parl_dqn.

parl-dqn export runs/cartpole --format paddle --out deploy/cartpole
python examples/run_paddle_export.py deploy/cartpole CartPole-v1
"""

import argparse
import json
import os

import gymnasium
import numpy as np
from paddle import inference

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("prefix", help="the exported files' path, without a suffix")
parser.add_argument("env", nargs="?", default="CartPole-v1", help="one with Box observations")
parser.add_argument("--seed", type=int, default=0)
args = parser.parse_args()

if os.path.exists(note := f"{args.prefix}-wrappers.json"):
    with open(note) as file:
        wrappers = " ".join(json.load(file)["wrappers"])
    parser.error(f"this policy takes observations after {wrappers}; wrap the environment likewise")

folder, name = os.path.split(os.path.abspath(args.prefix))
before = os.getcwd()
os.chdir(folder)  # on Windows, Paddle may fail to open a path with Chinese in it
graph = f"{name}.pdmodel"  # from Paddle 2
if not os.path.exists(graph):
    graph = f"{name}.json"
config = inference.Config(f"./{graph}", f"./{name}.pdiparams")
config.disable_glog_info()
predictor = inference.create_predictor(config)
os.chdir(before)

env = gymnasium.make(args.env)
dtype = np.uint8 if env.observation_space.dtype == np.uint8 else np.float32
obs, info = env.reset(seed=args.seed)
score, ended = 0.0, False
while not ended:
    predictor.get_input_handle("obs").copy_from_cpu(np.array([obs], dtype))  # a batch of one
    if "mask" in predictor.get_input_names():
        predictor.get_input_handle("mask").copy_from_cpu(np.array([info["action_mask"]], bool))
    predictor.run()
    actions = predictor.get_output_handle("action").copy_to_cpu()
    obs, reward, terminated, truncated, info = env.step(int(actions[0]))
    score += reward
    ended = terminated or truncated
print(f"return {score}")

"""The settings that a file goes with, where it does not name them as today's do."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

# A shape does not show a stride. These are all that a preset or a default has had.
_CONVS = (
    *(((32, 8, 4), (64, 4, 2), (64, 3, 1)), ((16, 4, 4), (32, 3, 2), (32, 4, 2))),
    *(((16, 4, 2), (32, 4, 2)), ((32, 4, 1), (32, 2, 1)), ((16, 3, 1),)),
)
_ALGORITHMS = {"DQN": "dqn", "DoubleDQN": "double", "PERDQN": "per"}
_SAMPLERS = {"Uniform": "uniform", "Proportional": "proportional", "RankBased": "rank"}
_WITH_MSE = {"CartPole", "Acrobot", "MountainCar", "FrozenLake", "Taxi", "flappy"}
_WITH_MSE |= {"game", "tictactoe", "connect"}
_OURS = re.compile(
    r"(network\.)?(head\.)?(trunk|head|advantage)\.\d+\.(branches\.\d\.layers\.\d+\.)?weight"
)


def layers_by_shapes(weights: Mapping[str, Any]) -> dict[str, Any]:
    """For a built-in network of release 0.1, or one that was built by hand. Else it is empty."""
    shapes = [np.shape(array) for name, array in weights.items() if _OURS.fullmatch(str(name))]
    names, sizes = " ".join(map(str, weights)), [shape[1] for shape in shapes if len(shape) == 2]
    if not sizes or any(part in names for part in (".model.", ".convs.", "value_output.")):
        return {}
    kernels = [(shape[0], shape[2]) for shape in shapes if len(shape) == 4]
    layers = {
        "model": "auto" if ".branches." in names else "cnn" if kernels else "mlp",
        "hidden": sizes[:-1],
        "convs": next((c for c in _CONVS if [conv[:2] for conv in c] == kernels), None),
        "dueling": "advantage." in names,
        "noisy": "weight_sigma" in names,
        "layer_norm": any(len(shape) == 1 for shape in shapes) or ".norm." in names,
        "recurrent": "from_state." in names,
        "normalize_obs": "obs_factor" in weights or ("obs_statistics" in names and "auto"),
    }
    return layers | {"boards": False, "horizons": [], "scale_values": False}


def layout_by_contents(agent: Mapping[str, Any], preset: str | None) -> dict[str, Any]:
    """For a checkpoint of release 0.1, or of an agent that was built by hand."""
    memory, algorithm = agent["memory"]["kind"], agent["algorithm"]
    layout = layers_by_shapes(algorithm["models"].get("model", {}))
    name = agent["kind"]["algorithm"]
    layout |= {"algo": _ALGORITHMS[name]} if name in _ALGORITHMS else {}
    if name != "PQN" and not agent["memory"]["pinned"]:
        mse = (preset or "").partition("-")[0] in _WITH_MSE
        layout |= {"memory_size": memory["max_size"], "loss": "mse" if mse else "huber"}
    if memory["sampler"] in _SAMPLERS:
        replay = _SAMPLERS[memory["sampler"]]
        usual = "proportional" if name == "PERDQN" else "uniform"
        layout["replay"] = "auto" if replay == usual and name in _ALGORITHMS else replay
    return layout

"""Students copy the targets of the notebooks and the docs, so those must obey masks."""

import json

import numpy as np
import paddle
import pytest
from parl_users.support import ROOT, blocks, run

IMPORTS = "import paddle\nfrom parl_dqn import *\n"


def taught(place):
    if place.endswith(".md"):
        pieces = blocks(place, "python")
    else:
        cells = json.loads((ROOT / "examples" / place).read_text(encoding="utf-8"))["cells"]
        pieces = ["".join(cell["source"]) for cell in cells]
    (code,) = (piece for piece in pieces if "def td_target" in piece)
    names = vars(run(IMPORTS + code.partition("\ncautious = ")[0], place))
    return names.get("CautiousDQN") or names["SoftDQN"]


@pytest.mark.parametrize(
    "place", ["cartpole_quickstart.ipynb", "cartpole_quickstart_cn.ipynb", "variants.md"]
)
def test_a_target_never_values_an_illegal_action(place):
    model, obs = paddle.nn.Linear(1, 2), np.zeros((1, 1))
    model.bias.set_value(np.float32([0, 100]))
    alg = taught(place)(model, backend="paddle")
    assert alg.learn(obs, [0], [0], obs, [False], next_mask=[[True, False]]).item() == 0

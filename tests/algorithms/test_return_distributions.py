"""A two-step MDP, whose returns are known.

The first step pays 0 or 4 at even odds. In the second, action 0 pays 0 or 4 likewise and action 1
pays 1. With gamma 0.5 and the best policy, the first state's return is 0, 2, 4 or 6.
"""

import numpy as np
import paddle
import pytest

from parl_dqn import C51, IQN, MLP, QRDQN

FIRST, SECOND = STATES = np.eye(2, dtype=np.float32)
# Every outcome of every action, as often as it happens.
ROWS = [(FIRST, action, reward, SECOND, False) for action in (0, 1) for reward in (0, 4)]
ROWS += [(SECOND, 0, reward, FIRST, True) for reward in (0, 4)] + [(SECOND, 1, 1, FIRST, True)] * 2

pytestmark = pytest.mark.slow


def trained(kind, updates, head, **options):
    paddle.seed(0)
    schedule = {"lr_end": 1e-4, "lr_decay_updates": updates, "sync_every": 25}
    alg = kind(MLP(2, 2, (32, 32), **head), 0.5, 0.01, **schedule, **options)
    batch = [np.array(column) for column in zip(*ROWS)]
    for _ in range(updates):
        alg.learn(*batch)
        alg.after_update()
    assert alg.predict(STATES).numpy() == pytest.approx(np.array([[3, 3], [2, 1]]), abs=0.15)
    return alg.model(paddle.to_tensor(STATES))


def test_c51_finds_the_chances():
    logits = trained(C51, 600, {"atoms": 7}, v_min=0, v_max=6)
    first, second = paddle.nn.functional.softmax(logits).numpy()
    assert first[0] == pytest.approx([0.25, 0, 0.25, 0, 0.25, 0, 0.25], abs=0.01)
    assert second[0] == pytest.approx([0.5, 0, 0, 0, 0.5, 0, 0], abs=0.01)
    assert second[1] == pytest.approx([0, 1, 0, 0, 0, 0, 0], abs=0.01)


@pytest.mark.parametrize(
    ("kind", "updates", "head"),
    [(QRDQN, 1000, {"atoms": 8}), (IQN, 3000, {"atoms": 8, "cosines": 32})],
)
def test_quantile_regression_finds_the_quantiles(kind, updates, head):
    first, second = trained(kind, updates, head, kappa=0).numpy()
    assert first[0] == pytest.approx([0, 0, 2, 2, 4, 4, 6, 6], abs=0.1)
    assert second[0] == pytest.approx([0, 0, 0, 0, 4, 4, 4, 4], abs=0.1)
    assert second[1] == pytest.approx([1] * 8, abs=0.1)

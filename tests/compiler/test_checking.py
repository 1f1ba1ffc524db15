"""A wrong plan is caught whatever its first input is, and the user is told."""

import logging
import time

import numpy as np
import paddle
import pytest
from algorithms.support import assert_close, on_both_backends, random_batch, small_mlp
from paddle import nn

from parl_dqn import DQN, Candidates
from parl_dqn._common.means import Means
from parl_dqn.compiler.graph import FUNCTIONS

DIFFERED = "its compiled result differed from Paddle's"


@pytest.fixture
def wrong_relu(monkeypatch, setbacks):
    """It is right at 0."""
    monkeypatch.setitem(FUNCTIONS, "nn.functional.relu", FUNCTIONS["tanh"])
    yield
    assert set(setbacks) == {DIFFERED}
    setbacks.clear()


def assert_acts_as_paddle(alg, obs):
    assert_close(
        alg.update_backend.forward(obs), alg.model(paddle.to_tensor(obs, "float32")).numpy()
    )


def test_pooling_is_right_after_an_empty_board():
    pool = nn.AvgPool2D(3, 2, "SAME", exclusive=False)
    alg = DQN(nn.Sequential(pool, nn.Flatten(), nn.Linear(9, 3)))
    for scale in (0, 1):
        assert_acts_as_paddle(alg, random_batch(1, (1, 6, 6))["obs"] * scale)


@pytest.mark.parametrize("dtype", [np.float32, np.uint8, np.int64, bool])
def test_an_empty_board_does_not_pass_a_wrong_plan(dtype, wrong_relu, caplog):
    alg = DQN(small_mlp())
    with caplog.at_level(logging.INFO, "parl_dqn"):
        for value in (0, 1, 1):
            assert_acts_as_paddle(alg, np.full((1, 4), value, dtype))
    assert [DIFFERED in message for message in caplog.messages] == [True]


def test_a_last_layer_of_zeros_does_not_pass_a_wrong_plan(wrong_relu):
    alg = DQN(small_mlp())
    for value in (0, 1):
        alg.model.head[-1].weight.set_value(np.full((8, 3), value, np.float32))
        assert_acts_as_paddle(alg, random_batch()["obs"])


class Timed(DQN):
    def td_target(self, batch):
        self.began = time.time()
        return super().td_target(batch)


@pytest.mark.parametrize("kind", [DQN, Timed])
def test_a_wrong_update_is_logged_and_the_backend_is_paddle(kind, wrong_relu, caplog):
    ours, theirs = on_both_backends(kind=kind)
    with caplog.at_level(logging.INFO, "parl_dqn"):
        for seed in range(5):
            assert_close(*(alg.learn(**random_batch(seed=seed)).item() for alg in (ours, theirs)))
            assert ours.backend == "paddle"
            assert caplog.messages.count(f"backend: paddle ({DIFFERED})") == 1


def test_a_batch_that_paddle_must_take_is_logged_and_the_next_is_compiled(caplog, setbacks):
    class Whole(DQN):
        def td_target(self, batch):
            return (batch.reward.astype("int64") + 1).astype("float32").tanh()

    alg, batch, ways = Whole(small_mlp()), random_batch(), []
    with caplog.at_level(logging.INFO, "parl_dqn"):
        for reward in (1.0, 1e9, 1e9, 1.0):
            alg.learn(**batch | {"reward": np.full(6, reward)})
            ways.append(alg.backend)
    assert ways == ["fused", "paddle", "paddle", "fused"]
    assert caplog.messages == [f"backend: paddle ({setbacks[0]})", "backend: fused"]
    setbacks.clear()


def test_the_check_leaves_no_trace():
    class Logging(DQN):
        def td_target(self, batch):
            self.log("reward", batch.reward)
            return super().td_target(batch)

    seen = []
    for alg in on_both_backends(kind=Logging):
        paddle.seed(0)
        np.random.seed(0)
        alg.log_into(means := Means())
        alg.learn(**(batch := random_batch()))
        np.testing.assert_equal(batch, random_batch())
        assert all(weight.grad is None for weight in alg.model.parameters())
        seen.append([*means["log:reward"], paddle.rand([1]).item(), np.random.random()])
    assert_close(*seen)


def test_a_model_that_takes_only_some_inputs_is_still_compiled():
    class Indexed(nn.Embedding):
        def forward(self, obs):
            return super().forward(obs[:, 0].astype("int64") - 100)

    alg = DQN(Indexed(2, 3))
    for _ in range(2):
        assert_acts_as_paddle(alg, np.float32([[101], [100]] * 20))
    (((_, plan),),) = alg.update_backend._forward._traces._kept.values()
    assert plan.trusted


def test_a_gradient_that_is_only_rounding_is_no_difference():
    """With dueling, that of the advantages' last bias is 0."""

    class InNumPy(DQN):
        def td_target(self, batch):
            return paddle.to_tensor(np.fmin(super().td_target(batch).numpy(), 9))

    paddle.seed(0)
    alg = InNumPy(Candidates((30, 2), 30, dueling=True))
    alg.learn(**random_batch(256, (60,), 30))
    assert alg.update_backend.describe().startswith("fused (networks only")


def test_a_class_can_ask_for_paddle():
    class Debugged(DQN):
        wanted_backend = "paddle"

    assert Debugged(small_mlp()).backend == "paddle"
    assert Debugged(small_mlp(), backend="fused").backend == "fused"

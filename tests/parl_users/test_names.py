"""What PARL programs reach for beyond the usual calls."""

import numpy as np
import paddle
import pytest

import parl_dqn
from parl_dqn import MLP
from parl_dqn.algorithms.paddle import DDQN, DQN
from parl_dqn.utils import ReplayMemory, summary


def filled(act_dim):
    memory = ReplayMemory(4, 2, act_dim)
    for i in range(3):
        memory.append([i, i], np.array([i], np.float32) if act_dim else i, -i, [i, 9], i == 2)
    return memory


def test_actions_come_back_as_a_column(tmp_path):
    memory, again = filled(1), ReplayMemory(4, 2, act_dim=1)
    memory.save(tmp_path / "rpm")
    again.load(tmp_path / "rpm")
    assert np.load(tmp_path / "rpm.npz")["action"].shape == (3, 1)
    for each in (memory, again):
        obs, action, *_ = each.sample_batch(5)
        np.testing.assert_array_equal(action, obs[:, :1])


def test_the_memorys_arrays():
    memory = filled(0)
    assert memory.obs.tolist() == [[0, 0], [1, 1], [2, 2], [0, 0]]
    assert memory.next_obs[2].tolist() == [2, 9] and memory.action.tolist() == [0, 1, 2, 0]
    assert memory.reward.tolist() == [0, -1, -2, 0] and memory.terminal.tolist()[1:3] == [0, 1]
    with pytest.raises(ValueError, match="read-only"):  # or else a write would be lost unseen
        memory.reward[0] = 5
    with pytest.raises(parl_dqn.InputError, match="reward cannot be replaced"):
        memory.reward = memory.reward / 10


def test_the_algorithms_attributes():
    assert (parl_dqn.DQN, parl_dqn.DoubleDQN) == (DQN, DDQN)
    alg = DQN(MLP(4, 2), 0.9, 0.25)
    assert alg.lr == 0.25 and alg.mse_loss(paddle.ones([2]), paddle.full([2], 4.0)).item() == 9
    with pytest.raises(parl_dqn.InputError, match="override td_loss"):  # it would go unused
        alg.mse_loss = paddle.nn.SmoothL1Loss()


def test_summary_takes_tensorboards_names(monkeypatch):
    calls = []
    writer = type("Writer", (), {"add_scalar": lambda _, *args: calls.append(args)})
    monkeypatch.setattr(summary, "_writer", writer)
    summary.add_scalar("a", 1, global_step=7)
    summary.add_scalar(tag="b", scalar_value=2, global_step=8)
    summary.add_scalar("c", value=3, step=9)
    assert calls == [("a", 1, 7), ("b", 2, 8), ("c", 3, 9)]

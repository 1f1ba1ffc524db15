"""What PARL programs reach for beyond the usual calls."""

import gymnasium
import numpy as np
import paddle
import pytest

import parl_dqn
from parl_dqn import MLP
from parl_dqn.algorithms.paddle import DDQN, DQN
from parl_dqn.env import CompatWrapper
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


def test_an_observation_may_come_as_a_batch_of_one():
    memory = ReplayMemory(4, 2, 0)
    memory.append(np.array([[1, 2]]), 0, 0.0, np.array([[3, 4]]), False)
    assert (memory.obs[0].tolist(), memory.next_obs[0].tolist()) == ([1, 2], [3, 4])
    with pytest.raises(parl_dqn.InputError, match=r"shape \(2, 1\)"):
        memory.append(np.ones((2, 1)), 0, 0.0, np.ones(2), False)


def test_wrap_deepmind_is_also_a_name_of_the_env_package():
    pytest.importorskip("ale_py")
    from parl_dqn.env import atari_wrappers, wrap_deepmind

    assert wrap_deepmind is atari_wrappers.wrap_deepmind


class Drawn:
    """An environment as gym 0.21 had them."""

    metadata = {"render.modes": ["human", "rgb_array"]}  # noqa: RUF012
    observation_space = action_space = gymnasium.spaces.Discrete(2)
    reset, step = lambda self: 0, lambda self, action: (0, 0.0, False, {})

    def render(self, mode="human", width=1):
        return mode, width


def test_an_old_environment_gets_the_mode_of_each_render():
    env = CompatWrapper(Drawn())
    assert (env.render(), env.render("rgb_array")) == (("human", 1), ("rgb_array", 1))
    assert env.render(mode="rgb_array", width=5) == ("rgb_array", 5)
    env.unwrapped.render_mode = "rgb_array"  # as `play` asks for it
    assert env.render() == ("rgb_array", 1) and "rgb_array" in env.metadata["render_modes"]


def test_a_gymnasium_environment_renders_in_the_mode_of_the_call():
    env = CompatWrapper(gymnasium.make("FrozenLake-v1"))
    env.reset()
    assert "HFFG" in env.render(mode="ansi") and env.render_mode is None
    with pytest.raises(parl_dqn.InputError, match="not as 'depth'"):
        env.render(mode="depth")

"""Discrete observations are stored as indices, and come back as the model saw them."""

import numpy as np
from agents.support import NEVER, fit, small_agent, stored
from gymnasium.spaces import Box, Discrete, MultiDiscrete, Tuple
from toy_envs import Samples

from parl_dqn import ReplayMemory

MIXED = Tuple([Discrete(4, start=2), Box(-9, 9, (2,)), MultiDiscrete([3, 5])])


def test_ten_thousand_steps_among_5000_states_take_80_kb():
    agent = small_agent(Samples(Discrete(5000)), memory=ReplayMemory(10_000), warmup_steps=NEVER)
    memory = fit(agent, 10_000).memory
    assert memory.state_dict()["storage"]["pairs"].nbytes == 80_000
    assert memory.nbytes == 80_000 + 17 * 10_000  # and action, reward, steps, terminal and link
    obs = memory.sample(99).obs
    assert obs.shape == (99, 5000) and (obs.sum(1) == 1).all() and obs.argmax(1).max() > 4000


def test_mixed_observations_come_back_as_from_a_plain_memory():
    packed, plain = (
        fit(small_agent(Samples(MIXED), memory=memory, n_step=2), 70).memory
        for memory in (ReplayMemory(50), ReplayMemory(50, 14))
    )
    assert packed.nbytes < plain.nbytes / 2
    np.testing.assert_equal(stored(packed), stored(plain))


def test_a_vector_that_is_not_one_hot_can_still_be_appended_and_resumed(tmp_path):
    agent, other = (small_agent(Samples(MIXED)) for _ in range(2))
    before, soft = stored(fit(agent, 30).memory), np.linspace(0, 1, 14, dtype=np.float32)
    agent.memory.append(soft, 0, 0.0, soft, False)
    agent.save_checkpoint(tmp_path / "saved")
    other.load_checkpoint(tmp_path / "saved")
    for memory in agent.memory, other.memory:
        np.testing.assert_equal(stored(memory).obs, [*before.obs, soft])

import gymnasium
import numpy as np
import pytest
from parl_users.support import example

import parl_dqn

# Steps to the goal from each open cell, counted on the map.
DISTANCE = {0: 6, 1: 5, 2: 4, 3: 5, 4: 5, 6: 3, 8: 4, 9: 3, 10: 2, 13: 2, 14: 1}

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("learner, tolerance", [("learn_table", 0.02), ("learn_network", 0.08)])
def test_table_and_network_both_find_the_discounted_distance(learner, tolerance, capsys):
    grid = example("q_table_to_network.py")
    q = getattr(grid, learner)(grid.make_world())
    expected = [0.9 ** (steps - 1) for steps in DISTANCE.values()]
    assert q[list(DISTANCE)].max(axis=1) == pytest.approx(expected, abs=tolerance)
    grid.show("Values", q)
    assert f"> {q[14, 2]:.2f}" in capsys.readouterr().out


def test_the_parl_style_program_learns_and_saves_its_policy(tmp_path):
    program = example("parl_style.py")
    assert program.main(steps=3000, seed=0, save=tmp_path / "weights") > 40  # untrained: 10 or so

    agent = parl_dqn.DQNAgent(parl_dqn.DQN(program.QNetwork(4, 2)), "CartPole-v1", seed=0)
    agent.restore(tmp_path / "weights")
    assert np.mean(agent.evaluate(gymnasium.make("CartPole-v1"), 5).returns) > 40

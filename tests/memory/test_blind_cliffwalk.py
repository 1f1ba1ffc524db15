import runpy
from pathlib import Path

import numpy as np
import pytest

example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "blind_cliffwalk.py"))

pytestmark = pytest.mark.slow


def test_the_task_is_the_papers():
    transitions = list(example["all_transitions"](10))
    assert len(transitions) == 2**11 - 2
    assert sum(reward for _, _, reward, _, _ in transitions) == 1
    q = np.zeros((10, 2))
    for state, action, reward, next_state, ended in sorted(transitions, reverse=True):
        q[state, action] = reward + 0.9 * (not ended) * q[next_state].max()
    np.testing.assert_allclose(q, example["true_values"](10, 0.9))


def test_both_prioritized_samplers_need_several_times_fewer_updates():
    updates = example["median_updates"](10, seeds=1)
    assert updates["uniform"] > 3 * updates["proportional"]
    assert updates["uniform"] > 3 * updates["rank-based"]

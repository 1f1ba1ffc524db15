import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from parl_dqn import InputError, SumTree


@given(st.data(), st.sampled_from([1, 2, 7, 8, 9, 64, 65, 600]))
def test_it_agrees_with_a_cumulative_sum(data, capacity):
    tree, leaves = SumTree(capacity), np.zeros(capacity)
    writes = st.lists(st.tuples(st.integers(0, capacity - 1), st.integers(0, 50)), min_size=1)
    for batch in data.draw(st.lists(writes, min_size=1, max_size=4)):
        tree.update(*zip(*batch))
        for slot, priority in batch:
            leaves[slot] = priority
        assert tree.total == leaves.sum()
        if tree.total:
            masses = np.arange(0, tree.total, 0.5)  # on every boundary and between
            expected = np.searchsorted(np.cumsum(leaves), masses, side="right")
            np.testing.assert_array_equal(tree.find(masses), expected)


def test_a_huge_priority_leaves_no_rounding_error_behind():
    tree = SumTree(2)
    tree.update([0, 1], [1, 1])
    tree.update([0], [1e17])
    tree.update([0], [1])
    assert tree.total == 2


def test_masses_at_and_past_the_ends_never_find_an_empty_leaf():
    tree = SumTree(100)
    tree.update(np.arange(20, 70), np.full(50, 0.1))
    assert tree.find([-1, 0, tree.total, 1e300]).tolist() == [20, 20, 69, 69]


@pytest.mark.parametrize(
    ("slots", "priorities"),
    [
        ([0, 5], [1, 1]),  # inside the padding of the last node
        ([0, -1], [1, 1]),
        ([0, 2**40], [1, 1]),
        ([0, 1.5], [1, 1]),
        ([0, 1], [1]),
        ([0, 1], [1, -1]),
        ([0, 1], [1, np.nan]),
        ([0, 1], [1, np.inf]),
    ],
)
def test_a_bad_update_changes_nothing(slots, priorities):
    tree = SumTree(5)
    tree.update([0], [3])
    with pytest.raises(InputError):
        tree.update(slots, priorities)
    assert tree.priorities.tolist() == [3, 0, 0, 0, 0]


def test_nothing_is_found_in_an_empty_tree_or_at_nan():
    tree = SumTree(5)
    with pytest.raises(InputError, match="empty"):
        tree.find([0])
    tree.update([0], [1])
    with pytest.raises(InputError, match="NaN"):
        tree.find([np.nan])

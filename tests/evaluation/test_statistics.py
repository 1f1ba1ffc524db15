import numpy as np
import pytest
from scipy import stats

from parl_dqn.evaluation.digits import estimate_text
from parl_dqn.evaluation.statistics import difference_of, mean_of

TRIES = 2000
# The spread of the seeds, of the instances, of a variant on an instance, and of one episode.
SPREADS = [(1, 0, 0, 1), (1, 4, 0, 1), (1, 8, 6, 2), (0, 1, 1, 1), (0, 0, 0, 1), (0.3, 1, 2, 3)]


def tables(rng, seeds, spreads, count):
    seed, instance, particular, noise = spreads
    shared = instance * rng.normal(size=30)
    return [
        seed * rng.normal(size=(seeds, 1))
        + shared
        + particular * rng.normal(size=30)
        + noise * rng.normal(size=(seeds, 30))
        for _ in range(count)
    ]


def holds_zero(estimate):
    return abs(estimate.value) <= estimate.margin()


@pytest.mark.parametrize("spreads", SPREADS)
@pytest.mark.parametrize("seeds", [2, 3, 5])
def test_intervals_hold_the_truth_and_equals_are_seldom_called_different(seeds, spreads):
    rng, held = np.random.default_rng(seeds), []
    for _ in range(TRIES):
        a, b, c = tables(rng, seeds, spreads, 3)
        held.append([*map(holds_zero, (mean_of(a), difference_of(a, b), difference_of(a, c[0])))])
    assert np.mean(held, axis=0)[:2].min() >= 0.93
    assert np.mean(held, axis=0)[2] >= 0.93 or spreads[0]  # one seed of c is no fixed rule


def test_a_real_difference_is_found_under_instances_that_differ_far_more():
    rng = np.random.default_rng(0)
    pairs = (tables(rng, 5, (1, 100, 0, 1), 2) for _ in range(200))
    assert np.mean([difference_of(a + 3, b).p_value < 0.05 for a, b in pairs]) > 0.9


def test_the_special_cases_are_scipys_tests():
    a, b = np.random.default_rng(1).normal(size=(2, 8)) * [[1], [3]]
    paired, welch = stats.ttest_rel(a, b), stats.ttest_ind(a[:3], b, equal_var=False)
    for ours, theirs in (
        (difference_of(a, b), paired),
        (difference_of(np.tile(a[:3, None], 4), np.tile(b[:, None], 4)), welch),
        (mean_of(a), stats.ttest_1samp(a, 0)),
    ):
        assert ours.p_value == pytest.approx(theirs.pvalue)
        assert ours.interval == pytest.approx(theirs.confidence_interval())


def test_the_p_value_agrees_with_the_interval():
    a, b = tables(np.random.default_rng(2), 3, (1, 1, 3, 1), 2)
    found = difference_of(a, b)
    assert difference_of(a - found.interval[0], b).p_value == pytest.approx(0.05)


def test_one_seed_or_one_episode_gives_no_interval_and_equal_scores_no_difference():
    assert mean_of([[1, 2, 3]]).interval is None and mean_of([1]).interval is None
    assert difference_of([[1, 2]], [0, 0]).p_value is None
    assert difference_of(np.ones((3, 4)), np.ones(4)).p_value == 1
    assert estimate_text(mean_of(np.full((3, 4), 500))) == "500.0 [500.0, 500.0]"
    assert estimate_text(mean_of([-3, -1, 0, 1])) == "-0.75 [-3.47, 1.97]"

import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from parl_dqn import InputError, Proportional, RankBased, ReplayMemory, Sampler, Uniform

PRIORITIZED = [Proportional, RankBased]


def filled(capacity, count, sampler):
    memory = ReplayMemory(capacity, 1, sampler=sampler, seed=0)
    for id in range(count):
        memory.append([id], 0, 0.0, [id + 1], False)
    return memory


def errors_as_priorities():
    return Proportional(alpha=1, beta=1, epsilon=0, max_error=None)


class NaiveProportional:
    def __init__(self, alpha):
        self.alpha, self.scores = alpha, {}

    def score(self, error):
        return (abs(error) + 0.01) ** self.alpha

    def line(self, capacity):
        ids = sorted(self.scores, key=lambda id: id % capacity)
        return ids, [self.scores[id] for id in ids]


class NaiveRanks(NaiveProportional):
    score = staticmethod(abs)

    def line(self, capacity):
        ids = sorted(self.scores, key=lambda id: (self.scores[id], id), reverse=True)
        return ids, [rank**-self.alpha for rank in range(1, len(ids) + 1)]


@pytest.mark.parametrize(
    ("kind", "naive_kind"), [(Proportional, NaiveProportional), (RankBased, NaiveRanks)]
)
@given(
    capacity=st.sampled_from([1, 3, 8, 9, 70]),
    alpha=st.sampled_from([0.0, 0.6, 1.0]),
    seed=st.integers(0, 1000),
)
def test_draws_and_weights_equal_a_naive_samplers(kind, naive_kind, capacity, alpha, seed):
    rng, twin_rng = np.random.default_rng(seed + 1), np.random.default_rng(seed)
    memory = ReplayMemory(capacity, 1, sampler=kind(alpha, 0.4, 0.05), seed=seed)
    naive, end = naive_kind(alpha), 0
    for batch in range(20):
        for _ in range(rng.integers(1, 12)):
            memory.append([end], 0, 0.0, [end + 1], False)
            naive.scores[end] = max(naive.scores.values(), default=1.0)
            naive.scores.pop(end - capacity, None)
            end += 1
        # Some ids are gone, some come twice, and some errors are tied or 0.
        ids, errors = rng.integers(max(0, end - 2 * capacity), end, 9), rng.normal(size=9).round(1)
        memory.update_priorities(ids, errors)
        naive.scores.update({i: naive.score(e) for i, e in zip(ids, errors) if i in naive.scores})

        sample, (ids, priorities) = memory.sample(7), naive.line(capacity)
        masses = (np.arange(7) + twin_rng.random(7)) / 7 * sum(priorities)
        places = np.searchsorted(np.cumsum(priorities), masses, side="right")
        weights = (np.take(priorities, places) / min(priorities)) ** -min(1, 0.4 + 0.05 * batch)
        assert sample.ids.tolist() == sample.obs[:, 0].tolist() == np.take(ids, places).tolist()
        np.testing.assert_allclose(sample.weight, weights, rtol=1e-5)


def test_weights_come_from_the_smallest_stored_priority_not_an_empty_slot():
    memory = filled(8, 3, errors_as_priorities())
    memory.update_priorities([0, 1, 2], [1, 2, 4])
    sample = memory.sample(70)
    assert dict(zip(sample.ids.tolist(), sample.weight.tolist())) == {0: 1, 1: 0.5, 2: 0.25}


@pytest.mark.parametrize("capacity", [1, 3, 5, 1000])
def test_frequencies_are_proportional_to_priority(capacity):
    memory, priorities = filled(capacity, capacity, errors_as_priorities()), np.arange(capacity) + 1
    memory.update_priorities(np.arange(capacity), priorities)
    counts = np.bincount(memory.sample(100_000).ids, minlength=capacity)
    np.testing.assert_allclose(counts, 100_000 * priorities / priorities.sum(), atol=2)


def test_uniform_draws_every_stored_transition_alike():
    sample = filled(5, 13, Uniform()).sample(20_000)
    ids, counts = np.unique(sample.ids, return_counts=True)
    assert ids.tolist() == [8, 9, 10, 11, 12]
    np.testing.assert_allclose(counts, 4000, rtol=0.06)
    assert (sample.weight == 1).all()


@pytest.mark.parametrize("kind", PRIORITIZED)
def test_an_error_of_zero_is_still_drawn(kind):
    memory = filled(4, 2, kind())
    memory.update_priorities([0, 1], [0, 1])
    assert 0 in memory.sample(100).ids


def test_an_id_given_twice_counts_once():
    memory = filled(4, 2, errors_as_priorities())
    memory.update_priorities([0, 0], [5, 3])
    assert memory.sampler.tree.total == 3 + 1


def test_an_id_that_is_not_stored_is_passed_over():
    memory = filled(2, 3, errors_as_priorities())
    memory.update_priorities([0, 3, -1, 2**62, -(2**63)], [9] * 5)
    assert memory.sampler.tree.priorities.tolist() == [1, 1]


def test_an_id_from_before_a_clear_is_passed_over():
    memory = filled(4, 1, errors_as_priorities())
    ids = memory.sample(1).ids
    memory.clear()
    memory.append([7], 0, 0.0, [8], False)
    memory.update_priorities(ids, [9])
    assert (len(memory), memory.sampler.tree.total, memory.sample(1).obs.item()) == (1, 1, 7)


@pytest.mark.parametrize("kind", PRIORITIZED)
@pytest.mark.parametrize(
    ("ids", "errors"),
    [([0, 1], [0.1, np.nan]), ([0, 1], [0.1, -np.inf]), ([0, 1], [0.1]), ([0.5], [0.1])],
)
def test_bad_errors_are_refused_before_any_priority_changes(kind, ids, errors):
    memory = filled(4, 4, kind())
    before = copy.deepcopy(memory.state_dict())
    with pytest.raises(InputError):
        memory.update_priorities(ids, errors)
    np.testing.assert_equal(memory.state_dict(), before)


@pytest.mark.parametrize("kind", PRIORITIZED)
def test_a_sampler_called_directly_does_not_read_past_its_errors(kind):
    with pytest.raises(InputError, match="3 ids but 1 errors"):
        filled(4, 4, kind()).sampler.update(np.arange(3), np.ones(1))


@pytest.mark.parametrize("id", [-1, 0, 6, 2**40])
def test_an_own_sampler_cannot_draw_what_is_not_stored(id):
    class Stubborn(Sampler):
        def draw(self, count, ids, rng):
            return [id] * count, [1] * count

    with pytest.raises(InputError, match="draw must return ids from 2 to 5"):
        filled(4, 6, Stubborn()).sample(2)


def test_a_sampler_serves_one_memory():
    with pytest.raises(InputError, match="another memory"):
        ReplayMemory(9, sampler=filled(4, 1, Proportional()).sampler)

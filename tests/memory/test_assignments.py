"""An attribute that is set on a memory in use takes effect, or is refused."""

import numpy as np
import pytest

from parl_dqn import InputError, Proportional, RankBased, ReplayMemory, SharedFrames


def filled(sampler=None, count=13):
    memory = ReplayMemory(8, sampler=sampler, seed=0)
    for step in range(count):
        memory.append([step], 0, 0.0, [step], False)
    return memory


def drawn(memory):
    ids = np.arange(5, 13)
    memory.update_priorities(ids[1:], ids[1:] / 20)
    return memory.sample(200)[6:8]


@pytest.mark.parametrize("kind", [Proportional, RankBased])
@pytest.mark.parametrize("alpha", [0, 1])
def test_a_new_alpha_also_holds_for_what_is_stored(kind, alpha):
    changed, built = filled(kind(alpha=0.5)), filled(kind(alpha=alpha))
    for memory in (changed, built):
        memory.update_priorities(np.arange(5, 13), np.arange(1, 9) / 20)
    changed.sampler.alpha = alpha
    np.testing.assert_allclose(changed.sample(200)[6:8], built.sample(200)[6:8], rtol=1e-6)


@pytest.mark.parametrize("kind", [Proportional, RankBased])
def test_a_new_sampler_knows_what_is_stored(kind):
    changed = filled()
    changed.sampler = kind()
    np.testing.assert_equal(drawn(changed), drawn(filled(kind())))
    with pytest.raises(InputError, match="serves another memory"):
        filled().sampler = changed.sampler


def test_the_layout_of_the_arrays_cannot_be_changed():
    with pytest.raises(InputError, match="max_size cannot be changed"):
        filled().max_size = 100
    ReplayMemory(8, (4, 8, 8), obs_dtype=np.uint8, storage=(frames := SharedFrames(4)))
    with pytest.raises(InputError, match="history cannot be changed"):
        frames.history = 2

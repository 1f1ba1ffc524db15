import numpy as np
import pytest

from parl_dqn import InputError
from parl_dqn.utils import ReplayMemory


def filled(size, count):
    memory = ReplayMemory(size, 2, 0)
    for step in range(count):
        add(memory, step)
    return memory


def add(memory, step):
    memory.append(np.full(2, step), np.int64(step % 3), step, np.full(2, step + 1), step % 2)


def steps_in(memory):
    """By position in the ring, having checked that each row's five parts belong together."""
    obs, action, step, next_obs, terminal = memory.sample_batch_by_index(np.arange(memory.size()))
    np.testing.assert_equal(
        [obs[:, 0], action, next_obs[:, 1], terminal], [step, step % 3, step + 1, step % 2]
    )
    return step.tolist()


def test_positions_are_those_of_a_ring():
    assert steps_in(filled(4, 6)) == [4, 5, 2, 3]


def test_numpys_seed_fixes_a_batch_which_has_parls_dtypes():
    np.random.seed(3)
    expected = np.random.randint(5, size=8)
    np.random.seed(3)
    batch = filled(9, 5).sample_batch(8)
    assert batch[2].tolist() == expected.tolist()
    assert [part.dtype.name for part in batch] == ["float32", "int32", "float32", "float32", "bool"]


@pytest.mark.parametrize("index", [[3], [-1], [0.5], [[0]]])
def test_a_position_that_holds_nothing_is_refused(index):
    with pytest.raises(InputError, match="batch_idx"):
        filled(4, 3).sample_batch_by_index(index)


@pytest.mark.parametrize(
    "count, size, loaded, after_one_more",
    [
        (0, 4, [], [9]),
        (3, 4, [0, 1, 2], [0, 1, 2, 9]),
        (6, 4, [4, 5, 2, 3], [4, 5, 9, 3]),
        (6, 3, [3, 4, 5], [9, 4, 5]),
        (6, 8, [2, 3, 4, 5], [2, 3, 4, 5, 9]),
    ],
)
def test_a_loaded_memory_keeps_the_newest_and_next_drops_the_oldest(
    tmp_path, count, size, loaded, after_one_more
):
    filled(4, count).save(tmp_path / "memory")
    memory = filled(size, 2)
    memory.load(tmp_path / "memory.npz")
    assert steps_in(memory) == loaded
    add(memory, 9)
    assert steps_in(memory) == after_one_more


def test_images_come_back_as_uint8(tmp_path):
    image = np.arange(12, dtype=np.uint8).reshape(1, 3, 4)
    saved, loaded = ReplayMemory(2, (1, 3, 4), 0), ReplayMemory(2, (1, 3, 4), 0)
    saved.append(image, 0, 0, image, False)
    saved.save(tmp_path / "memory")
    loaded.load(tmp_path / "memory")
    np.testing.assert_array_equal(loaded.sample_batch(1)[0][0], image, strict=True)


@pytest.mark.parametrize(
    "change, cause",
    [
        ({"obs": np.zeros((3, 5))}, "shape"),
        ({"reward": np.array([0, np.nan, 0])}, "NaN"),
        ({"action": np.full(3, 0.5)}, "discrete"),
        ({"other": np.array([7, 0])}, "7 transitions"),
        ({"terminal": np.array([{}, {}, {}])}, "pickle"),
        ({"parl_dqn_version": 2}, "upgrade"),
    ],
)
def test_a_bad_file_changes_nothing(tmp_path, change, cause):
    path, memory = tmp_path / "memory.npz", filled(4, 6)
    filled(4, 3).save(path)
    with np.load(path) as file:
        arrays = {**file, **change}
    np.savez(path, **arrays)
    with pytest.raises(InputError, match=cause):
        memory.load(path)
    assert steps_in(memory) == [4, 5, 2, 3]


def test_a_missing_or_cut_file_is_named(tmp_path):
    filled(4, 3).save(tmp_path / "cut")
    (tmp_path / "cut.npz").write_bytes((tmp_path / "cut.npz").read_bytes()[:300])
    for name in ("missing.npz", "cut.npz"):
        with pytest.raises(InputError, match=name):
            filled(4, 0).load(tmp_path / name)


def test_n_step_returns_are_not_saved_as_one_step_rewards(tmp_path):
    memory = filled(4, 0)
    memory.append([0, 0], 0, 1.0, [1, 1], False, steps=3)
    with pytest.raises(InputError, match="n-step"):
        memory.save(tmp_path / "memory")

import json
import zipfile

import numpy as np
import pytest

from parl_dqn._common.errors import InputError
from parl_dqn.state.archive import VERSIONS, read_archive, write_archive


@pytest.fixture
def path(tmp_path):
    return tmp_path / "file"


def test_nested_state_comes_back_exactly(path):
    arrays = [np.arange(6, dtype=np.uint8).reshape(2, 3).T, np.zeros((0, 4)), np.array(True)]
    state = {"arrays": arrays, "more": {"big": 2**100, "x": np.float32(0.1), "名": None}}
    write_archive(path, "checkpoint", state)
    found = read_archive(path, "checkpoint")
    np.testing.assert_equal(found, state)
    assert [array.dtype for array in found["arrays"]] == [array.dtype for array in arrays]


def test_it_is_a_zip_of_json_and_npy(path):
    write_archive(path, "weights", {"w": np.arange(3)})
    with zipfile.ZipFile(path) as archive:
        manifest = json.loads(archive.read("manifest.json"))
        assert (manifest["format"], manifest["version"]) == ("parl_dqn weights", 1)
        assert np.load(archive.open(manifest["state"]["w"]["$array"])).tolist() == [0, 1, 2]


def test_a_large_array_is_mapped_read_only(path):
    large = np.arange(2**22, dtype=np.int32).reshape(-1, 8)
    write_archive(path, "checkpoint", {"small": np.ones(3), "large": large})
    found = read_archive(path, "checkpoint")["large"]
    assert isinstance(found, np.memmap) and not found.flags.writeable
    assert np.array_equal(found, large)


def test_no_flipped_bit_gives_other_values(path):
    state = {"w": np.arange(4.0), "step": 12}
    write_archive(path, "weights", state)
    whole, refused = path.read_bytes(), 0
    for index in range(len(whole)):
        path.write_bytes(whole[:index] + bytes([whole[index] ^ 1]) + whole[index + 1 :])
        try:
            np.testing.assert_equal(read_archive(path, "weights"), state)
        except InputError:
            refused += 1
    assert refused > len(whole) / 2


def test_another_kind_or_a_newer_version_is_refused(path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(VERSIONS, "weights", 99)
        write_archive(path, "weights", {})
    with pytest.raises(InputError, match="not a checkpoint file"):
        read_archive(path, "checkpoint")
    with pytest.raises(InputError, match=r"version 99.*upgrade"):
        read_archive(path, "weights")


def test_a_failed_write_keeps_the_old_file(path):
    write_archive(path, "weights", {"step": 1})
    with pytest.raises(InputError, match="set cannot be stored"):
        write_archive(path, "weights", {"w": np.ones(3), "bad": {1}})
    assert read_archive(path, "weights") == {"step": 1}
    assert list(path.parent.iterdir()) == [path]

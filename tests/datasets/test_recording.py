"""Where `record` writes, and what it leaves out."""

import json

import gymnasium
import pytest
from gymnasium.envs.classic_control import CartPoleEnv
from run_support import contents

from parl_dqn import InputError, make_agent
from parl_dqn.datasets.reading import read_dataset
from parl_dqn.runs.recording import record


class Service(CartPoleEnv):
    def __init__(self, **arguments):
        super().__init__()


class Login(gymnasium.Wrapper, gymnasium.utils.RecordConstructorArgs):
    def __init__(self, env, password):
        gymnasium.utils.RecordConstructorArgs.__init__(self, password=password)
        super().__init__(env)


gymnasium.register("RecordedService-v0", f"{__name__}:Service")


def test_an_empty_folder_that_exists_takes_the_dataset(tmp_path, monkeypatch):
    pytest.importorskip("minari")
    (out := tmp_path / "记录 一").mkdir()
    monkeypatch.chdir(out)
    result = record(make_agent("CartPole-v1"), ".", 2)
    assert read_dataset(out).steps == sum(result.lengths)
    assert [*tmp_path.iterdir()] == [out]


def test_nothing_of_the_users_is_in_a_datasets_place(tmp_path):
    (tmp_path / "file.npz").write_text("mine")
    (tmp_path / "folder.npz").mkdir()
    before = contents(tmp_path)
    for out in (tmp_path, tmp_path / "file.npz", tmp_path / "folder.npz"):
        with pytest.raises(InputError, match="would be overwritten"):
            record(make_agent("CartPole-v1"), out, 1)
    assert contents(tmp_path) == before


def test_minaris_metadata_keeps_the_arguments_but_for_secrets(tmp_path):
    pytest.importorskip("minari")
    arguments, wrappers = {"api_key": "key1", "size": 3}, [{Login: {"password": "key2"}}]
    record(make_agent("RecordedService-v0", env_args=arguments, wrappers=wrappers), tmp_path, 1)
    spec = json.loads((tmp_path / "data/metadata.json").read_text())["env_spec"]
    assert json.loads(spec)["kwargs"]["size"] == 3 and "Login" in spec
    assert "key1" not in spec and "key2" not in spec


def test_a_secret_that_is_passed_on_under_another_name_is_not_recorded(tmp_path):
    pytest.importorskip("minari")

    def connect(api_key):
        return gymnasium.make("RecordedService-v0", address=f"prices?key={api_key}")

    record(make_agent(connect, env_args={"api_key": "hunter2"}), tmp_path, 1)
    assert not any(b"hunter2" in data for data in contents(tmp_path).values())

"""Every way to name an environment, and to wrap it."""

import json
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from run_support import cli, rows, summary
from toy_envs import Counter, Prices, Samples

from parl_dqn import InputError, Settings, make_agent
from parl_dqn.env.spaces import ObservationEncoder
from parl_dqn.settings.presets import resolve
from parl_dqn.settings.stored import storable

SNAKE = Path(__file__).parents[2] / "examples/snake.py"
TINY = "--steps 60 --warmup-steps 20 --hidden 8 --eval-episodes 1 --no-visualdl".split()  # noqa: SIM905
GAME = """
from neighbour_{0} import LENGTH
from toy_envs import Counter

class Game(Counter):
    def __init__(self, start=0):
        super().__init__(LENGTH, start)

def make():
    return Game()
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = set(sys.modules)
    yield tmp_path
    for name in set(sys.modules) - before:
        if str(tmp_path) in str(getattr(sys.modules[name], "__spec__", "")):
            del sys.modules[name]


def write_game(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(GAME.format("a"))
    path.with_name("neighbour_a.py").write_text("LENGTH = 4")


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("my_game.py", "my_game:Game"),
        ("my_game.py", "my_game:make"),
        ("my_game.py", "./my_game.py:Game"),
        ("games/my_game.py", "games/my_game.py:Game"),
        ("my games/game-2.py", "{}/my games/game-2.py:make"),
        ("json.py", "json.py:Game"),
    ],
)
def test_a_class_or_a_function_trains_with_no_registration(folder, file, name):
    write_game(folder / file)
    assert cli("train", name.format(folder), *TINY, "--num-envs", 2, "--out", "run") == 0
    assert cli("resume", "run", "--steps", 80) == 0
    assert summary(folder / "run")["eval_mean"] == 4 and json.dumps(1)


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("my_game.py", "as in my_game.py:Game"),
        ("my_game.py:Gane", "has no class Gane"),
        ("other.py:Game", "there is no file other.py"),
        ("NoSuchGame-v0", "package:NoSuchGame-v0; for your own, file.py:Class"),
        ("my_game:Game --env-args size=3", "unexpected keyword argument 'size'"),
        ("my_game:Game --wrappers TimeLimitt", "has no class TimeLimitt"),
        ("my_game:Game --wrappers TimeLimit", "cannot apply TimeLimit"),
        ("my_game:Game --wrappers max_episode_steps=3", "wrappers takes names"),
    ],
)
def test_a_wrong_name_says_what_to_type(folder, name, advice, capsys):
    write_game(folder / "my_game.py")
    assert cli("train", *name.split(), "--out", "run") == 2
    assert advice in capsys.readouterr().err and not (folder / "run").exists()


@pytest.mark.slow
def test_an_id_of_an_installed_package_names_that_package(tmp_path):
    pytest.importorskip("flappy_bird_gymnasium")
    command = sys.executable, "-m", "parl_dqn", "train", "FlappyBird-v0"
    said = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr
    assert "flappy_bird_gymnasium:FlappyBird-v0" in said


@pytest.mark.parametrize(
    "written",
    [
        "TimeLimit max_episode_steps=2 gymnasium.wrappers:FlattenObservation",
        ["TimeLimit", "max_episode_steps=2", "FlattenObservation"],
        ["TimeLimit max_episode_steps=2", "FlattenObservation"],
        [{"TimeLimit": {"max_episode_steps": 2}}, {"FlattenObservation": None}],
        {"TimeLimit": {"max_episode_steps": 2}, "FlattenObservation": {}},
        [(wrappers.TimeLimit, {"max_episode_steps": 2}), wrappers.FlattenObservation],
        [lambda env: wrappers.TimeLimit(env, 2), wrappers.FlattenObservation],
    ],
)
def test_wrappers_apply_in_order_however_they_are_written(written):
    agent = make_agent(Counter, wrappers=written)
    assert str(agent.env) == "<FlattenObservation<TimeLimit<Counter instance>>>"
    assert agent.fit(6, progress=False).lengths == [2, 2, 2]


def test_a_class_takes_a_time_limit_as_an_id_does():
    agent = make_agent("toy_envs:Prices", env_args={"max_episode_steps": 4})
    assert agent.fit(8, progress=False).lengths == [4, 4]


def test_one_object_cannot_be_several_environments():
    env = Prices()
    for given, cause in ((env, "need an id, a class"), (lambda: env, "a new one at each")):
        with pytest.raises(InputError, match=cause):
            make_agent(given, num_envs=2)


def test_the_snake_example_trains_and_is_shown(folder):
    flags = "--model", f"{SNAKE}:SnakeModel", "--log-info", "score", "--no-visualdl"
    assert cli("train", f"{SNAKE}:Snake", *flags, "--steps", 20000, "--out", "run") == 0
    assert (
        summary(folder / "run")["eval_mean"] > 4 and summary(folder / "run")["backend"] == "fused"
    )
    last = rows(folder / "run")[-1]
    assert 0 <= float(last["score"]) - float(last["return"]) <= 1.001  # a crash costs 1
    assert cli("play", "run", "--gif", "snake.gif", "--env-args", "size=5") == 0


def test_an_id_without_its_version_gets_its_preset_but_a_class_of_that_name_does_not():
    assert resolve({"env": "CartPole"}).preset == "CartPole-v1"
    assert resolve({"env": "mine:CartPole"}).preset == "default"


@pytest.mark.parametrize("name", ["Pong-v4", "ale_py:Pong-v4"])
def test_older_atari_ids_are_preprocessed(name):
    pytest.importorskip("ale_py")
    agent = make_agent(name, memory_size=100)
    assert (agent.settings.preset, agent.env.observation_space.shape) == ("atari", (4, 84, 84))


def test_atari_by_its_ram_and_with_a_limit():
    pytest.importorskip("ale_py")
    small = {"memory_size": 500, "warmup_steps": 380}
    ram = make_agent("ALE/Pong-v5", env_args={"obs_type": "ram"}, **small)
    ram.fit(400, progress=False)
    assert (ram.alg.model.network.obs_shape, ram.alg.updates) == ((512,), 3)
    limited = make_agent("ALE/Pong-v5", env_args={"max_episode_steps": 400}, **small)
    assert limited.fit(400, progress=False).lengths == [400]


class OnlyObservation(Prices):
    def reset(self, seed=None, options=None):
        return super().reset(seed=seed)[0]


class FourValues(Prices):
    def step(self, action):
        obs, reward, done, _, info = super().step(action)
        return obs, reward, done, info


class Seedless(Prices):
    def reset(self):
        return super().reset()


class NoInfo(Prices):
    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed)[0], None

    def step(self, action):
        return *super().step(action)[:4], None


class Broken(Prices):
    def step(self, action):
        _, _ = range(3)


@pytest.mark.parametrize("registered", [False, True])
@pytest.mark.parametrize(
    ("kind", "rule"),
    [
        (OnlyObservation, r"OnlyObservation.reset .* return \(obs, info\)"),
        (FourValues, "FourValues.step must return .*terminated, truncated"),
        (Seedless, "Seedless.reset must be reset.*seed=None"),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_an_older_interface_is_told_what_to_change(kind, rule, registered):
    spec = gymnasium.envs.registration.EnvSpec("Old-v0", kind, max_episode_steps=5)
    env = gymnasium.make(spec) if registered else wrappers.TimeLimit(kind(), 5)
    with pytest.raises(InputError, match=rule):
        make_agent(env).fit(3, progress=False)


def test_no_info_is_an_empty_one_and_an_error_of_the_environment_stays_its_own():
    agent = make_agent(NoInfo)
    assert agent.fit(10, progress=False).lengths == agent.evaluate(NoInfo(), 1).lengths == [10]
    with pytest.raises(ValueError, match="^too many values"):
        make_agent(Broken).fit(1, progress=False)


def test_discrete_values_may_have_any_dtype_or_be_in_an_array():
    several = ObservationEncoder(spaces.MultiDiscrete([2, 3]), "vector")
    one = ObservationEncoder(spaces.Discrete(3, start=1), "vector")
    assert several(np.array([1.0, 2.0])).tolist() == [0, 1, 0, 0, 1]
    assert one(np.array([2])).tolist() == [0, 1, 0]
    with pytest.raises(InputError, match=r"\[0.5, 2.0\].*whole numbers"):
        several(np.array([0.5, 2.0]))


def test_a_text_in_a_dict_is_named_with_the_wrapper_that_drops_it():
    space = spaces.Dict(mission=spaces.Text(5), place=spaces.Discrete(3))
    with pytest.raises(InputError, match=r"obs\['mission'\].*FilterObservation"):
        make_agent(Samples(space))
    agent = make_agent(Samples(space), wrappers=["FilterObservation", "filter_keys=[place]"])
    assert agent.fit(10, progress=False).lengths == [10]


def test_help_shows_each_default(capsys):
    with pytest.raises(SystemExit):
        cli("train", "--help")
    text = " ".join(capsys.readouterr().out.split())
    assert "learning rate (default: 0.002)" in text and "advantage (default: off)" in text
    assert text.count("default") >= len(Settings.model_fields) - 1


def test_a_class_is_not_taken_for_an_id_of_the_same_name(folder, monkeypatch):
    monkeypatch.setattr(gymnasium.envs.registration, "registry", dict(gymnasium.registry))
    monkeypatch.setattr(gymnasium, "registry", gymnasium.envs.registration.registry)
    (folder / "same_names.py").write_text(
        "import gymnasium, toy_envs\n"
        "class CartPole(toy_envs.Counter): pass\n"
        "class Short(toy_envs.Counter): pass\n"
        "gymnasium.register('Short-v0', Short, max_episode_steps=2)\n"
    )
    assert make_agent("same_names.py:CartPole").fit(3, progress=False).lengths == [3]
    with pytest.warns(UserWarning, match="latest version"):
        assert make_agent("same_names:Short").fit(3, progress=False).lengths == [2]
    assert storable(resolve({"env": sys.modules["same_names"].Short})).env == "<Short object>"


def test_a_time_limit_reaches_a_function_that_passes_its_arguments_on():
    def make(**arguments):
        return gymnasium.make("MountainCar-v0", **arguments)

    agent = make_agent(make, env_args={"max_episode_steps": 250})
    assert agent.fit(250, progress=False).lengths == [250]

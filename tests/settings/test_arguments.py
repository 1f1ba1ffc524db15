"""What a user typed or passed reaches their code unchanged, also after it was stored."""

import collections
import datetime
import os
import sys
from pathlib import Path

import gymnasium
import pytest
import yaml
from run_support import cli, contents, quick_run
from toy_envs import Prices

from parl_dqn import DQN, InputError, load_agent, make_agent, resume
from parl_dqn._common.errors import import_extra
from parl_dqn._common.secrets import is_secret
from parl_dqn.settings.file import parse_settings, settings_text
from parl_dqn.settings.presets import resolve
from parl_dqn.settings.schema import first_difference, validate
from parl_dqn.settings.yaml_text import key_and_value

SEEN = []
KEY = "sk-0123456789"


class Market(Prices):
    def __init__(
        self,
        text: str = "",
        maybe: "str | None" = None,
        codes: list[str] | None = None,
        flag: bool = True,
        count: int = 1,
        day: datetime.date | None = None,
        switch=True,
        alpha=1.0,
        goal=(3, 3),
        code="600519",
        level="random",
        **free,
    ):
        given = {name: value for name, value in locals().items() if name not in ("self", "free")}
        SEEN.append(given | free)
        super().__init__()


class Marked(gymnasium.Wrapper):
    def __init__(self, env, text: str = "", flag=True, token=None):
        SEEN.append({"text": text, "flag": flag, "token": token})
        super().__init__(env)


class Reporting(DQN):
    def __init__(self, model, text: str = "", api_key=None, **options):
        SEEN.append({"text": text, "api_key": api_key})
        super().__init__(model, **options)
        self.url = f"https://example.org/?key={api_key}"


@pytest.fixture(autouse=True)
def named(monkeypatch, tmp_path):
    SEEN.clear()
    monkeypatch.chdir(tmp_path)
    for kind in (Market, Marked, Reporting):
        monkeypatch.setattr(sys.modules["__main__"], kind.__name__, kind, raising=False)
    spec = gymnasium.envs.registration.EnvSpec("Market-v0", Market, disable_env_checker=True)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)


def seen(name):
    """With the types, since 1 == 1.0 == True."""
    return {repr(given[name]) + type(given[name]).__name__ for given in SEEN if name in given}


def exactly(value):
    return {repr(value) + type(value).__name__}


def train_and_evaluate(*flags):
    small = "--steps", 5, "--eval-episodes", 1, "--no-visualdl", "--out", "run"
    assert cli("train", *flags, *small) == 0
    assert cli("eval", "run", "--episodes", 1) == 0
    assert cli("resume", "run", "--steps", 6) == 0


TYPED = {
    **{f"text={word}": word for word in ("000001", "NO", "10:30", "1.10", "600519", "1e3", "")},
    **{f"any={word}": word for word in ("000001", "NO", "off", "10:30", "2020-01-02", "2020_01")},
    **{f"any={word}": word for word in ("#1", "a: b", "*.csv", "data\\train.csv", "01.5", "- x")},
    **{"any=12": 12, "any=1e-3": 0.001, "any=10_000": 10_000, "any=False": False, "any=None": None},
    **{"any=[1, 0.50, NO]": [1, 0.5, "NO"], "any='12'": "12", "maybe=7": "7", "maybe=null": None},
    **{"flag=no": False, "switch=off": False, "flag='false'": False, "alpha='0.5'": 0.5},
    **{"count=007": 7, "count=1e3": 1000, "alpha=auto": "auto", "code=600036": "600036"},
    **{"goal=[2,2]": (2, 2), "goal=(2,2)": (2, 2), "level=3": 3},
    **{"codes=[000001, 600519]": ["000001", "600519"], "day=2020-01-02": datetime.date(2020, 1, 2)},
}


@pytest.mark.parametrize("typed", TYPED)
def test_a_typed_argument_has_its_declared_type_or_else_yamls(typed):
    train_and_evaluate("__main__:Market", "--env-args", typed)
    assert seen(typed.partition("=")[0]) == exactly(TYPED[typed])


def test_an_id_a_wrapper_and_an_algorithm_get_theirs_from_a_file_too():
    Path("my.yaml").write_text(
        "env: Market\nenv_args: {maybe: 1.10, switch: 'false', max_episode_steps: '5'}\n"
        "wrappers: [__main__:Marked text=1.10 flag=no]\n"
        "algo: __main__:Reporting\nalgo_args: {text: 1.10}\n"
    )
    with pytest.warns(UserWarning, match="latest versioned"):
        make_agent(**parse_settings(Path("my.yaml").read_bytes(), "my.yaml"))
    assert seen("maybe") == exactly("1.10") and seen("switch") == exactly(False)
    assert [given["text"] for given in SEEN] == ["", "1.10", "1.10"] and not SEEN[1]["flag"]


@pytest.mark.parametrize("typed", ["text=true", "text=[a-z]", "flag=flase", "count=many"])
def test_a_value_that_cannot_have_its_declared_type_is_refused(typed, capsys):
    assert cli("train", "__main__:Market", "--env-args", typed) == 2
    assert f"{typed.partition('=')[0]} is declared as" in capsys.readouterr().err and not SEEN


@pytest.mark.parametrize(
    "value",
    [
        *((2, 2), [2, 2], [(1, 2), [3, (4,)], ()], {(0, 1): "wall"}, {(0, 1)}, b"\x00a", 1e-8),
        *("NO", "000001", "1e3", "10:30", "2020-01-02", "null", "a\\b.py:C", " x ", "~", "="),
        *(datetime.date(2020, 1, 2), datetime.datetime(2020, 1, 2, 3, 4), Path("data/a.csv")),
    ],
    ids=ascii,
)
def test_a_passed_argument_is_the_same_after_it_was_stored(value):
    quick_run("__main__:Market", "run", 5, env_args={"any": value}, eval_episodes=1)
    load_agent("run")
    assert len(SEEN) == 3 and seen("any") == exactly(value)


def test_a_container_that_would_read_back_as_another_type_is_asked_for_again():
    point = collections.namedtuple("Point", "x y")(1, 2)
    quick_run("__main__:Market", "run", 5, env_args={"any": point}, eval_episodes=1)
    with pytest.raises(InputError, match="Point object"):
        load_agent("run")


def test_a_reader_of_yaml_1_1_finds_the_same_values():
    given = {"a": "NO", "b": "10:30", "c": 1e-8, "d": "010", "e": "y"}
    assert yaml.safe_load(settings_text(resolve({"env_args": given})))["env_args"] == given


@pytest.mark.parametrize("version", [1, 2])
def test_a_date_in_an_earlier_runs_settings_is_still_one(version):
    text = f"format_version: {version}\nenv_args: {{a: 2020-01-02, b: '2020-01-02', c: 'NO'}}"
    found = parse_settings(text, "settings.yaml")["env_args"]
    assert found == {"a": datetime.date(2020, 1, 2), "b": "2020-01-02", "c": "NO"}


@pytest.mark.parametrize(
    "line",
    [
        r"wrappers: envs\new.py:Shape",
        r'wrappers: "envs\new.py:Shape"',
        r'wrappers: "envs\\new.py:Shape"',
        r"wrappers: ['envs\new.py:Shape size=2']",
    ],
)
def test_a_windows_path_names_its_file(line):
    Path("envs").mkdir()
    Path("envs/new.py").write_text("def Shape(env, size=2):\n    env.size = size\n    return env")
    assert make_agent(Prices, **parse_settings(line, "my.yaml")).env.size == 2


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("total_timesteps", "steps"),
        ("n_timesteps", "steps"),
        ("gradient_steps", "updates_per_learn"),
    ],
)
def test_another_librarys_name_leads_to_ours(name, meant, capsys):
    with pytest.raises(InputError, match=f"did you mean {meant}\\?"):
        validate({name: 5})
    assert cli("train", "CartPole-v1", f"--{name.replace('_', '-')}", 5) == 2
    assert f"did you mean --{meant.replace('_', '-')}?" in capsys.readouterr().err


def test_secrets_are_told_from_a_tasks_own_words():
    secret = "api_key apiKey APIKEY token hf_token db_password client_secret secret_key credentials"
    assert all(map(is_secret, secret.split()))
    assert not any(map(is_secret, ["has_key", "obs_key", "max_tokens", "pad_token", "secret_door"]))


def test_a_secret_is_never_written_or_printed_and_is_handed_over_again(capsys, monkeypatch):
    given = "--env-args", f"api_key={KEY}", "--algo", "__main__:Reporting"
    given += "--algo-args", f"api_key={KEY}", "--steps", 5, "--eval-episodes", 1, "--out", "run"
    assert cli("train", "__main__:Market", *given) == 0
    assert cli("eval", "run") == 2
    said = "".join(capsys.readouterr())
    assert "PARL_DQN_API_KEY" in said
    again = {"env_args": {"api_key": KEY}, "algo_args": {"api_key": KEY}}
    run = resume("run", steps=6, **again)
    monkeypatch.setenv("PARL_DQN_API_KEY", KEY)
    assert cli("resume", "run", "--steps", 7) == cli("eval", "run") == 0
    assert cli("resume", "run", "--env-args", "text=a", f"api_key={KEY}") == 2
    assert seen("api_key") == exactly(KEY) and KEY in run.agent.alg.url
    said += "".join(capsys.readouterr()) + repr(run.agent.settings) + str(run.agent.settings)
    assert KEY not in said and KEY.encode() not in b"".join(contents(Path("run")).values())


class Paging(Prices):
    def __init__(self, api_key="", secret=None, fill=0.0):
        super().__init__()
        self.url, self.secret = f"/quotes?key={api_key}", secret

    def state_dict(self):
        return {"url": self.url}

    def load_state_dict(self, state):
        self.url = state["url"]


def test_a_secret_in_an_environments_state_is_not_written_and_comes_back():
    given = {"env_args": {"api_key": "SK-live-12345678"}}
    run = quick_run(Paging, "run", 20, **given)
    assert not any(b"SK-live" in data for data in contents(run.path).values())
    assert resume(run, steps=40, env=Paging, **given).agent.env.url.endswith("=SK-live-12345678")


def test_a_number_to_guess_is_no_secret_but_a_short_password_is(capsys):
    assert key_and_value("env_args", "secret=7") == ("secret", 7)
    assert "secret: 7" in settings_text(validate({"env_args": {"secret": 7}}))
    assert key_and_value("env_args", "password=1234") == ("password", "1234")
    assert cli("train", "CartPole-v1", "--env-args", "password=ab12c") == 2
    assert "ab12c" not in capsys.readouterr().err


def test_a_traceback_shows_no_secret(capsys, monkeypatch):
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)
    cli("train", "CartPole-v1", "--env-args", "api_key=SK-live-12345678")
    sys.excepthook(RuntimeError, RuntimeError("401 for ?key=SK-live-12345678"), None)
    assert capsys.readouterr().err.endswith("401 for ?key=<secret object>\n")


@pytest.mark.parametrize(
    ("stored", "given"),
    [(".nan", float("nan")), ("d.csv", Path("d.csv")), ("!date 2020-01-02", "2020-01-02")],
)
def test_an_argument_equals_its_stored_form(stored, given):
    old = validate(parse_settings(f"env_args: {{fill: {stored}}}", "it"))
    assert first_difference(old, validate({"env_args": {"fill": given}})) is None
    assert first_difference(old, validate({"env_args": {"fill": 1}}))


def test_a_wrappers_secret_is_not_stored(monkeypatch):
    quick_run(Prices, "run", 5, wrappers=f"__main__:Marked token={KEY}", eval_episodes=1)
    assert KEY.encode() not in b"".join(contents(Path("run")).values())
    monkeypatch.setenv("PARL_DQN_TOKEN", KEY)
    load_agent("run")
    assert seen("token") == exactly(KEY)


def test_an_error_shows_no_secret(capsys, monkeypatch):
    assert cli("train", "CartPole-v1", "--env-args", f"api_key={KEY}") == 2
    assert "api_key" in (said := capsys.readouterr().err) and KEY not in said

    def refuse(*_):
        raise ConnectionError(f"the server refused {KEY}")

    monkeypatch.setattr(Market, "step", refuse)
    assert cli("train", "__main__:Market", "--env-args", f"api_key={KEY}", "--out", "run") == 1
    assert KEY not in "".join(capsys.readouterr())
    assert KEY.encode() not in b"".join(contents(Path("run")).values())


@pytest.mark.parametrize(
    "stored",
    [
        {"env": "os:makedirs", "env_args": {"name": "made"}},
        {"env": f"{os.__file__}:makedirs", "env_args": {"name": "made"}},
        {"env": "theirs:makedirs", "env_args": {"name": "made"}},
        {"env": "theirs.py:FileHandler", "env_args": {"filename": "made"}},
        {"env": "numpy:savetxt", "env_args": {"fname": "made", "X": [1]}},
        {"env": "numpy:memmap", "env_args": {"filename": "made", "mode": "w+", "shape": 1}},
        {"env": "parl_dqn._common.files:write_text", "env_args": {"path": "made", "text": ""}},
        {"wrappers": [{"numpy:set_printoptions": {"threshold": 1}}]},
        {"model": "turtle:Turtle"},
    ],
    ids=lambda stored: ascii(stored)[-60:],
)
def test_a_strangers_settings_call_nothing_that_is_not_meant_for_them(stored, capsys):
    quick_run(Prices, "run", 5, eval_episodes=1)
    Path("theirs.py").write_text("from os import makedirs\nfrom logging import FileHandler")
    file = Path("run/settings.yaml")
    file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | stored))
    assert cli("eval", "run") == 2
    assert "a file of your own" in capsys.readouterr().err and not Path("made").exists()


def test_an_installed_function_that_makes_an_environment_is_called():
    assert make_agent("gymnasium:make", env_args={"id": "CartPole-v1"}).env.spec.id == "CartPole-v1"


def test_an_extra_that_fails_to_load_is_told_in_one_line(monkeypatch):
    Path("brittle.py").write_text("raise ImportError('DLL load failed while importing _core')")
    monkeypatch.syspath_prepend(".")
    with pytest.raises(InputError, match="brittle is installed, but fails to load: DLL"):
        import_extra("brittle", "onnx")


def test_long_stacks_are_refused_before_the_network_is_built(monkeypatch):
    env = gymnasium.wrappers.TransformObservation(
        Prices(), None, gymnasium.spaces.Box(0, 1, [1000])
    )
    monkeypatch.setattr("parl_dqn.building.agent.build_algorithm", None)
    with pytest.raises(InputError, match="lower history"):
        make_agent(env, history=4096)


def test_what_an_agent_is_built_around_cannot_be_set():
    agent, other = make_agent(Prices), make_agent(Prices)
    with pytest.raises(InputError, match="agent.alg cannot change"):
        agent.alg = other.alg
    assert agent.alg is not other.alg


@pytest.mark.parametrize("given", [{"lr": 1e-5}, {"gamma": 0.5}, {"epsilon_end": 0.3}], ids=str)
def test_a_checkpoint_does_not_overrule_a_chosen_setting_and_shows_in_the_others(given):
    make_agent(Prices).save_checkpoint("plain.npz")
    (chosen := make_agent(Prices, **given)).save_checkpoint("chosen.npz")
    with pytest.raises(InputError, match=f"trained with {next(iter(given))}"):
        chosen.load_checkpoint("plain.npz")
    (plain := make_agent(Prices)).load_checkpoint("chosen.npz")
    assert plain.settings == chosen.settings and plain.alg.lr == plain.settings.lr


def test_a_checkpoint_without_clipping_goes_over_a_presets_and_not_over_a_chosen_one():
    make_agent("CartPole-v1", max_grad_norm=None).save_checkpoint("unclipped.npz")
    agent = make_agent("CartPole-v1")
    assert agent.alg.max_grad_norm == 10
    agent.load_checkpoint("unclipped.npz")
    assert agent.alg.max_grad_norm is agent.settings.max_grad_norm is None
    with pytest.raises(InputError, match="trained with max_grad_norm None, not 5"):
        make_agent("CartPole-v1", max_grad_norm=5).load_checkpoint("unclipped.npz")


def test_clipping_that_training_switched_off_stays_off():
    first, second = (make_agent(Prices, max_grad_norm=5) for _ in range(2))
    first.alg.max_grad_norm = None
    first.save_checkpoint("off.npz")
    second.load_checkpoint("off.npz")
    assert second.alg.max_grad_norm is None


def test_a_value_that_training_changed_loads_into_an_agent_that_is_built_alike():
    first, second = (make_agent(Prices, gamma=0.5) for _ in range(2))
    first.alg.gamma = 0.9
    first.save_checkpoint("annealed.npz")
    second.load_checkpoint("annealed.npz")
    assert second.alg.gamma == 0.9


def test_nature_does_not_centre_its_images():
    assert not resolve({"preset": "nature"}).center_images

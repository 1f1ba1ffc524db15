import datetime

import pytest

from parl_dqn import InputError, Settings
from parl_dqn.settings.file import read_settings, settings_text
from parl_dqn.settings.flags import Parser, add_setting_flags, given_settings
from parl_dqn.settings.presets import PRESETS, resolve
from parl_dqn.settings.schema import validate

CLEAN = "algo: per\nlr: 0.001\nsteps: 50000\nhidden: [64, 32]\ndueling: true\n"
MEANT = Settings(algo="per", lr=0.001, steps=50_000, hidden=(64, 32), dueling=True)


@pytest.fixture
def file(tmp_path):
    def write(data):
        path = tmp_path / "my.yaml"
        path.write_bytes(data if isinstance(data, bytes) else data.encode())
        return path

    return write


def from_flags(*flags):
    parser = Parser()
    add_setting_flags(parser)
    return resolve(given_settings(parser.parse_args([str(flag) for flag in flags])))


@pytest.mark.parametrize(
    "data",
    [
        CLEAN,
        CLEAN.replace("0.001", "1e-3"),
        *(CLEAN.replace("50000", n) for n in ("5e4", "50_000", "50,000", "050000", "'50000'")),
        *(CLEAN.replace("[64, 32]", sizes) for sizes in ("64,32", "64 32", "(64, 32)")),
        CLEAN.replace("per", "PER"),
        CLEAN.replace("true", "Yes"),
        CLEAN.replace("steps", "Steps"),
        CLEAN.replace("\n", "\r\n"),
        "# 学习率\n" + CLEAN.replace("0.001", "0.001  # 不要太大"),
        CLEAN + "env_args:\n",
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
    ],
)
def test_a_file_as_people_write_it_reads_as_the_clean_one(file, data):
    assert validate(read_settings(file(data))) == MEANT


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("gamma: 1.5", "gamma: should be less than or equal to 1, not 1.5"),
        ("batchsize: 32", "unknown setting batchsize; did you mean batch_size?"),
        ("algo: dobule", "did you mean double?"),
        ("lr: 0,001", "lr: must be a number"),
        ("lr: .nan", "lr: should be a finite number"),
        ("steps: 2.5", "steps: should be a valid integer"),
        ("steps: yes", "steps: must be a number"),
        ("hidden: [64, 0]", "hidden: should be greater than or equal to 1"),
        ("lr: 0.1\nsteps 100\nseed: 1\n", "line 2"),
        ("lr: 0.1\nsteps：100\nseed: 1\n", "line 2: it has a fullwidth colon"),
        ("lr:\xa00.1\nseed: 1\n", "line 1: it has a no-break space"),
        ("env_args:\n\xa0\xa0seed: 1\n", "line 2: it has a no-break space"),
        ("algo:\n", "algo needs a value"),
        ("\n", "is empty"),
        ("lr: 0.1\n  steps: 100\n", "line 2"),
        ("seed: 1\nhidden: [64, 64\nlr: 0.1\n", "line 2"),
        ("batch_size: 8\nbatch-size: 16\n", "line 2: batch-size is set twice"),
        ("seed: &a 1\nsteps: *a\n", "line 2: aliases"),
        ("seed: !!python/object/apply:os.getpid []", "line 1"),
        ("dueling: !!bool perhaps", "cannot be read as YAML"),
        ("hidden: " + "[" * 1000, "my.yaml"),
        ("- lr\n- 0.1\n", "'name: value'"),
        ("format_version: 4", "format version 4"),
        ("# 学习率\nlr: 0.1".encode("gbk"), "not UTF-8"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_wrong_file_is_refused_in_one_line_that_names_the_cause(file, data, cause):
    with pytest.raises(InputError) as caught:
        read_settings(file(data))
    message = str(caught.value)
    assert cause in message and "my.yaml" in message and "\n" not in message


def test_the_size_limit_is_64_kib_in_both_directions(file):
    assert read_settings(file("seed: 1\n".ljust(65_536, "#"))) == {"seed": 1}
    with pytest.raises(InputError, match="64 KiB"):
        read_settings(file("seed: 1\n".ljust(65_537, "#")))
    with pytest.raises(InputError, match="64 KiB"):
        settings_text(Settings(env_args={"map": "x" * 65_536}))


def test_flags_go_over_the_file_which_goes_over_the_preset(file):
    path = file("env: CartPole-v1\nseed: 3\nbatch_size: 8\ndueling: true\nenv_args: {a: 1, b: 2}")
    settings = from_flags("--config", path, "--seed", 4, "--no-dueling", "--env-args", "b=1e-3")
    assert (settings.seed, settings.batch_size, settings.dueling) == (4, 8, False)
    assert settings.env_args == {"a": 1, "b": 0.001}
    assert settings.n_step == PRESETS["CartPole-v1"]["n_step"] != Settings().n_step


def test_flags_take_lists_and_none():
    settings = from_flags("--hidden", 8, 4, "--convs", "8,3,1", "4,2,2", "--max-grad-norm", "none")
    assert (settings.hidden, settings.convs) == ((8, 4), ((8, 3, 1), (4, 2, 2)))
    assert settings.max_grad_norm is None


def test_preset_none_means_no_preset():
    assert from_flags("CartPole-v1", "--preset", "none").steps == Settings().steps


@pytest.mark.parametrize("preset", PRESETS)
def test_what_is_written_reads_back_the_same(file, preset):
    awkward = {
        "N": float("inf"),
        "n": "1e3",
        "text": "no: #不\n010",
        "pasted": "a\nb：c\n\xa0d",
        "digits": "089",
        "day": datetime.date(2020, 1, 2),
        "table": {1: [1e-8, None]},
    }
    settings = resolve({"env": "CartPole-v1", "preset": preset, "env_args": awkward})
    assert resolve(read_settings(file(settings_text(settings)))) == settings


def test_each_minatar_game_has_a_preset_and_another_gets_the_common_one():
    games = "Asterix", "Breakout", "Freeway", "Seaquest", "SpaceInvaders"
    for game in games:
        settings = resolve({"env": f"MinAtar/{game}-v1", "algo": "pqn"})
        assert (settings.preset, settings.epochs) == (f"minatar-{game.lower()}", 2)
    assert resolve({"env": "MinAtar/Tetris-v0"}).preset == "minatar"


def test_nature_evaluates_as_its_paper_does():
    settings = resolve({"env": "ALE/Pong-v5", "preset": "nature"})
    assert settings.eval_max_steps * settings.action_repeat == 5 * 60 * 60
    assert (settings.eval_episodes, settings.eval_epsilon, settings.sticky_actions) == (30, 0.05, 0)


def test_atari_leaves_double_q_learning_out_only_by_default():
    assert resolve({"env": "ALE/Pong-v5"}).double is False
    assert resolve({"env": "ALE/Pong-v5", "double": True}).double is True
    assert resolve({"env": "ALE/Pong-v5", "algo": "double"}).double is None

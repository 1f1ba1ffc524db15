import ast
import os
import re
import runpy
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import zipfile
from importlib.metadata import requires
from pathlib import Path

import pytest
import yaml
from gymnasium.envs.classic_control import CartPoleEnv
from run_support import (
    SMALL,
    at_env_step,
    cli,
    contents,
    outcome,
    summary,
    train,
    weights,
)

from parl_dqn.aistudio import task
from parl_dqn.aistudio.bundle import REQUIREMENTS

SCRIPT_TASK = "root/paddlejob/workspace"
as_on_the_platform = pytest.mark.skipif(os.name == "nt", reason="run.py is for Linux")


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    out = tmp_path_factory.mktemp("bundle")
    assert cli("aistudio", *SMALL, "--out", out) == 0
    return out


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    run = tmp_path_factory.mktemp("unbroken")
    train(run)
    return run


@pytest.fixture
def start(bundle, tmp_path, monkeypatch):
    """Starts what run.py hands over to, with `tmp_path` as the machine's root."""
    monkeypatch.chdir(bundle)
    for name in ("OUTPUT_PATH", "PADDLE_TRAINER_ID", "PADDLE_TRAINERS_NUM"):
        monkeypatch.delenv(name, raising=False)
    return lambda *flags: task.main(["--root", str(tmp_path), *map(str, flags)])


@pytest.fixture(scope="module")
def stopped(tmp_path_factory, unbroken):
    """The outputs of two earlier tasks, by the step at which they stopped."""
    outputs = {step: tmp_path_factory.mktemp("output") for step in (60, 137)}
    for step, output in outputs.items():
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(CartPoleEnv, "step", CartPoleEnv.step)  # to be put back
            at_env_step(step, lambda: signal.raise_signal(signal.SIGTERM))
            assert train(output / "seed0") == 143
    return outputs


@pytest.mark.slow
@as_on_the_platform
def test_the_folder_runs_by_itself_with_the_users_own_code(tmp_path, monkeypatch):
    author, out = tmp_path / "author", tmp_path / "task with spaces"
    (author / "maps").mkdir(parents=True)
    (author / "maps/limit.txt").write_text("17")
    (author / "unrelated.py").write_text("")
    (author / "own_limits.py").write_text("LIMIT = int(open('maps/limit.txt').read())")
    (author / "own_game.py").write_text(
        "import gymnasium, own_limits\n"
        "gymnasium.register('OwnShort-v0', 'gymnasium.envs.classic_control:MountainCarEnv',"
        " max_episode_steps=own_limits.LIMIT)\n"
    )
    monkeypatch.chdir(author)
    monkeypatch.syspath_prepend(author)
    flags = "--steps", 50, "--no-visualdl", "--include", "maps"
    assert cli("aistudio", "own_game:OwnShort-v0", *flags, "--out", out) == 0
    names = "files.zip parl_dqn.zip requirements.txt run.py run.sh settings.yaml"
    assert " ".join(sorted(path.name for path in out.iterdir())) == names
    packed = sorted(zipfile.ZipFile(out / "files.zip").namelist())
    assert packed == ["maps/limit.txt", "own_game.py", "own_limits.py"]
    assert not any(".pyc" in name for name in zipfile.ZipFile(out / "parl_dqn.zip").namelist())
    monkeypatch.chdir(tmp_path)
    shutil.rmtree(author)

    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = {**os.environ, "PATH": path, "OUTPUT_PATH": "kept", "PIP_NO_INDEX": "1"}
    # The kernels of a fresh copy are not compiled yet, and 50 steps do not need them.
    settings = out / "settings.yaml"
    settings.write_text(settings.read_text().replace("backend: auto", "backend: paddle"))
    command = ["bash", out / "run.sh", "--root", tmp_path]
    result = subprocess.run(command, env=env, capture_output=True)
    assert result.returncode == 0, result.stderr
    assert not {*b"\r\x1b"} & {*result.stdout, *result.stderr}
    assert summary(tmp_path / "kept/seed0")["eval_mean"] == -17


@pytest.mark.slow
@as_on_the_platform
def test_files_from_anywhere_go_along_with_the_weights_to_start_from(tmp_path, monkeypatch):
    author, out = tmp_path / "author", tmp_path / "task"
    author.mkdir()
    (author / "far_game.py").write_text("from gymnasium.envs.classic_control import CartPoleEnv")
    (author / "far_limit.py").write_text(
        "import gymnasium\ndef short(env): return gymnasium.wrappers.TimeLimit(env, 3)"
    )
    names = f"{author}/far_game.py:CartPoleEnv", "--wrappers", f"{author}/far_limit.py:short"
    flags = "--steps", 50, "--no-visualdl", "--backend", "paddle"
    assert cli("train", *names, *flags, "--seed", 5, "--out", author / "run") == 0
    first = weights(author / "run")
    assert cli("aistudio", "--init-from", author / "run", "--no-visualdl", "--out", out) == 0
    shutil.rmtree(author)
    env = {**os.environ, "OUTPUT_PATH": str(tmp_path / "kept"), "PIP_NO_INDEX": "1"}
    result = subprocess.run([sys.executable, out / "run.py"], env=env, capture_output=True)
    assert result.returncode == 0, result.stderr
    assert summary(tmp_path / "kept/seed0")["eval_mean"] == 3
    assert weights(tmp_path / "kept/seed0") == first  # it is still in its warm-up


def test_a_folder_in_use_is_not_written_to(bundle, capsys):
    before = contents(bundle)
    assert cli("aistudio", "CartPole-v1", "--out", bundle) == 2
    assert "not an empty folder" in capsys.readouterr().err
    assert contents(bundle) == before


@pytest.mark.parametrize(
    ("name", "size", "cause"),
    [
        ("large.bin", 50_000_001, "takes 50 MB"),
        ("run.py", 1, "take the place of the task's run.py"),
    ],
)
def test_a_file_that_cannot_go_along_is_refused(tmp_path, capsys, name, size, cause):
    with open(tmp_path / name, "wb") as file:
        file.truncate(size)
    out = tmp_path / "out"
    assert cli("aistudio", "CartPole-v1", "--out", out, "--include", tmp_path / name) == 2
    assert cause in capsys.readouterr().err
    assert not out.exists()


def test_the_requirements_are_the_packages_own_without_paddle_and_plots():
    own = {line for line in requires("parl_dqn") if "extra ==" not in line}
    assert {*REQUIREMENTS} == {
        n for n in own if not n.startswith(("paddle", "matplotlib", "pillow", "cloudpickle"))
    }


def test_a_task_for_a_gpu_and_a_game_can_be_written_anywhere(tmp_path):
    pytest.importorskip("ale_py")
    flags = "--device", "gpu", "--require", "simpy>=4"
    assert cli("aistudio", "ALE/Pong-v5", "--out", tmp_path, *flags) == 0
    assert yaml.safe_load((tmp_path / "settings.yaml").read_text())["device"] == "gpu"
    ale, own = (tmp_path / "requirements.txt").read_text().split()[-2:]
    assert ale.startswith("ale-py") and own == "simpy>=4"


def test_a_game_that_a_class_makes_gets_the_preset_of_games(tmp_path):
    pytest.importorskip("pettingzoo")
    assert cli("aistudio", "toy_games:Nim", "--out", tmp_path) == 0
    assert yaml.safe_load((tmp_path / "settings.yaml").read_text())["preset"] == "game"


def test_the_scripts_have_linuxs_line_ends_wherever_they_were_checked_out(tmp_path, monkeypatch):
    for name in ("run.py", "run.sh"):
        (tmp_path / name).write_bytes(b"one\r\ntwo\r\n")
    monkeypatch.setattr("parl_dqn.aistudio.bundle._TEMPLATES", tmp_path)
    assert cli("aistudio", *SMALL, "--out", tmp_path / "task") == 0
    assert (tmp_path / "task/run.sh").read_bytes() == b"one\ntwo\n"


def test_run_py_keeps_to_the_syntax_of_python_3_7(bundle):
    ast.parse((bundle / "run.py").read_text(), feature_version=(3, 7))


@pytest.fixture
def image(bundle, tmp_path, monkeypatch):
    """Prepares an image whose packages are only metadata, and gives what pip was asked for."""
    script = runpy.run_path(str(bundle / "run.py"))
    asked = []

    def pip(command):
        asked.append(Path(command[command.index("-c") + 1]).read_text().split())
        return 0

    def prepare(**versions):
        versions = {**{line.partition(">")[0]: "99.0" for line in REQUIREMENTS}, **versions}
        folder = Path(tempfile.mkdtemp(dir=tmp_path))
        for name, version in versions.items():
            (info := folder / f"{name}-{version}.dist-info").mkdir()
            (info / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
        with monkeypatch.context() as patch:
            patch.setattr(sys, "path", [str(folder)])
            patch.setattr(subprocess, "call", pip)
            script["prepare_image"]()
        return asked

    return prepare


@pytest.mark.parametrize("version", ["2.6.2.post120", "3.0.0b1", "0.0.0"])
def test_an_image_that_has_everything_needs_no_pip(image, version):
    assert image(paddlepaddle_gpu=version) == []


def test_installing_cannot_replace_paddle_or_numpys_generation(image):
    (pins,) = image(paddlepaddle_gpu="2.6.2.post120", numpy="1.24.0")
    assert sorted(pins) == ["numpy<2", "paddlepaddle-gpu==2.6.2.post120", "paddlepaddle<0"]


@pytest.mark.parametrize(
    ("versions", "cause"),
    [({"paddlepaddle": "2.5.2"}, "too old: it has PaddlePaddle 2.5.2"), ({}, "no PaddlePaddle")],
)
def test_an_unfit_image_is_told_plainly(image, capsys, versions, cause):
    with pytest.raises(SystemExit, match="2"):
        image(**versions)
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize(
    ("home", "data", "packing"),
    [
        (SCRIPT_TASK, "train_data/datasets", None),
        (SCRIPT_TASK, "train_data/datasets", "gztar"),
        ("home/aistudio", "data", "zip"),
    ],
)
def test_a_task_goes_on_from_the_furthest_earlier_output(
    start, tmp_path, stopped, unbroken, capsys, home, data, packing
):
    mounted = tmp_path / home / data
    shutil.copytree(stopped[60], mounted / "data1/output")
    if packing:
        shutil.make_archive(mounted / "data2/output", packing, stopped[137])
    else:
        shutil.copytree(stopped[137], mounted / "data2/output")
    before = contents(mounted)
    assert start() == 0
    assert "step 137 of 600" in capsys.readouterr().out
    assert outcome(tmp_path / home / "output/seed0") == outcome(unbroken)
    assert contents(mounted) == before


def test_an_earlier_output_of_other_settings_is_not_passed_over_in_silence(start, tmp_path, capsys):
    train(tmp_path / "home/aistudio/data/output/seed0", "--steps", 5, "--batch-size", 4)
    assert start() == 2
    assert "batch_size 4, not 8" in capsys.readouterr().err
    assert not (tmp_path / "home/aistudio/output").exists()


def test_the_time_limit_counts_from_the_scripts_start(start, tmp_path, unbroken):
    (tmp_path / SCRIPT_TASK).mkdir(parents=True)
    run = tmp_path / SCRIPT_TASK / "output/seed0"
    assert start("--started", time.time() - 71.5 * 3600) == 0
    assert (summary(run)["status"], summary(run)["stopped_by"]) == ("stopped", "time limit")
    assert start("--started", time.time() - 70 * 3600) == 0
    assert outcome(run) == outcome(unbroken)


def test_each_rank_trains_its_own_seed_into_its_own_folder(start, tmp_path, monkeypatch):
    monkeypatch.setenv("OUTPUT_PATH", str(tmp_path / "kept"))
    monkeypatch.setenv("PADDLE_TRAINERS_NUM", "4")
    monkeypatch.setenv("PADDLE_TRAINER_ID", "3")
    code = "from parl_dqn.aistudio.task import main; raise SystemExit(main())"
    subprocess.run([sys.executable, "-c", code, "--root", tmp_path], check=True)  # it sets threads
    train(tmp_path / "alone", "--seed", 3)
    assert [path.name for path in (tmp_path / "kept").iterdir()] == ["seed3"]
    assert weights(tmp_path / "kept/seed3") == weights(tmp_path / "alone")


def test_ranks_that_together_outgrow_the_output_are_refused(start, tmp_path, monkeypatch, capsys):
    (tmp_path / "settings.yaml").write_text("env: CartPole-v1\nsteps: 1e8\nmemory_size: 1e8")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PADDLE_TRAINERS_NUM", "4")
    assert start() == 2
    assert "output of 4 ranks" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "package"),
    [
        ("pettingzoo:classic/tictactoe-v3", "PettingZoo"),
        ("CartPole-v1 --dataset cartpole/expert-v0", "Minari"),
        ("CartPole-v1 --actors 2", "Ray"),
    ],
)
def test_what_the_platforms_python_cannot_install_is_refused(tmp_path, capsys, flags, package):
    assert cli("aistudio", *flags.split(), "--out", tmp_path / "task") == 2
    error = capsys.readouterr().err
    assert package in error and "Python 3.10" in error and not (tmp_path / "task").exists()


def test_the_pages_submit_line_pays_for_a_gpu_only_if_the_task_uses_it():
    page = (Path(__file__).parents[2] / "docs/aistudio.md").read_text("utf-8")
    (line,) = re.findall(r"^aistudio submit .*", page, re.MULTILINE)
    assert "--device gpu" in line and "--payment coupon" in line


def test_pqn_is_not_charged_for_a_replay_memory(tmp_path):
    pytest.importorskip("ale_py")
    assert cli("aistudio", "ALE/Pong-v5", "--algo", "pqn", "--out", tmp_path) == 0

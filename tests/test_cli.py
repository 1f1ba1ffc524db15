import shlex
import subprocess
import sys

import paddle
import pytest
from run_support import cli

import parl_dqn

no_gpu = pytest.mark.skipif(paddle.device.is_compiled_with_cuda(), reason="needs a CPU build")


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("", "COMMAND"),
        ("trian CartPole-v1", "trian"),
        ("train", "name an environment"),
        ("train CartPol-v1", "CartPole"),
        ("train absent_module:Game-v0", "absent_module"),
        ("train Pendulum-v1", "ontinuous"),
        ("train CartPole-v1 --batchsize 3", "did you mean --batch-size?"),
        ("train CartPole-v1 --gamma 1.5", "gamma"),
        ("train CartPole-v1 --steps 0", "steps"),
        ("train CartPole-v1 --steps", "--steps"),
        ("train CartPole-v1 --algo dobule", "did you mean double?"),
        ("train CartPole-v1 --algo absent_module:Mine", "absent_module"),
        ("train CartPole-v1 --algo pathlib:Path", "Path"),
        ("train CartPole-v1 --model parl_dqn:SumTree", "SumTree"),
        ("train CartPole-v1 --model cnn", "image"),
        ("train CartPole-v1 --replay pathlib:Path", "Path"),
        ("train CartPole-v1 --replay rank --replay-args alpha=-1", "alpha"),
        ("train CartPole-v1 --env-args gravity", "KEY=VALUE"),
        ("train CartPole-v1 --env-args wind=1", "wind"),
        ("train CartPole-v1 --memory-size 1e13", "GiB"),
        ("train CartPole-v1 --max-minutes nan", "--max-minutes"),
        ("train CartPole-v1 --preset atary", "did you mean atari?"),
        ("train CartPole-v1 --config absent.yaml", "absent.yaml"),
        ("train CartPole-v1 --config .", "cannot read ."),
        ("train CartPole-v1 --device tpu", "device"),
        pytest.param("train CartPole-v1 --device gpu", "no GPU support", marks=no_gpu),
        ("resume absent", "not a run folder"),
        ("resume absent --stepps 5", "did you mean --steps"),
        ("eval absent", "not a run folder"),
        ("aistudio", "name an environment"),
        ("aistudio CartPol-v1", "CartPole"),
        ("aistudio CartPole-v1 --include absent.txt", "absent.txt"),
        ("aistudio CartPole-v1 --require paddlepaddle-gpu", "never replaced"),
        ("aistudio CartPole-v1 --require 'scipy\n--pre'", "--require takes a package"),
        ("aistudio CartPole-v1 --steps 1e9 --memory-size 1e9", "20 GB"),
    ],
)
def test_a_wrong_call_exits_2_with_one_line_and_leaves_nothing(
    call, cause, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    assert cli(*shlex.split(call)) == 2
    error = capsys.readouterr().err
    assert cause in error and error.count("\n") == 1
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("call", "code", "text"),
    [
        ("--version", 0, parl_dqn.__version__),
        ("--help", 0, "aistudio"),
        ("train --help", 0, "--batch-size"),
        ("train CartPole-v1 --gamma 2", 2, "gamma"),
    ],
)
def test_help_and_wrong_settings_do_not_wait_for_paddle(call, code, text):
    command = [sys.executable, "-X", "importtime", "-m", "parl_dqn", *call.split()]
    result = subprocess.run(command, capture_output=True, text=True)
    lines = (result.stdout + result.stderr).splitlines()
    imported = {line.split("|")[-1].strip() for line in lines if line.startswith("import time:")}
    assert result.returncode == code
    assert any(text in line for line in lines if not line.startswith("import time:"))
    assert "parl_dqn.cli" in imported and "paddle" not in imported

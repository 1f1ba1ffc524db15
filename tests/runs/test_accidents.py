"""Whatever ends a run or befalls its folder, nothing is lost and the status is true."""

import math
import shlex
import signal
import subprocess
import sys

import numpy as np
import paddle
import pytest
from run_support import (
    at_env_step,
    cli,
    contents,
    forked,
    outcome,
    quick_run,
    signal_at_env_step,
    summary,
    train,
    weights,
)
from toy_envs import Prices

from parl_dqn import DQN, InputError, load_agent, make_agent, resume
from parl_dqn._common import machine
from parl_dqn.runs.folder import RunFolder
from parl_dqn.runs.metrics import read_metrics


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    run = tmp_path_factory.mktemp("unbroken")
    train(run)
    return run


@pytest.mark.parametrize(
    ("status", "code"), [("finished", 2), ("stopped", 2), (None, 2), ("running", 0), ("failed", 0)]
)
def test_without_a_checkpoint_best_weights_are_overwritten_only_in_an_unended_run(
    status, code, tmp_path, capsys
):
    train(tmp_path)
    for name in ("checkpoint.npz", "last.npz", "summary.json"):
        (tmp_path / name).unlink()
    if status:
        RunFolder(tmp_path).write_summary(status=status)
    before = contents(tmp_path)
    assert cli("resume", tmp_path) == code
    if code:
        assert contents(tmp_path) == before and "--init-from" in capsys.readouterr().err


def test_an_environment_that_raises_leaves_a_checkpoint_and_its_errors_type(tmp_path):
    def fails():
        at_env_step(137, lambda: {}["sensor"])
        try:
            return train(tmp_path)
        except KeyError:
            return 42

    assert forked(fails)[0] == 42
    facts = summary(tmp_path)
    assert (facts["status"], facts["error"]) == ("failed", "KeyError: 'sensor'")
    assert cli("resume", tmp_path) == 0
    log = (tmp_path / "train.log").read_text()
    assert "step 136 of 600" in log and "will differ from an unbroken run" in log


def test_an_environment_that_exits_with_0_is_a_failure(tmp_path):
    code, output = forked(lambda: at_env_step(137, lambda: sys.exit(0)) or train(tmp_path))
    assert (code, summary(tmp_path)["status"]) == (1, "failed") and "sys.exit(0)" in output
    assert "SystemExit" in summary(tmp_path)["error"] and (tmp_path / "checkpoint.npz").exists()


def test_a_closed_terminal_saves_and_stops(tmp_path, unbroken):
    def hung_up():
        signal.signal(signal.SIGHUP, signal.SIG_DFL)
        signal_at_env_step(137, signal.SIGHUP)
        return train(tmp_path)

    assert (forked(hung_up)[0], summary(tmp_path)["stopped_by"]) == (129, "SIGHUP")
    assert outcome(resume(tmp_path).path) == outcome(unbroken)


class Brittle(DQN):
    """At a high rate, it fails in its 150th update."""

    fault = "loss"

    def __init__(self, model, lr, **options):
        super().__init__(model, lr=lr, **options)
        self.first_rate = lr

    def after_update(self):
        super().after_update()
        if self.updates == 150 and self.first_rate > 1e-3:
            if self.fault == "hook":
                raise RuntimeError("half done")
            weight = self.model.parameters()[-1]
            weight.set_value(
                paddle.full_like(weight, {"loss": 3e38, "weight": math.nan}[self.fault])
            )


def test_an_error_in_an_update_keeps_the_last_good_checkpoint(tmp_path):
    good = weights(quick_run(Prices, tmp_path, algo=Brittle, algo_args={"fault": "hook"}).path)
    with pytest.raises(RuntimeError, match="half done"):
        resume(tmp_path, steps=900)
    assert weights(tmp_path) == good and summary(tmp_path)["status"] == "failed"


@pytest.mark.parametrize("fault", ["loss", "weight"])
def test_a_run_that_diverges_says_how_to_go_on_and_that_works(fault, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys.modules["__main__"], "Brittle", Brittle, raising=False)
    given = {"algo": "__main__:Brittle", "algo_args": {"fault": fault}, "loss": "mse"}
    good = weights(quick_run(Prices, "my run", **given).path)
    assert cli("resume", "my run", "--steps", 498 if fault == "weight" else 900) == 1
    assert weights(tmp_path / "my run") == good
    advice = capsys.readouterr().out.splitlines()[-1].partition("parl-dqn ")[2]
    assert cli("resume", "my run", "--lr", "0.0003") == 2
    assert advice in capsys.readouterr().err
    assert cli(*shlex.split(advice), "--out", "again") == 0
    assert summary(tmp_path / "again")["steps"] > 400


def test_a_folder_that_is_renamed_in_mid_run_stays_one_run(tmp_path, unbroken):
    old, new = tmp_path / "old", tmp_path / "new"
    assert forked(lambda: at_env_step(137, lambda: old.rename(new)) or train(old))[0] == 0
    assert not old.exists() and outcome(new) == outcome(unbroken)
    assert "finished" in (new / "train.log").read_text()


@pytest.mark.parametrize(
    "flags",
    [
        *("--hidden 1e9", "--hidden 1e6 1e6", "--batch-size 1e12", "--num-envs 1e6"),
        *("--history 1e6", "--threads 1e9", "--eval-episodes 1e12", "--n-step 1e9"),
        *("--memory-size 1e30", "--memory-size 1e15", "--steps 1e30", "--updates-per-learn 1e12"),
        "--batch-size 1e6 --hidden 1e6",
        "--burn-in 4096 --batch-size 16384 --recurrent",
        "--state-size 65536 --recurrent",
        pytest.param("--wrappers" + " FlattenObservation" * 2000, id="wrappers"),
    ],
)
def test_an_absurd_size_is_refused_by_name_and_leaves_no_folder(flags, tmp_path, capsys):

    assert cli("train", "CartPole-v1", *flags.split(), "--out", tmp_path / "run") == 2
    assert flags.split()[0][2:].replace("-", "_") in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def test_bad_input_in_mid_run_is_a_failure_and_not_a_wrong_call(tmp_path):
    assert (
        cli("train", "toy_envs:Counter", "--env-args", "rewards=[1, 1, .nan]", "--out", tmp_path)
        == 1
    )
    assert (summary(tmp_path)["status"], summary(tmp_path)["steps"]) == ("failed", 2)


def test_too_many_episodes_are_refused_in_eval(unbroken, capsys):
    assert cli("eval", unbroken, "--episodes", 10**12) == 2
    assert "episodes must be at most" in capsys.readouterr().err


def test_environments_that_would_not_fit_are_refused_after_the_first_few(tmp_path):
    class Heavy(Prices):
        def __init__(self):
            super().__init__()
            self.table = np.ones(5_000_000)

    with pytest.raises(InputError, match="lower num_envs"):
        quick_run(Heavy, tmp_path, num_envs=60_000)


@pytest.mark.slow
@pytest.mark.parametrize("start", ["-m parl_dqn", "-c"])
def test_the_working_folder_is_not_searched_for_an_installed_module(start, tmp_path):
    for name in ("visualdl", "cv2", "tqdm", "backports_abc", "cupy", "pytest_cov"):
        (tmp_path / f"{name}.py").write_text("open('ran', 'w')")
    # As the installed command starts, and with the import that a library would only try.
    script = (
        "import sys; del sys.path[0]; import importlib.util as u; from parl_dqn.cli import main; "
        "sys.exit(main() or bool(u.find_spec('backports_abc')))"
    )
    program = [sys.executable, *start.split(), *[script] * (start == "-c")]
    env = "gymnasium.envs.classic_control:CartPoleEnv"
    flags = f"train {env} --steps 20 --eval-episodes 1 --out ."
    result = subprocess.run([*program, *flags.split()], cwd=tmp_path, capture_output=True)
    assert result.returncode == 0 and not (tmp_path / "ran").exists(), result.stderr


def test_a_named_module_finds_its_neighbours_also_later(tmp_path, monkeypatch):
    (tmp_path / "lazy_env.py").write_text(
        "from gymnasium.envs.classic_control import CartPoleEnv\n"
        "class Env(CartPoleEnv):\n"
        "    def step(self, action):\n"
        "        import lazy_helper\n"
        "        return super().step(action)\n"
    )
    (tmp_path / "lazy_helper.py").write_text("")
    monkeypatch.chdir(tmp_path)
    make_agent("lazy_env:Env").fit(3, progress=False)
    assert "lazy_helper" in sys.modules


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda text: text.replace(",seconds", "").encode(), "no column seconds"),
        (lambda text: text.encode("utf-16"), "not UTF-8"),
        (lambda text: text.replace("100,", "one,", 1).encode(), "step is 'one', not a number"),
    ],
)
def test_metrics_that_were_saved_another_way_name_the_cause(edit, cause, unbroken, tmp_path):
    (tmp_path / "metrics.csv").write_bytes(edit((unbroken / "metrics.csv").read_text()))
    with pytest.raises(InputError, match=cause):
        read_metrics(tmp_path / "metrics.csv")


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "200000 100000"}, 2),
        ({"cpu.max": "50000 100000"}, 1),
        ({"cpu.max": "max 100000"}, 64),
        ({"cpu/cpu.cfs_quota_us": "200000", "cpu/cpu.cfs_period_us": "100000"}, 2),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_a_containers_quota_counts_as_its_cores(files, cores, tmp_path, monkeypatch):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(machine, "_CGROUP", tmp_path)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    assert machine.usable_cores() == cores


def test_loading_a_run_beside_several_cards_leaves_the_device_as_it_was(unbroken, monkeypatch):
    """Paddle's own check of the number of states, around a faked pair of cards."""
    device = ["gpu:1"]

    def states():
        return [0] if device[0] == "cpu" else [0, 1]

    def set_states(given):
        if len(given) != len(states()):
            raise ValueError("Length of cpu state list should be equal to 1")

    monkeypatch.setattr(paddle, "get_device", lambda: device[0])
    monkeypatch.setattr(paddle, "set_device", lambda name: device.__setitem__(0, name))
    monkeypatch.setattr(paddle, "get_rng_state", states)
    monkeypatch.setattr(paddle, "set_rng_state", set_states)
    assert load_agent(unbroken).evaluate("CartPole-v1", 1).mean > 0 and device == ["gpu:1"]


@pytest.mark.slow
def test_a_ray_without_a_name_that_we_patch_is_refused_before_it_starts(tmp_path):
    pytest.importorskip("ray")
    script = (
        "import sys, ray._private.node; del ray._private.node.Node.start_api_server; "
        "ray.init = None; from parl_dqn.cli import main; sys.exit(main())"
    )
    flags = "train CartPole-v1 --actors 1 --out run"
    result = subprocess.run(
        [sys.executable, "-c", script, *flags.split()], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.returncode == 2 and "tested with Ray 2." in result.stderr
    assert not (tmp_path / "run").exists()

import os
import random
import signal
import sys
import time
from collections import Counter

import pytest
from run_support import (
    at_env_step,
    cli,
    contents,
    forked,
    outcome,
    rows,
    signal_at_env_step,
    summary,
    train,
)

resource = pytest.importorskip("resource", reason="needs POSIX processes")


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    """It also loads the kernels, which every forked process then has."""
    run = tmp_path_factory.mktemp("unbroken")
    train(run)
    return outcome(run)


# They write nothing, and their many calls would draw every kill.
BUSY = "_trace", "plan", "parse_settings", "settings_text", "agent_for"


def kill_after_calls(number):
    """SIGKILL at that function call or return, counted from the taking of the folder's lock."""
    left = tracing = None

    def count(frame, event, argument):
        nonlocal left, tracing
        if tracing is not None:
            tracing = None if frame is tracing and event == "return" else tracing
        elif event == "call" and frame.f_code.co_name in BUSY:
            tracing = frame
        elif left is None:
            left = number if frame.f_code.co_name == "locked" else None
        elif (left := left - 1) <= 0:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.setprofile(count)


@pytest.mark.slow
def test_runs_killed_at_random_moments_end_like_the_unbroken_one(tmp_path, unbroken):
    rng, seen = random.Random(0), Counter()
    wanted = Counter(kills=30, before_any_checkpoint=3, during_a_write=3, after_a_checkpoint=10)
    for attempt in range(60):
        run = tmp_path / str(attempt)

        def go(run=run):
            if (run / "settings.yaml").exists():
                return cli("resume", run)
            return train(run, "--checkpoint-seconds", 0.02)

        for most in (3_000, 30_000, 100_000, 100_000, 200_000, 300_000):
            calls = rng.randrange(most)
            code, output = forked(lambda calls=calls: kill_after_calls(calls) or go())
            assert code in (0, -signal.SIGKILL), output
            if code:
                seen["kills"] += 1
                saved = (run / "checkpoint.npz").exists()
                seen["after_a_checkpoint" if saved else "before_any_checkpoint"] += 1
                if (partial := run / ".checkpoint.npz.partial").exists():
                    # One that an earlier kill left is not counted again.
                    seen["during_a_write"] += not seen[partial, partial.stat().st_mtime_ns]
                    seen[partial, partial.stat().st_mtime_ns] = 1
        assert go() == 0
        assert outcome(run) == unbroken
        if seen >= wanted:
            break
    assert seen >= wanted


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_saves_and_stops_at_the_end_of_the_step(tmp_path, unbroken, number):
    code, output = forked(lambda: signal_at_env_step(137, number) or train(tmp_path))
    assert code == 128 + number
    assert f"parl-dqn resume {tmp_path}" in output
    facts = summary(tmp_path)
    assert (facts["status"], facts["steps"], facts["stopped_by"]) == ("stopped", 137, number.name)
    code, output = forked(lambda: cli("resume", tmp_path))
    assert "step 137 of 600" in output
    assert outcome(tmp_path) == unbroken


def test_a_signal_does_not_wait_for_an_evaluation_which_is_made_up_for(tmp_path, unbroken):
    code, _ = forked(lambda: signal_at_env_step(253, signal.SIGTERM) or train(tmp_path))
    assert (code, summary(tmp_path)["steps"], rows(tmp_path)[-1]["step"]) == (143, 250, "200")
    cli("resume", tmp_path)
    assert outcome(tmp_path) == unbroken


def test_a_signal_in_the_last_evaluation_leaves_a_run_that_resume_finishes(tmp_path):
    flags = "--steps", 100
    train(tmp_path / "whole", *flags)
    run = tmp_path / "stopped"
    forked(lambda: signal_at_env_step(102, signal.SIGTERM) or train(run, *flags))
    assert summary(run)["status"] == "stopped"
    cli("resume", run)
    assert outcome(run) == outcome(tmp_path / "whole")


def test_an_environment_that_fails_in_an_evaluation_loses_no_training(
    tmp_path, unbroken, monkeypatch
):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("parl_dqn.runs.evaluator._Watched.step", lambda *_: 1 / 0)
        train(tmp_path)
    assert (summary(tmp_path)["status"], summary(tmp_path)["steps"]) == ("failed", 250)
    assert cli("resume", tmp_path) == 0
    assert "step 250 of 600" in (tmp_path / "train.log").read_text()
    assert outcome(tmp_path) == unbroken


def test_max_minutes_saves_and_stops(tmp_path, unbroken):
    def an_hour_passes():
        clock = time.monotonic
        time.monotonic = lambda: clock() + 3600

    code, _ = forked(
        lambda: at_env_step(77, an_hour_passes) or train(tmp_path, "--max-minutes", 59)
    )
    facts = summary(tmp_path)
    assert (code, facts["status"], facts["steps"]) == (0, "stopped", 77)
    cli("resume", tmp_path)
    assert outcome(tmp_path) == unbroken


def test_checkpoints_do_not_wait_for_a_row_of_metrics(tmp_path, unbroken):
    flags = "--checkpoint-seconds", 0
    forked(lambda: signal_at_env_step(9, signal.SIGKILL) or train(tmp_path, *flags))
    assert summary(tmp_path)["steps"] == 8


def test_a_second_writer_is_refused_and_harms_nothing(tmp_path, unbroken):
    run, verdict = tmp_path / "run", tmp_path / "verdict"

    def second_writer():
        before = contents(run)
        if not (pid := os.fork()):
            try:
                code = cli("resume", run, "--steps", 900)
                verdict.write_text(f"{code} {contents(run) == before} {sys.stderr.getvalue()}")
            finally:
                os._exit(0)
        os.waitpid(pid, 0)

    assert forked(lambda: at_env_step(150, second_writer) or train(run))[0] == 0
    assert verdict.read_text().startswith("2 True")
    assert "another process is training" in verdict.read_text()
    assert outcome(run) == unbroken


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize("name", ["checkpoint.npz", "last.npz", "best.npz", "metrics.csv"])
def test_a_full_disk_is_told_and_the_run_goes_on_afterwards(tmp_path, unbroken, capsys, name):
    forked(lambda: signal_at_env_step(137, signal.SIGTERM) or train(tmp_path))
    (tmp_path / f".{name}.partial").symlink_to("/dev/full")
    assert cli("resume", tmp_path) == 1
    output = capsys.readouterr()
    assert "No space left on device" in output.err and output.err.count("\n") == 1
    assert "parl-dqn resume" in output.out
    assert summary(tmp_path)["status"] == "failed"
    assert cli("resume", tmp_path) == 0
    assert outcome(tmp_path) == unbroken


@pytest.mark.parametrize("room", [200, 10_000], ids=["in a row of metrics", "in the checkpoint"])
def test_a_write_that_is_cut_short_loses_and_doubles_nothing(tmp_path, unbroken, room):
    forked(lambda: signal_at_env_step(137, signal.SIGTERM) or train(tmp_path))
    checkpoint = (tmp_path / "checkpoint.npz").read_bytes()
    limit = resource.RLIMIT_FSIZE, (room, room)
    code, output = forked(lambda: resource.setrlimit(*limit) or cli("resume", tmp_path))
    assert code == 1 and "File too large" in output
    assert (tmp_path / "checkpoint.npz").read_bytes() == checkpoint
    assert not list(tmp_path.glob(".*.partial"))
    assert cli("resume", tmp_path) == 0
    assert outcome(tmp_path) == unbroken

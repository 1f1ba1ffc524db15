"""Ape-X and a sweep on a real cluster of two nodes, one of which is lost."""

import json
import os
import signal

import psutil
import pytest
from ray_support import command, lose_second_node, own_task, steppers, survivors, two_nodes
from run_support import rows, summary, weights

pytest.importorskip("ray")

pytestmark = pytest.mark.slow


def node_of(pid):
    return next(parent.pid for parent in psutil.Process(pid).parents() if parent.name() == "raylet")


def test_training_goes_on_when_an_actor_is_killed_and_when_its_node_is(tmp_path):
    run, slow = tmp_path / "run", tmp_path / "slow"
    slow.touch()
    with two_nodes(tmp_path / "nodes") as (cluster, address):
        flags = "--actors", 2, "--ray-address", address, "--steps", 30_000, "--learn-every", 20
        with command(tmp_path, "train", *own_task(tmp_path), *flags, "--out", run) as train:
            train.until(lambda: len(steppers(tmp_path)) == 2)
            first = steppers(tmp_path)
            assert len({node_of(pid) for pid in first}) == 2
            # From the copy that Ray brought, not from the disk that these nodes happen to share.
            assert all(file != str(tmp_path / "mine.py") for file in first.values())

            os.kill(min(first, key=node_of), signal.SIGKILL)  # on the head, which started first
            train.until(lambda: len(steppers(tmp_path)) == 3)
            lose_second_node(cluster)
            train.until(lambda: len(steppers(tmp_path)) == 4)
            slow.unlink()
            assert train.exit_code() == 0, train.output
            assert not survivors(steppers(tmp_path))
    assert train.output.count("and is replaced") == 2
    assert (summary(run)["status"], summary(run)["steps"]) == ("finished", 30_000)
    assert len(list(tmp_path.glob("*.closed"))) >= 2


def test_a_sweep_comes_home_through_a_stop_and_a_lost_node(tmp_path):
    out, slow = tmp_path / "out", tmp_path / "slow"
    task = [*own_task(tmp_path), "--steps", 20_000, "--learn-every", 200, "--log-every", 200]
    slow.touch()
    with two_nodes(tmp_path / "nodes") as (cluster, address):
        flags = "--seeds", "0-2", "--episodes", 2, "--ray-address", address, "--out", out
        with command(tmp_path, "sweep", *task, *flags) as stopped:
            stopped.until(lambda: len(steppers(tmp_path)) == 3)
            first = steppers(tmp_path)
            assert len({node_of(pid) for pid in first}) == 2
            assert all(file != str(tmp_path / "mine.py") for file in first.values())
            os.killpg(stopped.process.pid, signal.SIGINT)
            assert stopped.exit_code() == 130, stopped.output
            assert not survivors(first)
        runs = sorted(out.glob("*/seed*"))
        assert [summary(run)["status"] for run in runs] == ["stopped"] * 3
        stops = [summary(run)["steps"] for run in runs]

        with command(tmp_path, "sweep", *task, *flags) as again:
            again.until(lambda: len(steppers(tmp_path)) == 6)
            lose_second_node(cluster)
            slow.unlink()
            assert again.exit_code() == 0, again.output
            assert not survivors(steppers(tmp_path))

    assert "| mine:Shrunk |    3 |" in (out / "sweep.md").read_text()
    assert (out / "sweep.png").exists()
    for run, stop in zip(runs, stops):
        log = (run / "train.log").read_text()
        assert f"step {stop:,} of 20,000" in log and str(out) not in log
        assert json.loads((run / "scores.json").read_text())["steps"] == 20_000
    with command(tmp_path, "train", *task, "--seed", 2, "--out", "alone") as alone:
        assert alone.exit_code() == 0, alone.output
    assert weights(runs[2]) == weights(tmp_path / "alone")
    assert rows(runs[2]) == rows(tmp_path / "alone")

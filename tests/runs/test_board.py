import csv
import shutil
import sys

import pytest

from parl_dqn.cli import main
from parl_dqn.runs.board import LOG_NAME

QUICK = "--log-every 50 --eval-every 100 --eval-episodes 1 --warmup-steps 80 --learn-every 20"


def train(folder, steps, *flags):
    command = ["train", "CartPole-v1", "--out", str(folder), "--steps", str(steps)]
    return main([*command, "--backend", "paddle", *QUICK.split(), *flags])


def points(folder, tag):
    reader = pytest.importorskip("visualdl").LogReader(file_path=str(folder / LOG_NAME))
    return [(point.id, point.value) for point in reader.get_data("scalar", tag)]


def column(folder, name):
    rows = csv.DictReader((folder / "metrics.csv").read_text().splitlines())
    return [(int(row["step"]), pytest.approx(float(row[name]))) for row in rows if row[name]]


def test_a_resume_from_an_older_checkpoint_loses_and_doubles_no_point(tmp_path):
    pytest.importorskip("visualdl")
    folder, older = tmp_path / "run", tmp_path / "older.npz"
    assert train(folder, 100) == 0
    shutil.copy(folder / "checkpoint.npz", older)
    assert main(["resume", str(folder), "--steps", "200"]) == 0
    # As after a kill: the log is ahead of the checkpoint, and ends in half a record.
    shutil.copy(older, folder / "checkpoint.npz")
    (folder / LOG_NAME).write_bytes((folder / LOG_NAME).read_bytes()[:-5])
    assert main(["resume", str(folder), "--steps", "300"]) == 0

    assert [path.name for path in folder.glob("*vdlrecords*")] == [LOG_NAME]
    assert [step for step, _ in points(folder, "train/epsilon")] == [50, 100, 150, 200, 250, 300]
    assert [step for step, _ in points(folder, "episode/eval_return")] == [100, 200, 300]
    assert points(folder, "train/loss") == column(folder, "loss")
    assert points(folder, "episode/return") == column(folder, "return")


def test_a_run_without_a_log_gets_its_whole_past_when_asked(tmp_path):
    pytest.importorskip("visualdl")
    assert train(tmp_path, 100, "--no-visualdl") == 0
    assert not (tmp_path / LOG_NAME).exists()
    assert main(["resume", str(tmp_path), "--visualdl"]) == 0
    assert [step for step, _ in points(tmp_path, "train/epsilon")] == [50, 100]


def test_without_visualdl_only_asking_for_it_is_an_error(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "visualdl", None)
    assert train(tmp_path / "asked", 50, "--visualdl") == 2
    assert "[visualdl]" in capsys.readouterr().err
    assert not (tmp_path / "asked").exists()

    assert train(tmp_path / "plain", 50) == 0
    assert not (tmp_path / "plain" / LOG_NAME).exists()

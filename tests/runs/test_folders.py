"""A run writes only what is its own, and loses nothing that is the user's."""

import csv
import json
import os
import shutil
import signal
import sys
import threading
import time
import zipfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from run_support import cli, contents, outcome, quick_run, rows, summary, weights
from toy_envs import Prices

import parl_dqn
from parl_dqn import InputError, resume
from parl_dqn._common.shell import command_line
from parl_dqn.runs import folder, starting
from parl_dqn.runs.metrics import read_metrics
from parl_dqn.state.archive import read_archive, write_archive

posix = pytest.mark.skipif(os.name == "nt", reason="needs POSIX files")
OFTEN = {"warmup_steps": 50, "log_every": 100, "eval_every": 200, "eval_episodes": 3}


def run_in(out, steps=600, env=Prices, **settings):
    return quick_run(env, out, steps, **OFTEN | settings)


def at(step, action):
    return lambda agent: agent.steps == step and action() and None


def until(step):
    return lambda agent: agent.steps == step


def table(path, **options):
    with open(path, newline="", **options) as file:
        return [*csv.DictReader(file)]


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return run_in(tmp_path_factory.mktemp("unbroken")).path


@posix
def test_a_resume_keeps_the_files_modes(tmp_path):
    run = parl_dqn.train(Prices, tmp_path, steps=300, **OFTEN)
    for path in tmp_path.iterdir():
        path.chmod(0o600)
    resume(run, steps=500)
    assert {path.stat().st_mode & 0o777 for path in tmp_path.glob("[!.]*")} == {0o600}


@posix
@pytest.mark.parametrize("name", ["train.log", ".lock", "metrics.csv", ".last.npz.partial"])
def test_a_link_in_a_strangers_run_is_not_written_through(name, tmp_path):
    run, mine = run_in(tmp_path / "run", 100).path, tmp_path / "thesis.tex"
    mine.write_text("mine")
    (run / name).unlink(missing_ok=True)
    (run / name).symlink_to(mine)
    assert cli("resume", run, "--steps", 200) == (0 if "partial" in name else 2)
    assert mine.read_text() == "mine"


@posix
@pytest.mark.parametrize("visualdl", [False, True])
@pytest.mark.parametrize("renamed", [False, True], ids=["deleted", "renamed"])
def test_a_run_never_writes_into_a_folder_that_took_its_place(renamed, visualdl, tmp_path):
    if visualdl:
        pytest.importorskip("visualdl")
    out, theirs = tmp_path / "run", {}

    def replace():
        out.rename(tmp_path / "moved") if renamed else shutil.rmtree(out)
        theirs.update(contents(run_in(out, 100, seed=5).path))

    given = {"steps": 400, "callbacks": at(250, replace), "visualdl": visualdl, **OFTEN}
    if renamed:
        assert parl_dqn.train(Prices, out, **given).path == tmp_path / "moved"
        assert summary(tmp_path / "moved")["status"] == "finished"
    else:
        with pytest.raises(OSError, match="was deleted in mid-run"):
            parl_dqn.train(Prices, out, **given)
    assert contents(out) == theirs


def test_two_runs_that_start_together_get_a_folder_each(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    prepare, others = starting.Run.prepare, []

    def overtaken(run):
        monkeypatch.setattr(starting.Run, "prepare", prepare)
        others.append(run_in(None, 60))

    monkeypatch.setattr(starting.Run, "prepare", overtaken)
    first = run_in(None, 70)
    assert first.path.name == f"{others[0].path.name}-2"
    assert [summary(run.path)["steps"] for run in (first, *others)] == [70, 60]


class Simulator(Prices):
    def __init__(self):
        super().__init__()
        os.chdir("sim")

    def step(self, action):
        self.pay = float(Path("pay.txt").read_text())
        return super().step(action)


def test_a_simulator_has_its_folder_and_the_run_the_callers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sim").mkdir()
    (tmp_path / "sim/pay.txt").write_text("1")
    run_in("run", 100, Simulator)
    assert resume("run", env=Simulator, steps=200).summary["steps"] == 200
    assert "step 100 of 200" in (tmp_path / "run/train.log").read_text()
    assert os.listdir(tmp_path / "sim") == ["pay.txt"]


def test_a_change_of_folder_in_mid_run_does_not_move_the_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other").mkdir()
    run = run_in("run", 200, callbacks=at(50, lambda: os.chdir("other")))
    assert summary(run.path)["steps"] == 200 and not os.listdir(tmp_path / "other")


def killed_after_its_checkpoint(path):
    """The checkpoint is from step 100, and all else from step 500."""
    run_in(path, callbacks=until(100), warmup_steps=250)
    early = {name: (path / name).read_bytes() for name in ("checkpoint.npz", "last.npz")}
    resume(path, callbacks=until(500))
    for name, data in early.items():
        (path / name).write_bytes(data)


def test_the_best_weights_outlast_a_resume_from_an_earlier_checkpoint(tmp_path_factory, tmp_path):
    unbroken = run_in(tmp_path_factory.mktemp("whole"), warmup_steps=250).path
    killed_after_its_checkpoint(tmp_path)
    best, facts = weights(tmp_path, "best"), summary(tmp_path)
    for stop in (150, 250):  # before and after an evaluation that does not beat them
        now = resume(tmp_path, callbacks=until(stop)).summary
        assert weights(tmp_path, "best") == best
        assert (now["best_step"], now["eval_mean"]) == (400, facts["eval_mean"])
    assert outcome(resume(tmp_path).path) == outcome(unbroken)


def test_best_weights_from_after_the_checkpoint_do_not_end_the_run_early(tmp_path):
    killed_after_its_checkpoint(tmp_path)
    assert summary(tmp_path)["best_step"] == 400
    assert resume(tmp_path, stop_return=-1e9).summary["steps"] == 200  # the next evaluation


@pytest.mark.parametrize("name", ["checkpoint.npz", "best.npz", "metrics.csv"])
def test_saving_replaces_no_other_kind_of_file(name, tmp_path):
    agent = run_in(tmp_path, 100).agent
    before = contents(tmp_path)
    with pytest.raises(InputError, match="another kind of file"):
        agent.save_checkpoint(tmp_path / name)
    with pytest.raises(InputError, match="not a file of weights"):
        agent.save(tmp_path / name)
    assert contents(tmp_path) == before
    for _ in range(2):
        agent.save_checkpoint(tmp_path / "own.npz")
        agent.save(tmp_path / "own.pdparams")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "gbk"])
@pytest.mark.parametrize("separator", [",", ";"])
def test_a_users_column_stays_with_its_rows(encoding, separator, tmp_path, unbroken):
    run_in(tmp_path, callbacks=until(350))
    found = table(tmp_path / "metrics.csv")
    with open(tmp_path / "metrics.csv", "w", newline="", encoding=encoding) as file:
        writer = csv.DictWriter(file, ["备注", *found[0]], delimiter=separator)
        writer.writeheader()
        writer.writerows({**row, "备注": f"很好, {row['step']}"} for row in reversed(found))
    resume(tmp_path, callbacks=until(450))
    resume(tmp_path)
    found = table(tmp_path / "metrics.csv", encoding=encoding)
    assert [row["备注"] for row in found] == ["很好, 100", "很好, 200", "很好, 300", "", "", ""]
    assert [row["loss"] for row in found] == [row["loss"] for row in rows(unbroken)]
    assert not list(tmp_path.glob("*edited*"))


@pytest.mark.parametrize(
    "edit",
    [
        lambda path: path.write_text("".join(path.read_text().splitlines(True)[:2])),
        lambda path: path.write_text(path.read_text().rstrip()),
        Path.unlink,
    ],
    ids=["an older copy", "no last newline", "deleted"],
)
def test_rows_outlast_what_befalls_the_file_in_mid_run(edit, tmp_path, unbroken):
    run_in(tmp_path, callbacks=at(350, lambda: edit(tmp_path / "metrics.csv")))
    assert rows(tmp_path) == rows(unbroken) and not list(tmp_path.glob("*edited*"))


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: f"{text}mean,,=AVERAGE(C2:C4)\n".encode(),
        lambda text: text.replace("\n100,10,", "\n100,99,").encode(),
        lambda text: text.encode("utf-16"),
    ],
    ids=["a row", "a cell", "unreadable"],
)
def test_any_other_edit_is_kept_in_a_copy(edit, tmp_path, unbroken):
    run_in(tmp_path, callbacks=until(350))
    (tmp_path / "metrics.csv").write_bytes(theirs := edit((tmp_path / "metrics.csv").read_text()))
    assert rows(resume(tmp_path).path) == rows(unbroken)
    assert (tmp_path / "metrics-edited-1.csv").read_bytes() == theirs


@pytest.mark.parametrize(
    "edit",
    [
        lambda lines: [lines[0], *reversed(lines[1:])],
        lambda lines: [line.replace(",", "\t") for line in lines],
        lambda lines: [line.replace(",", ";") for line in lines],
        lambda lines: [line.replace(",", ", ") for line in lines],
        lambda lines: [line.replace(",", ";").replace(".", ",") for line in lines],
    ],
    ids=["sorted", "tabs", "semicolons", "spaces", "decimal commas"],
)
def test_metrics_from_a_spreadsheet_read_as_ours(edit, unbroken, tmp_path):
    lines = (unbroken / "metrics.csv").read_text().splitlines()
    (tmp_path / "metrics.csv").write_text("\n".join(edit(lines)))
    assert read_metrics(tmp_path / "metrics.csv") == read_metrics(unbroken / "metrics.csv")


def test_a_manifest_of_any_size_that_we_write_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr("parl_dqn.state.archive._LARGEST_PACKED_MANIFEST", 1000)
    write_archive(tmp_path / "large.npz", "checkpoint", state := {"lines": ["1,2,3\n"] * 1000})
    assert read_archive(tmp_path / "large.npz", "checkpoint") == state


@pytest.fixture
def hold(monkeypatch):
    """Keeps a file from being replaced, as any open handle does on Windows, until it is closed."""
    held, replace = set(), Path.replace

    def refusing(source, target):
        if target in held:
            raise PermissionError(13, "Access is denied", str(target))
        return replace(source, target)

    def hold(path):
        if os.name == "nt":
            return stack.enter_context(path.open("rb")).close
        held.add(path)
        return lambda: held.remove(path)

    monkeypatch.setattr(Path, "replace", refusing)
    monkeypatch.setattr(folder, "_SECONDS_FOR_A_SCANNER", 0)
    with ExitStack() as stack:
        yield hold


@pytest.mark.parametrize("name", ["metrics.csv", "best.npz", "summary.json", "checkpoint.npz"])
def test_a_file_that_another_program_holds_is_written_later(name, hold, tmp_path, unbroken):
    run_in(tmp_path, callbacks=until(250))
    release = hold(tmp_path / name)
    resume(tmp_path, callbacks=at(550, release), checkpoint_seconds=0.05)
    assert outcome(tmp_path) == outcome(unbroken)
    assert (tmp_path / "train.log").read_text().count(f"another program holds {name}") == 1


@pytest.mark.parametrize(("name", "code"), [("metrics.csv", 0), ("best.npz", 1)])
def test_a_file_that_is_held_to_the_end_is_written_by_a_resume(
    name, code, hold, tmp_path, unbroken, capsys
):
    run_in(tmp_path, callbacks=until(250))
    release = hold(tmp_path / name)
    assert cli("resume", tmp_path) == code
    assert f"{name} is out of date" in "".join(capsys.readouterr())
    release()
    assert outcome(resume(tmp_path).path) == outcome(unbroken)


def test_an_edited_file_that_is_held_is_copied_once(hold, tmp_path):
    run_in(tmp_path, callbacks=until(250))
    with (tmp_path / "metrics.csv").open("a") as file:
        file.write("average,,1.5\n")
    hold(tmp_path / "metrics.csv")
    assert cli("resume", tmp_path) == 0
    assert len([*tmp_path.glob("metrics-edited-*")]) == 1


@pytest.mark.parametrize("separator", [",", "\t"])
def test_thousands_in_the_metrics_are_not_read_as_fractions(separator, unbroken, tmp_path):
    table = [*csv.reader((unbroken / "metrics.csv").read_text().splitlines())]
    table[1:] = [[f"{int(row[0]) * 10:,}", *row[1:]] for row in table[1:]]
    with (tmp_path / "metrics.csv").open("w", newline="") as file:
        csv.writer(file, delimiter=separator).writerows(table)
    steps = [row["step"] for row in read_metrics(tmp_path / "metrics.csv")]
    assert steps == [10 * int(row["step"]) for row in rows(unbroken)]


@pytest.mark.skipif(os.name == "nt", reason="Windows deletes no open file")
def test_a_run_outlasts_its_lock_file(tmp_path, unbroken):
    run_in(tmp_path, callbacks=at(150, (tmp_path / ".lock").unlink))
    assert outcome(tmp_path) == outcome(unbroken)


def test_a_file_in_the_place_of_the_runs_folder_is_named(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("runs").touch()
    assert cli("train", "CartPole-v1", "--steps", 20) == 1
    assert "runs" in capsys.readouterr().err


def test_a_large_checkpoint_is_replaced_after_it_was_read(tmp_path, monkeypatch):
    """Large arrays are mapped from the file, and Windows replaces no file that is mapped."""
    monkeypatch.setattr("parl_dqn.state.archive._MAP_FROM_BYTES", 200)
    run_in(tmp_path, 250, algo="per")
    assert resume(tmp_path, steps=300).summary["status"] == "finished"


def test_a_folder_that_turns_read_only_is_named_by_its_real_path(tmp_path, monkeypatch):
    def refuse(path, *_, **__):
        raise PermissionError(13, "Permission denied", str(path))

    def turn():  # as for any user but root
        monkeypatch.setattr(Path, "touch", refuse)
        monkeypatch.setattr(Path, "open", refuse)

    with pytest.raises(PermissionError) as caught:
        run_in(tmp_path, callbacks=at(150, turn))
    assert Path(caught.value.filename).parent == tmp_path


class Hanging(Prices):
    steps, hung = 0, threading.Event()

    def step(self, action):
        self.steps += 1
        if self.steps == 137:
            self.hung.set()
            while True:
                time.sleep(0.01)
        return super().step(action)


def test_ctrl_c_says_what_it_waits_for_and_the_second_saves(tmp_path, capsys):
    said = []

    def press_twice():
        Hanging.hung.wait(60)
        signal.raise_signal(signal.SIGINT)
        for _ in range(600):
            time.sleep(0.05)
            if said.append(capsys.readouterr().err) or "waiting" in said[-1]:
                break
        signal.raise_signal(signal.SIGINT)

    threading.Thread(target=press_twice, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        run_in(tmp_path, env=Hanging)
    assert f"waiting for step in {__file__}, line" in said[-1]
    assert (summary(tmp_path)["status"], summary(tmp_path)["steps"]) == ("stopped", 136)
    assert read_archive(tmp_path / "checkpoint.npz", "checkpoint")["agent"]["attributes"]["steps"]


class Cut(Prices):
    def step(self, action):
        raise BrokenPipeError(32, "Broken pipe")


def test_an_environments_os_error_names_its_line_and_leaves_a_folder_for_the_next_try(
    tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr(sys.modules["__main__"], "Cut", Cut, raising=False)
    assert cli("train", "__main__:Cut", "--out", tmp_path) == 1
    line = Cut.step.__code__.co_firstlineno + 1
    assert f"step in {__file__}, line {line}" in capsys.readouterr().err
    assert "raise BrokenPipeError" in (tmp_path / "train.log").read_text()
    assert run_in(tmp_path, 100).summary["status"] == "finished"


def test_advice_fits_the_interface_in_use(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_in("my run", 100)
    with pytest.raises(InputError, match="another out, or go on with") as caught:
        run_in("my run", 100)
    advice = str(caught.value).rpartition("with: ")[2]
    assert eval(advice).summary["steps"] == 100
    with pytest.raises(InputError, match="cannot change") as caught:
        resume("my run", lr=1e-4)
    assert eval(str(caught.value).rpartition("init_from: ")[2]).agent.settings.lr == 1e-4
    assert cli("train", "CartPole-v1", "--out", "my run") == 2
    assert 'another --out, or go on with: parl-dqn resume "my run"' in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize("word", ["my run", "我的 实验", "a&b (1)", "it's", "a\\b c", "$5 off"])
def test_a_printed_command_works_in_the_systems_shell(word, tmp_path):
    (script := tmp_path / "echo.py").write_text("import json, sys; print(json.dumps(sys.argv[1:]))")
    with os.popen(f"cd . && {command_line(sys.executable, script, word)}") as output:
        assert json.load(output) == [word]


def test_a_run_that_ends_in_its_warm_up_says_that_nothing_was_learnt(tmp_path, capsys):
    assert parl_dqn.train(Prices, tmp_path, steps=900).summary["updates"] == 0
    assert "nothing was learnt" in capsys.readouterr().out
    assert resume(tmp_path, steps=1100).summary["updates"] == 26
    assert "nothing was learnt" not in capsys.readouterr().out


def logged(path, rewards):
    obs = np.linspace(0, 1, len(rewards), dtype=np.float32)[:, None]
    ends = {"terminations": np.ones(len(obs), bool), "truncations": np.zeros(len(obs), bool)}
    np.savez(path, obs=obs, next_obs=obs, actions=np.arange(len(obs)) % 2, rewards=rewards, **ends)
    return path


def test_a_dataset_that_has_moved_is_accepted_and_other_data_is_not(tmp_path, capsys):
    data = logged(tmp_path / "old.npz", np.arange(9.0))
    whole = quick_run(None, tmp_path / "whole", 60, dataset=data, offline=True)
    run = quick_run(None, tmp_path / "run", 60, dataset=data, offline=True, callbacks=until(25))
    moved = data.rename(tmp_path / "new.npz")
    for rewards in (-np.arange(9.0), np.arange(10.0)):
        assert cli("resume", run.path, "--dataset", logged(tmp_path / "other.npz", rewards)) == 2
        assert "does not hold the steps" in capsys.readouterr().err
    assert cli("resume", run.path, "--dataset", moved) == 0
    assert weights(run.path) == weights(whole.path)
    assert cli("resume", run.path, "--steps", 70) == 0


def test_a_dataset_that_declares_absurdly_many_rows_is_refused_in_one_line(tmp_path):
    with zipfile.ZipFile(tmp_path / "data.npz", "w") as archive, archive.open("obs.npy", "w") as to:
        header = {"descr": "<f4", "fortran_order": False, "shape": (10**12, 4)}
        np.lib.format.write_array_header_1_0(to, header)
    with pytest.raises(InputError, match="obs.npy is shorter than its header says"):
        quick_run(None, tmp_path / "run", dataset=tmp_path / "data.npz", offline=True)

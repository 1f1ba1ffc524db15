import subprocess
import sys
from pathlib import Path

import numpy as np
import paddle
import pytest

import parl_dqn as parl
from parl_dqn import InputError
from parl_dqn.utils import check_model_method, logger, summary, tensorboard
from parl_dqn.utils.scheduler import LinearDecayScheduler, PiecewiseScheduler


@pytest.fixture(autouse=True)
def fresh_logger(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys.modules["__main__"], "__file__", "train.py", raising=False)
    monkeypatch.setattr(logger, "_folder", None)
    yield
    summary.close()
    logger.set_level(logger.DEBUG)


def test_parls_modules_are_attributes_that_load_nothing_heavy():
    code = (
        "import sys, parl_dqn as parl; parl.utils.logger.info('hello'); parl.env.CompatWrapper; "
        "assert not {'paddle', 'ale_py', 'gym', 'visualdl', 'parl'} & set(sys.modules)"
    )
    assert "hello" in subprocess.check_output([sys.executable, "-c", code], text=True)
    assert parl.algorithms.DDQN is parl.DoubleDQN


def test_set_dir_keeps_what_the_folder_holds(tmp_path, capsys):
    (tmp_path / "model").write_text("weights")
    for message in ("first 100%", "第二"):
        logger.set_dir(tmp_path)
        logger.info(message)
    lines = (tmp_path / "log.log").read_text(encoding="utf-8").splitlines()
    assert [line.partition("INFO ")[2] for line in lines] == ["first 100%", "第二"]
    assert "test_utils.py" in lines[0]
    assert capsys.readouterr().out.splitlines() == lines
    assert (tmp_path / "model").read_text() == "weights"


def test_a_folder_that_cannot_be_used_leaves_the_log_where_it_was(tmp_path):
    logger.set_dir("logs")
    with pytest.raises(InputError, match="cannot log to"):
        logger.set_dir("logs/log.log/inside")
    logger.set_level(logger.WARNING)
    logger.info("hidden")
    logger.warn("shown")
    assert logger.get_dir() == "logs"
    assert (tmp_path / "logs/log.log").read_text().split("] ")[1:] == ["WARNING shown\n"]


def test_auto_set_dir_never_asks_or_deletes(tmp_path):
    folders = [logger.auto_set_dir(action) for action in (None, None, "d", "k")]
    assert folders == [str(Path(f"train_log/train{end}")) for end in ("", "-2", "-3", "")]
    assert all((tmp_path / folder / "log.log").exists() for folder in folders)
    with pytest.raises(InputError, match="already holds"):
        logger.auto_set_dir("q")


def test_summary_writes_to_the_loggers_folder_as_it_moves(tmp_path):
    visualdl = pytest.importorskip("visualdl")
    summary.add_scalar("score", paddle.to_tensor(1.5), np.int64(10))
    summary.add_histogram("q", np.arange(5.0), 10)
    logger.set_dir("second")
    summary.add_scalar("score", 2.5, 20)
    for folder, expected in (("train_log/train", (10, 1.5)), ("second", (20, 2.5))):
        (file,) = (tmp_path / folder).glob("vdlrecords*")
        records = visualdl.LogReader(file_path=str(file)).get_data("scalar", "score")
        assert [(record.id, record.value) for record in records] == [expected]


def test_tensorboard_writes_its_own_files_to_the_loggers_folder(tmp_path):
    pytest.importorskip("tensorboardX")
    logger.set_dir("board")
    tensorboard.add_scalar("score", 1.5, global_step=10)
    tensorboard.add_histogram("values", np.arange(5.0), 10)
    tensorboard.close()
    (file,) = (tmp_path / "board").glob("events.out.tfevents.*")
    assert b"score" in file.read_bytes() and b"values" in file.read_bytes()


def test_summary_without_visualdl_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "visualdl", None)
    with pytest.raises(InputError, match=r"pip install.*visualdl"):
        summary.add_scalar("score", 1, 1)


def test_linear_decay_reaches_zero_and_stays():
    scheduler = LinearDecayScheduler(2.0, 4)
    assert [scheduler.step(n) for n in (1, 2, 1, 5)] == [1.5, 0.5, 0, 0]


def test_a_piecewise_step_can_pass_several_boundaries():
    scheduler = PiecewiseScheduler([(0, 0.4), (2, 0.3), (4, 0.2), (6, 0.1)])
    assert [scheduler.step(n) for n in (1, 1, 4, 9)] == [0.4, 0.3, 0.1, 0.1]


@pytest.mark.parametrize(
    "call",
    [
        lambda: PiecewiseScheduler([]),
        lambda: PiecewiseScheduler([(5, 1), (5, 2)]),
        lambda: LinearDecayScheduler(1, 0),
        lambda: LinearDecayScheduler(1, 5).step(0),
    ],
)
def test_a_schedule_that_makes_no_sense_is_refused(call):
    with pytest.raises(InputError):
        call()


def test_check_model_method_takes_an_inherited_method_but_not_a_placeholder():
    class Wider(parl.MLP):
        pass

    check_model_method(Wider(2, 2), "forward", "Mine")
    for model, method in ((parl.Model(), "forward"), (Wider(2, 2), "value")):
        with pytest.raises(InputError, match=f"Mine needs .* {method}"):
            check_model_method(model, method, "Mine")


def test_the_adapter_without_parl_points_to_the_recipe(monkeypatch):
    monkeypatch.setitem(sys.modules, "parl", None)
    with pytest.raises(InputError, match=r"docs/parl\.md"):
        parl.as_parl_algorithm(parl.DQN(parl.MLP(2, 2)))

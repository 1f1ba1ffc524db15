"""Environments and boards of other packages."""

import pytest
from parl_users.support import run_block
from run_support import cli, rows, summary

from parl_dqn import InputError, make_agent


@pytest.fixture(autouse=True)
def in_a_clone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_minigrid_learns_under_its_image_wrapper(tmp_path):
    pytest.importorskip("minigrid")
    with pytest.raises(InputError, match=r"obs\['mission'\].*FilterObservation"):
        make_agent("minigrid:MiniGrid-Empty-5x5-v0")
    flags = "--wrappers", "minigrid.wrappers:ImgObsWrapper", "--epsilon-decay-steps", 2000
    assert cli("train", "MiniGrid-Empty-5x5-v0", *flags, "--steps", 4000, "--out", "run") == 0
    assert summary(tmp_path / "run")["eval_mean"] > 0.9


def test_the_docs_callback_feeds_tensorboard(tmp_path):
    pytest.importorskip("tensorboardX")
    run_block("seeing.md", "SummaryWriter")
    (events,) = (tmp_path / "boards/cartpole").iterdir()
    assert events.read_bytes().count(b"episodes") == len(rows(tmp_path / "runs/board")) == 2

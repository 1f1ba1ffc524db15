"""A real process, killed as any system can. The other kills need fork, which Windows lacks."""

import subprocess
import sys

import pytest
from run_support import cli, outcome, summary

PARTS = """
import os
import paddle
import psutil
from parl_dqn import DQN, Model

class Dropping(Model):
    def __init__(self, obs_dim, act_dim):
        super().__init__()
        self.fc, self.out = paddle.nn.Linear(obs_dim, 16), paddle.nn.Linear(16, act_dim)
        self.drop = paddle.nn.Dropout(0.3)  # so that Paddle's own random stream counts

    def forward(self, obs):
        return self.out(self.drop(self.fc(obs).tanh()))

class Doomed(DQN):
    def after_update(self):
        super().after_update()
        if str(self.updates) == os.environ.get("KILL_AT"):
            psutil.Process().kill()
"""
FLAGS = (
    "CartPole-v1 --preset default --model doomed.py:Dropping --algo doomed.py:Doomed --steps 300 "
    "--warmup-steps 50 --eval-every 100 --eval-episodes 2 --log-every 50 --no-visualdl"
)


@pytest.mark.slow
def test_a_killed_run_resumes_to_the_weights_of_an_unbroken_one(tmp_path, monkeypatch):
    (folder := tmp_path / "我的 实验").mkdir()
    monkeypatch.chdir(folder)
    (folder / "doomed.py").write_text(PARTS)
    assert cli("train", *FLAGS.split(), "--out", "whole") == 0
    command = "train", *FLAGS.split(), "--checkpoint-seconds", "0", "--out", "被杀的 run"
    with monkeypatch.context() as patch:
        patch.setenv("KILL_AT", "30")
        assert subprocess.run([sys.executable, "-m", "parl_dqn", *command]).returncode != 0
    killed = folder / "被杀的 run"
    assert (summary(killed)["status"], summary(killed)["steps"]) == ("running", 167)
    assert cli("resume", killed, "--checkpoint-seconds", 300) == 0
    assert outcome(killed) == outcome(folder / "whole")

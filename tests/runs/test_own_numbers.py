"""A user's own numbers in metrics.csv and in plots."""

import numpy as np
import pytest
from gymnasium.vector import SyncVectorEnv
from gymnasium.wrappers.vector import RecordEpisodeStatistics
from run_support import notices, quick_run, rows
from toy_envs import Prices

from parl_dqn import DQN, InputError, export_policy, resume
from parl_dqn.viewing.plot import plot_runs


class Talkative(DQN):
    bonus = 0.0

    def q_values(self, out):
        self.log("q", out)
        return out

    def td_target(self, batch):
        target = super().td_target(batch)
        self.log("target", target)
        self.log("loss", batch.action == 1)
        self.log("bonus", self.bonus)
        return target

    def after_update(self):
        super().after_update()
        self.bonus += 1
        self.log("updates", self.updates)


class Impure(Talkative):
    def td_target(self, batch):
        self.last = batch
        return super().td_target(batch)


def column(run, name):
    return [float(row[name] or "nan") for row in rows(run.path)]


@pytest.mark.parametrize("algo", [Talkative, Impure])
def test_a_hook_logs_as_in_paddle_and_stays_compiled(algo, tmp_path):
    settings = {"algo": algo, "log_every": 100, "warmup_steps": 202}
    run = quick_run(Prices, tmp_path / "a", **settings)
    reference = quick_run(Prices, tmp_path / "b", backend="paddle", **settings)
    assert ("networks only" in (run.path / "train.log").read_text()) == (algo is Impure)
    assert run.summary["backend"] == "fused"
    np.testing.assert_equal(column(run, "bonus"), [np.nan, np.nan, 24.5, 74.5])
    np.testing.assert_equal(column(run, "updates"), [np.nan, np.nan, 25.5, 75.5])
    for name in ("q", "target", "log_loss"):
        np.testing.assert_allclose(column(run, name), column(reference, name), rtol=1e-3)
    export_policy(run.agent, tmp_path / "policy", "paddle")


def test_own_columns_last_through_a_resume_and_are_plotted(tmp_path):
    settings = {"algo": Talkative, "log_every": 100, "log_info": "right"}
    whole = quick_run(Prices, tmp_path / "whole", **settings)
    quick_run(Prices, tmp_path / "split", callbacks=lambda agent: agent.steps == 255, **settings)
    assert rows(resume(tmp_path / "split").path) == rows(whole.path)
    titles = [ax.get_title() for ax in plot_runs([whole.path]).axes]
    assert titles[4] == "right" and "target" in titles


@pytest.mark.parametrize("mode", [None, "NextStep", "SameStep"])
def test_an_info_key_counts_with_its_last_value_in_each_episode(mode, tmp_path):
    env = (
        RecordEpisodeStatistics(SyncVectorEnv([Prices] * 2, autoreset_mode=mode))
        if mode
        else Prices
    )
    run = quick_run(
        env, tmp_path, log_every=100, log_info=["right", "early", "rigth"], eval_env=Prices
    )
    assert column(run, "right") == column(run, "return") and column(run, "early") == [7] * 4
    assert notices(run) == ["log_info has no effect for rigth: no episode's info had that key"]


@pytest.mark.parametrize(("key", "cause"), [("word", "must be a number"), ("=1+1", "a name has")])
def test_what_cannot_be_a_column_is_refused(key, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        quick_run(Prices, tmp_path, log_info=key)


def test_own_numbers_reach_the_board(tmp_path):
    visualdl = pytest.importorskip("visualdl")
    quick_run(Prices, tmp_path, log_info="right")
    resume(tmp_path, visualdl=True)
    reader = visualdl.LogReader(file_path=str(tmp_path / "vdlrecords.metrics.log"))
    assert "own/right" in reader.get_tags()["scalar"]


def test_a_nan_spoils_only_its_own_row(tmp_path):
    class Once(DQN):
        def after_update(self):
            super().after_update()
            self.log("x", np.nan if self.updates == 20 else 1)

    run = quick_run(Prices, tmp_path, algo=Once, log_every=100)
    np.testing.assert_equal(column(run, "x"), [np.nan, 1, np.nan, 1])

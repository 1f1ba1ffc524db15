"""Files that each version wrote still open, and training goes on from all that they hold.

The releases before 0.2.0 stored a step only once its n-step return was whole, so the draws after a
resume differ from theirs, except for a recurrent model and PQN.
"""

import json
import shutil
import sys
import zipfile
from pathlib import Path

import numpy as np
import paddle
import pytest
from run_support import cli, rows, summary, weights
from samples import agents, applied, clipped, own_envs, transitions
from samples.arguments import ARGUMENTS
from samples.write import FRAMES_OBS, RUN_OBS, frames_agent, q_values

from parl_dqn import DQNAgent, InputError, ReplayMemory, load_agent, report
from parl_dqn.agents.checkpoint import agent_state
from parl_dqn.runs.code_file import read_code
from parl_dqn.runs.folder import RunFolder
from parl_dqn.runs.metrics import read_metrics
from parl_dqn.runs.training import Run
from parl_dqn.runs.validations import validation_info
from parl_dqn.state.archive import read_archive
from parl_dqn.studies.plan import plan_trials

V1 = Path(__file__).parents[1] / "samples/v1"
V2, V3 = V1.with_name("v2"), V1.with_name("v3")
FACTS = json.loads((V1 / "facts.json").read_text())


def then(name):
    """Another processor may round differently."""
    return pytest.approx(FACTS[name], rel=1e-4, abs=1e-6)


def as_written(path):
    """An agent's state, with no migration."""
    with np.load(path) as archive:

        def fetch(value):
            return archive[value["$array"]] if "$array" in value else value

        return json.loads(archive["manifest.json"], object_hook=fetch)["state"]["agent"]


@pytest.fixture
def run(tmp_path):
    return shutil.copytree(V1 / "run", tmp_path / "run")


def test_a_run_folder_opens(run):
    for which in ("best", "last"):
        assert q_values(load_agent(run, which), RUN_OBS) == then(which)
    assert RunFolder(run).read_summary()["steps"] == 120
    assert [row["step"] for row in read_metrics(run / "metrics.csv")] == [50, 100, 120]


@pytest.mark.parametrize("version", [V1, V2], ids=["v1", "v2"])
def test_an_earlier_sweep_gives_a_report(version, tmp_path):
    for name in ("double_n_step=3", "per"):
        shutil.copytree(version / "run", tmp_path / name / "seed0")
    stored = json.loads((version / "run/scores.json").read_text())
    (tmp_path / "sweep.md").write_text(
        "CartPole-v1, return over 2 new episodes: interquartile mean of the runs "
        "[95% bootstrap interval]\n\n| variant |\n"
    )
    first, second = report(tmp_path).rows
    assert (first["label"], first["mean"]) == ("double n_step=3", stored["best"])
    assert (second["last"], second["difference"], second["won"]) == (stored["last"], 0, None)
    assert "episodes of its own" in (tmp_path / "sweep.md").read_text()


def test_the_sample_of_a_study_gives_its_report(tmp_path):
    folder = V3 / "study"
    expected = json.loads((folder / "rows.json").read_text())
    assert report(folder, tmp_path).rows == [pytest.approx(row) for row in expected]
    run = RunFolder(folder / "auto/seed0")
    assert "Parcels.step" in read_code(run)[1] and [*validation_info(run, "cost")] == [20, 40]


@pytest.mark.parametrize("env", ["Acrobot-v1", "MountainCar-v0", "LunarLander-v3"])
def test_a_sweep_keeps_the_preset_that_it_began_with(env, tmp_path):
    def plan(out):
        return plan_trials({"env": env}, ["rainbow"], {}, [0, 1], out)

    begun, added = plan(V1 / "sweeps" / env)
    assert begun.settings == begun.folder.read_settings() != plan(tmp_path)[0].settings
    assert added.settings == begun.settings.model_copy(update={"seed": 1})


@pytest.mark.parametrize("version", [V1, V2], ids=["v1", "v2"])
def test_a_run_folder_resumes(version, tmp_path):
    whole, parts = (shutil.copytree(version / "run", tmp_path / name) for name in "ab")
    for run, steps in ((whole, 160), (parts, 121), (parts, 160)):
        assert cli("resume", run, "--steps", steps) == 0
    assert (summary(whole)["status"], summary(whole)["updates"]) == ("finished", 36)
    earlier = [{**row, "mean_td_error": ""} for row in rows(version / "run")]
    assert rows(whole)[:3] == earlier and len(rows(whole)) == 5
    assert weights(whole) == weights(parts) != weights(version / "run")
    assert "notice" not in (whole / "train.log").read_text()


def test_a_run_with_actors_opens_without_ray(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "ray", None)
    assert cli("eval", V1 / "actors_run", "--episodes", 1) == 0
    assert cli("train", "--config", V1 / "actors_run/settings.yaml") == 2
    assert ".[ray]" in capsys.readouterr().err


def test_a_checkpoint_with_actors_loads_for_any_number_of_them():
    pytest.importorskip("ray")
    folder = RunFolder(V1 / "actors_run")
    run = Run(folder.read_settings().model_copy(update={"actors": 5}), folder)
    run.load()
    assert (run.agent.steps, run.agent.alg.updates, len(run.agent.memory)) == (120, 26, 50)
    assert q_values(run.agent, RUN_OBS) == q_values(load_agent(folder.path, "last"), RUN_OBS)


def test_a_checkpoint_with_shared_frames_and_priorities_resumes():
    agent = frames_agent()
    agent.load_checkpoint(V1 / "agent_checkpoint.npz")
    assert (agent.steps, agent.history.lengths) == (38, [7] * 5)
    assert agent.memory.sampler.tree.total == then("total priority")
    assert q_values(agent, FRAMES_OBS) == then("agent")
    assert agent.fit(20, progress=False).lengths == [7] * 8


@pytest.mark.parametrize("build", agents.AGENTS)
@pytest.mark.filterwarnings("error:.*will differ from an unbroken run")
def test_every_kind_of_state_resumes(build, version=V3):
    if build is agents.atari:
        pytest.importorskip("ale_py")
    facts = json.loads((version / "agents/facts.json").read_text())[build.__name__]
    agent = build()
    agent.load_checkpoint(version / f"agents/{build.__name__}.npz")
    agents.go_on(agent, agents.MORE)
    found = agents.facts_of(agent)
    for name, values in facts.items():
        assert found[name] == pytest.approx(values, rel=1e-3, abs=1e-5), name


@pytest.mark.parametrize("name", transitions.CHECKPOINTS)
@pytest.mark.filterwarnings("error:.*unbroken run", "ignore:.*has no effect")
def test_an_earlier_checkpoint_goes_on_to_the_transitions_that_it_did_then(name, monkeypatch):
    """So its episodes, its streams and the steps that waited for rewards have all come back."""
    for word, package in (("atari", "ale_py"), ("game", "pettingzoo")):
        if word in name:
            pytest.importorskip(package)
    monkeypatch.chdir(V1.parents[1])  # from where a run names its dataset
    monkeypatch.setitem(DQNAgent.__init__.__kwdefaults__, "seed_episodes", True)
    found = np.array(transitions.transitions_after(name, seed_episodes=True))
    for row in json.loads(V1.with_name("transitions.json").read_text())[name]:
        assert np.isclose(found, row, rtol=1e-5, atol=1e-4).all(1).any()


@pytest.mark.parametrize("build", agents.AGENTS)
@pytest.mark.parametrize("version", [V1, V2], ids=["v1", "v2"])
def test_an_earlier_checkpoint_gives_back_its_networks_optimizer_and_memory(version, build):
    if build is agents.atari:
        pytest.importorskip("ale_py")
    agent, path = build(), version / f"agents/{build.__name__}.npz"
    agent.load_checkpoint(path)
    saved, now = as_written(path), agent_state(agent.training_loop)
    for part in ("models", "optimizers"):
        np.testing.assert_equal(now["algorithm"][part], saved["algorithm"][part])
    for name, column in saved["memory"]["rows"].items():
        np.testing.assert_equal(now["memory"]["columns"][name], column)
    for part in ("history", "totals", "rng", "exploration"):
        np.testing.assert_equal(now[part], saved[part])
    np.testing.assert_equal(now["memory"]["sampler"], saved["memory"]["sampler"])
    agents.go_on(agent, agents.MORE)
    assert agent.alg.updates > saved["algorithm"]["attributes"]["updates"]


def key_paths(state, path=""):
    if isinstance(state, dict | list):
        for key, value in state.items() if isinstance(state, dict) else enumerate(state):
            yield f"{path}/{key}"
            yield from key_paths(value, f"{path}/{key}") if isinstance(value, dict) else ()


@pytest.mark.parametrize("build", [agents.native_vector, agents.own_loop])
def test_a_checkpoint_has_the_samples_keys_and_no_private_name_of_ours(build, tmp_path):
    """If this fails, the format has changed: see docs/formats.md."""
    agent = build()
    agents.go_on(agent, agents.SAVED_AT)
    agent.save_checkpoint(tmp_path / "now.npz")
    now, then = (
        set(key_paths(read_archive(path, "checkpoint")))
        for path in (tmp_path / "now.npz", V3 / f"agents/{build.__name__}.npz")
    )
    assert {key for key in now ^ then if "global_rngs/" not in key} == set()
    assert {key for key in now if "/_" in key} <= {"/agent/attributes/_lessons"}  # the user's own


def test_a_memory_takes_the_state_dict_that_version_1_gave():
    state = as_written(V1 / "agents/own_loop.npz")["memory"]
    memory = ReplayMemory(24, 9)
    memory.load_state_dict(state)
    batch = memory.sample(50)
    assert "version" not in state and len(memory) == 24
    assert (batch.next_obs.argmax(1) == (batch.obs.argmax(1) + batch.steps) % 9).all()
    assert (batch.next_mask.sum(1) == 2).all()


@pytest.mark.parametrize(
    ("version", "name"), [(v, name) for v, runs in own_envs.RUNS.items() for name in runs]
)
def test_a_run_on_an_own_environment_keeps_its_network_scales_and_priorities(
    version, name, tmp_path, monkeypatch
):
    if name == "game":
        pytest.importorskip("pettingzoo")
    monkeypatch.chdir(V1.parents[1])  # from where a run names its dataset
    folder = V1.with_name(f"v{version}") / "own_envs"
    found = own_envs.facts_of(shutil.copytree(folder / name, tmp_path / "run"))
    then = json.loads((folder / "facts.json").read_text())[name]
    count = len(then) if name in ("recurrent", "pqn") else len(then) // 2  # or up to the resume
    assert found[:count] == pytest.approx(then[:count], rel=1e-3, abs=1e-5)


@pytest.mark.parametrize("sweep", [V2 / "sweep", V2 / "sweep_with_scales", V3 / "sweep"])
def test_a_sweeps_kept_presets_open(sweep):
    (trial,) = plan_trials({"env": "Acrobot-v1"}, ["rainbow"], {}, [0], sweep)
    assert trial.settings == trial.folder.read_settings()


def test_settings_of_version_3_keep_their_arguments_types():
    settings = RunFolder(V1.with_name("v3") / "run").read_settings()
    assert repr(settings.env_args) == repr({**ARGUMENTS, "api_key": "<secret object>"})


def test_a_run_folder_of_version_3_resumes(tmp_path, monkeypatch):
    monkeypatch.setenv("PARL_DQN_API_KEY", "any")
    run = shutil.copytree(V1.with_name("v3") / "run", tmp_path / "run")
    facts = json.loads((V1.with_name("v3") / "facts.json").read_text())
    assert q_values(load_agent(run), RUN_OBS) == pytest.approx(facts["best"], rel=1e-4, abs=1e-6)
    assert cli("resume", run, "--steps", 160) == 0
    q = q_values(load_agent(run, "last"), RUN_OBS)
    assert q == pytest.approx(facts["run at 160"], rel=1e-4, abs=1e-6)


def test_a_checkpoints_frames_are_the_environments():
    agent = frames_agent()
    agent.load_checkpoint(V1 / "agent_checkpoint.npz")
    batch = agent.memory.sample(64)
    older, newest = batch.obs[:, :, 0, 0].T.astype(int)
    assert (older == np.maximum(newest - 1, 0)).all()
    assert (batch.next_obs[:, 1, 0, 0] == newest + batch.steps).all()


def test_saved_weights_open_here_and_in_paddle():
    path = V1 / "agent.pdparams"
    ours, paddles = frames_agent(), frames_agent()
    ours.restore(path)
    paddles.alg.model.set_state_dict(paddle.load(str(path)))
    assert q_values(ours, FRAMES_OBS) == then("agent")
    assert q_values(paddles, FRAMES_OBS) == then("agent")


@pytest.mark.parametrize("name", ["agent_checkpoint.npz", "run/checkpoint.npz", "run/best.npz"])
def test_an_archive_is_json_and_plain_arrays(name):
    with np.load(V1 / name, allow_pickle=False) as archive:
        assert json.loads(archive["manifest.json"])["version"] == 1
        arrays = [archive[member] for member in archive.files if member != "manifest.json"]
    assert arrays and all(array.dtype.kind in "biuf" for array in arrays)


def raise_version(path):
    if path.suffix != ".npz":
        text = path.read_text().replace("format_version: 1", "format_version: 99")
        path.write_text(text.replace('"format_version": 1', '"format_version": 99'))
        return
    with zipfile.ZipFile(V1 / "run" / path.name) as old, zipfile.ZipFile(path, "w") as new:
        manifest = {**json.loads(old.read("manifest.json")), "version": 99}
        new.writestr("manifest.json", json.dumps(manifest))


@pytest.mark.parametrize("name", ["settings.yaml", "checkpoint.npz", "best.npz", "summary.json"])
def test_a_file_of_a_later_version_is_refused_by_name(run, name, capsys):
    raise_version(run / name)
    if name == "summary.json":
        with pytest.raises(InputError, match="summary.json has format version 99"):
            RunFolder(run).read_summary()
    else:
        assert cli("eval" if name == "best.npz" else "resume", run) == 2
        assert f"{name} has format version 99" in capsys.readouterr().err


@pytest.mark.parametrize("sweep", [V1 / "sweeps/Acrobot-v1", V2 / "sweep"])
def test_an_earlier_sweep_takes_pqn_beside_its_own_runs(sweep):
    old, new = plan_trials({"env": "Acrobot-v1"}, ["rainbow", "pqn"], {}, [0], sweep)
    assert old.settings == old.folder.read_settings()
    assert new.settings.layer_norm and new.settings.num_envs == 32


def test_a_checkpoint_of_version_2_without_a_limit_on_gradients_goes_on_without_one():
    (agent := clipped.clipped_agent()).alg.max_grad_norm = 10.0
    agent.load_checkpoint(V2 / "clipped.npz")
    assert agent.alg.max_grad_norm is None


def test_clipped_rewards_that_waited_in_version_2_keep_their_zeros():
    agent = clipped.clipped_agent()
    agent.load_checkpoint(V2 / "clipped.npz")
    agent.fit(1, progress=False)
    time, _, reward, *_ = agent.memory.sample_batch(2000)
    waited = time[:, 0] >= 11
    assert len(set(time[waited, 0])) == 10
    expected = np.sign(clipped.REWARDS)[time[waited, 0].astype(int) % 7]
    np.testing.assert_array_equal(reward[waited], expected)


@pytest.mark.parametrize("name", applied.TASKS)
def test_a_checkpoint_with_candidates_goals_bins_or_a_team_goes_on_as_it_did(name):
    if name == "team":
        pytest.importorskip("pettingzoo")
    (agent := applied.build(name)).load_checkpoint(V3 / f"applied/{name}.npz")
    facts = json.loads((V3 / "applied/facts.json").read_text())
    assert applied.what_follows(agent) == pytest.approx(facts[name], rel=1e-3, abs=1e-4)

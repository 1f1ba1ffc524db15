"""Logged data as other libraries save it."""

import subprocess
import sys

import numpy as np
import pytest
from memory_support import sample_ids, stored_ids
from run_support import cli, quick_run, weights
from toy_envs import Counter, Masked

import parl_dqn
from parl_dqn import DQN, MLP, DQNAgent, InputError, load_agent, make_agent
from parl_dqn.utils import ReplayMemory

# An episode that terminates, one that meets its time limit, and one that is under way.
OBS = np.float32([0, 1, 2, 10, 11, 20, 21])[:, None]
ACTIONS, REWARDS = np.arange(7) % 3, np.arange(1.0, 8)
TERMINATED, CUT = np.arange(7) == 2, np.arange(7) == 4
STEPS = [(o, a, r, o + 1, t) for o, a, r, t in zip(OBS[:, 0], ACTIONS, REWARDS, TERMINATED)]
USUAL = {"observations": OBS, "actions": ACTIONS, "rewards": REWARDS, "next_observations": OBS + 1}


def loaded(path, env=None, **columns):
    if columns:
        np.savez(path, **{name: x for name, x in columns.items() if x is not None})
    memory = DQNAgent(DQN(MLP(1, 3)), env, dataset=path, offline=True).memory
    return sample_ids(memory, np.array(stored_ids(memory)))


def steps_of(s):
    return [*zip(s.obs[:, 0], s.action, s.reward, s.next_obs[:, 0], s.terminal)]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data.npz"


@pytest.mark.parametrize("envs", [1, 2])
@pytest.mark.parametrize("name", ["dones", "terminals"])
def test_stable_baselines_buffer(name, envs, path):
    def by_env(column):  # with room that was never used
        return np.concatenate(
            [np.stack([column] * envs, 1), np.zeros((3, envs, *column.shape[1:]), column.dtype)]
        )

    columns = USUAL | {"actions": ACTIONS[:, None], name: TERMINATED | CUT, "timeouts": CUT}
    assert steps_of(loaded(path, **{n: by_env(x) for n, x in columns.items()})) == STEPS * envs


@pytest.mark.parametrize(
    "names",
    [
        "obs act rew obs_next terminated truncated done",  # Tianshou
        "obs actions rewards new_obs terminateds truncateds dones",  # RLlib
        "observations actions rewards next_observations terminals",  # D4RL
    ],
)
def test_other_names(names, path):
    columns = *USUAL.values(), TERMINATED, CUT, TERMINATED | CUT
    assert steps_of(loaded(path, **dict(zip(names.split(), columns)))) == STEPS


def test_without_next_observations_a_step_that_was_cut_off_is_left_out(path):
    found = loaded(path, **USUAL | {"next_observations": None}, terminals=TERMINATED, timeouts=CUT)
    assert steps_of(found) == [*STEPS[:2], (2, 2, 3, 2, True), STEPS[3], STEPS[5]]


@pytest.mark.parametrize(
    "changes", [{"dones": TERMINATED | CUT}, {"terminals": TERMINATED, "next_observations": None}]
)
def test_data_that_does_not_say_where_an_episode_was_cut_is_refused(changes, path):
    with pytest.raises(InputError, match="where an episode was only cut off"):
        loaded(path, **USUAL | changes)


def test_our_own_parl_memory(path):
    memory = ReplayMemory(50, 1)
    memory.extend(OBS, ACTIONS, REWARDS, OBS + 1, TERMINATED)
    memory.save(path)
    assert steps_of(loaded(path)) == STEPS


def test_action_masks_are_used_and_none_are_refused_where_the_environment_has_them(path):
    masks, ends = (
        np.eye(3, dtype=bool)[np.arange(7) % 3],
        {"terminals": TERMINATED, "timeouts": CUT},
    )
    found = loaded(path, Masked(), **USUAL, **ends, action_masks=masks)
    assert found.obs[:, 0].tolist() == [0, 1, 2, 10, 20]
    assert found.next_mask.tolist() == [*masks[1:3].tolist(), [True] * 3, *masks[[4, 6]].tolist()]
    np.savez(path, **USUAL, **ends)
    for build in (lambda: loaded(path, Masked()), lambda: make_agent(Masked, dataset=path)):
        with pytest.raises(InputError, match="row 0: this environment masks actions"):
            build()


def test_a_stray_action_is_named(path):
    with pytest.raises(InputError, match="reach 255 in row 5"):
        loaded(
            path,
            **USUAL | {"actions": np.where(np.arange(7) == 5, 255, ACTIONS)},
            terminals=TERMINATED,
        )


def test_a_run_without_an_environment_needs_no_data_to_act_or_export(path, tmp_path):
    np.savez(path, **USUAL | {"actions": ACTIONS - 1}, terminals=TERMINATED)
    run = quick_run(None, tmp_path / "run", 30, dataset=path, offline=True)
    actions = [*map(run.agent.predict, OBS)]
    np.savez(path, **USUAL, terminals=TERMINATED)
    assert [*map(load_agent(run).predict, OBS)] == actions
    path.unlink()
    assert cli("export", run.path) == 0


def test_rows_that_were_added_are_named_on_a_resume(path, tmp_path):
    np.savez(path, **USUAL, terminals=TERMINATED)
    run = quick_run(Counter, tmp_path / "run", 30, dataset=path, pretrain_updates=2)
    before, columns = weights(run.path), USUAL | {"terminals": TERMINATED}
    np.savez(path, **{name: np.concatenate([x, x]) for name, x in columns.items()})
    with pytest.raises(InputError, match="does not hold the steps that the run was trained on"):
        parl_dqn.resume(run, steps=40)
    assert weights(run.path) == before


@pytest.fixture
def recorded(tmp_path, monkeypatch):
    pytest.importorskip("minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(root := tmp_path / "minari"))
    run = quick_run("toy_envs:Counter", tmp_path / "run", 10)
    assert cli("record", run.path, "--episodes", 2, "--out", root / "group/name-v0") == 0
    assert cli("record", run.path, "--episodes", 2, "--out", root / "unnumbered") == 2
    return root / "group/name-v0"


@pytest.mark.filterwarnings("error:.*[Mm]isconfigured")
def test_minari_lists_what_is_recorded_under_its_root(recorded):
    assert [*sys.modules["minari"].list_local_datasets()] == ["group/name-v0"]
    assert len(make_agent(Counter, dataset="group/name-v0").memory) == 6


def test_a_minari_episode_with_an_action_too_many_is_named(recorded):
    with pytest.importorskip("h5py").File(recorded / "data/main_data.hdf5", "a") as file:
        del file["episode_1/actions"]
        file["episode_1/actions"] = np.zeros(4, np.int64)
    with pytest.raises(InputError, match="episode 1 has 3 rewards but 4 actions"):
        make_agent(Counter, dataset=recorded)


PEAK = """
import sys, tracemalloc, parl_dqn
def build(name):
    return parl_dqn.make_agent(None, dataset=name, offline=True, convs=[(1, 8, 8)], hidden=2)
build(sys.argv[1])
tracemalloc.start()
agent = build(sys.argv[2])
print(tracemalloc.get_traced_memory()[1])
"""


@pytest.mark.slow
def test_loading_images_takes_little_more_than_their_size(tmp_path):
    for name, count in (("few.npz", 4), ("many.npz", 4000)):
        images = np.zeros((count, 4, 64, 64), np.uint8)
        small = {
            "actions": np.arange(count) % 2,
            "rewards": np.ones(count),
            "terminals": np.zeros(count),
        }
        np.savez_compressed(tmp_path / name, obs=images, next_obs=images, **small)
    command = [sys.executable, "-c", PEAK, tmp_path / "few.npz", tmp_path / "many.npz"]
    assert int(subprocess.check_output(command)) < 1.25 * 2 * images.nbytes

import os
import subprocess
import sys
import tracemalloc
from contextlib import closing
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from agents.support import fit, outcome, rows, small_agent, whole_state
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorWrapper
from paddle import nn
from toy_envs import Counter, Drifting, Masked, OneLegalAction

from parl_dqn import MLP, Dueling, InputError, Model, Proportional, RankBased, ReplayMemory
from parl_dqn.state.archive import read_archive, write_archive

pytestmark = pytest.mark.filterwarnings("error:the environment did not repeat")


class WithDropout(Model):
    def __init__(self, inputs, actions):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(inputs, 16), nn.BatchNorm1D(16), nn.Dropout(), nn.Linear(16, actions)
        )

    def forward(self, obs):
        return self.layers(obs)


def cartpoles(kind, mode=AutoresetMode.NEXT_STEP):
    return kind([lambda: gymnasium.make("CartPole-v1")] * 3, autoreset_mode=mode)


def wrapped_cartpoles(mode):
    return VectorWrapper(cartpoles(SyncVectorEnv, AutoresetMode[mode]))


RECIPES = {
    "fused": lambda: {"alg": {"backend": "fused", "lr_end": 0, "lr_decay_updates": 60}},
    "paddle": lambda: {"alg": {"backend": "paddle", "tau": 0.5}, "sampler": Proportional},
    "dropout": lambda: {"model": WithDropout},
    "rmsprop": lambda: {"alg": {"optimizer": "rmsprop"}},
    "proportional": lambda: {"sampler": Proportional, "model": lambda *n: Dueling(MLP(*n, (16,)))},
    "rank": lambda: {"sampler": RankBased},
    "masks": lambda: {"env": Masked(7)},
    "sync": lambda: {"env": cartpoles(SyncVectorEnv)},
    "async": lambda: {"env": cartpoles(AsyncVectorEnv)},
    "next step": lambda: {"env": wrapped_cartpoles("NEXT_STEP")},
    "same step": lambda: {"env": wrapped_cartpoles("SAME_STEP")},
    "disabled": lambda: {"env": wrapped_cartpoles("DISABLED")},
    "native": lambda: {"env": gymnasium.make_vec("CartPole-v1", 3, "vector_entry_point")},
}


def build(recipe, seed=1):
    return small_agent(n_step=3, seed=seed, **RECIPES[recipe]())


@pytest.fixture
def path(tmp_path):
    return tmp_path / "checkpoint.zip"


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_split_run_equals_an_unbroken_one(recipe, path):
    unbroken = build(recipe)
    with closing(unbroken.env):
        expected = outcome(fit(unbroken, 200))
    agent = build(recipe)
    for steps in 0, 101, 69:  # before the first step, mid-episode, and with a full memory
        fit(agent, steps).save_checkpoint(path)
        assert steps == 0 or whole_state(agent)["source"]["episodes"]["live"].any()
        agent.env.close()
        agent = build(recipe, seed=9)
        agent.load_checkpoint(path)
    with closing(agent.env):
        np.testing.assert_equal(outcome(fit(agent, 30)), expected)


@pytest.mark.slow
def test_a_new_process_goes_on_to_the_same_weights(tmp_path):
    expected = {}
    for recipe in "fused", "paddle", "dropout", "rmsprop", "rank", "native":
        agent = fit(build(recipe), 100)
        agent.save_checkpoint(tmp_path / recipe)
        expected[recipe] = fit(agent, 100).alg.model.get_weights()
    program = """
import sys
from agents.test_checkpoints import Path, build, fit
for path in list(Path(sys.argv[1]).iterdir()):
    agent = build(path.name, seed=9)
    agent.load_checkpoint(path)
    fit(agent, 100).save(path.with_suffix(".pdparams"))
"""
    tests = Path(__file__).parents[1]
    variables = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, [tests, *sys.path]))}
    subprocess.run([sys.executable, "-c", program, tmp_path], env=variables, check=True)
    for recipe, weights in expected.items():
        agent = build(recipe)
        agent.restore(tmp_path / f"{recipe}.pdparams")
        np.testing.assert_equal(agent.alg.model.get_weights(), weights)


def test_an_agent_can_go_back_to_its_own_checkpoint_at_an_episodes_end(path):
    agent = fit(build("rank"), 200, callbacks=lambda agent: len(agent.history.returns) == 3)
    agent.save_checkpoint(path)
    expected = outcome(fit(agent, 100))
    agent.load_checkpoint(path)
    np.testing.assert_equal(outcome(fit(agent, 100)), expected)


def test_the_models_mode_is_part_of_a_checkpoint(path):
    agent, resumed = build("dropout"), build("dropout")
    agent.eval()
    agent.save_checkpoint(path)
    resumed.load_checkpoint(path)
    assert not resumed.training and not resumed.alg.model.layers[2].training


def test_the_sync_period_holds_through_three_checkpoints(path):
    synced = []

    def note(agent):
        online, target = outcome(agent)[:2]
        if agent.steps % 4 == 0 and all(np.array_equal(online[k], target[k]) for k in online):
            synced.append(agent.steps)

    agent = small_agent(warmup_steps=0, learn_every=4)
    for _ in range(3):
        fit(agent, 30, callbacks=note).save_checkpoint(path)
        agent = small_agent(warmup_steps=0, learn_every=4)
        agent.load_checkpoint(path)
    fit(agent, 30, callbacks=note)
    assert synced == [28, 56, 84, 112]


def test_an_environment_that_does_not_repeat_itself_starts_anew_with_a_notice(path):
    agent = fit(small_agent(Drifting(), n_step=3, alg={"gamma": 1}), 2)
    agent.save_checkpoint(path)
    with pytest.warns(UserWarning, match="goes on from a new episode"):
        agent.load_checkpoint(path)
    fit(agent, 3)
    spans = [(obs, next_obs) for obs, _, next_obs, _, _ in rows(agent.memory)]
    assert spans == [(100, 102), (101, 102), (300, 303), (301, 303), (302, 303)]
    assert agent.history.returns == [3]


def test_an_environment_that_refuses_the_old_actions_starts_anew(path):
    fit(small_agent(OneLegalAction(0, announced=True)), 4).save_checkpoint(path)
    agent = small_agent(OneLegalAction(1, announced=False))
    with pytest.warns(UserWarning, match="new episode"):
        agent.load_checkpoint(path)
    agent.env.announced = True
    assert fit(agent, 9).history.steps == [13]


def test_worker_processes_never_get_an_old_action_that_is_now_illegal(path):
    with closing(AsyncVectorEnv([lambda: OneLegalAction(0, announced=True)])) as env:
        fit(small_agent(env), 4).save_checkpoint(path)
    with closing(AsyncVectorEnv([lambda: OneLegalAction(1, announced=True)])) as env:
        agent = small_agent(env)
        with pytest.warns(UserWarning, match="new episode"):
            agent.load_checkpoint(path)
        assert fit(agent, 9).history.steps == [13]


def assert_refused_without_a_trace(path, message):
    # This environment cannot be replayed, so even an attempt to would show.
    expected = outcome(fit(small_agent(Drifting(9)), 60))
    agent = fit(small_agent(Drifting(9)), 30)
    before, history = whole_state(agent), agent.history
    with pytest.raises(InputError, match=f"checkpoint.zip.*{message}"):
        agent.load_checkpoint(path)
    np.testing.assert_equal(whole_state(agent), before)
    np.testing.assert_equal(outcome(fit(agent, 30)), expected)
    assert agent.history is history


MISFITS = {
    "shape": lambda: {"model": lambda *sizes: MLP(*sizes, hidden=(32,))},
    "optimizer": lambda: {"alg": {"optimizer": "rmsprop"}},
    "sampler": lambda: {"sampler": RankBased},
    "max_size": lambda: {"memory": ReplayMemory(99)},
    "observation shape": lambda: {"env": "MountainCar-v0"},
    "first action is -1": lambda: {"env": Counter(first_action=-1)},
    "number of environments": lambda: {"env": SyncVectorEnv([Counter] * 2)},
}


@pytest.mark.parametrize("cause", MISFITS)
def test_another_agents_checkpoint_is_refused(cause, path):
    other = small_agent(**{"env": Counter(), "seed": 5, "batch_size": 4, **MISFITS[cause]()})
    fit(other, 41).save_checkpoint(path)
    assert_refused_without_a_trace(path, cause)


DAMAGE = {
    "empty": lambda data, weights: b"",
    "cut short": lambda data, weights: data[:-100],
    "one bit": lambda data, weights: data.replace(weights, bytes([weights[0] ^ 1]) + weights[1:]),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_checkpoint_is_refused(damage, path):
    agent = fit(small_agent(Counter()), 41)
    agent.save_checkpoint(path)
    weights = agent.alg.model.parameters()[0].numpy().tobytes()
    path.write_bytes(DAMAGE[damage](path.read_bytes(), weights))
    assert_refused_without_a_trace(path, "damaged")


EDITS = {
    "no memory": lambda state: state.pop("memory"),
    "no episodes": lambda state: state["source"].update(episodes=[]),
    "unknown action": lambda state: state["source"]["recordings"][0].update(actions=np.array([7])),
    "too many counted": lambda state: state["source"]["queue"].update(counted=5),
    "rng overflow": lambda state: state["rng"]["state"].update(state=-1),
}


@pytest.mark.parametrize("edit", EDITS)
def test_a_whole_file_with_wrong_contents_is_refused(edit, path):
    fit(small_agent(Counter()), 41).save_checkpoint(path)
    contents = read_archive(path, "checkpoint")
    EDITS[edit](contents["agent"])
    write_archive(path, "checkpoint", contents)
    assert_refused_without_a_trace(path, "does not fit")


def test_restore_sets_both_networks_or_neither(path):
    source, agent = fit(small_agent(), 30), small_agent(seed=2)
    source.save(path)
    agent.restore(path)
    np.testing.assert_equal(outcome(agent)[:2], [source.alg.model.get_weights()] * 2)
    wider = small_agent(model=lambda *sizes: MLP(*sizes, hidden=(32,)))
    before = outcome(wider)
    with pytest.raises(InputError, match=next(iter(before[0]))):
        wider.restore(path)
    np.testing.assert_equal(outcome(wider), before)


def test_saving_and_loading_make_no_copy_of_a_large_memory(path):
    env, obs = Counter(), np.ones(25_000, np.float32)
    env.observation_space = gymnasium.spaces.Box(0, 1, obs.shape)
    agent = small_agent(env, model=lambda *sizes: MLP(*sizes, (1,)), memory=ReplayMemory(600))
    for _ in range(600):
        agent.memory.append(obs, 0, 0.0, obs, False)
    tracemalloc.start()
    try:
        agent.save_checkpoint(path)
        agent.memory.clear()
        agent.load_checkpoint(path)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    path.unlink()
    assert len(agent.memory) == 600 and peak < agent.memory.nbytes / 3

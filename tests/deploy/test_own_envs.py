"""An export is the policy that was trained, on the environment's raw observations."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import paddle
import pytest
from gymnasium import spaces, wrappers
from gymnasium.vector import SyncVectorEnv
from run_support import QUICK, quick_run
from toy_envs import Camera, Cell, Masked, MaskInObservation, Prices

from parl_dqn import InputError, export_policy, load_agent, make_agent
from parl_dqn.deploy.export import _paddle_runner
from parl_dqn.env.spaces import ObservationEncoder

DEAR = {"level": 3000.0, "spread": 10.0}


def exported(policy, folder, format="paddle"):
    """From a batch of observations to actions."""
    if format == "paddle":
        export_policy(policy, folder / "policy", format)
        graph = paddle.jit.load(str(folder / "policy"))
        return lambda obs: graph(paddle.to_tensor(obs))[0].numpy()
    pytest.importorskip("paddle2onnx")
    (file,) = export_policy(policy, folder / "policy.onnx")
    session = pytest.importorskip("onnxruntime").InferenceSession(file)
    return lambda obs: session.run(["action"], {"obs": obs})[0]


@pytest.mark.parametrize("format", ["paddle", "onnx"])
@pytest.mark.parametrize(
    "settings",
    [
        {"normalize_obs": True},
        {"wrappers": "NormalizeObservation", "normalize_obs": True},
        {"wrappers": "NormalizeObservation", "history": 2, "num_envs": 2},
    ],
    ids=["ours", "both", "under a stack"],
)
def test_it_takes_raw_observations_whoever_normalized_them(settings, format, tmp_path):
    run = quick_run(Prices, tmp_path / "run", 2000, env_args=DEAR, **settings)
    shape = (200, 2, 2) if "history" in settings else (200, 2)
    raw = np.random.default_rng(0).normal(3000, 10, shape).astype(np.float32)
    right = raw.reshape(200, -1)[:, -2:].argmax(1)
    assert np.mean(exported(run.path, tmp_path, format)(raw) == right) > 0.92


def test_what_changes_them_again_or_has_no_statistics_is_refused(tmp_path):
    normalized = wrappers.NormalizeObservation(Prices(**DEAR))
    agent = make_agent(wrappers.TransformObservation(normalized, np.tanh, None))
    with pytest.raises(InputError, match="no statistics"):
        export_policy(agent, tmp_path / "policy", "paddle")
    agent.fit(100, progress=False)
    with pytest.raises(InputError, match="on real observations.*changes the observations again"):
        export_policy(agent, tmp_path / "policy", "paddle")
    assert not [*tmp_path.iterdir()]


@pytest.mark.parametrize("format", ["paddle", "onnx"])
@pytest.mark.parametrize(
    "make",
    [Cell, Camera, MaskInObservation, lambda: MaskInObservation(spaces.MultiDiscrete([2] * 3))],
    ids=["small numbers", "dict", "mask", "mask as codes"],
)
def test_it_acts_as_the_agent_does(make, format, tmp_path):
    agent, env = make_agent(make, **QUICK), make()
    agent.fit(400, progress=False)
    act, encode = (
        exported(agent, tmp_path, format),
        ObservationEncoder(env.observation_space, "own"),
    )
    obs, _ = env.reset(seed=1)
    for _ in range(6):
        assert act(encode(obs)[None]) == agent.predict(obs)
        obs = env.step(agent.predict(obs))[0]


def test_an_export_in_mid_episode_changes_nothing_in_training(tmp_path):
    def build():
        return make_agent(wrappers.NormalizeObservation(Prices(**DEAR)), **QUICK)

    whole, agent = build(), build()
    whole.fit(300, progress=False)
    agent.fit(205, progress=False)
    export_policy(agent, tmp_path / "policy", "paddle")
    agent.fit(95, progress=False)
    np.testing.assert_equal(agent.get_weights(), whole.get_weights())


def test_a_run_on_an_object_exports_when_it_is_given_again(tmp_path):
    run = quick_run(Prices(), tmp_path / "run")
    with pytest.raises(InputError, match="<Prices object>"):
        export_policy(run.path, tmp_path / "policy", "paddle")
    export_policy(run.path, tmp_path / "policy", "paddle", env=Prices())
    q = paddle.jit.load(str(tmp_path / "policy"))(paddle.ones([1, 2]))[1].numpy()
    expected = load_agent(run.path, env=Prices()).alg.predict(np.ones((1, 2))).numpy()
    np.testing.assert_allclose(q, expected, atol=1e-5)


def test_a_vector_wrappers_statistics_are_exported_unless_another_follows_it(tmp_path):
    env = wrappers.vector.NormalizeObservation(SyncVectorEnv([lambda: Prices(**DEAR)] * 2))
    agent = make_agent(env, **QUICK)
    agent.fit(1500, progress=False)
    act = exported(agent, tmp_path)
    assert act(np.float32([[3010, 2990], [2990, 3010]])).tolist() == [0, 1]
    with pytest.raises(InputError, match="changes the observations again"):
        exported(make_agent(wrappers.vector.TransformObservation(env, np.negative)), tmp_path)


def test_what_a_vector_environment_may_hide_is_refused_and_a_single_one_exports(tmp_path):
    def make():
        return wrappers.TransformObservation(
            wrappers.NormalizeObservation(Prices(**DEAR)), np.negative, None
        )

    agent = make_agent(wrappers.vector.RecordEpisodeStatistics(SyncVectorEnv([make] * 2)))
    agent.fit(20, progress=False)
    with pytest.raises(InputError, match="export an agent of a single one"):
        exported(agent, tmp_path)
    agent.save(tmp_path / "weights.npz")
    single = make_agent(wrappers.NormalizeObservation(Prices(**DEAR)))
    single.restore(tmp_path / "weights.npz")
    assert exported(single, tmp_path)(np.float32([[3010, 2990]])).shape == (1,)


def test_an_export_holds_no_secret(tmp_path):
    run = quick_run(lambda api_key: Prices(), tmp_path / "run", env_args={"api_key": "hunter2"})
    files = export_policy(run.agent, tmp_path / "policy", "paddle")
    assert not any(b"hunter2" in file.read_bytes() for file in files)


def example(format, folder, env):
    script = Path(__file__).parents[2] / f"examples/run_{format}_export.py"
    path = folder / ("policy.onnx" if format == "onnx" else "policy")
    return subprocess.run([sys.executable, script, path, env], capture_output=True, text=True)


@pytest.mark.slow
@pytest.mark.parametrize("format", ["paddle", "onnx"])
def test_the_script_refuses_the_bare_environment_of_a_wrapped_one(format, tmp_path):
    def doubled(env):
        return wrappers.TransformObservation(env, lambda obs: -2 * obs, None)

    exported(make_agent("CartPole-v1", wrappers=[doubled]), tmp_path, format)
    refused = example(format, tmp_path, "CartPole-v1")
    assert refused.returncode == 2 and "after TransformObservation" in refused.stderr
    exported(make_agent("CartPole-v1"), tmp_path, format)
    assert example(format, tmp_path, "CartPole-v1").stdout.startswith("return")


@pytest.mark.parametrize("recurrent", [False, True])
def test_an_export_takes_the_mask_that_the_observation_lacks(recurrent, tmp_path):
    files = export_policy(make_agent(Masked, recurrent=recurrent), tmp_path / "policy", "paddle")
    inputs = {"obs": np.zeros((3, 1), np.float32), "mask": np.eye(3, dtype=bool)}
    inputs |= {"state": np.zeros((3, 64), np.float32)} if recurrent else {}
    assert _paddle_runner(*files)(inputs, ["action"])[0].tolist() == [0, 1, 2]

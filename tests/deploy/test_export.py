import subprocess
import sys
import tempfile
from pathlib import Path

import gymnasium
import numpy as np
import paddle
import pytest
from gymnasium import spaces

from parl_dqn import CNN, DQN, MLP, Algorithm, DQNAgent, Dueling, InputError, Model, load_agent
from parl_dqn.agents.policy import Policy
from parl_dqn.cli import main
from parl_dqn.deploy.export import write_policy
from parl_dqn.env.task import NoEnv, Task

EXAMPLES = Path(__file__).parents[2] / "examples"
VECTORS = spaces.Box(-1, 1, (4,))
TINY = {"convs": ((4, 3, 1),), "hidden": (8,)}


class Still(gymnasium.Env):
    def __init__(self, observation_space):
        self.observation_space = observation_space
        self.action_space = spaces.Discrete(3, start=-1)


class Atoms(Model):
    """Five logits an action, with layers that act differently in training."""

    def __init__(self):
        super().__init__()
        nn = paddle.nn
        self.net = nn.Sequential(
            nn.Linear(4, 8), nn.BatchNorm1D(8), nn.Dropout(0.5), nn.Linear(8, 15)
        )

    def forward(self, obs):
        return self.net(obs).reshape([-1, 3, 5])


class Categorical(DQN):
    def __init__(self, model):
        self.support = paddle.linspace(-2, 2, 5)
        super().__init__(model)

    def q_values(self, out):
        return (paddle.nn.functional.softmax(out) * self.support).sum(axis=-1)


class Contrary(DQN):
    def predict(self, obs):
        return -super().predict(obs)


class Inherited(Contrary):
    pass


class ScaledTwice(DQN):
    def q_values(self, out):
        return -out * 2


class SquashedTwice(DQN):
    def q_values(self, out):
        return paddle.nn.functional.sigmoid(paddle.tanh(out))


class Branching(DQN):
    def q_values(self, out):
        out = out.reshape([len(out), 3])
        if out.sum() > 100:
            out = -out
        return out


class Exotic(DQN):
    def q_values(self, out):
        return paddle.lgamma(out.abs() + 1)


class Ensemble(Algorithm):
    def __init__(self):
        self.model, self.second = MLP(4, 3, (8,)), MLP(4, 3, (8,))

    def predict(self, obs):
        return paddle.minimum(self.model(obs), self.second(obs))


class OwnScaling(Model):
    def __init__(self):
        super().__init__()
        self.linear = paddle.nn.Linear(36, 3)

    def forward(self, obs):
        return self.linear(obs.flatten(1) / 255)


class Noisy(DQN):
    def q_values(self, out):
        return out + float(np.random.rand())


class ThroughNumpy(DQN):
    def q_values(self, out):
        return paddle.to_tensor(np.sort(np.asarray(out, np.float32)))


def pixels(*shape):
    return spaces.Box(0, 255, shape, np.uint8)


def policy_of(alg, space=VECTORS):
    return Policy(alg, Task(NoEnv(space, spaces.Discrete(3, start=-1))))


def run(files, obs):
    if files[0].suffix == ".onnx":
        import onnxruntime

        session = onnxruntime.InferenceSession(str(files[0]))
        assert [output.name for output in session.get_outputs()] == ["action", "q"]
        return session.run(None, {"obs": obs})
    config = paddle.inference.Config(*map(str, files))
    config.disable_glog_info()
    predictor = paddle.inference.create_predictor(config)
    assert predictor.get_output_names() == ["action", "q"]
    predictor.get_input_handle("obs").copy_from_cpu(obs)
    predictor.run()
    return [predictor.get_output_handle(name).copy_to_cpu() for name in ("action", "q")]


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture(params=["paddle", "onnx"])
def format(request):
    if request.param == "onnx":
        pytest.importorskip("paddle2onnx")
    paddle.seed(0)
    return request.param


def test_scaling_and_the_action_offset_are_inside_the_graph(format, tmp_path):
    model = CNN((1, 1, 3), 3, convs=((1, 1, 1),), hidden=())
    identity = [np.ones((1, 1, 1, 1)), np.zeros(1), np.eye(3), np.zeros(3)]
    model.set_weights(dict(zip(model.get_weights(), identity)))
    files = write_policy(policy_of(DQN(model), pixels(1, 3)), tmp_path, format)

    action, q = run(files, np.array([[[255, 51, 0]], [[0, 102, 51]], [[0, 0, 51]]], np.uint8))
    assert action.tolist() == [-1, 0, 1]
    assert (action.dtype, q.dtype) == (np.int64, np.float32)
    np.testing.assert_allclose(q, [[1, 0.2, 0], [0, 0.4, 0.2], [0, 0, 0.2]], atol=1e-6)


POLICIES = {
    "dueling, float64 matrix": (
        lambda: DQN(Dueling(MLP(4, 3, (8,)))),
        spaces.Box(-1, 1, (2, 2), np.float64),
    ),
    "channels last": (lambda: DQN(CNN((5, 6, 3), 3, "NHWC", **TINY)), pixels(5, 6, 3)),
    "stack of colour frames": (lambda: DQN(Dueling(CNN((6, 5, 4), 3, **TINY))), pixels(2, 5, 4, 3)),
    "uint8 flags": (lambda: DQN(CNN((2, 5, 5), 3, **TINY)), spaces.Box(0, 1, (2, 5, 5), np.uint8)),
    "own model on uint8": (lambda: DQN(OwnScaling()), pixels(6, 6)),
    "own q_values": (lambda: Categorical(Atoms()), VECTORS),
    "inherited predict": (lambda: Inherited(MLP(4, 3, (8,))), VECTORS),
    "two scalings": (lambda: ScaledTwice(MLP(4, 3, (8,))), VECTORS),
    "if and len on tensors": (lambda: Branching(MLP(4, 3, (8,))), VECTORS),
    "bare algorithm": (Ensemble, VECTORS),
}


@pytest.mark.parametrize("name", POLICIES)
@pytest.mark.slow
def test_the_export_acts_as_the_agent_does(name, format, tmp_path):
    build, space = POLICIES[name]
    policy = policy_of(build(), space)
    files = write_policy(policy, tmp_path, format)

    space.seed(0)
    obs = np.array([space.sample() for _ in range(7)])
    action, q = run(files, obs if obs.dtype == np.uint8 else obs.astype(np.float32))
    assert action.tolist() == [DQNAgent(policy.alg, Still(space)).predict(one) for one in obs]
    expected = policy.q_values(np.array([policy.encoder(one) for one in obs]))
    np.testing.assert_allclose(q, expected, atol=1e-5)
    assert policy.alg.model.training


def test_other_spaces_go_in_encoded_as_documented(tmp_path):
    largest = np.finfo(np.float32).max
    space = spaces.Dict(
        [("speed", spaces.Box(-largest, largest, (1,))), ("gear", spaces.Discrete(3, start=1))]
    )
    model = MLP(4, 3, ())
    weight, bias = model.get_weights().values()
    files = write_policy(policy_of(DQN(model), space), tmp_path, "paddle")

    _, q = run(files, np.array([[0, 1, 0, 0.5]], np.float32))
    np.testing.assert_allclose(q[0], weight[1] + 0.5 * weight[3] + bias, atol=1e-6)


@pytest.mark.parametrize("kind, cause", [(Noisy, "differs"), (ThroughNumpy, "Paddle operations")])
def test_a_failed_export_leaves_nothing_and_keeps_the_last_one(kind, cause, format, tmp_path):
    write_policy(policy_of(DQN(MLP(4, 3, ()))), tmp_path, format)
    before = contents(tmp_path)
    for out in (tmp_path, tmp_path / "new" / "policy"):
        with pytest.raises(InputError, match=cause):
            write_policy(policy_of(kind(MLP(4, 3, ()))), out, format)
    assert contents(tmp_path) == before


def test_only_an_earlier_export_is_replaced(format, tmp_path):
    policy = policy_of(DQN(MLP(4, 3, ())))
    (tmp_path / "summary.json").write_text("mine")
    with pytest.raises(InputError, match="summary.json"):
        write_policy(policy, tmp_path / "summary.json", format)
    assert (tmp_path / "summary.json").read_text() == "mine"

    first = write_policy(policy, tmp_path, format)[-1].read_bytes()
    second = write_policy(policy_of(DQN(MLP(4, 3, ()))), tmp_path, format)[-1].read_bytes()
    assert first != second


def test_another_programs_model_is_not_replaced(format, tmp_path):
    if format == "onnx":
        theirs = pytest.importorskip("onnx").ModelProto(producer_name="pytorch")
        (tmp_path / "policy.onnx").write_bytes(theirs.SerializeToString())
    else:
        inputs = [paddle.static.InputSpec([None, 4], "float32", "obs")]
        paddle.jit.save(paddle.nn.Linear(4, 3), str(tmp_path / "policy"), inputs)
    before = contents(tmp_path)
    with pytest.raises(InputError, match="would be overwritten"):
        write_policy(policy_of(DQN(MLP(4, 3, ()))), tmp_path, format)
    assert contents(tmp_path) == before


def test_a_policy_that_the_default_runtime_gets_wrong_is_not_written(tmp_path):
    policy, obs = policy_of(SquashedTwice(MLP(4, 3, (8,)))), np.ones((1, 4), np.float32)
    try:
        files = write_policy(policy, tmp_path, "paddle")
    except InputError as error:  # with Paddle 3.3
        assert "oneDNN" in str(error) and not contents(tmp_path)
    else:
        np.testing.assert_allclose(run(files, obs)[1], policy.alg.predict(obs).numpy(), atol=1e-5)


def test_the_temporary_folder_may_have_a_chinese_name(format, tmp_path, monkeypatch):
    (tmp_path / "张三").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "张三"))
    files = write_policy(policy_of(DQN(MLP(4, 3, ()))), tmp_path / "policy", format)
    assert {*contents(tmp_path)} == {tmp_path / "张三", *files}


@pytest.mark.slow
def test_a_script_needs_no_main_guard_for_onnx(tmp_path):
    pytest.importorskip("paddle2onnx")
    (tmp_path / "script.py").write_text(
        "import multiprocessing, parl_dqn\n"
        "multiprocessing.set_start_method('spawn', force=True)\n"
        "print('once', file=open('runs.txt', 'a'), flush=True)\n"
        "parl_dqn.export_policy(parl_dqn.make_agent('CartPole-v1'), 'policy.onnx')\n"
    )
    subprocess.run([sys.executable, "script.py"], cwd=tmp_path, check=True)
    assert (tmp_path / "runs.txt").read_text() == "once\n"
    assert (tmp_path / "policy.onnx").exists()


def test_an_operation_that_onnx_lacks_is_an_error_not_a_crash(tmp_path):
    pytest.importorskip("paddle2onnx")
    with pytest.raises(InputError, match="unsupported operators"):
        write_policy(policy_of(Exotic(MLP(4, 3, ()))), tmp_path, "onnx")
    assert not contents(tmp_path)


def test_a_missing_extra_gives_its_install_command(monkeypatch, tmp_path):
    pytest.importorskip("paddle2onnx")
    monkeypatch.setitem(sys.modules, "paddle2onnx", None)
    with pytest.raises(InputError, match=r"pip install .*\[onnx\]"):
        write_policy(policy_of(DQN(MLP(4, 3, ()))), tmp_path, "onnx")


@pytest.mark.slow
def test_the_example_plays_the_agents_episode_without_parl_dqn(format, tmp_path):
    folder, out = str(tmp_path / "run"), str(tmp_path / "部署" / f"v1.{format}")
    quick = ["--steps", "20", "--eval-episodes", "1", "--backend", "paddle"]
    assert main(["train", "CartPole-v1", "--out", folder, *quick]) == 0
    assert main(["export", folder, "--format", format, "--out", out]) == 0

    agent, env = load_agent(folder), gymnasium.make("CartPole-v1")
    (obs, _), length, ended = env.reset(seed=3), 0, False
    while not ended:
        obs, _, terminated, truncated, _ = env.step(agent.predict(obs))
        length, ended = length + 1, terminated or truncated

    # None in sys.modules makes any import of that name fail.
    launcher = (
        "import runpy, sys; sys.modules['parl_dqn'] = None; del sys.argv[0]; "
        "runpy.run_path(sys.argv[0], run_name='__main__')"
    )
    example = [EXAMPLES / f"run_{format}_export.py", out, "CartPole-v1", "--seed", "3"]
    printed = subprocess.check_output([sys.executable, "-c", launcher, *example], text=True)
    assert printed.splitlines()[-1] == f"return {length}.0"

"""MultiDiscrete and MultiBinary actions."""

import tracemalloc

import gymnasium
import numpy as np
import paddle
import pytest
from harder_envs import Knobs, Switches
from run_support import QUICK, assert_resumes_exactly, quick_run

from parl_dqn import (
    C51,
    CNN,
    DQN,
    MLP,
    Algorithm,
    DoubleDQN,
    DQNAgent,
    InputError,
    ReplayMemory,
    export_policy,
    make_agent,
)
from parl_dqn.deploy.export import _paddle_runner

SIZES, PARTS = (2, 4, 3), (slice(0, 2), slice(2, 6), slice(6, 9))
UNEVEN = 2, 60, 3, 2, 40, 4, 2


class SoftDQN(DQN):
    def td_target(self, batch):
        next_q = self.target_model(batch.next_obs)
        return batch.reward + batch.discount * paddle.logsumexp(next_q, axis=-1)


class Curious(DQN):
    def td_target(self, batch):
        ahead = self.predict(batch.next_obs * 1.0).max(axis=1)
        return batch.reward + batch.next_obs.sum(axis=1) + batch.discount * ahead


def a_batch(sizes=SIZES):
    rng = np.random.default_rng(0)
    obs, next_obs = rng.normal(size=(2, 6, 5)).astype(np.float32)
    mask = rng.random((6, sum(sizes))) < 0.5
    mask[:, np.cumsum(sizes) - 1] = True
    return obs, rng.integers(sizes, size=(6, len(sizes))), rng.normal(size=6), next_obs, mask


def soft(target, online, legal):
    return np.log(np.exp(target).sum())


@pytest.mark.parametrize("backend", ["fused", "paddle"])
@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (DQN, lambda target, online, legal: target[legal].max()),
        (DoubleDQN, lambda target, online, legal: target[legal][online[legal].argmax()]),
        (SoftDQN, soft),
    ],
)
@pytest.mark.parametrize("sizes", [SIZES, (3, 3), UNEVEN])
def test_each_branch_learns_toward_the_mean_of_the_branches_values(kind, value, backend, sizes):
    paddle.seed(0)
    alg = kind(MLP(5, sum(sizes)), gamma=0.9, branches=sizes, backend=backend)
    alg.target_model.set_weights(MLP(5, sum(sizes)).get_weights())
    obs, action, reward, next_obs, mask = a_batch(sizes)
    parts = [slice(end - size, end) for size, end in zip(sizes, np.cumsum(sizes))]
    terminal, weight = np.arange(6) == 2, np.linspace(0.5, 1, 6)
    q, online = alg.predict(obs).numpy(), alg.predict(next_obs).numpy()
    target = alg.target_model(paddle.to_tensor(next_obs)).numpy()
    errors = np.zeros(action.shape)
    for i in range(6):
        ahead = np.mean([value(target[i, p], online[i, p], mask[i, p]) for p in parts])
        for branch, part in enumerate(parts):
            errors[i, branch] = q[i, part][action[i, branch]] - reward[i] - 0.9 * ahead * (i != 2)
    loss = alg.learn(obs, action, reward, next_obs, terminal, weight=weight, next_mask=mask)
    assert loss.item() == pytest.approx(np.mean(weight * (errors**2).mean(1)), rel=1e-5)
    np.testing.assert_allclose(alg.last_priority, np.abs(errors).mean(1), rtol=1e-5)
    assert backend == "paddle" or alg.update_backend.describe() == "fused"


def test_one_wide_branch_pads_no_narrow_one_and_the_networks_still_run_once():
    sizes, seen, runs = (2,) * 300 + (300,), [], []

    class Measuring(DoubleDQN):
        def td_loss(self, out, batch, target):
            seen.append(out.shape)
            return super().td_loss(out, batch, target)

    model = MLP(5, sum(sizes))
    model.register_forward_pre_hook(lambda _, given: runs.append(len(given[0])))
    obs, action, reward, next_obs, _ = a_batch(sizes)
    Measuring(model, branches=sizes, backend="paddle").learn(obs, action, reward, next_obs, [0] * 6)
    assert seen == [[6 * 300, 2], [6, 300]] and runs == [6, 6, 6]


def test_acting_takes_memory_by_the_sum_of_the_sizes():
    sizes = [2] * 500 + [20_000]
    env = Knobs(sizes, [0] * len(sizes))
    env.observation_space, mask = gymnasium.spaces.Box(0, 1, (2,)), np.ones(sum(sizes), bool)
    agent = DQNAgent(DQN(MLP(2, sum(sizes), hidden=()), backend="paddle"), env, warmup_steps=0)
    agent.sample([0, 1])
    tracemalloc.start()
    agent.sample([0, 1], mask), agent.predict([0, 1], mask)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100 * sum(sizes)


@pytest.mark.parametrize("algo", ["double", "qrdqn", "pqn"])
def test_branches_of_unlike_sizes_each_get_their_own_legal_action(algo):
    options = {"env_args": {"sizes": UNEVEN, "start": [0] * len(UNEVEN), "masks": "flat"}}
    agent = make_agent(Knobs, algo=algo, warmup_steps=20, num_envs=2, **options)
    agent.fit(70, progress=False)  # the environment refuses an illegal action
    obs = agent.env.single_observation_space.sample()
    q = agent.alg.predict(agent.training_loop.task.encoder(obs)).numpy()
    best = [part.argmax() for part in np.split(q, np.cumsum(UNEVEN)[:-1])]
    assert agent.predict(obs, np.ones(sum(UNEVEN))).tolist() == best
    assert agent.alg.update_backend.describe() == "fused"


@pytest.mark.parametrize("backend", ["fused", "paddle"])
def test_a_hook_may_read_the_observations_and_call_predict(backend):
    alg, (obs, action, reward, next_obs, _) = (
        Curious(MLP(5, 9), 0.9, branches=SIZES, backend=backend),
        a_batch(),
    )
    q = alg.predict(obs).numpy()[np.arange(6)[:, None], action + np.array([0, 2, 6])]
    ahead = np.mean([alg.predict(next_obs).numpy()[:, part].max(1) for part in PARTS], axis=0)
    target = reward + next_obs.sum(1) + 0.9 * ahead
    loss = alg.learn(obs, action, reward, next_obs, np.zeros(6))
    assert loss.item() == pytest.approx(np.mean((q - target[:, None]) ** 2), rel=1e-5)


@pytest.mark.parametrize("backend", ["fused", "paddle"])
def test_images_go_with_branches(backend):
    alg = DQN(CNN((1, 4, 4), 9, convs=[(2, 3, 1)], hidden=()), branches=SIZES, backend=backend)
    obs, (_, action, reward, *_) = np.arange(96, dtype=np.uint8).reshape(6, 1, 4, 4), a_batch()
    q = alg.predict(obs).numpy()[np.arange(6)[:, None], action + np.array([0, 2, 6])]
    loss = alg.learn(obs, action, reward, obs, np.ones(6))
    assert loss.item() == pytest.approx(np.mean((q - reward[:, None]) ** 2), rel=1e-5)


@pytest.mark.parametrize("history", [1, 2])
@pytest.mark.parametrize("form", [tuple, np.array])
def test_masks_in_the_observation_are_obeyed_also_by_an_export(tmp_path, form, history):
    class Shown(gymnasium.Wrapper):
        def __init__(self):
            super().__init__(Knobs((3, 3), (0, 0), masks="tuple"))
            bits = gymnasium.spaces.MultiBinary
            space = gymnasium.spaces.Tuple([bits(3)] * 2) if form is tuple else bits((2, 3))
            self.observation_space = gymnasium.spaces.Dict(action_mask=space)

        def reset(self, **options):
            return self.moved(self.env.reset(**options)[1]), {}

        def step(self, action):  # which refuses an illegal one
            _, *rest, info = self.env.step(action)
            return self.moved(info), *rest, {}

        def moved(self, info):
            return {"action_mask": form([np.int8(own) for own in info["action_mask"]])}

    agent = make_agent(Shown, history=history, warmup_steps=30)
    agent.fit(60, progress=False)
    assert (agent.memory.sample(20).next_mask.sum(1) == 4).all()
    graph, weights, *_ = export_policy(agent, tmp_path / "policy", "paddle")
    obs = agent.env.step(agent.predict(agent.env.reset(seed=0)[0]))[0]
    flat = agent.training_loop.task.encoder(obs)[None]
    (action,) = _paddle_runner(graph, weights)({"obs": flat}, ["action"])
    assert action.tolist() == [agent.predict(obs).tolist()]


def test_a_final_state_may_allow_nothing_in_a_branch():
    obs, action, reward, next_obs, mask = a_batch()
    alg, mask[:, :2] = DQN(MLP(5, 9), branches=SIZES), False
    q = alg.predict(obs).numpy()[np.arange(6)[:, None], action + np.array([0, 2, 6])]
    loss = alg.learn(obs, action, reward, next_obs, np.ones(6), next_mask=mask)
    assert loss.item() == pytest.approx(np.mean((q - reward[:, None]) ** 2), rel=1e-5)


@pytest.mark.parametrize(
    "settings",
    [
        {"dueling": True, "n_step": 2, "algo": "per", "env_args": {"masks": "tuple"}},
        {"algo": "c51", "v_min": 0, "v_max": 2, "noisy": True},
        {"algo": "iqn"},
        {"algo": "munchausen", "num_envs": 2, "env_args": {"masks": "flat"}},
    ],
    ids=lambda settings: settings["algo"],
)
def test_it_learns_on_the_fused_backend(settings):
    agent = make_agent(Knobs, **{**QUICK, "gamma": 0.2, **settings})
    agent.fit(4000, progress=False)
    assert agent.evaluate(Knobs(**agent.settings.env_args), 20).mean > 3.6
    assert agent.alg.update_backend.describe() == "fused"


def test_pqn_learns_switches():
    agent = make_agent(Switches, algo="pqn", num_envs=8, gamma=0.2, epsilon_decay_steps=3000)
    agent.fit(6000, progress=False)
    assert agent.evaluate(Switches(), 20).mean > 3.6
    assert agent.predict([0, 1, 1, 0]).tolist() == [[0, 1], [1, 0]]


def test_more_joint_actions_than_an_integer_can_count():
    agent = make_agent(Switches, env_args={"shape": (80,)}, **QUICK)
    agent.fit(210, progress=False)
    assert agent.alg.model.act_dim == 160
    assert agent.memory.sample(3).action.shape == (3, 80)


@pytest.mark.parametrize("masks", ["tuple", "flat"])
def test_masks_are_obeyed_in_a_vector_environment_of_its_own_kind(masks):
    env = gymnasium.vector.SyncVectorEnv([lambda: Knobs(masks=masks)] * 2)
    agent = DQNAgent(DQN(MLP(9, 9)), gymnasium.vector.VectorWrapper(env), warmup_steps=30, seed=0)
    agent.fit(80, progress=False)  # the environment refuses an illegal action
    assert (agent.memory.sample(20).next_mask.sum(1) == 6).all()


@pytest.mark.parametrize("num_envs", [1, 3])
def test_it_resumes_exactly(tmp_path, num_envs):
    settings = {"env_args": {"masks": "tuple"}, "n_step": 3, "num_envs": num_envs}
    assert_resumes_exactly("harder_envs:Knobs", tmp_path, **settings)


def test_a_loop_of_ones_own_stores_the_actions_from_zero():
    agent = DQNAgent(DQN(MLP(9, 9)), Knobs(), memory=ReplayMemory(4))
    assert agent.sample([0, 0, 0]) in agent.env.action_space
    agent.observe([0, 0, 0], [1, -1, 7], 1.0, [1, 1, 1], True, False)
    assert agent.memory.sample(1).action.tolist() == [[1, 0, 2]]
    with pytest.raises(InputError, match="is not an action"):
        agent.observe([0, 0, 0], [2, -1, 7], 1.0, [1, 1, 1], True, False)


@pytest.mark.parametrize("env", [Knobs, Switches])
def test_an_export_gives_the_environments_action(tmp_path, env):
    onnxruntime = pytest.importorskip("onnxruntime")
    agent = quick_run(env, tmp_path / "run").agent
    (file,) = export_policy(agent, tmp_path / "policy.onnx")
    obs = env().reset(seed=0)[0]
    flat = np.float32([gymnasium.spaces.flatten(agent.env.observation_space, obs)])
    (action,) = onnxruntime.InferenceSession(file).run(["action"], {"obs": flat})
    assert action.tolist() == [agent.predict(obs).tolist()]


def test_what_does_not_fit_is_named():
    class Bare(Algorithm):
        def __init__(self):
            self.model = MLP(9, 9)

    with pytest.raises(InputError, match="9 values in its 3 branches; build it with act_dim=9"):
        DQNAgent(C51(MLP(9, 24, atoms=3)), Knobs())
    with pytest.raises(InputError, match="need a DQN or a subclass"):
        DQNAgent(Bare(), Knobs())
    with pytest.raises(InputError, match="has 3 entries, but needs 9"):
        DQNAgent(DQN(MLP(9, 9)), Knobs()).predict([0, 0, 0], [1, 1, 1])
    obs, action, reward, next_obs, _ = a_batch()
    with pytest.raises(InputError, match=r"below \(2, 4, 3\)"):
        DQN(MLP(5, 9), branches=SIZES).learn(obs, 0 * action + 2, reward, next_obs, np.ones(6))


def test_a_new_memory_takes_branches_from_the_agent_or_from_a_saved_state():
    agent = make_agent(Knobs, **QUICK)
    agent.memory, copy = ReplayMemory(30, seed=0), ReplayMemory(30)
    agent.fit(20, progress=False)
    copy.load_state_dict(agent.memory.state_dict())
    actions = agent.memory.sample(9).action
    assert actions.shape == (9, 3) and actions.any()
    assert np.array_equal(copy.sample(9).action, actions)

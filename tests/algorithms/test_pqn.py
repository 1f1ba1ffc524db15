import gymnasium
import numpy as np
import paddle
import pytest
from run_support import cli, notices, outcome
from toy_envs import Counter, Masked, Prices

import parl_dqn
from parl_dqn import MLP, PQN, DQNAgent, InputError, ReplayMemory, load_agent, make_agent
from parl_dqn.settings.presets import resolve

GAMMA, LAMBDA = 0.9, 0.7
RUN = (
    "train CartPole-v1 --algo pqn --num-envs 4 --rollout-steps 8 --minibatches 2 --epochs 2 "
    "--hidden 8 --lr-decay-steps 300 --log-every 100 --eval-every 100 --eval-episodes 2 "
    "--no-visualdl"
)


class Recording(PQN):
    """Learns nothing, and keeps what it was to learn from."""

    def learn_rows(self, minibatch):
        self.seen = [*getattr(self, "seen", []), minibatch]
        return 0.0


def targets_of(kind, envs, steps, **options):
    """The agent after one rollout, and each observation's targets."""
    env = gymnasium.vector.SyncVectorEnv(envs, autoreset_mode="SameStep")
    cadence = {"rollout_steps": steps, "minibatches": 2, "epochs": 1}
    alg = kind(MLP(1, 3, hidden=(8,)), gamma=GAMMA, q_lambda=LAMBDA, **cadence, **options)
    agent = DQNAgent(alg, env, warmup_steps=0, seed=0)
    agent.fit(steps * len(envs), progress=False)
    targets = {}
    for batch in alg.seen:
        for obs, target in zip(batch["obs"][:, 0].tolist(), batch["reward"].tolist()):
            targets.setdefault(obs, []).append(target)
    return agent, {obs: sorted(values) for obs, values in targets.items()}


def by_hand(value, start, rewards, ended):
    """Peng's Q(λ) for a stretch of an episode, from its last step back."""
    returns = {}
    later = 0.0 if ended else value(start + len(rewards))
    for step, reward in reversed(list(enumerate(rewards))):
        one_step = later if step == len(rewards) - 1 else value(start + step + 1)
        later = reward + GAMMA * (LAMBDA * later + (1 - LAMBDA) * one_step)
        returns[start + step] = later
    return returns


@pytest.mark.parametrize("backend", ["fused", "paddle"])
def test_returns_stop_at_ends_and_bootstrap_at_limits_and_at_the_edge(backend):
    envs = [
        lambda: Counter(3, 0, "terminated", (1, 2, 3, 4, 5)),
        lambda: Counter(4, 10, "truncated", (-1, 0, 2, 1, 7)),
    ]
    agent, targets = targets_of(Recording, envs, 5, backend=backend)

    def value(obs):
        return float(agent.alg.predict(np.array([obs], np.float32)).max())

    expected = {}
    for stretch in (
        (0, [1, 2, 3], True),
        (0, [4, 5], False),
        (10, [-1, 0, 2, 1], False),
        (10, [7], False),
    ):
        for obs, target in by_hand(value, *stretch).items():
            expected.setdefault(obs, []).append(target)
    assert targets == {obs: pytest.approx(sorted(v), abs=1e-4) for obs, v in expected.items()}


def test_a_bonus_in_td_target_is_summed_as_a_reward_is():
    class Bonus(Recording):
        def td_target(self, batch):
            return super().td_target(batch) + 0.5

    paddle.seed(0)
    _, with_bonus = targets_of(Bonus, [lambda: Counter(9, rewards=(1,))], 6)
    paddle.seed(0)
    _, paid = targets_of(Recording, [lambda: Counter(9, rewards=(1.5,))], 6)
    assert with_bonus == {obs: pytest.approx(values, abs=1e-5) for obs, values in paid.items()}


def test_returns_obey_masks():
    agent, targets = targets_of(Recording, [lambda: Masked(9)], 2)
    env = Masked(9)
    env.reset()
    env.time = 2
    q = agent.alg.predict(np.array([2], np.float32)).numpy()
    legal = np.asarray(env.info()["action_mask"], bool)
    assert not legal.all()
    assert targets[1] == pytest.approx([1 + GAMMA * q[legal].max()], abs=1e-5)


def test_each_epoch_sees_every_step_once_in_another_order():
    alg = Recording(MLP(1, 3), rollout_steps=10, minibatches=3, epochs=2)
    DQNAgent(alg, Counter(100), warmup_steps=0, seed=0).fit(25, progress=False)
    epochs = np.concatenate([batch["obs"][:, 0] for batch in alg.seen]).reshape(4, 10)
    assert [len(batch["obs"]) for batch in alg.seen] == [3, 3, 4] * 4
    assert np.sort(epochs).tolist() == [[*range(10)]] * 2 + [[*range(10, 20)]] * 2
    assert epochs[0].tolist() != epochs[1].tolist()


def test_both_backends_learn_the_same():
    results = []
    for backend in ("fused", "paddle"):
        agent = make_agent(Prices, algo="pqn", num_envs=2, epsilon_end=1, backend=backend)
        agent.fit(128, progress=False)
        assert agent.alg.backend == backend and agent.alg.target_model is agent.alg.model
        results.append(agent.alg.predict(np.array([[0.3, -1], [1, 2]], np.float32)).numpy())
    np.testing.assert_allclose(*results, atol=2e-3)


class Own(parl_dqn.Model):
    def __init__(self, obs_dim, act_dim):
        super().__init__()
        self.first, self.norm = paddle.nn.Linear(obs_dim, 16), paddle.nn.LayerNorm(16)
        self.last = paddle.nn.Linear(16, act_dim)

    def forward(self, obs):
        return self.last(paddle.nn.functional.relu(self.norm(self.first(obs))))


@pytest.mark.parametrize("settings", [{}, {"model": Own}, {"noisy": True}, {"dueling": True}])
def test_it_learns_compiled_with_any_model(settings, monkeypatch):
    agent = make_agent(Prices, algo="pqn", num_envs=8, gamma=0.5, lr=5e-3, **settings)
    agent.fit(2048, progress=False)
    with monkeypatch.context() as no_paddle:
        no_paddle.setattr(type(agent.alg.update_backend), "_paddle_runs", None)
        agent.fit(4096, progress=False)
    assert agent.evaluate(Prices(), 20).mean > 9


def test_a_run_resumes_exactly_in_mid_rollout_and_is_exported(tmp_path):
    assert cli(*RUN.split(), "--steps", 300, "--out", tmp_path / "whole") == 0
    assert cli(*RUN.split(), "--steps", 100, "--out", tmp_path / "broken") == 0
    assert cli("resume", tmp_path / "broken", "--steps", 300) == 0
    assert outcome(tmp_path / "broken") == outcome(tmp_path / "whole")
    assert isinstance(load_agent(tmp_path / "whole").alg, PQN)
    assert cli("export", tmp_path / "whole") == 0


def test_its_rate_reaches_its_end_with_the_run():
    agent = make_agent("CartPole-v1", algo="pqn", steps=8192, lr=1e-3, lr_end=1e-4)
    agent.fit(4096, progress=False)
    assert agent.alg.lr == pytest.approx(5.5e-4, rel=1e-3)


def test_it_still_learns_past_its_planned_steps():
    agent = make_agent("CartPole-v1", algo="pqn", steps=1024)
    agent.fit(2048, progress=False)
    assert agent.alg.lr == pytest.approx(5e-5)


def test_a_subclass_gets_its_preset():
    settings = resolve({"env": "CartPole-v1", "algo": Recording})
    assert settings.layer_norm and settings.num_envs > 1


def test_settings_of_the_other_learner_get_a_notice(tmp_path):
    run = parl_dqn.train(Prices, tmp_path / "a", algo="pqn", steps=64, n_step=5, visualdl=False)
    assert [line.partition(":")[0] for line in notices(run)] == ["n_step has no effect"]
    with pytest.warns(UserWarning, match="epochs has no effect: it is only for PQN"):
        make_agent(Prices, epochs=2)


class WithLearn(PQN):
    def learn(self, *batch):
        return super().learn(*batch)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: DQNAgent(PQN(MLP(1, 3)), Counter(), memory=ReplayMemory(9)), "no memory"),
        (lambda: DQNAgent(PQN(MLP(1, 3)), Counter(), n_step=3), "n_step"),
        (lambda: DQNAgent(PQN(MLP(1, 3), rollout_steps=4), Counter()), "too few for 8"),
        (lambda: DQNAgent(PQN(MLP(1, 3)), Counter()).learn(), "no rollout"),
        (lambda: PQN(MLP(1, 3), q_lambda=2), "q_lambda"),
        (lambda: WithLearn(MLP(1, 3)), "overrides learn"),
        (lambda: make_agent(Prices, algo="pqn", actors=2), "num_envs, not actors|ray"),
        (
            lambda: make_agent("CartPole-v1", algo="pqn", num_envs=2**16, rollout_steps=2**20),
            "rollout of",
        ),
    ],
)
def test_what_makes_no_sense_is_refused(build, cause):
    with pytest.raises(InputError, match=cause):
        build()

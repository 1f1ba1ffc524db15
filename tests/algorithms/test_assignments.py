"""An attribute that is set between updates takes effect, or is refused."""

import numpy as np
import paddle
import pytest
from algorithms.support import both_backends, both_networks, random_batch, small_mlp

from parl_dqn import (
    C51,
    CQL,
    DQN,
    MLP,
    QRDQN,
    DQNAgent,
    EpsilonGreedy,
    InputError,
    MunchausenDQN,
    make_agent,
)


@both_backends
@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        *((DQN, *change) for change in {"lr": 0.3, "gamma": 0.2, "loss": "huber"}.items()),
        *((DQN, *change) for change in {"double": True, "max_grad_norm": 1e-9, "tau": 0.5}.items()),
        (DQN, "sync_every", 1),
        (C51, "v_min", -1.0),
        (QRDQN, "kappa", 0.0),
        (CQL, "alpha", 9.0),
        (MunchausenDQN, "temperature", 1.0),
    ],
)
def test_a_new_value_learns_as_if_it_had_been_built_with_it(kind, name, value, backend):
    def learnt(built, **later):
        paddle.seed(0)
        alg = kind(MLP(4, 3, (8,), atoms=kind.atoms), backend=backend, **{"sync_every": 2, **built})
        alg.target_model.set_weights(MLP(4, 3, (8,), atoms=kind.atoms).get_weights())
        with paddle.no_grad():
            alg.predict(random_batch()["obs"])
        for change in later.items():
            setattr(alg, *change)
        for seed in range(3):
            alg.learn(**random_batch(seed=seed))
            alg.after_update()
        return np.concatenate([w.ravel() for net in both_networks(alg) for w in net.values()])

    changed = learnt({}, **{name: value})
    np.testing.assert_array_equal(changed, learnt({name: value}))
    assert not np.array_equal(changed, learnt({}))


@both_backends
def test_a_rate_that_is_set_between_two_fits_ends_the_decay_and_is_saved(backend, tmp_path):
    agent, again = (
        make_agent("CartPole-v1", warmup_steps=10, lr_end=1e-5, backend=backend) for _ in range(2)
    )
    agent.fit(30, progress=False)
    agent.alg.lr, before = 0, agent.get_weights()
    agent.fit(30, progress=False)
    np.testing.assert_equal(agent.get_weights(), before)
    agent.save_checkpoint(tmp_path / "checkpoint")
    again.load_checkpoint(tmp_path / "checkpoint")
    assert again.alg.lr == again.alg.optimizer.get_lr() == 0


def test_a_subclass_keeps_the_names_that_its_constructor_sets():
    class Own(DQN):
        def __init__(self, model):
            self.lr = 0.5
            super().__init__(model, lr=self.lr)
            self.lr_end, self.mse_loss = 0.1, paddle.nn.L1Loss()

        def learn(self, obs, action, reward, next_obs, terminal):
            self.optimizer.set_lr(self.lr / 2)

    alg = DQNAgent(Own(MLP(4, 2)), "CartPole-v1").alg
    alg.learn(**random_batch())
    assert (alg.lr, alg.optimizer.get_lr()) == (0.5, 0.25)
    alg.lr, alg.lr_end = 0.125, 0.2
    assert (alg.lr, alg.optimizer.get_lr(), alg.lr_end) == (0.125, 0.125, 0.2)


@pytest.mark.parametrize(
    ("algo", "name", "value"),
    [
        *(("dqn", name, 1e-5) for name in ("lr_end", "adam_epsilon")),
        ("dqn", "lr", -1),
        ("dqn", "prioritized", True),
        ("qrdqn", "atoms", 5),
        ("qrdqn", "loss", "huber"),
        ("pqn", "rollout_steps", 3),
    ],
)
def test_what_could_have_no_effect_is_refused(algo, name, value):
    with pytest.raises(InputError, match=name):
        setattr(make_agent("CartPole-v1", algo=algo).alg, name, value)


def test_a_rate_cannot_be_set_against_a_scheduler():
    alg = DQN(small_mlp(), lr=paddle.optimizer.lr.ExponentialDecay(0.1, 0.5))
    with pytest.raises(InputError, match="follows a scheduler"):
        alg.lr = 0.01


@both_backends
def test_a_new_model_without_a_new_optimizer_is_refused(backend):
    alg = DQN(small_mlp(), backend="auto" if backend == "fused" else backend)
    alg.model = small_mlp(1)
    with pytest.raises(InputError, match="optimizer holds none"):
        alg.learn(**random_batch())


def test_epsilon_follows_its_attributes():
    rule = EpsilonGreedy()
    rule.start, rule.end, rule.decay_steps = 0.5, 0.25, 2
    assert [rule.epsilon(step) for step in range(4)] == [0.5, 0.375, 0.25, 0.25]

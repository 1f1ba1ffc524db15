"""Parts that do not go together are refused with the reason."""

import numpy as np
import paddle
import pytest
from algorithms.support import both_backends, random_batch, snapshot

from parl_dqn import C51, DQN, IQN, MLP, QRDQN, Algorithm, DQNAgent, InputError, MunchausenDQN


@pytest.mark.parametrize(
    ("kind", "head", "options", "reason"),
    [
        (DQN, {"atoms": 5}, {}, "one value an action.*5 atoms"),
        (MunchausenDQN, {"atoms": 5}, {}, "one value an action"),
        (C51, {}, {}, "learns a distribution.*atoms=51"),
        (QRDQN, {"atoms": 5, "cosines": 4}, {}, "without cosines, or use IQN"),
        (IQN, {"atoms": 5}, {}, "fractions.*cosines=32"),
        (QRDQN, {"atoms": 1}, {}, "atoms must be a whole number of at least 2"),
        (IQN, {"cosines": 4}, {}, "cosines needs atoms"),
        (C51, {"atoms": 5}, {"loss": "mse"}, "compares distributions"),
        (C51, {"atoms": 5}, {"v_min": 3, "v_max": 3}, "v_min must be below v_max"),
        (C51, {"atoms": 5}, {"v_max": np.inf}, "v_max must be a number that is finite"),
        (QRDQN, {"atoms": 5}, {"kappa": -1}, "kappa"),
        (MunchausenDQN, {}, {"temperature": 0}, "temperature must be above 0"),
        (MunchausenDQN, {}, {"floor": 1}, "floor must be a number of at most 0"),
    ],
)
def test_it_is_refused_when_built(kind, head, options, reason):
    with pytest.raises(InputError, match=reason):
        kind(MLP(4, 3, (8,), **head), **options)


def test_a_users_model_must_give_atoms():
    with pytest.raises(InputError, match=r"must give \[B, actions, atoms\].*not \[6, 3\]"):
        QRDQN(paddle.nn.Linear(4, 3)).learn(**random_batch())


@both_backends
@pytest.mark.parametrize(
    ("bases", "reason"),
    [
        ((MunchausenDQN, QRDQN), r"td_target returned shape \[6\].*samples of the return"),
        ((MunchausenDQN, C51), r"td_target returned shape \[6\], but must return \[6, 5\]"),
    ],
)
def test_a_single_target_cannot_train_a_distribution(backend, bases, reason):
    alg = type("Mixed", bases, {})(MLP(4, 3, (8,), atoms=5), backend=backend)
    with pytest.raises(InputError, match=reason):
        alg.learn(**random_batch())


@both_backends
@pytest.mark.parametrize("kind", [C51, QRDQN])
def test_a_nan_target_changes_nothing_and_leaves_no_noise(backend, kind):
    class Broken(kind):
        def td_target(self, batch):
            return super().td_target(batch) * np.nan

    alg, batch = Broken(MLP(4, 3, (8,), atoms=5, noisy=True), backend=backend), random_batch()
    before = snapshot(alg), alg.predict(batch["obs"]).numpy()
    with pytest.raises(InputError, match="the loss is nan"):
        alg.learn(**batch)
    np.testing.assert_equal((snapshot(alg), alg.predict(batch["obs"]).numpy()), before)


def test_noisy_layers_need_an_algorithm_that_draws_their_noise():
    with pytest.raises(InputError, match="would never explore"):
        DQNAgent(Algorithm(MLP(4, 2, noisy=True)), "CartPole-v1")

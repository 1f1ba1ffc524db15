import numpy as np
import paddle
import pytest
from algorithms.support import assert_close, both_backends, jitter, random_batch, small_mlp

from parl_dqn import DDQN, DQN, MLP, PERDQN, DoubleDQN


def numpy_q(weights, obs):
    arrays = [array.astype(np.float64) for array in weights.values()]
    for index in range(0, len(arrays), 2):
        obs = (np.maximum(obs, 0) if index else obs) @ arrays[index] + arrays[index + 1]
    return obs


def constant_q(values, backend, kind=DQN, **options):
    model = MLP(1, len(values), hidden=())
    model.set_weights({"head.0.weight": np.zeros((1, len(values))), "head.0.bias": values})
    return kind(model, gamma=0.5, backend=backend, **options)


@both_backends
@pytest.mark.parametrize("extras", [False, True])
@pytest.mark.parametrize("loss", ["mse", "huber"])
@pytest.mark.parametrize(
    ("kind", "option", "double"),
    [
        (DQN, None, False),
        (DQN, True, True),
        (DDQN, None, True),
        (DoubleDQN, False, False),
        (PERDQN, None, True),
    ],
)
def test_loss_and_priority_follow_the_papers(backend, extras, loss, kind, option, double):
    alg = kind(small_mlp(), gamma=0.9, loss=loss, double=option, backend=backend)
    alg.target_model.set_weights(small_mlp(seed=5).get_weights())
    jitter(alg.model)
    batch = random_batch(40, extras=extras)
    online, target = alg.model.get_weights(), alg.target_model.get_weights()
    errors, disagreements = [], 0
    for row in range(40):
        legal = np.flatnonzero(batch["next_mask"][row]) if extras else range(3)
        by_online, by_target = (numpy_q(w, batch["next_obs"][row]) for w in (online, target))
        choices = [max(legal, key=q.__getitem__) for q in (by_target, by_online)]
        disagreements += choices[0] != choices[1]
        y = batch["reward"][row]
        if not batch["terminal"][row]:
            y += 0.9 ** (batch["steps"][row] if extras else 1) * by_target[choices[double]]
        errors.append(abs(y - numpy_q(online, batch["obs"][row])[batch["action"][row]]))
    errors = np.array(errors)
    assert disagreements and errors.min() < 1 < errors.max()
    losses = errors**2 if loss == "mse" else np.where(errors < 1, errors**2 / 2, errors - 0.5)

    result = alg.learn(**batch)

    assert list(result.shape) == []
    assert_close(result.item(), np.mean(losses * batch.get("weight", 1)), 1e-5)
    assert_close(alg.last_priority, errors, 1e-5)


@both_backends
@pytest.mark.parametrize(
    ("terminal", "steps", "target"), [(False, 1, 2), (True, 1, 1), (False, 2, 1.5), (True, 2, 1)]
)
def test_only_termination_stops_the_bootstrap(backend, terminal, steps, target):
    alg = constant_q([0, 2], backend)
    alg.learn([[0.0]], [0], [1], [[0.0]], [terminal], steps=steps)
    assert alg.last_priority.tolist() == [target]


@both_backends
@pytest.mark.parametrize("shape", [(2,), (2, 1)])
@pytest.mark.parametrize("wrap", [np.asarray, paddle.to_tensor])
def test_weights_apply_per_sample_for_rows_and_columns(backend, shape, wrap):
    def field(values, dtype="float32"):
        return wrap(np.array(values, dtype).reshape(shape))

    alg = constant_q([0, 0], backend)
    obs = wrap(np.zeros((2, 1), "float32"))
    action, reward, terminal = field([0, 1], "int32"), field([1, 3]), field([1, 1])
    assert alg.learn(obs, action, reward, obs, terminal, weight=field([1, 0.5])).item() == 2.75
    assert alg.last_priority.tolist() == [1, 3]


@both_backends
@pytest.mark.parametrize("kind", [DQN, DoubleDQN])
def test_bootstraps_from_legal_actions_only(backend, kind):
    alg = constant_q([1, 100], backend, kind)
    obs, mask = np.zeros((2, 1)), np.array([[True, False], [False, False]])
    alg.learn(obs, [0, 0], [3, 7], obs, [False, True], next_mask=mask)
    assert alg.last_priority.tolist() == [3 + 0.5 * 1 - 1, 7 - 1]
    assert not mask[1].any()

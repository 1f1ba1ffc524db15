import numpy as np
import paddle
import pytest
from algorithms.support import both_backends, random_batch, small_mlp, snapshot

from parl_dqn import DQN, InputError

OBS = np.zeros((2, 4), np.float32)
BAD_FIELDS = [
    ({"obs": OBS + np.nan}, "obs holds a NaN"),
    ({"next_obs": OBS + np.inf}, "next_obs holds a NaN"),
    ({"reward": [0, np.nan]}, "reward holds a NaN"),
    ({"weight": [1, np.inf]}, "weight holds a NaN"),
    ({"terminal": [0, np.nan]}, "terminal holds a NaN"),
    ({"action": [0, 3]}, "from 0 to 2"),
    ({"action": [-1, 0]}, "from 0 to 2"),
    ({"action": np.array([0, 2**63], np.uint64)}, "from 0 to 2"),
    ({"action": [0.5, 1]}, "whole numbers"),
    ({"action": [0]}, "action has shape"),
    ({"action": ["left", "right"]}, "action must hold numbers"),
    ({"reward": np.zeros((2, 2))}, "reward has shape"),
    ({"reward": [1, None]}, "reward"),
    ({"terminal": [0, 0, 0]}, "terminal has shape"),
    ({"weight": [1]}, "weight has shape"),
    ({"steps": 0}, "steps must be at least 1"),
    ({"steps": [1, 1, 1]}, "steps has shape"),
    ({"next_mask": np.ones((2, 2))}, "next_mask has shape"),
    ({"next_mask": np.ones((1, 3))}, "next_mask has shape"),
    ({"next_mask": np.ones(3)}, "next_mask has shape"),
    ({"next_obs": OBS[:1]}, "next_obs is"),
    ({"next_obs": OBS.astype(np.uint8)}, "next_obs is uint8"),
    ({"obs": OBS[:, :3], "next_obs": OBS[:, :3]}, r"shape \(4,\), not \(3,\)"),
    ({"obs": OBS[:0], "next_obs": OBS[:0]}, "B above 0"),
    ({"obs": OBS[0], "next_obs": OBS[0]}, "must be a batch"),
    ({"obs": OBS.astype(complex)}, "obs must hold numbers"),
    ({"obs": [[0.0] * 4, [0.0]]}, "obs must hold numbers"),
]


@both_backends
@pytest.mark.parametrize(("fields", "message"), BAD_FIELDS)
def test_a_bad_batch_is_refused_and_changes_nothing(backend, fields, message):
    alg = DQN(small_mlp(), backend=backend)
    before = snapshot(alg)
    with pytest.raises(InputError, match=message):
        alg.learn(**{**random_batch(2), **fields})
    np.testing.assert_equal(snapshot(alg), before)


BAD_HOOKS = [
    ("q_values", lambda out: out.sum(), r"q_values returned shape \[\]"),
    ("q_values", lambda out: out[:, 0], r"q_values returned shape \[6\]"),
    ("next_action", lambda _, q: q.argmax(1, keepdim=True), r"next_action returned shape \[6, 1\]"),
    ("next_action", lambda _, q: q.argmax(), r"next_action returned shape \[\]"),
    ("td_target", lambda batch: batch.reward.unsqueeze(1), r"td_target returned shape \[6, 1\]"),
    ("td_target", lambda batch: batch.reward.mean(), r"td_target returned shape \[\]"),
    ("td_target", lambda batch: batch.obs, r"td_target returned shape \[6, 4\]"),
    ("td_target", lambda batch: batch.reward.numpy(), "td_target must return a Paddle tensor"),
    ("td_target", lambda batch: batch.reward * np.nan, "the loss is nan"),
    ("td_loss", lambda out, *_: out.mean(), r"td_loss must return .* not shape \[\]"),
    ("td_loss", lambda out, *_: (out.mean(), out[:, 0]), r"td_loss returned shape \[\]"),
    ("td_loss", lambda out, *_: (out[:, :1], out[:, 0]), r"td_loss returned shape \[6, 1\]"),
    ("td_loss", lambda out, _, target: (target, target), "does not depend on"),
    ("td_loss", lambda out, _, target: (out[:, 0], target * np.inf), "priority from td_loss"),
    ("td_loss", lambda out, _, target: ((out[:, 0] * 0).sqrt(), target), "gradient is NaN"),
]


@both_backends
@pytest.mark.parametrize(("hook", "function", "message"), BAD_HOOKS)
def test_a_bad_hook_is_named_and_harms_nothing(backend, hook, function, message):
    alg, untouched = (DQN(small_mlp(), backend=backend) for _ in range(2))
    setattr(alg, hook, function)
    with pytest.raises(InputError, match=message):
        alg.learn(**random_batch())
    delattr(alg, hook)
    for each in (alg, untouched):
        each.learn(**random_batch())
    np.testing.assert_equal(snapshot(alg), snapshot(untouched))


@both_backends
def test_an_overflowing_loss_changes_no_weight(backend):
    alg = DQN(small_mlp(), backend=backend)
    before = snapshot(alg)
    with pytest.raises(InputError, match="no update was made"):
        alg.learn(**{**random_batch(2), "reward": [1e30, 0]})
    np.testing.assert_equal(snapshot(alg), before)


@both_backends
def test_strided_and_read_only_arrays_learn_as_plain_ones(backend):
    plain, odd = (DQN(small_mlp(), backend=backend) for _ in range(2))
    batch = random_batch(extras=True)
    strided = {name: np.repeat(array, 2, axis=-1)[..., ::2] for name, array in batch.items()}
    for array in strided.values():
        array.flags.writeable = False
    plain.learn(**batch)
    with paddle.no_grad():
        odd.learn(**strided)
    np.testing.assert_equal(snapshot(odd), snapshot(plain))

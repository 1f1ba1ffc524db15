"""Random draws have Paddle's distribution, follow the seed, and resume exactly."""

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from paddle import nn

from parl_dqn import Model, explain, make_agent
from parl_dqn.compiler.frontend.functions import Function


@pytest.mark.parametrize(("mode", "kept"), [("upscale_in_train", 4 / 3), ("downscale_in_infer", 1)])
def test_dropout_keeps_its_share_and_its_masks_are_independent(mode, kept):
    def twice(_, x):
        x = paddle.to_tensor(x)
        return paddle.stack([F.dropout(x, 0.25, mode=mode) for _ in range(2)])

    function, ones = Function(twice, None), np.ones(40_000, np.float32)
    paddle.seed(0)
    masks = np.concatenate([function(ones), function(ones)])
    assert np.unique(masks) == pytest.approx([0, kept])
    assert (masks == 0).mean(1) == pytest.approx([0.25] * 4, abs=0.01)
    shifted = [np.roll(masks[0], shift) for shift in (1, 2, 16)]
    assert np.abs(np.corrcoef([*masks, *shifted]) - np.eye(7)).max() < 0.025
    paddle.seed(0)
    np.testing.assert_array_equal(function(ones), masks[:2])


@pytest.mark.parametrize("draw", [lambda x: x + paddle.rand(x.shape), F.dropout])
def test_a_failed_run_leaves_the_generator_as_it_was(draw, setbacks):
    function = Function(lambda _, x: draw(x := paddle.to_tensor(x)) + x, None)
    assert function(np.ones(8, np.float32)) is not None
    paddle.seed(0)
    expected = paddle.rand([4]).tolist()
    paddle.seed(0)
    assert function(np.full(8, np.nan, np.float32)) is None and setbacks.pop()
    assert paddle.rand([4]).tolist() == expected


class Noisy(Model):
    def __init__(self, obs_dim, act_dim):
        super().__init__()
        layers = nn.Linear(obs_dim, 16), nn.BatchNorm1D(16), nn.Dropout(0.2), nn.Linear(16, act_dim)
        self.layers, self.calls = nn.Sequential(*layers), 0

    def forward(self, obs):
        self.calls += 1
        return self.layers(obs + 0.1 * paddle.randn(obs.shape))


@pytest.mark.filterwarnings("ignore:When training, we now always track")
def test_a_resume_goes_on_with_the_same_draws(tmp_path):
    def new(seed):
        return make_agent("CartPole-v1", model=Noisy, warmup_steps=40, n_step=1, seed=seed)

    whole = new(0)
    whole.fit(100, progress=False)
    whole.save_checkpoint(tmp_path / "checkpoint")
    whole.fit(100, progress=False)
    resumed = new(1)
    resumed.load_checkpoint(tmp_path / "checkpoint")
    resumed.fit(100, progress=False)
    np.testing.assert_equal(resumed.alg.get_weights(), whole.alg.get_weights())
    assert explain(resumed) == "Acting: compiled\nThe update: compiled"

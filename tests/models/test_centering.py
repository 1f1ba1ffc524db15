import numpy as np
import paddle
import pytest
from run_support import outcome, quick_run
from toy_envs import Camera, Cell, Spot

import parl_dqn
from parl_dqn import CNN, DQN, MLP, DQNAgent, load_agent, make_agent
from parl_dqn.core.model import get_weights, set_weights

SMALL = {"warmup_steps": 200, "hidden": (16,), "batch_size": 16}


class Faint(Spot):
    """A bright background that never changes, and a small, faint spot."""

    def draw(self):
        self.column = self.np_random.integers(4)
        image = np.full((12, 12), 200, np.uint8)
        image[5, 3 * self.column + 1] = 230
        return image


def named(agent, ending):
    return [w for name, w in get_weights(agent.alg.model).items() if name.endswith(ending)]


def trained(env, steps=204, **settings):
    agent = make_agent(env, boards=False, **SMALL | settings)
    agent.fit(steps, progress=False)
    return agent


def test_the_mean_is_that_of_the_warm_up_and_the_gain_is_capped():
    agent = trained(Faint)
    (mean,), (gain,) = named(agent, "image_mean"), named(agent, "image_gain")
    expected = np.full((1, 12, 12), 200.0)
    expected[0, 5, 1::3] += 30 / 4
    np.testing.assert_allclose(255 * mean, expected, atol=3)
    assert gain == [8]
    target = get_weights(agent.alg.target_model)
    assert [np.array_equal(w, mean) for n, w in target.items() if "image_mean" in n] == [True]
    agent.fit(300, progress=False)
    assert np.array_equal(named(agent, "image_mean")[0], mean)


def test_a_faint_spot_on_a_bright_background_is_learnt_only_when_centred():
    scores = [
        trained(Faint, 1500, gamma=0, n_step=1, center_images=on).evaluate(Faint(), 10).mean
        for on in (True, False)
    ]
    assert scores[0] == 10 and scores[1] < 6


@pytest.mark.parametrize("env", [Spot, Camera])
@pytest.mark.parametrize("layer_norm", [False, True])
def test_a_centred_run_resumes_loads_and_exports(env, layer_norm, tmp_path):
    settings = {"layer_norm": layer_norm, "eval_every": 100, "log_every": 100, "lr_end": None}
    whole = quick_run(env, tmp_path / "whole", 400, **settings)
    quick_run(env, tmp_path / "broken", 100, **settings)  # in the warm-up
    for steps in (300, 400):
        parl_dqn.resume(tmp_path / "broken", steps=steps)
    assert outcome(tmp_path / "broken") == outcome(tmp_path / "whole")
    assert whole.agent.alg.backend == "fused"
    assert named(load_agent(whole.path, "last"), "image_mean")
    # An export compares its Q-values with the model's.
    parl_dqn.export_policy(whole.path, tmp_path / "policy", "paddle", weights="last")
    pytest.importorskip("onnxruntime")
    parl_dqn.export_policy(whole.path, tmp_path / "policy.onnx", weights="last")


def test_weights_from_elsewhere_keep_their_images_as_they_are(tmp_path):
    trained(Spot, center_images=False).save(tmp_path / "plain")
    agent = make_agent(Spot, **SMALL)
    agent.restore(tmp_path / "plain")
    agent.fit(300, progress=False)
    assert not named(agent, "image_mean")


def test_weights_without_a_mean_take_it_away(tmp_path):
    plain, centred = trained(Spot, center_images=False), trained(Spot)
    obs = Spot().reset(seed=0)[0]
    centred.predict(obs)
    set_weights(centred.alg.model, get_weights(plain.alg.model))
    with paddle.no_grad():
        q = [agent.alg.predict(obs[None, None]).numpy() for agent in (plain, centred)]
    np.testing.assert_allclose(*q, atol=1e-6)


def test_a_hand_built_agent_centres_unless_told_not_to():
    for on in (False, True):
        alg = DQN(CNN((1, 12, 12), 4, convs=((4, 3, 1),), hidden=(8,)))
        agent = DQNAgent(alg, Spot(), warmup_steps=40, **({} if on else {"center_images": False}))
        agent.fit(48, progress=False)
        assert bool(named(agent, "image_mean")) == on


def test_layer_norm_makes_a_layer_blind_to_the_size_of_its_input():
    model, obs = MLP(3, 2, hidden=(8,), layer_norm=True), paddle.randn([5, 3])
    first = next(layer for layer in model.sublayers() if isinstance(layer, paddle.nn.Linear))
    first.bias.set_value(paddle.zeros_like(first.bias))
    np.testing.assert_allclose(model(10 * obs).numpy(), model(1000 * obs).numpy(), atol=1e-4)


@pytest.mark.parametrize("backend", ["fused", "paddle"])
def test_adams_epsilon_damps_the_first_step(backend):
    """That step is lr * g / (|g| + epsilon)."""
    model = paddle.nn.Linear(1, 1, bias_attr=False)
    model.weight.set_value(np.ones((1, 1), np.float32))
    alg = DQN(model, lr=0.1, adam_epsilon=6.0, backend=backend)
    alg.learn(np.ones((1, 1), np.float32), [0], [0.0], np.ones((1, 1), np.float32), [True])
    assert model.weight.item() == pytest.approx(1 - 0.1 * 2 / (2 + 6), abs=1e-6)


def test_an_image_of_small_numbers_is_learnt_though_its_bounds_are_wide(tmp_path):
    run = quick_run(Cell, tmp_path, 2000, env_args={"high": 255})
    assert run.summary["eval_mean"] == 10


class Cropping(parl_dqn.Model):
    def __init__(self, obs_shape, act_dim):
        super().__init__()
        self.cnn = CNN((1, 8, 8), act_dim, convs=((4, 3, 1),), hidden=(8,))

    def forward(self, obs):
        return self.cnn(obs.reshape([-1, 1, 12, 12])[:, :, :8, :8])


def test_a_cnn_inside_a_users_model_is_centred_on_what_it_is_given():
    agent = make_agent(Faint, model=Cropping, warmup_steps=200)
    agent.fit(204, progress=False)
    expected = np.full((1, 8, 8), 200.0)
    expected[0, 5, 1::3] += 30 / 4
    np.testing.assert_allclose(255 * named(agent, "image_mean")[0], expected, atol=3)

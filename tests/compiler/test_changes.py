"""What a user does to a model or an optimizer between two updates is always noticed."""

import copy
import functools
import pickle
import types

import numpy as np
import paddle
import pytest
from algorithms.support import (
    assert_close,
    assert_learn_alike,
    both_backends,
    on_both_backends,
    random_batch,
    small_mlp,
    snapshot,
    steady_adam,
)
from paddle import nn

from parl_dqn import DQN, MLP, Dueling, InputError
from parl_dqn.algorithms import dqn
from parl_dqn.core import model, stepping


def move(tensor):
    """Gives the tensor new memory, and returns a tensor on the old."""
    old = paddle.zeros_like(tensor)
    tensor._share_buffer_to(old)
    paddle.to_tensor(tensor.numpy())._share_buffer_to(tensor)
    assert old.data_ptr() != tensor.data_ptr()
    return old


def replace_last_layer(alg):
    paddle.seed(3)
    alg.model.head[2] = nn.Linear(8, 3)
    replace_optimizer(alg)


def replace_optimizer(alg):
    alg.optimizer = steady_adam(0.03, alg.model.parameters())


def replace_model(alg):
    alg.model = small_mlp(4, hidden=[8])
    replace_optimizer(alg)


def step_in_paddle(alg):
    alg.model(paddle.ones([1, 4])).sum().backward()
    alg.optimizer.step()
    alg.optimizer.clear_grad()


def double_output(layer, inputs, out):
    return 2 * out


CHANGES = {
    "layer": (replace_last_layer, "fused"),
    "optimizer": (replace_optimizer, "fused"),
    "model": (replace_model, "fused"),
    "target": (lambda alg: setattr(alg, "target_model", small_mlp(4, hidden=[8])), "fused"),
    "weights": (lambda alg: alg.model.set_state_dict(small_mlp(4, [8]).state_dict()), "fused"),
    "copied target": (lambda alg: alg.target_model.set_state_dict(alg.model.state_dict()), "fused"),
    "own step": (step_in_paddle, "fused"),
    "beta": (lambda alg: setattr(alg.optimizer, "_beta1", 0.5), "fused"),
    "rate": (lambda alg: setattr(alg.optimizer, "_learning_rate", 0.1), "fused"),
    "activation": (lambda alg: alg.model.head.__setitem__(1, nn.Tanh()), "fused"),
    "appended": (lambda alg: alg.model.head.add_sublayer("last", nn.Tanh()), "fused"),
    "empty trunk": (lambda alg: alg.model.trunk.add_sublayer("first", nn.Tanh()), "fused"),
    "frozen": (lambda alg: setattr(alg.model.head[0].weight, "stop_gradient", True), "fused"),
    "hook": (lambda alg: alg.model.head[0].register_forward_post_hook(double_output), "fused"),
    "pre-hook": (lambda alg: alg.model.register_forward_pre_hook(lambda _, x: -x[0]), "fused"),
    "target hook": (
        lambda alg: alg.target_model.register_forward_post_hook(double_output),
        "fused",
    ),
    "forward": (lambda alg: setattr(alg.model.head[1], "forward", paddle.tanh), "fused"),
    "sgd": (
        lambda alg: setattr(alg, "optimizer", paddle.optimizer.SGD(0.1, alg.model.parameters())),
        "fused",
    ),
    "gradient hook": (lambda alg: alg.model.head[0].bias.register_hook(lambda g: -g), "paddle"),
    "own rate": (
        lambda alg: alg.model.head[0].bias.optimize_attr.update(learning_rate=3),
        "fused",
    ),
    "unknown op": (lambda alg: setattr(alg.model.head[1], "forward", paddle.atan), "paddle"),
}


@pytest.mark.parametrize(("change", "backend"), CHANGES.values(), ids=CHANGES)
def test_a_change_takes_effect_as_in_paddle(change, backend):
    fused, reference = on_both_backends(small_mlp(hidden=[8]))
    assert_learn_alike(fused, reference)
    change(fused)
    change(reference)
    obs = random_batch()["obs"]
    assert_close(fused.update_backend.forward(obs), reference.predict(obs).numpy())
    assert_learn_alike(fused, reference)
    assert fused.backend == backend


REPLACED = {
    "an optimizer's step": (lambda alg: alg.optimizer, "step"),
    "Adam.step": (lambda alg: paddle.optimizer.Adam, "step"),
    "our pick": (lambda alg: dqn, "pick"),
    "our clipping": (lambda alg: stepping, "clip_gradients"),
    "our sync": (lambda alg: model, "sync_weights"),
    "relu": (lambda alg: paddle.nn.functional, "relu"),
    "a tensor's method": (lambda alg: paddle.Tensor, "abs"),
    "a tensor's operator": (lambda alg: paddle.Tensor, "__sub__"),
    "backward": (lambda alg: paddle.Tensor, "backward"),
}


@pytest.mark.parametrize("updates_before", [0, 2])
@pytest.mark.parametrize(("owner_of", "name"), REPLACED.values(), ids=REPLACED)
def test_a_wrapped_function_is_called_as_often_as_in_paddle(owner_of, name, updates_before):
    def calls_on(backend):
        alg, calls = DQN(small_mlp(), sync_every=1, backend=backend), []
        owner = owner_of(alg)
        original = getattr(owner, name)
        if bound := isinstance(original, types.MethodType):
            original = original.__func__

        @functools.wraps(original)
        def counting(*args, **kwargs):
            calls.append(name)
            return original(*args, **kwargs)

        with pytest.MonkeyPatch.context() as patch:
            for update in range(updates_before + 3):
                if update == updates_before:
                    patch.setattr(owner, name, counting.__get__(owner) if bound else counting)
                alg.learn(**random_batch())
                alg.after_update()
        return len(calls)

    assert calls_on("auto") == calls_on("paddle") >= 3


def test_a_step_under_one_of_paddles_decorators_is_not_taken_for_paddles(monkeypatch):
    calls = []

    @paddle.no_grad()
    def step(self):
        calls.append(self)

    monkeypatch.setattr(paddle.optimizer.Adam, "step", step)
    DQN(small_mlp()).learn(**random_batch())
    assert len(calls) == 1


def test_removing_a_hook_brings_the_fused_backend_back():
    pair = on_both_backends()
    handles = [alg.model.register_forward_post_hook(double_output) for alg in pair]
    assert_learn_alike(*pair)
    for handle in handles:
        handle.remove()
    assert_learn_alike(*pair)
    assert pair[0].backend == "fused"


@pytest.mark.parametrize(
    "find",
    [
        lambda alg: alg.model.head[0].weight,
        lambda alg: alg.target_model.head[0].weight,
        lambda alg: alg.optimizer._accumulators["moment1"][alg.model.head[0].weight.name],
    ],
    ids=["online", "target", "moment"],
)
def test_nothing_is_written_to_memory_that_was_left(find):
    fused, reference = on_both_backends(sync_every=1)
    assert_learn_alike(fused, reference)
    old = move(find(fused))
    before = old.numpy().copy()
    assert_learn_alike(fused, reference)
    np.testing.assert_array_equal(old.numpy(), before)
    assert fused.backend == "fused"


def moves(alg):
    alg.old = move(alg.model.head[0].weight)


MID_UPDATE = {
    "moves a weight": moves,
    "freezes one": lambda alg: setattr(alg.model.head[0].weight, "stop_gradient", True),
    "hooks one": lambda alg: alg.model.head[0].weight.register_hook(lambda g: -g),
    "swaps the optimizer": lambda alg: setattr(
        alg,
        "optimizer",
        paddle.optimizer.Adamax(0.01, epsilon=0.1, parameters=alg.model.parameters()),
    ),
    "pickles the model": lambda alg: pickle.loads(pickle.dumps(alg.model))(paddle.ones([1, 4])),
}


@pytest.mark.parametrize("change", MID_UPDATE.values(), ids=MID_UPDATE)
def test_a_hook_may_change_things_in_the_middle_of_an_update(change):
    if change is MID_UPDATE["pickles the model"] and paddle.__version__ < "3.1":
        pytest.skip("this Paddle cannot pickle a parameter")

    class Meddler(DQN):
        def td_target(self, batch):
            self.calls = getattr(self, "calls", 0) + 1
            if self.calls == 2:
                change(self)
            return batch.reward

    assert_learn_alike(*on_both_backends(kind=Meddler), *[random_batch()] * 3)


def test_an_update_leaves_no_gradient_behind():
    pair = on_both_backends()
    for _ in range(3):
        for alg in pair:
            alg.model(paddle.ones([1, 4])).sum().backward()
            alg.optimizer.step()
        assert_learn_alike(*pair)


@both_backends
def test_a_deep_copy_goes_on_alone_from_the_same_state(backend):
    alg = DQN(small_mlp(), backend=backend)
    alg.learn(**random_batch())
    before, clone = snapshot(alg), copy.deepcopy(alg)
    clone.learn(**random_batch(seed=1))
    np.testing.assert_equal(snapshot(alg), before)
    alg.learn(**random_batch(seed=1))
    np.testing.assert_equal(snapshot(clone), snapshot(alg))
    assert clone.backend == backend


def test_a_target_of_another_form_is_not_synced():
    alg = DQN(MLP(2, 1, hidden=[2]))
    alg.target_model = Dueling(MLP(2, 2, hidden=()))
    with pytest.raises(InputError, match="the weights lack"):
        alg.sync_target()


class Unusual(MLP):
    def forward(self, obs):
        return super().forward(obs.atan())


@pytest.mark.parametrize(
    ("make", "optimizer", "reason"),
    [
        (lambda: Unusual(4, 3), None, "atan has no compiled form.*, at test_changes.py"),
        (small_mlp, paddle.optimizer.Adamax, "Adamax"),
    ],
)
def test_auto_falls_back_where_fused_is_refused(make, optimizer, reason):
    alg = DQN(make(), optimizer=optimizer)
    losses = [alg.learn(**random_batch()).item() for _ in range(2)]
    assert alg.backend == "paddle" and losses[1] < losses[0]
    with pytest.raises(InputError, match=f"backend='fused' cannot be used: .*{reason}"):
        DQN(make(), optimizer=optimizer, backend="fused")


def test_fused_stays_an_error_after_a_change_that_it_cannot_follow():
    alg = DQN(small_mlp(), backend="fused")
    alg.model.head[1].forward = paddle.atan
    for _ in range(2):
        with pytest.raises(InputError, match="atan has no compiled form"):
            alg.learn(**random_batch())


@pytest.mark.parametrize("shape", [(1, 3), (1, 5), (1, 4, 1)])
def test_acting_refuses_a_wrong_shape(shape):
    with pytest.raises(InputError, match="observations of shape"):
        DQN(small_mlp(), backend="fused").update_backend.forward(np.zeros(shape, np.float32))


@both_backends
def test_a_sparse_embedding_and_to_static_are_refused_by_name(backend):
    class Sparse(nn.Embedding):
        def forward(self, obs):
            return super().forward((obs[:, 0] > 0).astype("int64"))

    class Static(MLP):
        @paddle.jit.to_static
        def forward(self, obs):
            return self.head(obs)

    with pytest.raises(InputError, match="sparse"):
        DQN(Sparse(2, 3, sparse=True), backend=backend).learn(**random_batch())
    for static in (Static(4, 3), paddle.jit.to_static(small_mlp())):
        with pytest.raises(InputError, match="under paddle.jit.to_static"):
            DQN(static, backend=backend)

import functools
from types import MethodType

import numpy as np
import paddle
import pytest
from algorithms.support import (
    assert_close,
    assert_learn_alike,
    on_both_backends,
    random_batch,
    small_mlp,
)
from hypothesis import given
from hypothesis import strategies as st

from parl_dqn import CNN, DQN, MLP, Dueling


def q_values(self, out):
    return 2 * out.tanh()


def next_action(self, batch, next_q):
    return (next_q + self.model(batch.obs)).argmin(axis=-1)


def td_target(self, batch):
    """Holds two outputs of one network at once, which a shared buffer would spoil."""
    now, later = self.target_model(batch.obs), self.target_model(batch.next_obs)
    return batch.reward + batch.discount * paddle.logsumexp(later, axis=-1) - now.mean(axis=-1)


def td_loss(self, out, batch, target):
    """Reaches the weights through `out`, through a second forward pass and directly."""
    loss, priority = DQN.td_loss(self, out, batch, target)
    penalty = sum(parameter.square().sum() for parameter in self.model.parameters())
    return loss + self.model(batch.next_obs).square().mean(axis=-1) + 0.1 * penalty, priority + 1


HOOKS = {hook.__name__: hook for hook in (q_values, next_action, td_target, td_loss)}


@pytest.mark.parametrize("name", HOOKS)
@pytest.mark.parametrize("place", ["subclass", "instance", "wrapper"])
def test_an_override_is_never_bypassed(name, place):
    hook = HOOKS[name]
    if place == "wrapper":
        hook = functools.wraps(getattr(DQN, name))(lambda *args: HOOKS[name](*args))
    fused, reference = on_both_backends(
        kind=type("Variant", (DQN,), {} if place == "instance" else {name: hook})
    )
    plain, _ = on_both_backends()
    if place == "instance":
        for alg in (fused, reference):
            setattr(alg, name, MethodType(hook, alg))
    for alg in (plain, fused, reference):
        alg.learn(**random_batch())
    assert np.abs(fused.last_priority - plain.last_priority).max() > 0.01
    assert_learn_alike(fused, reference)
    assert fused.backend == "fused"


def test_a_hook_borrowed_from_another_algorithm_is_not_bypassed():
    teacher = DQN(small_mlp(seed=9))
    fused, reference = on_both_backends()
    fused.td_target = reference.td_target = teacher.td_target
    assert_learn_alike(fused, reference)


@given(st.sets(st.sampled_from(sorted(HOOKS)), min_size=1), st.booleans(), st.integers(1, 9))
def test_any_mix_of_hooks_matches_paddle(names, images, size):
    paddle.seed(0)
    model = Dueling(CNN((2, 5, 5), 3, convs=[(4, 3, 2)], hidden=[8])) if images else MLP(4, 3, [9])
    kind = type("Variant", (DQN,), {name: HOOKS[name] for name in names})
    fused, reference = on_both_backends(model, kind, double=True, max_grad_norm=0.5)
    dtype = np.uint8 if images else np.float32
    batches = [random_batch(size, model.obs_shape, 3, seed, dtype, True) for seed in range(2)]
    assert_learn_alike(fused, reference, *batches)
    assert fused.backend == "fused"


class Averaged(DQN):
    def q_values(self, out):
        return out.reshape([-1, 3, 5]).mean(axis=-1)


class AtomByAtom(Averaged):
    def td_target(self, batch):
        next_atoms = self.target_model(batch.next_obs)[:, :5]
        return batch.reward.unsqueeze(1) + batch.discount.unsqueeze(1) * next_atoms

    def td_loss(self, out, batch, target):
        chosen = paddle.nn.functional.one_hot(batch.action, 3).unsqueeze(2)
        loss = ((out.reshape([-1, 3, 5]) * chosen).sum(axis=1) - target).square().mean(axis=1)
        return loss, loss


@pytest.mark.parametrize("kind", [Averaged, AtomByAtom])
def test_an_output_wider_than_the_actions_matches_paddle(kind):
    paddle.seed(0)
    fused, reference = on_both_backends(MLP(4, 15, [8]), kind, double=True)
    assert_learn_alike(fused, reference)
    obs = random_batch()["obs"]
    assert_close(fused.update_backend.forward(obs), reference.predict(obs).numpy())
    assert fused.backend == "fused"


def test_acting_goes_through_an_overridden_predict():
    class Contrary(DQN):
        def predict(self, obs):
            return -super().predict(obs)

    alg, obs = Contrary(small_mlp()), random_batch()["obs"]
    assert_close(alg.update_backend.forward(obs), -alg.model(paddle.to_tensor(obs)).numpy())


def test_sync_goes_through_an_overridden_sync_weights_to():
    class NeverSyncs(MLP):
        def sync_weights_to(self, target_model, decay=0.0):
            pass

    fused, reference = on_both_backends(NeverSyncs(4, 3), sync_every=1)
    assert_learn_alike(fused, reference)

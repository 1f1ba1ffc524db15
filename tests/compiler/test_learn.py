"""A user's own `learn` is compiled whole, and leaves all as Paddle would."""

import collections
import copy
import inspect
import logging
import pickle
import random

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from algorithms.support import assert_close, jitter, random_batch, small_mlp, steady_adam
from paddle import nn

from parl_dqn import DQN, Algorithm, InputError, explain, make_agent, pick


class Lesson(Algorithm):
    """In the manner of PARL's lessons."""

    def __init__(self, model, gamma=0.9, lr=0.01):
        self.model, self.target_model, self.gamma = model, copy.deepcopy(model), gamma
        self.optimizer, self.mse = steady_adam(lr, model.parameters()), nn.MSELoss()
        self.count, self.losses, self.mean = 0, collections.deque(maxlen=3), 0

    def predict(self, obs):
        return self.model(obs)

    def loss(self, obs, action, reward, next_obs, terminal):
        q = (self.model(obs) * F.one_hot(action.squeeze(-1), 3)).sum(1, keepdim=True)
        with paddle.no_grad():
            best = self.target_model(next_obs).max(1, keepdim=True)
        return self.mse(q, reward + (1 - terminal) * self.gamma * best)

    def learn(self, obs, action, reward, next_obs, terminal):
        loss = self.loss(obs, action, reward, next_obs, terminal)
        self.optimizer.clear_grad()
        loss.backward()
        self.optimizer.step()
        return loss


def clears_last(self, *batch):
    (loss := self.loss(*batch)).backward()
    self.optimizer.step()
    self.optimizer.clear_grad()
    return float(loss)


def accumulates(self, *batch):
    self.loss(*batch).backward()
    self.count += 1
    if self.count % 3 == 0:
        self.optimizer.step()
        self.model.clear_gradients()


def keeps_books(self, *batch):
    loss = Lesson.learn(self, *batch)
    self.losses.append(loss.item())
    self.mean = 0.9 * self.mean + 0.1 * loss.numpy().item()
    self.last_priority = np.abs(self.model(batch[0]).detach().numpy()).max(axis=1) + 1e-6
    return {"loss": loss, "counts": [(batch[1] > 0).sum(), self.count]}


def syncs(self, *batch):
    if self.count % 2 == 0:
        self.model.sync_weights_to(self.target_model)
    self.count += 1
    loss = Lesson.learn(self, *batch)
    self.model.sync_weights_to(self.target_model, decay=1 / (1 + self.count))
    return loss


def blends_by_hand(self, *batch):
    loss = Lesson.learn(self, *batch)
    for old, new in zip(self.target_model.parameters(), self.model.parameters()):
        old.set_value(0.9 * old + 0.1 * new)
    return loss


def blends_data(self, *batch):
    loss = Lesson.learn(self, *batch)
    for old, new in zip(self.target_model.parameters(), self.model.parameters()):
        old.data.copy_(0.1 * new.data + 0.9 * old.data, True)
    return loss


def blends_by_name(self, *batch):
    loss, targets = Lesson.learn(self, *batch), self.target_model.state_dict()
    for name, new in self.model.state_dict().items():
        targets[name].copy_(0.9 * targets[name] + 0.1 * new, True)
    return loss


def loads_a_state(self, *batch):
    state = self.target_model.state_dict()
    for name, new in self.model.state_dict().items():
        state[name] = 0.5 * (state[name] + new)
    self.count += 1
    state = state if self.count % 3 else self.model.state_dict()
    return self.target_model.set_state_dict(state), Lesson.learn(self, *batch)


def minimizes(self, *batch):
    (loss := self.loss(*batch)).backward()
    self.optimizer.minimize(loss)
    self.optimizer.clear_grad()
    return loss


def copies_without_a_gradient(self, *batch):
    (copy := paddle.zeros([])).copy_(loss := self.loss(*batch), True)
    self.optimizer.clear_grad()
    (loss * copy).backward()
    self.optimizer.step()


def sets_a_gradient(self, *batch):
    loss = Lesson.learn(self, *batch)
    weight = self.model.head[0].weight
    gradient = weight.grad
    weight.grad = gradient * self.count
    self.count += 1
    return loss, gradient.abs().sum()


def keeps_from_minimize(self, *batch):
    (loss := self.loss(*batch)).backward()
    self.result = self.optimizer.minimize(loss)


def minimizes_a_part(self, *batch):
    (loss := self.loss(*batch)).backward()
    self.optimizer.minimize(loss, parameters=self.model.parameters()[:1])


def swaps(self, *batch):
    first, second = self.model.head[-3].weight, self.target_model.head[-3].weight
    with paddle.no_grad():
        kept = first.T.clone()
        first.set_value(second.T * 1)
        paddle.assign(kept, second)
    return Lesson.learn(self, *batch)


def clips(self, *batch):
    self.optimizer.clear_grad(set_to_zero=False)
    self.loss(*batch).backward()
    with paddle.no_grad():
        for weight in self.model.parameters():
            weight.grad.clip_(-0.3, 0.3)
    norm = nn.utils.clip_grad_norm_(self.model.parameters(), 0.5)
    self.optimizer.step()
    return norm


def sets_the_rate(self, *batch):
    self.count += 1
    self.optimizer.set_lr(self.optimizer.get_lr() * 0.5 + 0.01 / self.count)
    return Lesson.learn(self, *batch), self.optimizer.get_lr()


def schedules(self, *batch):
    self.scheduler.step()
    return Lesson.learn(self, *batch)


def steps_twice(self, *batch):
    """The second network learns from the first one's new weights."""
    first = Lesson.learn(self, *batch) + Lesson.learn(self, *batch)
    second = (self.other(batch[0]) - self.model(batch[0]).detach()).square().mean()
    self.second_optimizer.clear_grad()
    second.backward()
    self.second_optimizer.step()
    return first, second


def by_items(self, obs, action, reward, next_obs, terminal):
    self.model.eval()
    target = self.model(obs).detach().clone()
    target[paddle.arange(len(obs)), action[:, 0]] = reward[:, 0]
    self.model.train()
    self.optimizer.clear_grad()
    F.smooth_l1_loss(self.model(obs), target).backward()
    self.optimizer.step()


def from_arrays(self, *batch, scale):
    obs, action, reward, next_obs, terminal = batch
    given = obs, action, np.clip(reward * scale, -1, 1), next_obs, terminal
    return Lesson.learn(self, *map(paddle.to_tensor, given)).numpy()


def clips_later(self, *batch):
    """Its optimizer's clipping begins only after the plan has been checked."""
    self.count += 1
    self.second_optimizer.clear_grad()
    (self.other(batch[0]).square().mean() * 0.01 * self.count**4).backward()
    self.second_optimizer.step()
    return self.other.head[0].weight.grad.abs().sum()


def from_a_dict(self, batch):
    return Lesson.learn(self, *batch["columns"]) * batch["scale"]


def keeps_a_pair(self, *batch):
    first, second = getattr(self, "pair", (0, 0))
    loss = Lesson.learn(self, *batch)
    self.pair = loss.detach() + second, loss.detach() * first
    return self.pair


def catches(self, *batch):
    loss = Lesson.learn(self, *batch)
    try:
        return loss.item() / (batch[1][0] - 1).item()
    except ZeroDivisionError:
        return 0.0


def asks_for_membership(self, *batch):
    return Lesson.learn(self, *batch), batch[1][0].item() in (0, 1)


def writes_through_an_alias(self, *batch):
    self.alias.scale_(0.9999)
    return Lesson.learn(self, *batch)


def syncs_a_new_buffer(self, *batch):
    self.model.mean = self.model.mean + 1e-4
    self.model.sync_weights_to(self.target_model)
    return Lesson.learn(self, *batch)


def draws_in_python(self, *batch):
    self.mean = random.random()
    return Lesson.learn(self, *batch)


def stops_early(self, *batch):
    loss = Lesson.learn(self, *batch)
    self.count += loss.item() > 4
    return loss if self.count else None


def leaves_a_graph(self, *batch):
    Lesson.learn(self, *batch)
    return self.loss(*batch)


def steps_under_a_graph(self, *batch):
    stale = self.loss(*batch)
    Lesson.learn(self, *batch)
    stale.backward()


def batch_of(seed, make=paddle.to_tensor):
    obs, action, reward, next_obs, terminal = random_batch(seed=seed).values()
    columns = action[:, None], np.float32(reward[:, None]), np.float32(terminal[:, None])
    return [*map(make, (obs, columns[0], columns[1], next_obs, columns[2]))]


def numbers(value):
    if isinstance(value, dict | list | tuple | collections.deque):
        parts = value.values() if type(value) is dict else value
        return [x for part in parts for x in numbers(part)]
    return [(type(value), np.array(np.inf if value is None else value))]


def everything(learn, backend):
    random.seed(0)
    alg = type("Mine", (Lesson,), {"learn": learn})(small_mlp())
    alg.wanted_backend, alg.other, seen = backend, small_mlp(1), []
    alg.second_optimizer = paddle.optimizer.Momentum(
        0.1, parameters=alg.other.parameters(), grad_clip=nn.ClipGradByGlobalNorm(3.0)
    )
    alg.alias = alg.target_model.head[0].weight.detach()
    for model in (alg.model, alg.target_model):
        model.register_buffer("mean", paddle.ones([1]))
    if learn is schedules:
        alg.scheduler = paddle.optimizer.lr.ExponentialDecay(0.05, 0.7)
        alg.optimizer.set_lr_scheduler(alg.scheduler)
    jitter(alg.target_model)
    for seed in range(9):
        if learn is from_arrays:
            result = alg.learn(*batch_of(seed, np.asarray), scale=0.5 + seed)
        elif learn is from_a_dict:
            result = alg.learn(
                {"columns": batch_of(seed), "scale": 0.5 + seed, "id": np.array([{}])}
            )
        else:
            result = alg.learn(*batch_of(seed))
        weights = [w for m in (alg.model, alg.target_model, alg.other) for w in m.parameters()]
        kept = [alg.count, alg.losses, alg.mean, getattr(alg, "last_priority", None)]
        seen += numbers([result, kept, weights, [weight.grad for weight in weights]])
    return alg, seen


COMPILED = Lesson.learn.__wrapped__, clears_last, accumulates, keeps_books, syncs, blends_by_hand
COMPILED += swaps, clips, sets_the_rate, schedules, steps_twice, by_items, from_arrays
COMPILED += clips_later, from_a_dict, keeps_a_pair, blends_data, blends_by_name, loads_a_state
COMPILED += minimizes, copies_without_a_gradient, sets_a_gradient
NOT_COMPILED = {
    keeps_from_minimize: "it keeps a MinimizeResult",
    minimizes_a_part: "minimize is given more than a loss",
    catches: "Python computes with a tensor's value inside a `try`",
    asks_for_membership: "Python branches on a tensor's value",
    writes_through_an_alias: "it changes a tensor that shares its memory",
    syncs_a_new_buffer: "it lists the layer's mean after it has replaced that",
    draws_in_python: "it calls random",
    stops_early: "Python branches on a tensor's value",
    leaves_a_graph: "it keeps a tensor whose gradient could still be taken",
    steps_under_a_graph: "it takes a gradient by a weight that has changed",
}


@pytest.mark.parametrize("learn", [*COMPILED, *NOT_COMPILED], ids=lambda f: f.__name__)
def test_results_weights_gradients_and_attributes_are_paddles(learn):
    (alg, ours), (_, theirs) = (everything(learn, backend) for backend in ("auto", "paddle"))
    assert [kind for kind, _ in ours] == [kind for kind, _ in theirs]
    for (_, one), (_, other) in zip(ours, theirs):
        assert one.dtype == other.dtype
        np.testing.assert_allclose(one, other, 1e-3, 2e-5)
    verdict = f"Paddle runs it, as {NOT_COMPILED[learn]}" if learn in NOT_COMPILED else "compiled"
    assert f"{learn.__qualname__}: {verdict}" in explain(alg)


def test_a_batch_with_a_nan_is_paddles_to_take(setbacks):
    alg, batch = Lesson(small_mlp()), batch_of(0)
    alg.learn(*batch)
    batch[2][0] = np.nan
    assert alg.learn(*batch).isnan() and alg.model.head[-1].bias.isnan().any() and setbacks.pop()


def test_an_error_is_raised_once_with_nothing_done_twice(setbacks):
    class Twice(Lesson):
        def learn(self, *batch):
            self.count += 1
            (loss := self.loss(*batch)).backward()
            self.optimizer.step()
            loss.item(5)

    with pytest.raises(Exception, match="index|Index|offset"):
        (alg := Twice(small_mlp())).learn(*batch_of(0))
    assert alg.count == 1
    setbacks.clear()


@pytest.mark.parametrize("how", [copy.deepcopy, lambda alg: pickle.loads(pickle.dumps(alg))])
def test_a_copy_goes_on_alone(how):
    if how is not copy.deepcopy and paddle.__version__ < "3.1":
        pytest.skip("this Paddle cannot pickle a parameter")
    (alg := Lesson(small_mlp())).learn(*batch_of(0))
    before, clone = alg.get_weights(), how(alg)
    clone.learn(*batch_of(1))
    np.testing.assert_equal(alg.get_weights(), before)
    alg.learn(*batch_of(1))
    np.testing.assert_equal(alg.get_weights(), clone.get_weights())


@pytest.mark.parametrize(("name", "learn"), [("step", clears_last), ("minimize", minimizes)])
def test_a_wrapper_around_the_step_is_kept_and_called(name, learn):
    alg, calls = mine(learn), []
    step = getattr(alg.optimizer, name)
    setattr(alg.optimizer, name, lambda *args: calls.append(0) or step(*args))
    for seed in range(3):
        alg.learn(*batch_of(seed))
    assert len(calls) == 3


def test_an_algorithm_that_forwards_its_attributes_is_itself():
    class Outer(Algorithm):
        def __init__(self, inner):
            self.inner, self.count = inner, 0

        def __getattr__(self, name):
            return getattr(self.inner, name)

        def learn(self, *batch):
            self.count += 1
            return self.inner.learn(*batch)

    (inner := Lesson(small_mlp())).learn(*batch_of(0))
    (outer := Outer(inner)).learn(*batch_of(1))
    assert (outer.count, inner.count) == (1, 0)


def test_a_compiled_method_is_still_a_function():
    assert inspect.getfullargspec(Lesson(small_mlp()).predict).args == ["self", "obs"]
    assert pickle.loads(pickle.dumps(Lesson.learn)) is Lesson.learn


def test_a_predict_that_writes_to_its_argument_does_so():
    class Blanking(Lesson):
        def predict(self, obs):
            obs[:, 0] = 0
            return self.model(obs)

    with paddle.no_grad():
        Blanking(small_mlp()).predict(obs := paddle.ones([2, 4]))
    assert obs.sum().item() == 6


def test_a_predict_with_gradients_writes_through_a_view_of_its_argument_at_each_call():
    class Blanking(Lesson):
        def predict(self, obs):
            q, row = self.model(obs), obs.reshape([-1])
            with paddle.no_grad():
                row.scale_(0)
            return q

    alg = Blanking(small_mlp())
    for _ in range(3):
        alg.predict(obs := paddle.ones([2, 4]))
        assert obs.sum().item() == 0


class PlainQ(Algorithm):
    def __init__(self, model, lr=1e-3):
        self.model, self.optimizer = model, steady_adam(lr, model.parameters())

    def predict(self, obs):
        return self.model(obs)

    def learn(self, obs, action, reward, next_obs, terminal, weight, steps):
        target = reward + 0.9**steps * (1 - terminal) * self.model(next_obs).max(1).detach()
        error = pick(self.model(obs), action) - target
        self.last_priority = error.abs().numpy()
        self.log("error", error)
        self.optimizer.clear_grad()
        (loss := (weight * error**2).mean()).backward()
        self.optimizer.step()
        return loss


def test_under_an_agent_it_acts_compiled_too_unless_paddle_is_asked_for():
    agents = []
    for backend in ("auto", "paddle"):
        options = {"replay": "proportional", "warmup_steps": 70, "preset": "default", "seed": 0}
        agents.append(make_agent("CartPole-v1", algo=PlainQ, backend=backend, **options))
        agents[-1].fit(120, progress=False)
    assert_close(*(agent.alg.last_priority for agent in agents), 1e-3)
    assert_close(*(agent.alg.logged_means["log:error"] for agent in agents), 1e-3)
    assert explain(agents[0]) == "Acting: compiled\nPlainQ.learn: compiled"
    assert explain(agents[1]) == "All runs in Paddle: as asked"


def test_a_learn_around_ours_is_no_cause_for_a_line_in_the_log(caplog):
    class Around(DQN):
        def learn(self, **batch):
            return super().learn(**batch) * 2

    with caplog.at_level(logging.INFO, "parl_dqn"):
        (alg := Around(small_mlp())).learn(**random_batch())
    assert not caplog.messages and explain(alg).endswith("\nThe update: compiled")


def test_explain_names_the_users_line_and_layer_and_prints_a_graph():
    class Deep(nn.Layer):
        def __init__(self):
            super().__init__()
            self.lstm = nn.LSTM(4, 3, 2, dropout=0.5)

        def forward(self, obs):
            return self.lstm(obs[:, None])[0][:, 0]

    alg = DQN(Deep())
    assert explain(alg).count("has not run yet") == 2
    alg.learn(**random_batch())
    line = Deep.forward.__code__.co_firstlineno + 1
    assert explain(alg).endswith(f"dropout between its layers, in LSTM, at test_learn.py:{line}")
    (alg := DQN(small_mlp())).update_backend.forward(random_batch()["obs"])
    assert "relu=True, left=ik, right=kj, out=ij): float32[6, 8]" in explain(alg, graph=True)
    with pytest.raises(InputError, match="an agent or an algorithm"):
        explain(alg.model)


def mine(learn, backend="auto"):
    alg = type("Mine", (Lesson,), {"learn": learn})(small_mlp())
    alg.wanted_backend = backend
    return alg


@pytest.mark.parametrize(
    "make",
    [
        lambda loss: loss,
        lambda loss: loss > 0,
        lambda loss: loss.numpy(),
        lambda loss: np.zeros(2),
        lambda loss: [loss],
    ],
    ids=["tensor", "mask", "array", "constant", "list"],
)
def test_what_is_kept_in_several_places_is_one_object_and_new_at_each_call(make):
    def learn(self, *batch):
        self.first = self.second = kept = make(Lesson.learn(self, *batch).detach())
        return {"kept": kept}

    alg, before = mine(learn), None
    for seed in range(3):
        assert alg.learn(*batch_of(seed))["kept"] is alg.first is alg.second is not before
        before = alg.first
    assert explain(alg).endswith("learn: compiled")


def test_a_tensor_that_is_only_handed_on_stays_itself():
    def learn(self, *batch):
        self.older, self.newer = self.newer, batch[0]
        Lesson.learn(self, *batch)

    alg = mine(learn)
    alg.newer = before = batch_of(9)[0]
    for seed in range(4):
        alg.learn(*(batch := batch_of(seed)))
        assert alg.older is before and alg.newer is (before := batch[0])
    assert explain(alg).endswith("learn: compiled")


def test_a_list_that_is_given_and_kept_stays_itself():
    def learn(self, batch):
        self.last = batch
        Lesson.learn(self, *batch)

    (alg := mine(learn)).learn(batch := batch_of(0))
    assert alg.last is batch and "it keeps a list or a dict that it is given" in explain(alg)


def test_code_is_told_when_two_arguments_are_one_tensor():
    def learn(self, *batch):
        Lesson.learn(self, *batch)
        return batch[0] is batch[3]

    alg, batch = mine(learn), batch_of(0)
    assert not alg.learn(*batch)
    assert alg.learn(*batch[:3], batch[0], batch[4])


def test_an_error_from_a_tensors_value_comes_before_the_step(setbacks):
    def learn(self, *batch):
        share = 1 / batch[2].abs().sum().item()
        return Lesson.learn(self, *batch), share

    alg, batch = mine(learn), batch_of(0)
    alg.learn(*batch)
    before, batch[2] = alg.get_weights(), batch[2] * 0
    with pytest.raises(ZeroDivisionError):
        alg.learn(*batch)
    np.testing.assert_equal(alg.get_weights(), before)
    assert setbacks.pop() == "it raises ZeroDivisionError"


@pytest.mark.parametrize("kind", [Lesson, DQN])
@pytest.mark.parametrize("whole", [False, True])
def test_to_static_takes_a_layer_that_calls_predict(kind, whole):
    class Acting(nn.Layer):
        def forward(self, obs):
            return self.alg.predict(obs) + 1

    layer = Acting()
    alg = layer.alg = kind(small_mlp())
    static = paddle.jit.to_static(layer, full_graph=whole)
    for obs in batch_of(0)[::3]:
        assert_close(static(obs).numpy(), alg.predict(obs).numpy() + 1)


def test_a_hook_on_state_dict_is_called_once_for_each_learn():
    alg, calls = mine(blends_by_name), []
    alg.learn(*batch_of(0))
    alg.model.head[0].register_state_dict_hook(lambda state: calls.append(0))
    for seed in range(3):
        alg.learn(*batch_of(seed))
    assert len(calls) == 3

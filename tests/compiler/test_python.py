"""A trace never freezes Python: the numbers are Paddle's, and side effects happen as often."""

import collections
import copy
import dataclasses
import functools
import logging
import math
import random
import sys
import types
from concurrent.futures import ThreadPoolExecutor

import gymnasium
import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from algorithms.support import assert_close, jitter, random_batch, steady_adam
from gymnasium.envs.classic_control import CartPoleEnv
from gymnasium.wrappers import TransformReward
from gymnasium.wrappers.vector import VectorizeTransformReward
from paddle import nn

from parl_dqn import DQN, DQNAgent, Model, pick
from parl_dqn._common.means import Means
from parl_dqn.compiler.frontend import traces

ALL, NETWORKS, PADDLE = "fused", "fused (networks only", "paddle ("
SCALE = 1.0
CONFIG = {"scale": 1.0}
Parts = collections.namedtuple("Parts", "value scale")


@dataclasses.dataclass
class Pair:
    value: object
    scale: float = 0.5


class Net(Model):
    def __init__(self, change=None):
        super().__init__()
        self.first, self.middle, self.last = nn.Linear(4, 8), nn.Linear(8, 8), nn.Linear(8, 3)
        self.change = change
        set_up(self)

    def forward(self, obs):
        hidden = self.middle(F.relu(self.first(obs)))
        return self.last(hidden if self.change is None else self.change(self, hidden))


class Variant(DQN):
    def td_target(self, batch):
        return self.change(self, super().td_target(batch))


def set_up(owner):
    owner.scale, owner.calls, owner.calls_seen, owner.table = 1.0, 0, [], {"scale": 1.0}
    owner.array, owner.mode, owner.factors = np.ones(1, np.float32), "a", [1.0, 0.5]
    owner.tensor = paddle.ones([1])


def tier(alg):
    description = alg.update_backend.describe()
    return next((t for t in (NETWORKS, PADDLE) if description.startswith(t)), description)


def run(make, between=None, updates=6, sizes=(6,)):
    """What each backend learns and acts by, from the same random streams."""
    records = []
    for backend in ("auto", "paddle"):
        for seed in (paddle.seed, random.seed, np.random.seed):
            seed(0)
        alg, seen = make(lr=0.01, optimizer=steady_adam, double=True, backend=backend), []
        jitter(alg.target_model)
        for update in range(updates):
            if between:
                between(alg, update)
            batch = random_batch(sizes[update % len(sizes)], seed=update)
            seen += alg.learn(**batch).numpy(), alg.update_backend.forward(batch["obs"][:1]).copy()
        records.append((alg, [*seen, *alg.get_weights().values()]))
    (ours, our_numbers), (theirs, their_numbers) = records
    for one, other in zip(our_numbers, their_numbers):
        assert_close(one, other, 1e-3)
    for name in ("calls", "calls_seen", "scale"):
        for part in (lambda alg: alg, lambda alg: alg.model, lambda alg: alg.target_model):
            assert getattr(part(ours), name, None) == getattr(part(theirs), name, None)
    return ours


def in_place(place, change):
    """Makes an algorithm with `change(owner, tensor)` in its hook, or in its model's forward."""

    def make(**options):
        if place == "forward":
            return DQN(Net(change), **options)
        alg = Variant(Net(), **options)
        alg.change = change
        set_up(alg)
        return alg

    return make


everywhere = pytest.mark.parametrize("place", ["hook", "forward"])


def cools(self, x):
    self.scale *= 0.9
    return x * self.scale


def counts(self, x):
    self.calls += 1
    return x


def appends(self, x):
    self.calls_seen.append(len(x))
    return x


def appends_by_another_name(self, x):
    log = self.calls_seen
    log += [len(x)]
    return x


def stores(self, x):
    self.table["scale"] *= 0.9
    return x * self.table["scale"]


def writes_an_array(self, x):
    np.multiply(self.array, 0.9, self.array)
    return x * paddle.to_tensor(self.array)


def scales_an_array(self, x):
    array = self.array
    array *= 0.9
    return x * paddle.to_tensor(array)


def advances(self, x):
    return x * next(self.__dict__.setdefault("numbers", iter(range(1, 999))))


def in_a_handler(self, x):
    try:
        return x * self.table["absent"]
    except KeyError:
        return x * 2


def counts_globally(self, x):
    global SCALE
    SCALE += 0.1
    return x * SCALE


def keeps_a_mean(self, x):
    self.tensor = 0.9 * self.tensor + 0.1 * x.detach().mean()
    return x - self.tensor


def reads_what_it_appends(self, x):
    self.calls_seen.append(1)
    return x / len(self.calls_seen)


def writes_to_a_view(self, x):
    shift = paddle.zeros([2, 3])
    shift[0][1] = 5.0
    return x + shift.sum()


IMPURE = {
    **{f.__name__: f for f in (appends_by_another_name, reads_what_it_appends, writes_to_a_view)},
    **{f.__name__: f for f in (writes_an_array, scales_an_array, advances, in_a_handler)},
    "random": lambda self, x: x * random.random(),
    "numpy.random": lambda self, x: x + np.random.normal(),
    "if": lambda self, x: x * 2 if x.mean() > 0 else x,
    "and": lambda self, x: (x.sum() < 0 and x * 3) if x.sum() < 0 else x,
    "numpy()": lambda self, x: x / np.abs(x.numpy()).max().item(),
    "item": lambda self, x: x * x.mean().item(),
    "float": lambda self, x: x - float(x.max()),
    "max": lambda self, x: x * max(x.mean(), x.std()),
}
WITH_EFFECTS = {
    **{f.__name__: f for f in (cools, counts, appends, stores, counts_globally, keeps_a_mean)},
    "randn": lambda self, x: x + paddle.randn(x.shape) * paddle.uniform([1], min=0.5),
    "dropout by rows": lambda self, x: F.dropout(x, 0.5, axis=0),
    "in place": lambda self, x: x.clone().scale_(2),
    "a buffer in place": lambda self, x: x * self.tensor.scale_(0.9).clone(),
}


@everywhere
@pytest.mark.parametrize("name", WITH_EFFECTS)
def test_writes_and_draws_are_compiled_and_happen_as_often(name, place):
    def between(alg, update):
        globals().update({} if update else {"SCALE": 1.0})

    assert tier(run(in_place(place, WITH_EFFECTS[name]), between)) == ALL


@everywhere
@pytest.mark.parametrize("name", IMPURE)
def test_impure_code_is_left_to_paddle(name, place):
    alg = run(in_place(place, IMPURE[name]))
    assert tier(alg) == (NETWORKS if place == "hook" else PADDLE)


@everywhere
def test_printing_happens_as_often(place, capsys):
    def prints(self, x):
        print("called")
        return x

    counts = []
    for backend in ("auto", "paddle"):
        alg = in_place(place, prints)(backend=backend)
        for _ in range(3):
            alg.learn(**random_batch())
        counts.append(capsys.readouterr().out.count("called"))
    assert counts[0] == counts[1] >= 3


@everywhere
def test_a_change_after_the_100th_call(place):
    def late(self, x):
        self.calls += 1
        return x if self.calls < 100 else -x

    run(in_place(place, late), updates=103)


def closure():
    scale = 1.0

    def read(self, x):
        return x * scale

    def write(owner, value):
        nonlocal scale
        scale = value

    return read, write


def with_default(self, x, scale=1.0):
    return x * scale


READS = {
    "attribute": (lambda self, x: x * self.scale, lambda o, v: setattr(o, "scale", v)),
    "arithmetic": (
        lambda self, x: x * max(0.7, math.sqrt(self.scale) / 2) - 0.99**self.calls,
        lambda o, v: (setattr(o, "scale", v), setattr(o, "calls", int(4 * v))),
    ),
    "branch": (lambda self, x: x if self.scale < 3 else -x, lambda o, v: setattr(o, "scale", v)),
    "exponent": (
        lambda self, x: (x.abs() + 1) ** (self.scale / 4),
        lambda o, v: setattr(o, "scale", v),
    ),
    "limit": (lambda self, x: x.clip(max=self.scale / 9), lambda o, v: setattr(o, "scale", v)),
    "global": (lambda self, x: x * SCALE, lambda o, v: globals().update(SCALE=v)),
    "global dict": (lambda self, x: x * CONFIG["scale"], lambda o, v: CONFIG.update(scale=v)),
    "closure": closure(),
    "default": (with_default, lambda o, v: setattr(with_default, "__defaults__", (v,))),
    "dict": (lambda self, x: x * self.table["scale"], lambda o, v: o.table.update(scale=v)),
    "new key": (
        lambda self, x: x * self.table.get("new", 0.5),
        lambda o, v: o.table.update({"new": v} if v > 2 else {}),
    ),
    "new attribute": (
        lambda self, x: x * getattr(self, "new", 0.5),
        lambda o, v: setattr(o, "new" if v > 2 else "other", v),
    ),
    "list item": (lambda self, x: x * self.factors[-1], lambda o, v: o.factors.append(v)),
    "list sum": (lambda self, x: x / sum(self.factors), lambda o, v: o.factors.append(v)),
    "list length": (lambda self, x: x / len(self.factors), lambda o, v: o.factors.append(v)),
    "text": (
        lambda self, x: x.tanh() if self.mode == "a" else x,
        lambda o, v: setattr(o, "mode", "ab"[int(v) % 2]),
    ),
    "array": (lambda self, x: x * paddle.to_tensor(self.array), lambda o, v: o.array.fill(v)),
    "array item": (lambda self, x: x * float(self.array[0]), lambda o, v: o.array.fill(v)),
    "tensor": (lambda self, x: x * self.tensor, lambda o, v: o.tensor.fill_(v)),
    "new tensor": (
        lambda self, x: x * self.tensor,
        lambda o, v: setattr(o, "tensor", paddle.full([1], v)),
    ),
}


@everywhere
@pytest.mark.parametrize("name", READS)
def test_what_is_read_may_change_between_updates(name, place):
    read, write = READS[name]

    def between(alg, update):
        for owner in [alg] if place == "hook" else [alg.model, alg.target_model]:
            write(owner, 1.0 + update * 0.7)

    assert tier(run(in_place(place, read), between)) == ALL


@pytest.fixture
def traced(monkeypatch):
    """A list with an entry for each trace."""
    keys, trace = [], traces.Traces._trace
    monkeypatch.setattr(traces.Traces, "_trace", lambda *args: keys.append(0) or trace(*args))
    return keys


@pytest.mark.parametrize(
    "name", ["attribute", "arithmetic", "dict", "array", "new tensor", "list length"]
)
def test_a_number_that_keeps_changing_is_not_traced_each_time(name, traced):
    read, write = READS[name]
    run(in_place("hook", read), lambda alg, update: write(alg, 2 + update / 2), updates=12)
    assert len(traced) <= 4


def test_code_that_keeps_changing_is_left_to_paddle_for_a_while(traced):
    def between(alg, update):
        alg.change = lambda self, x: x * (update % 3)

    run(in_place("hook", None), between, updates=70)
    assert len(traced) < 20


def python_at_large(self, x):
    import operator

    first, *rest = [x * factor for factor in self.factors]
    parts, pair = Parts(first, 2), Pair(value=rest[0])
    total = sum(part.value * part.scale for part in (parts, pair))
    options = {name: index for index, name in enumerate(("low", "high"))}
    options["high"] += 1
    for a, b in zip(range(3), reversed([1.0, 2.0, 3.0])):
        if a == 1 or not isinstance(total, paddle.Tensor):
            continue
        total += functools.partial(operator.mul, b)(x) / 10
    while len(rest) < 3:
        rest.append(rest[-1].tanh())
    with paddle.no_grad():
        shift = rest[-1].abs().mean()
    assert 0 < x.ndim <= 2 and f"{x.ndim}d" in ("1d", "2d") and x is not None
    nested = lambda low, *, high=None: total.clip(-low - 1.5, high)  # noqa: E731
    return nested(*[options["low"]], **{"high": options["high"]}) - shift + rest[1:][0]


@paddle.no_grad()
def decorated(self, x):
    return x * 2


def stops(self, x):
    fixed = x * 2
    fixed.stop_gradient = True
    return x + fixed


def from_text():
    names = {"paddle": paddle}
    exec("def change(self, x):\n    return paddle.tanh(x) * self.scale", names)
    return names["change"]


PURE = {
    "python at large": python_at_large,
    "no_grad": lambda self, x: x + decorated(self, x),
    "stop_gradient": stops,
    "exec": from_text(),
    "training": lambda self, x: x * 2 if getattr(self, "model", self).training else x,
    "batch size": lambda self, x: x * 2 if x.shape[0] > 5 else x / len(x),
}


@everywhere
@pytest.mark.parametrize("name", PURE)
def test_pure_code_is_compiled(name, place):
    def between(alg, update):
        alg.model.train() if update < 3 else alg.model.eval()

    assert tier(run(in_place(place, PURE[name]), between, sizes=(6, 2, 6))) == ALL


@pytest.mark.parametrize("what", ["hook", "forward", "layer", "code", "class"])
def test_code_that_is_replaced_in_mid_run(what):
    def make(**options):
        class Layer(nn.Linear):
            pass

        class Own(Net):
            def forward(self, obs):
                return self.last(self.middle(self.first(obs)))

        model = Own()
        model.middle = Layer(8, 8)
        return type("Mine", (DQN,), {})(model, **options)

    def between(alg, update):
        model = type(alg.model)
        if update != 3:
            return
        if what == "hook":
            type(alg).td_target = lambda self, batch: batch.reward
        elif what == "forward":
            model.forward = lambda self, obs: self.last(self.first(obs))
        elif what == "layer":
            type(alg.model.middle).forward = lambda self, x: -x
        elif what == "code":  # as a notebook's autoreload does
            model.forward.__code__ = (lambda self, obs: self.last(self.first(obs))).__code__
        else:
            alg.model.__class__ = Net

    assert tier(run(make, between)) == ALL


def test_batch_norm_keeps_paddles_running_statistics():
    def make(**options):
        first = nn.Linear(4, 8, bias_attr=False)
        return DQN(nn.Sequential(first, nn.BatchNorm1D(8), nn.Linear(8, 3)), **options)

    alg = run(make, lambda alg, update: alg.sync_target(0.5))
    assert tier(alg) == ALL and alg.model[1]._mean.abs().max() > 0.01


def test_a_model_is_not_taken_for_a_library_by_its_name(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    text = "import parl_dqn as parl\n"
    text += "change = lambda self, x: x + parl.pick(x[:, None], x[:, None].argmax(1))"
    for name in (names := ("random_walk", "logging_dqn")):
        (tmp_path / f"{name}.py").write_text(text)
    for name in names:
        assert tier(run(in_place("hook", __import__(name).change))) == ALL


def test_gradients_flow_through_predict():
    gradients = []
    for backend in ("fused", "paddle"):
        paddle.seed(0)
        alg = DQN(Net(), optimizer=steady_adam, backend=backend)
        alg.learn(**random_batch())
        obs = paddle.to_tensor(random_batch()["obs"], stop_gradient=False)
        gradients.append(paddle.grad(alg.predict(obs).max(), [obs, alg.model.first.weight]))
    for ours, theirs in zip(*gradients):
        assert_close(ours.numpy(), theirs.numpy())
        assert np.abs(theirs.numpy()).max() > 0


@pytest.mark.parametrize(
    "name", ["python at large", "no_grad", "stop_gradient", "exec", "in place", "cools"]
)
def test_a_predict_with_gradients_is_the_same_at_every_call(name):
    def gradients(backend):
        paddle.seed(0)
        alg, seen = DQN(Net((PURE | WITH_EFFECTS)[name]), backend=backend), []
        for seed in range(4):
            alg.model.factors[0] = alg.model.scale = 1.0 + seed // 2
            q = alg.predict(paddle.to_tensor(random_batch(seed=seed)["obs"][0]))
            seen += q.numpy(), paddle.grad(q.square().sum(), alg.model.first.weight)[0].numpy()
        return [*seen, alg.model.scale]

    np.testing.assert_equal(gradients("auto"), gradients("paddle"))


def test_a_predict_with_gradients_skips_the_python_of_the_layers():
    alg, obs, called = DQN(Net()), paddle.ones([4]), []
    alg.predict(obs)
    sys.setprofile(lambda frame, event, _: called.append(frame.f_code.co_name))
    try:
        q = alg.predict(obs)
    finally:
        sys.setprofile(None)
    assert "play" in called and "forward" not in called and not q.stop_gradient


def gradient_size(out, model):
    (gradient,) = paddle.grad(out.sum(), model.first.weight, retain_graph=True, allow_unused=True)
    return 0.0 if gradient is None else gradient.norm().item()


class ThroughPredict(DQN):
    def td_loss(self, out, batch, target):
        loss, priority = super().td_loss(out, batch, target)
        return loss + self.predict(batch.next_obs).square().mean(axis=1), priority


class ThroughPredictAndCounting(ThroughPredict):
    def td_loss(self, out, batch, target):
        self.calls = random.random()
        return super().td_loss(out, batch, target)


class OwnGradients(DQN):
    def td_loss(self, out, batch, target):
        loss, priority = super().td_loss(out, batch, target)
        return loss * gradient_size(out, self.model), priority


class GradientSize(nn.Layer):
    def forward(self, out, model):
        return gradient_size(out, model)


class OwnGradientsInALayer(DQN):
    size = GradientSize()

    def td_loss(self, out, batch, target):
        loss, priority = super().td_loss(out, batch, target)
        return loss * self.size(out, self.model), priority


class Penalized(DQN):
    def td_loss(self, out, batch, target):
        loss, priority = super().td_loss(out, batch, target)
        return loss + sum(w.square().sum() for w in self.model.parameters()) / 10, priority


class Taught(DQN):
    def __init__(self, model, **options):
        super().__init__(model, **options)
        self.teacher = Net()

    def td_target(self, batch):
        return super().td_target(batch) + pick(self.teacher(batch.obs), batch.action)


class Coupled(Taught):
    """Its loss sends gradients to the teacher, whose own optimizer then steps."""

    def td_loss(self, out, batch, target):
        loss, priority = super().td_loss(out, batch, target)
        return loss + (out - self.teacher(batch.obs)).square().mean(axis=1), priority

    def learn(self, **batch):
        loss = super().learn(**batch)
        paddle.optimizer.SGD(0.1, self.teacher.parameters()).step()
        self.teacher.clear_gradients()
        return loss


class Snapshots(DQN):
    def td_target(self, batch):
        self.old = copy.deepcopy(self.model)
        return batch.reward + self.old(batch.obs).mean(axis=1)


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        (ThroughPredict, ALL),
        (ThroughPredictAndCounting, NETWORKS),
        (OwnGradients, PADDLE),
        (OwnGradientsInALayer, PADDLE),
        (Penalized, ALL),
        (Taught, ALL),
        (Coupled, ALL),
        (Snapshots, NETWORKS),
    ],
)
def test_other_ways_to_the_weights(kind, expected):
    assert tier(run(lambda **options: kind(Net(), **options))) == expected


def test_a_layer_used_twice_and_a_layer_frozen_and_thawed():
    def between(alg, update):
        alg.model.first.weight.stop_gradient = update in (0, 1, 4)

    assert tier(run(in_place("forward", lambda self, x: self.middle(x.tanh())), between)) == ALL


@pytest.mark.parametrize("network", ["model", "target_model"])
def test_a_weight_transposed_in_place(network):
    def between(alg, update):
        if update == 2:
            with paddle.no_grad():
                getattr(alg, network).middle.weight.t_()

    run(lambda **options: DQN(Net(), **options), between)


def test_the_log_names_the_line_once(caplog):
    alg = in_place("hook", IMPURE["if"])()
    with caplog.at_level(logging.INFO, "parl_dqn"):
        for _ in range(4):
            alg.learn(**random_batch())
    line = IMPURE["if"].__code__.co_firstlineno
    assert [record.getMessage() for record in caplog.records] == [
        "backend: fused (networks only; Paddle runs the hooks: Python branches on a tensor's "
        f"value, at test_python.py:{line})"
    ]


def test_predict_without_gradients_is_compiled_and_leaves_a_nan_to_paddle(traced, setbacks):
    alg, obs = DQN(Net()), paddle.to_tensor(random_batch()["obs"])
    with paddle.no_grad():
        assert_close(alg.predict(obs[0]).numpy(), alg.model(obs)[0].numpy())
        obs[0, 0] = math.nan
        np.testing.assert_array_equal(alg.predict(obs[0]).numpy(), alg.model(obs[:1])[0].numpy())
    assert len(traced) == 1 and setbacks.pop()


def test_a_handler_catches_an_error_in_a_number_that_changes(setbacks):
    def guarded(self, x):
        try:
            return x * (1 / self.scale)
        except ZeroDivisionError:
            return x

    run(in_place("hook", guarded), lambda alg, update: setattr(alg, "scale", 4.0 - update))
    assert setbacks.pop() == "it raises ZeroDivisionError"


LOW = 2**24 - 4
LARGE = {
    "to_tensor": lambda self, x: x * (paddle.to_tensor(self.calls) - LOW).astype("float32"),
    "full": lambda self, x: x * (paddle.full([1], self.calls, "int64") - LOW).astype("float32"),
    "in Python": lambda self, x: x * (self.calls % 3),
    "as a float": lambda self, x: x * (x.detach() * 0 + 2**24 + 2 == self.calls).astype("float32"),
}


@pytest.mark.parametrize("name", LARGE)
def test_a_count_that_passes_2_to_the_24_is_not_rounded(name, setbacks):
    def between(alg, update):
        alg.calls = LOW + update

    run(in_place("hook", LARGE[name]), between, updates=9)
    assert bool(setbacks) == (name in ("to_tensor", "full"))
    setbacks.clear()


def test_a_large_count_is_logged_exactly():
    alg = in_place("hook", lambda self, x: self.log("calls", self.calls) or x)()
    for alg.calls in range(2**24 - 1, 2**24 + 4):
        alg.log_into(means := Means())
        alg.learn(**random_batch())
        assert means == {"log:calls": [alg.calls, 1]}
    assert tier(alg) == ALL


def test_a_python_whose_bytecode_is_unknown_is_left_to_paddle(monkeypatch):
    alg = DQN(Net())
    monkeypatch.setattr(traces, "sys", types.SimpleNamespace(version_info=(3, 14, 0)))
    alg.learn(**random_batch())
    assert alg.update_backend.describe() == "paddle (the bytecode of Python 3.14 is not known)"


def test_an_attribute_that_comes_to_hide_one_from_getattr():
    class Config:
        def __getattr__(self, name):
            return {"scale": 1.0}[name]

    def between(alg, update):
        if update == 0:
            alg.config = Config()
        if update == 3:
            alg.config.scale = 5.0

    run(in_place("hook", lambda self, x: x * self.config.scale), between)


def test_threads_that_predict_at_once_get_their_own_answers():
    alg, obs = DQN(Net()), random_batch(400)["obs"]
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda row: alg.update_backend.forward(row[None])[0], obs))
    assert_close(answers, alg.model(paddle.to_tensor(obs)).numpy())


WHO = "environment", "callback", "after_update", "the library", "patched class", "vector wrapper"


class Meddling(gymnasium.Wrapper):
    def step(self, action):
        self.model.scale = -self.model.scale
        return super().step(action)


@pytest.mark.parametrize("who", WHO)
def test_a_change_in_the_middle_of_fit_is_seen(who, monkeypatch):
    class Own(DQN):
        def td_target(self, batch):
            return super().td_target(batch) + self.updates % 3

    class Flipping(Own):
        def after_update(self):
            flip(None)

    def flip(_):
        calls.append(None)
        if len(calls) == (8 if who == "after_update" else 35):  # once, after the plans are made
            model.scale = -model.scale

    if who == "patched class":
        step = CartPoleEnv.step
        monkeypatch.setattr(CartPoleEnv, "step", lambda *args: flip(None) or step(*args))
    weights = []
    for backend in ("fused", "paddle"):
        paddle.seed(0)
        model, env = Net(lambda self, x: x * self.scale), gymnasium.make("CartPole-v1")
        model.last, calls = nn.Linear(8, 2), []
        if who == "environment":
            env = Meddling(env)
            env.model = model
        if who == "vector wrapper":
            env = gymnasium.make_vec("CartPole-v1", 1, "sync")
            env = VectorizeTransformReward(env, TransformReward, func=lambda r: flip(None) or r)
        kind = Flipping if who == "after_update" else Own
        alg = kind(model, lr=0.01, optimizer=steady_adam, backend=backend)
        agent = DQNAgent(alg, env, warmup_steps=10, learn_every=3, batch_size=8, seed=0)
        agent.fit(50, callbacks=[flip] * (who == "callback"), progress=False)
        weights.append(alg.get_weights())
    for name in weights[1]:
        assert_close(weights[0][name], weights[1][name], 1e-3)

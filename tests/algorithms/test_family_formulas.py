"""Each loss against its paper's formula, written one transition at a time in float64."""

import math

import numpy as np
import paddle
import pytest
from algorithms.support import both_backends, jitter, random_batch

from parl_dqn import C51, DQN, IQN, MLP, QRDQN, Dueling, MunchausenDQN, NoisyLinear

GAMMA, ATOMS = 0.9, 7
both_rules = pytest.mark.parametrize("double", [False, True])


def build(kind, backend, noisy=False, **options):
    paddle.seed(0)
    model = MLP(4, 3, (8, 8), noisy=noisy, atoms=kind.atoms and ATOMS, cosines=kind.cosines)
    model.set_weights({name: 3 * weight for name, weight in model.get_weights().items()})
    alg = kind(model, GAMMA, backend=backend, **options)
    jitter(alg.target_model)
    return alg


def network(model):
    """The model as it is now, in NumPy. Its output for one observation is [A] or [A, atoms]."""
    w = {name: array.astype(float) for name, array in model.get_weights().items()}

    def layer(name, x, noise):
        weight, bias = w[f"{name}.weight"], w[f"{name}.bias"]
        if name in noise:
            by_input, by_output = noise[name][: len(weight)], noise[name][len(weight) :]
            weight = weight + w[f"{name}.weight_sigma"] * np.outer(by_input, by_output)
            bias = bias + w[f"{name}.bias_sigma"] * by_output
        return x @ weight + bias

    def forward(obs, fractions=None, noise=()):
        x = np.maximum(layer("trunk.0", obs, noise), 0)
        if fractions is not None:
            basis = np.cos(np.pi * np.outer(fractions, range(model.cosines)))
            x = x * np.maximum(layer("embedding.layers.0", basis, noise), 0)
        out = layer("head.2", np.maximum(layer("head.0", x, noise), 0), noise)
        return out.T if fractions is not None else out.reshape(3, -1).squeeze()

    return forward


def draws(layer, attribute, monkeypatch):
    """A list that gains the layer's random numbers whenever they are drawn."""
    seen, draw = [], type(layer).draw

    def recorded(self, rng):
        draw(self, rng)
        if self is layer:
            seen.append(getattr(self, attribute).astype(float))

    monkeypatch.setattr(type(layer), "draw", recorded)
    return seen


def check(alg, formula):
    """`formula(online, target, obs, action, reward, discount, next_obs, legal)` gives a pair."""
    b = random_batch(12, extras=True)
    networks = network(alg.model), network(alg.target_model)
    loss = alg.learn(**b).item()
    discount = GAMMA ** b["steps"] * ~b["terminal"]
    rows = zip(b["obs"], b["action"], b["reward"], discount, b["next_obs"], b["next_mask"])
    losses, priorities = np.transpose([formula(*networks, *row) for row in rows])
    assert loss == pytest.approx(np.mean(b["weight"] * losses), rel=1e-4)
    assert alg.last_priority == pytest.approx(priorities, rel=1e-3, abs=1e-4)


def best(values, legal):
    return max(np.flatnonzero(legal), key=lambda action: values[action])


def softmax(logits):
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)


def quantile_regression(quantiles, fractions, samples, kappa):
    total = 0
    for quantile, fraction in zip(quantiles, fractions):
        for u in samples - quantile:
            huber = u * u / 2 if abs(u) <= kappa else kappa * (abs(u) - kappa / 2)
            total += abs(fraction - (u < 0)) * (huber / kappa if kappa else abs(u))
    return total / len(samples), abs(samples.mean() - quantiles.mean())


@both_backends
@both_rules
def test_c51(backend, double):
    low, high, spacing = -2, 1, 0.5
    z = np.arange(ATOMS) * spacing + low

    def formula(online, target, obs, action, reward, discount, next_obs, legal):
        chosen = best(softmax((online if double else target)(next_obs)) @ z, legal)
        m = np.zeros(ATOMS)
        for atom, chance in zip(z, softmax(target(next_obs))[chosen]):
            b = (min(max(reward + discount * atom, low), high) - low) / spacing
            below, above = math.floor(b), math.ceil(b)
            m[below] += chance * (above - b if above != below else 1)
            m[above] += chance * (b - below)
        p = softmax(online(obs))[action]
        return -m @ np.log(p), sum(a * math.log(a / b) for a, b in zip(m, p) if a)

    check(build(C51, backend, double=double, v_min=low, v_max=high), formula)


@both_backends
@both_rules
@pytest.mark.parametrize("kappa", [0, 1, 2.5])
def test_qr_dqn(backend, double, kappa):
    fractions = [(2 * i - 1) / (2 * ATOMS) for i in range(1, ATOMS + 1)]

    def formula(online, target, obs, action, reward, discount, next_obs, legal):
        chosen = best((online if double else target)(next_obs).mean(axis=1), legal)
        samples = reward + discount * target(next_obs)[chosen]
        return quantile_regression(online(obs)[action], fractions, samples, kappa)

    check(build(QRDQN, backend, double=double, kappa=kappa), formula)


@both_backends
@both_rules
def test_iqn(backend, double, monkeypatch):
    alg = build(IQN, backend, double=double, kappa=1)
    own, targets = (
        draws(model.embedding, "fractions", monkeypatch) for model in (alg.model, alg.target_model)
    )

    def formula(online, target, obs, action, reward, discount, next_obs, legal):
        next_z = target(next_obs, targets[0])
        chosen = best((online(next_obs, own[0]) if double else next_z).mean(axis=1), legal)
        samples = reward + discount * next_z[chosen]
        return quantile_regression(online(obs, own[0])[action], own[0], samples, 1)

    check(alg, formula)
    assert len(own) == len(targets) == 1 and (own[0] != targets[0]).all()


@both_backends
@both_rules
@pytest.mark.parametrize("tau", [0.03, 1.0])
def test_munchausen(backend, double, tau):
    def log_policy(q):
        return q / tau - np.logaddexp.reduce(q / tau)

    def formula(online, target, obs, action, reward, discount, next_obs, legal):
        bonus = 0.9 * np.clip(tau * log_policy(target(obs))[action], -1, 0)
        log_pi = log_policy((online if double else target)(next_obs)[legal])
        value = np.exp(log_pi) @ (target(next_obs)[legal] - tau * log_pi)
        error = reward + bonus + discount * value - online(obs)[action]
        return error**2, abs(error)

    check(build(MunchausenDQN, backend, double=double, temperature=tau), formula)


@both_backends
def test_noisy_dqn_has_separate_noise_in_each_network(backend, monkeypatch):
    alg = build(DQN, backend, noisy=True)
    seen = [
        {f"head.{i}": draws(model.head[i], "noise", monkeypatch) for i in (0, 2)}
        for model in (alg.model, alg.target_model)
    ]

    def formula(online, target, obs, action, reward, discount, next_obs, legal):
        own, targets = ({name: noise for name, (noise,) in side.items()} for side in seen)
        assert (own["head.0"] != targets["head.0"]).all()
        value = target(next_obs, noise=targets)[legal].max()
        error = reward + discount * value - online(obs, noise=own)[action]
        return error**2, abs(error)

    check(alg, formula)


def test_noise_is_the_signed_root_of_a_normal():
    layer = NoisyLinear(4, 20_000)
    assert np.allclose(layer.weight_sigma.numpy(), 0.5 / 2)
    layer.draw(np.random.default_rng(0))
    normal = layer.noise * np.abs(layer.noise)
    assert np.quantile(normal, [0.159, 0.5, 0.977]) == pytest.approx([-1, 0, 2], abs=0.05)


@pytest.mark.parametrize("cosines", [None, 4])
def test_dueling_joins_each_atom_on_its_own(cosines):
    model = Dueling(MLP(4, 3, (8, 8), atoms=5, cosines=cosines))
    obs = paddle.to_tensor(random_batch()["obs"])
    features = model.embedding(model.trunk(obs)) if cosines else model.trunk(obs)
    value = model.value(features).numpy().reshape(6, 5)
    assert model(obs).shape == [6, 3, 5]
    np.testing.assert_allclose(model(obs).numpy().mean(axis=1), value, atol=1e-6)

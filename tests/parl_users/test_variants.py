"""The code and the commands of docs/variants.md, taken from the page."""

import importlib
import re
import shlex
import sys

import numpy as np
import paddle
import pytest
from parl_users.support import blocks, run

from parl_dqn import MLP, ReplayMemory, load_agent
from parl_dqn.cli import main

*PARTS, USAGE = blocks("variants.md", "python")
QUICK = "--warmup-steps 40 --batch-size 8 --learn-every 8 --eval-episodes 1 --no-visualdl"


@pytest.fixture
def my_file(tmp_path, monkeypatch):
    (tmp_path / "my_file.py").write_text("\n\n".join(PARTS))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    yield importlib.import_module("my_file")
    del sys.modules["my_file"]


def command(line):
    assert main(shlex.split(line)) == 0, line


def constant_q(*values):
    model = MLP(1, len(values), hidden=())
    model.set_weights(
        {
            name: np.array(values) if array.ndim == 1 else 0 * array
            for name, array in model.get_weights().items()
        }
    )
    return model


def test_every_example_is_under_15_lines():
    assert len(PARTS) == 8
    assert max(len([line for line in part.splitlines() if line]) for part in PARTS) < 15


@pytest.mark.slow
def test_the_commands_run_as_typed_and_each_part_gets_its_settings(my_file, tmp_path):
    for line in "".join(blocks("variants.md", "sh")).splitlines():
        command(line.removeprefix("parl-dqn "))
    soft = load_agent("runs/soft")
    assert (type(soft.alg), soft.alg.temperature, soft.n_step) == (my_file.SoftDQN, 0.5, 3)
    assert list(tmp_path.glob("soft/policy.*"))
    assert load_agent("runs/conservative").alg.penalty == 0.5
    assert load_agent("runs/plain").alg.optimizer.get_lr() == pytest.approx(5e-4)
    assert load_agent("runs/normed").alg.model.head.weight.shape == [32, 2]
    assert load_agent("runs/boltzmann").exploration.temperature == 0.5
    assert load_agent("runs/newest").memory.sampler.newest == 4


def test_the_classes_can_be_handed_over_from_python(my_file):
    page = run(USAGE, "variants.md")
    assert page.agent.alg.temperature == 0.5
    assert page.agent.alg.updates > 0 and page.by_hand.alg.updates > 0
    assert page.by_hand.alg.backend == "fused"


@pytest.mark.parametrize(
    "part",
    [
        "--algo my_file:SoftDQN --algo-args temperature=2 --replay proportional",
        "--algo my_file:ConservativeDQN --replay rank",
        "--algo my_file:PlainQ --replay proportional",
        "--model my_file:NormedMLP --model-args width=8 --algo per",
        "--exploration my_file:Boltzmann --replay my_file:WithNewest --replay-args newest=2",
    ],
)
def test_a_variant_resumes_exactly_and_exports_what_it_learnt(my_file, part):
    train = f"train CartPole-v1 {QUICK} --n-step 3 {part}"
    if re.search("proportional|rank|--algo per", part):  # beta would rise over each run's steps
        train += " --replay-args beta_increment=0.01"
    command(f"{train} --steps 160 --out whole")
    command(f"{train} --steps 90 --out halves")
    halfway = load_agent("halves", "last").alg.model.get_weights()
    command("resume halves --steps 160")
    whole, halves = (load_agent(name, "last").alg for name in ("whole", "halves"))
    np.testing.assert_equal(halves.model.get_weights(), whole.model.get_weights())
    assert any((halfway[name] != now).any() for name, now in whole.model.get_weights().items())

    command("export halves --weights last --format paddle --out policy")
    obs = paddle.to_tensor(np.random.default_rng(0).normal(size=(5, 4)).astype("float32"))
    action, q = paddle.jit.load("policy")(obs)
    expected = whole.predict(obs).numpy()
    np.testing.assert_allclose(q.numpy(), expected, atol=1e-5)
    assert action.numpy().tolist() == expected.argmax(1).tolist()


def test_a_misspelt_setting_of_a_variant_names_the_right_one(my_file, capsys):
    line = "train CartPole-v1 --algo my_file:SoftDQN --algo-args temprature=1 --out run"
    assert main(line.split()) == 2
    assert "did you mean temperature" in capsys.readouterr().err


@pytest.mark.parametrize(
    "mask, next_value", [(None, np.log(np.e + np.e**2)), ([[True, False]], 1.0)]
)
def test_the_soft_target_is_a_log_sum_exp_over_legal_actions(my_file, mask, next_value):
    alg = my_file.SoftDQN(constant_q(1.0, 2.0), gamma=0.5)
    alg.temperature = 1.0
    loss = alg.learn([[0.0]], [0], [3.0], [[0.0]], [False], steps=2, next_mask=mask)
    assert float(loss) == pytest.approx((3 + 0.25 * next_value - 1) ** 2, rel=1e-5)


def test_the_conservative_loss_adds_its_penalty_but_not_to_the_priority(my_file):
    alg = my_file.ConservativeDQN(constant_q(1.0, 2.0))
    loss = alg.learn([[0.0]], [0], [4.0], [[0.0]], [True])
    assert float(loss) == pytest.approx(9 + 0.1 * np.log(1 + np.e), rel=1e-5)
    assert alg.last_priority.tolist() == [3]


def test_the_bare_algorithm_weighs_and_discounts_each_sample(my_file):
    alg = my_file.PlainQ(constant_q(1.0, 2.0), gamma=0.5)
    obs, t = paddle.zeros([2, 1]), paddle.to_tensor
    loss = alg.learn(
        obs, t([0, 1]), t([1.5, 5.0]), obs, t([0.0, 1.0]), t([1.0, 0.5]), t([2.0, 1.0])
    )
    assert alg.last_priority.tolist() == [1, 3]
    assert float(loss) == 2.75


def test_boltzmann_draws_legal_actions_by_their_odds(my_file):
    rng, q = np.random.default_rng(0), np.array([0, np.log(3), -np.inf], np.float32)
    actions = [my_file.Boltzmann().choose(q, 0, rng) for _ in range(2000)]
    assert np.bincount(actions) / 2000 == pytest.approx([0.25, 0.75], abs=0.03)


def test_the_sampler_puts_the_newest_transition_in_every_batch(my_file):
    memory = ReplayMemory(50, 1, sampler=my_file.WithNewest(), seed=0)
    for step in range(70):
        memory.append([step], 0, 0.0, [step], False)
        batch = memory.sample(3)
        assert len(batch.obs) == 3 and step in batch.obs

"""One scorer for all of K candidates, and a user's own model that takes a dict."""

import gymnasium
import numpy as np
import paddle
import pytest
from agents.support import fit
from algorithms.support import assert_close
from gymnasium import spaces

import parl_dqn
from parl_dqn import DQN, Candidates, DQNAgent, Dueling, InputError, Model, make_agent

SMALL = {"model": "candidates", "hidden": (16, 16), "warmup_steps": 50, "batch_size": 32}


class Offers(gymnasium.Env):
    """Buy the cheapest offer that is open, or sell to the dearest. Prices are in the thousands."""

    def __init__(self, count=4):
        self.action_space = spaces.Discrete(count)
        parts = {"offers": spaces.Box(0, 1e4, (count, 2)), "sells": spaces.Discrete(2)}
        self.observation_space = spaces.Dict(parts | {"action_mask": spaces.MultiBinary(count)})

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        count, rng = self.action_space.n, self.np_random
        self.obs = {"offers": np.float32(5000 + 50 * rng.choice(16, (count, 2), replace=False))}
        self.obs |= {"sells": rng.integers(2), "action_mask": rng.permutation(count) > 0}
        return self.obs, {}

    def step(self, action):
        gains = self.obs["offers"][:, 0] * (2 * self.obs["sells"] - 1)
        assert self.obs["action_mask"][action]
        regret = gains[self.obs["action_mask"]].max() - gains[action]
        return self.reset()[0], -float(regret > 0), True, False, {}


def values(model, rows):
    return model(paddle.to_tensor(rows.reshape(len(rows), -1), "float32")).numpy()


@pytest.mark.parametrize("head", [{}, {"atoms": 3}, {"atoms": 3, "cosines": 4}], ids=str)
@pytest.mark.parametrize("dueling", [False, True])
def test_neither_the_order_of_the_rows_nor_rows_of_zeros_change_a_value(head, dueling):
    few, many = (Candidates((k, 2), k, dueling=dueling, **head) for k in (3, 5))
    many.set_weights(few.get_weights())
    rows = np.random.default_rng(0).normal(size=(4, 3, 2))
    q, padded = values(few, rows), np.pad(rows[:, ::-1], [(0, 0), (1, 1), (0, 0)])
    assert q.shape[:2] == (4, 3) and np.ptp(q, axis=1).min() > 0
    assert_close(values(many, padded)[:, 3:0:-1], q)
    rows[:, 0] += 1  # but the other candidates do
    assert not np.allclose(values(few, rows)[:, 1], q[:, 1])


def test_the_values_are_those_worked_out_row_by_row():
    model = Candidates({"rows": (3, 2), "action_mask": (3,), "time": (1,)}, 3, (4, 5), dueling=True)
    w, rows, legal = model.get_weights(), np.float32([[1, 2], [3, -1], [9, 9]]), [0, 1]

    def through(x, *names):
        for name in names:
            x = (np.maximum(x, 0) if name[-1] == "2" else x) @ w[f"{name}.weight"] + w[
                f"{name}.bias"
            ]
        return x

    relative = [rows - among(rows[legal], axis=0) for among in (np.mean, np.max, np.min)]
    inputs = np.hstack([rows, np.full((3, 1), 7), *relative])
    own = np.maximum(through(inputs, "trunk.0"), 0)
    features = np.hstack([own, np.tile(own[legal].mean(0), (3, 1))])
    advantage = through(features, "head.0", "head.2")[:, 0]
    value = through(features[legal].mean(0), "value.0", "value.2")
    obs = np.array([[1, 1, 0, *rows.ravel(), 7]])
    assert_close(values(model, obs)[0], value + advantage - advantage[legal].mean())


@pytest.mark.parametrize(
    "settings", [{}, {"dueling": True}, {"algo": "c51", "dueling": True}, {"algo": "iqn"}], ids=str
)
def test_it_learns_with_four_offers_and_plays_with_eight(settings, tmp_path):
    run = parl_dqn.train(Offers, tmp_path, steps=4000, eval_every=0, **SMALL, **settings)
    assert run.agent.alg.update_backend.describe() == "fused"
    assert parl_dqn.evaluate(run, episodes=100).mean > -0.1
    larger = parl_dqn.load_agent(run, env_args={"count": 8})
    score = larger.evaluate(larger.env, 100).mean
    assert score == parl_dqn.evaluate(run, Offers(8), 100).mean > -0.5  # random play: -0.86


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: make_agent("CartPole-v1", model="candidates"), "a row for each of the 2 actions"),
        (lambda: make_agent(Offers, model="candidates", recurrent=True), "cannot be recurrent"),
        (lambda: make_agent(Offers, model="candidates", hidden=8), "two or more hidden sizes"),
        (lambda: Candidates({"rows": (3, 2), "due": (3,)}, 3), r"obs.'due'. has as many numbers"),
        (lambda: Dueling(Candidates((3, 2), 3)), "dueling=True"),
        (lambda: DQNAgent(DQN(Candidates((4, 2), 4)), Offers()), "built for other shapes"),
        (lambda: make_agent("CartPole-v1", model=Scorer), "the observations are not a Dict"),
    ],
)
def test_what_does_not_fit_is_refused(build, cause):
    with pytest.raises(InputError, match=cause):
        build()


def with_table(count, rows):
    env, table = Offers(count), spaces.Box(0, 1, (rows, 2))
    space = spaces.Dict(env.observation_space.spaces | {"table": table})
    return gymnasium.wrappers.TransformObservation(env, lambda x: x | {"table": table.low}, space)


@pytest.mark.parametrize(("then", "now", "where"), [(4, 6, "in training"), (6, 4, "here")])
def test_a_table_is_the_candidates_for_every_number_of_them_or_for_none(then, now, where, tmp_path):
    path = tmp_path / "weights.npz"
    make_agent(with_table(then, then), **SMALL).save(path)
    make_agent(with_table(now, now), **SMALL).restore(path)
    make_agent(with_table(then, 4), **SMALL).save(path)  # its weights have one shape either way
    with pytest.raises(InputError, match=f"'table'. has a row for each candidate only {where}"):
        make_agent(with_table(now, 4), **SMALL).restore(path)


def test_a_table_of_bytes_is_no_image():
    table = spaces.Box(0, 255, (4, 2), np.uint8)
    env = gymnasium.wrappers.TransformObservation(
        Offers(), lambda x: np.uint8(x["offers"] // 50), table
    )
    assert fit(make_agent(env, **SMALL), 60).alg.updates


class Scorer(Model):
    takes_dict = True

    def __init__(self, shapes, act_dim):
        super().__init__()
        self.shapes, self.fc = shapes, paddle.nn.Linear(shapes["offers"][1], shapes["sells"][0])

    def forward(self, obs):
        scores = self.fc((obs["offers"] - 5400) / 200)
        return (scores * obs["sells"].unsqueeze(1)).sum(axis=2)


class Inherited(Scorer):
    def forward(self, obs):
        assert isinstance(obs, dict)
        return 2 * super().forward(obs)


@pytest.mark.parametrize("kind", [Scorer, Inherited])
def test_a_model_with_takes_dict_gets_the_parts_by_name(kind, tmp_path):
    agent = fit(make_agent(Offers, model=kind, warmup_steps=50, lr=0.03), 1500)
    model, (obs, _) = agent.alg.model, Offers().reset(seed=0)
    assert type(model) is kind and agent.alg.update_backend.describe() == "fused"
    assert model.shapes == {"action_mask": (4,), "offers": (4, 2), "sells": (2,)}
    parts = {"offers": obs["offers"], "sells": np.eye(2)[obs["sells"]]}
    q = model({key: paddle.to_tensor(x[None], "float32") for key, x in parts.items()}).numpy()[0]
    assert_close(agent.q_values(obs)[obs["action_mask"]], q[obs["action_mask"]])
    assert agent.evaluate(Offers, 50).mean > -0.1

    agent.save(tmp_path / "weights.npz")
    (larger := make_agent(Offers, model=kind, env_args={"count": 8})).restore(
        tmp_path / "weights.npz"
    )
    assert larger.evaluate(Offers, 50).mean > -0.1


def test_nested_parts_and_an_agent_that_is_built_by_hand():
    class Nested(Model):
        takes_dict = True

        def __init__(self):
            super().__init__()
            self.fc = paddle.nn.Linear(1, 4)

        def forward(self, obs):
            return 0 * self.fc(obs["z"]) + obs["a"]["offers"][:, :, 1]

    space = spaces.Dict({"z": spaces.Box(0, 1, ()), "a": Offers().observation_space})
    env = gymnasium.wrappers.TransformObservation(Offers(), lambda x: {"z": 1, "a": x}, space)
    obs, _ = env.reset(seed=0)
    q = DQNAgent(DQN(Nested()), env).q_values(obs, np.ones(4, bool))
    assert q.tolist() == obs["a"]["offers"][:, 1].tolist()

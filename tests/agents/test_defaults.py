"""With no settings, an agent learns the right thing, whatever the units and the horizon."""

import copy

import gymnasium
import numpy as np
import paddle
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from gymnasium.wrappers import TransformObservation

from parl_dqn import (
    C51,
    DQN,
    MLP,
    BoardCNN,
    DQNAgent,
    Dueling,
    InputError,
    export_policy,
    make_agent,
    resume,
    train,
)
from parl_dqn.agents.input_scaling import statistics_of
from parl_dqn.models.images import ImageInput
from parl_dqn.settings.file import read_settings


class Quiz(gymnasium.Env):
    """One step. It shows `level` less or plus `spread`, and pays for saying which."""

    observation_space, action_space = Box(-np.inf, np.inf, (1,)), Discrete(2)

    def __init__(self, level=0.0, spread=1.0, pay=lambda step: 1.0, glitch_at=None):
        self.level, self.spread, self.pay, self.glitch_at = level, spread, pay, glitch_at
        self.steps = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.answer = int(self.np_random.integers(2))
        return self.shown(self.answer) + np.float32(1e30 * (self.steps == self.glitch_at)), {}

    def shown(self, answer):
        return np.float32([self.level + (2 * answer - 1) * self.spread])

    def step(self, action):
        self.steps += 1
        return self.shown(0), self.pay(self.steps) * (action == self.answer), True, False, {}


def fit(agent, steps):
    agent.fit(steps, progress=False)
    return agent


def q_of(agent, obs):
    return (
        agent.alg.predict(np.float32(obs)).numpy() / agent.training_loop.learner.scales.reward_scale
    )


def assert_knows(agent, quiz, pay=1.0):
    q = [q_of(agent, quiz.shown(answer)) for answer in (0, 1)]
    np.testing.assert_allclose(np.divide(q, pay), np.eye(2), atol=0.2)


@pytest.mark.parametrize("by_hand", [False, True])
@pytest.mark.parametrize(("level", "spread"), [(38, 2), (3000, 100), (1e6, 0.5), (0, 1e-6)])
def test_readings_in_any_unit_are_learnt(level, spread, by_hand):
    quiz = Quiz(level, spread)
    agent = DQNAgent(DQN(MLP(1, 2)), quiz, seed=0) if by_hand else make_agent(quiz)
    assert_knows(fit(agent, 2500), quiz)


@pytest.mark.parametrize("settings", [{}, {"normalize_obs": True}])
@pytest.mark.parametrize("step", [10, 1300])
def test_one_huge_observation_does_no_lasting_harm(step, settings):
    quiz = Quiz(38, 2, glitch_at=step)
    agent = fit(make_agent(quiz, **settings), 2500)
    assert_knows(agent, quiz)
    mean, var, _ = statistics_of(agent.alg.model).moments()
    assert (mean, var) == (pytest.approx(38, abs=0.2), pytest.approx(4, abs=0.2))


def test_a_network_that_has_learnt_keeps_its_inputs_as_they_are():
    model = MLP(1, 2)
    model.set_weights({name: 2 * weight for name, weight in model.get_weights().items()})
    assert statistics_of(fit(DQNAgent(DQN(Dueling(model)), Quiz()), 1004).alg.model) is None


def test_only_the_readings_of_a_dict_are_scaled():
    space = Dict({"code": Discrete(2), "reading": Quiz.observation_space})
    env = TransformObservation(Quiz(3000, 100), lambda x: {"code": 1, "reading": x}, space)
    mean = statistics_of(fit(make_agent(env), 1004).alg.model).moments()[0]
    assert mean == pytest.approx([0, 0, 3000], rel=0.01)


@pytest.mark.parametrize("by_hand", [False, True])
@pytest.mark.parametrize(("first", "later"), [(1e-4, 1e-4), (1e5, 1e5), (1, 1e5), (1e3, 1e-3)])
def test_rewards_of_any_size_are_learnt_also_when_they_drift(first, later, by_hand):
    quiz, options = Quiz(pay=lambda step: first if step < 1500 else later), {"memory_size": 1000}
    agent = DQNAgent(DQN(MLP(1, 2)), quiz, seed=0, **options) if by_hand else None
    assert_knows(fit(agent or make_agent(quiz, **options), 6000), quiz, later)


class Gamble(Quiz):
    odds, loss = 0.05, -100.0

    def step(self, action):
        result = self.loss if self.np_random.random() < self.odds else 1.0
        return self.shown(0), result * action, True, False, {}


@pytest.mark.parametrize("algo", ["auto", "dqn"])
def test_a_rare_large_loss_counts_in_full(algo):
    agent = fit(make_agent(Gamble(spread=0), algo=algo, steps=12_000), 12_000)
    _, action, reward, *_ = agent.memory.sample_batch(200_000)
    mean = reward[action.ravel() == 1].mean()
    assert mean == pytest.approx(-4.05, abs=1.2)
    assert q_of(agent, [0]) == pytest.approx([0, mean], abs=1)


def test_so_does_one_in_a_thousand_steps():
    gamble = Gamble(spread=0)
    gamble.odds, gamble.loss = 0.001, -3000.0
    agent = fit(make_agent(gamble, hidden=(16,), epsilon_end=0.5, steps=60_000), 60_000)
    columns = agent.memory.step_ring.columns
    mean = columns["reward"][:60_000][columns["action"][:60_000] == 1].mean()
    assert mean < -1 and q_of(agent, [0])[1] == pytest.approx(mean, rel=0.3)


class HiddenArm(gymnasium.Env):
    """One of two arms pays, for the 10 steps of an episode. Nothing but its reward shows which."""

    observation_space, action_space = Box(0, 1, (1,)), Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.good, self.time = self.np_random.integers(2), 0
        return np.float32([0]), {}

    def step(self, action):
        self.time += 1
        return np.float32([self.time / 10]), float(action == self.good), self.time == 10, False, {}


@pytest.mark.parametrize("num_envs", [1, 4])
def test_a_recurrent_agent_knows_what_its_last_action_earned(num_envs, tmp_path):
    def build():
        return make_agent(HiddenArm, recurrent=True, sequence_length=10, num_envs=num_envs)

    fit(build(), 6000).save(tmp_path / "weights")
    (agent := build()).restore(tmp_path / "weights")
    assert agent.evaluate(HiddenArm(), 200).mean == pytest.approx(9.5, abs=0.15)
    env, scores = HiddenArm(), np.zeros(10)
    for seed in range(10):
        obs, _ = env.reset(seed=seed)
        agent.reset_state()
        for _ in range(10):
            obs, reward, *_ = env.step(action := agent.predict(obs))
            agent.show_reward(action, reward)
            scores[seed] += reward
    assert set(scores) == {9, 10}
    with pytest.raises(InputError, match="if it is told its rewards"):
        export_policy(agent, tmp_path / "policy", "paddle")


def test_without_show_rewards_it_does_not():
    agent = fit(make_agent(HiddenArm, recurrent=True, show_rewards=False), 1100)
    assert agent.alg.model.action_codes is None and agent.evaluate(HiddenArm(), 200).mean < 6


class Ledge(gymnasium.Env):
    """8 steps to the goal. Of 4 actions one goes on, one goes back, one waits, and one falls."""

    observation_space, action_space = Discrete(9), Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.time = int(self.np_random.integers(8)), 0
        return self.place, {}

    def step(self, action):
        move, self.time = (action + self.place) % 4, self.time + 1
        self.place = max(0, self.place + (1, -1, 0, 0)[move])
        reward = float(self.place == 8) - (move == 3)
        return self.place, reward, bool(reward), self.time == 30, {}


def logged(env, policy, path, steps=10_000):
    rows, (obs, _) = [], env.reset(seed=0)
    env.action_space.seed(0)
    for _ in range(steps):
        next_obs, reward, *ends, _ = env.step(action := policy(obs))
        rows.append((obs, action, reward, next_obs, *ends))
        obs = env.reset()[0] if any(ends) else next_obs
    names = "obs", "action", "reward", "next_obs", "terminations", "truncations"
    np.savez(path, **dict(zip(names, zip(*rows))))
    return path


def test_offline_random_data_that_covers_everything_gives_the_best_policy(tmp_path):
    data = logged(env := Ledge(), lambda obs: env.action_space.sample(), tmp_path / "random.npz")
    agent = fit(make_agent(Ledge, dataset=data, offline=True, steps=4000), 4000)
    assert agent.alg.alpha == 0 and agent.evaluate(Ledge(), 50).mean == 1
    assert q_of(agent, np.eye(9)[6]).max() == pytest.approx(0.99, abs=0.02)
    assert make_agent(Ledge, dataset=data, algo_args={"alpha": 1}).alg.alpha == 1


@pytest.mark.parametrize("policy", ["by a table", "by one reading in 100", "without an action"])
def test_data_that_lacks_actions_keeps_the_whole_penalty(policy, tmp_path):
    rng, env = np.random.default_rng(0), Ledge()
    if policy == "by one reading in 100":
        env = TransformObservation(env, lambda _: rng.random(100, np.float32), Box(0, 1, (100,)))
    act = {
        "by a table": lambda obs: -obs % 4,
        "by one reading in 100": lambda obs: int(4 * obs[7]),
        "without an action": lambda obs: rng.integers(3),
    }[policy]
    assert make_agent(env, dataset=logged(env, act, tmp_path / "data.npz")).alg.alpha == 1


def test_a_prioritized_run_that_is_extended_is_repeated_by_its_stored_settings(tmp_path):
    options = {"algo": "per", "warmup_steps": 100, "eval_every": 0, "visualdl": False}
    first = train("CartPole-v1", tmp_path / "first", steps=300, **options)
    first = resume(first, steps=600)
    again = train(out=tmp_path / "again", **read_settings(first.path / "settings.yaml"))
    np.testing.assert_equal(again.agent.get_weights(), first.agent.get_weights())
    assert again.agent.memory.sampler.beta == 1


def test_c51s_range_holds_returns_that_the_id_does_not_usually_give():
    env_args = {"sutton_barto_reward": True}
    agent = fit(make_agent("CartPole-v1", env_args=env_args, algo="c51"), 1500)
    assert agent.alg.v_min <= -1 and -1.2 < q_of(agent, [0, 0, 0.2, 2]).max() < -0.5


class Steady(Quiz):
    """It pays the same at every step, and only a time limit ends it."""

    def step(self, action):
        self.steps += 1
        return self.shown(0), self.pay(self.steps), False, self.steps % 50 == 0, {}


@pytest.mark.parametrize(("pay", "value"), [(1, 10), (-1, -10), (20, 200)])
def test_c51_finds_a_range_that_holds_the_returns(pay, value, tmp_path):
    def build():
        return make_agent(Steady(spread=0, pay=lambda _: pay), algo="c51", gamma=0.9, sync_every=5)

    agent, again = fit(build(), 4000), build()
    assert q_of(agent, [0]) == pytest.approx([value] * 2, rel=0.05)
    agent.save(tmp_path / "weights")
    again.restore(tmp_path / "weights")
    assert q_of(again, [0]) == pytest.approx(q_of(agent, [0]))


def test_c51s_range_grows_with_the_returns_but_a_given_end_stays():
    alg = C51(MLP(1, 2, atoms=11), v_min=-3)
    agent = fit(DQNAgent(alg, Quiz(pay=lambda step: 1 if step < 1500 else 30)), 1400)
    assert (alg.v_min, alg.v_max) == (-3, 2)
    assert (fit(agent, 1000).alg.v_min, alg.v_max) == (-3, 60)


def test_weights_from_anywhere_keep_the_range_that_they_rest_on():
    agent = DQNAgent(C51(MLP(1, 2, atoms=11)), Quiz())
    agent.alg.model.set_weights(MLP(1, 2, atoms=11).get_weights())
    assert (fit(agent, 1004).alg.v_min, agent.alg.v_max) == (-10, 10)


class Corridor(gymnasium.Env):
    """The prize is 40 steps to the right, and one step to the left ends it."""

    observation_space, action_space = Box(0, 40, (1,)), Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.place = 0
        return np.float32([0]), {}

    def step(self, action):
        self.place += 1
        won = action == 1 and self.place == 40
        return np.float32([self.place]), float(won), won or action == 0, False, {}


@pytest.mark.parametrize("num_envs", [1, 4])
def test_held_actions_get_through_a_corridor(num_envs):
    def prizes(**settings):
        agent = make_agent(Corridor, num_envs=num_envs, epsilon_end=1, learn_every=999, **settings)
        return sum(fit(agent, 6000).history.returns)

    assert prizes() >= 3 and prizes(algo="double") == 0


def test_a_held_action_lasts_n_steps_with_odds_of_one_in_n_squared():
    agent = make_agent(Quiz, hold_steps=3, warmup_steps=0, epsilon_end=1)
    held, lengths = agent.training_loop.policy.held, []
    for _ in range(6000):
        is_new, action = held[0, 1] == 0, agent.sample(np.float32([0]))
        lengths += [held[0, 1] + 1] * int(is_new)
        assert action == held[0, 0]
    shares = np.bincount(lengths)[1:] / len(lengths)
    assert shares == pytest.approx(np.array([36, 9, 4]) / 49, abs=0.025)


def test_a_held_action_ends_where_it_is_illegal():
    agent = make_agent(Quiz, warmup_steps=0, epsilon_end=1)
    masks = np.eye(2, dtype=bool)[np.arange(300) % 2]
    assert [agent.sample(np.float32([0]), mask) for mask in masks] == [0, 1] * 150


class Nearby(gymnasium.Env):
    """A coin lies beside the player, somewhere on the board. The action is its side."""

    observation_space, action_space = Box(0, 1, (2, 9, 9), np.uint8), Discrete(4)

    def __init__(self, rows):
        self.rows = rows

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        row, column = self.np_random.choice(self.rows), self.np_random.integers(1, 8)
        self.side, self.board = self.np_random.integers(4), np.zeros((2, 9, 9), np.uint8)
        down, right = ((-1, 0), (0, 1), (1, 0), (0, -1))[self.side]
        self.board[0, row, column] = self.board[1, row + down, column + right] = 1
        return self.board, {}

    def step(self, action):
        return self.board, float(action == self.side), True, False, {}


def test_a_board_pattern_is_known_in_places_where_it_was_never_seen():
    agent = fit(make_agent(Nearby([1, 3, 4, 7])), 3500)
    assert agent.alg.backend == "fused" and agent.batch_size == 32
    assert agent.evaluate(Nearby([2, 5, 6]), 100).mean > 0.9


@pytest.mark.parametrize("in_dict", [False, True])
@pytest.mark.parametrize(
    "space", [Box(0, 7, (1, 9, 9), int), Box(0, 255, (9, 9, 1), np.uint8)], ids=str
)
def test_each_code_on_a_board_gets_a_plane(space, in_dict):
    def coded(board):
        codes = (7 * board[0] + 3 * board[1]).astype(space.dtype).reshape(space.shape)
        return {"map": codes} if in_dict else codes

    env = TransformObservation(Nearby([1, 4]), coded, Dict(map=space) if in_dict else space)
    agent, obs = fit(make_agent(env), 1004), env.reset(seed=0)[0]
    (layer,) = (x for x in agent.alg.model.sublayers() if isinstance(x, ImageInput))
    planes = layer.centered(paddle.to_tensor(agent.training_loop.task.encoder(obs)[None])).numpy()[
        0
    ]
    np.testing.assert_allclose(planes[1:3], env.unwrapped.board[::-1], atol=1e-3)
    assert not planes[3:].any() and agent.alg.backend == "fused"


@pytest.mark.parametrize("scales", [False, True])
def test_values_are_scaled_unless_that_is_turned_off(scales):
    agent = fit(make_agent(Quiz(pay=lambda _: 40), scale_values=scales), 1010)
    assert (agent.alg.model.value_output.scale.numpy() > 1).all() == scales


@pytest.mark.parametrize(
    ("space", "on_board"),
    [
        (Box(0, 3, (6, 7), np.int8), True),
        (Box(0, 1, (6, 7, 2), bool), True),
        (Box(0, 1, (6, 7)), False),
        (Box(0, 255, (30, 30, 3), np.uint8), False),
        (Dict({"map": Box(0, 1, (2, 5, 5)), "fuel": Box(0, 900, (1,))}), True),
    ],
    ids=str,
)
def test_which_observations_are_boards(space, on_board):
    env = TransformObservation(Quiz(), lambda _: space.sample(), space)
    agent = fit(make_agent(env, warmup_steps=40), 48)
    kinds = {type(layer).__name__ for layer in agent.alg.model.sublayers()}
    assert ("BoardFeatures" in kinds, agent.alg.updates) == (on_board, 3)
    with pytest.raises(InputError, match="obs_shape"):
        BoardCNN((6, 7), 2)


@pytest.mark.parametrize("algo", ["dqn", "double", DQN])
def test_a_named_algorithm_has_its_papers_parts_on_the_same_scaling(algo):
    agent = fit(make_agent(Quiz, algo=algo), 1004)
    assert type(agent.alg.model) is MLP and not agent.memory.sampler.prioritized
    assert (agent.n_step, agent.hold_steps, agent.alg.gamma) == (1, 1, 0.99)
    assert agent.alg.double == (algo == "double") and not agent.alg.model.value_output.horizons
    assert agent.alg.model.layer_norm and statistics_of(agent.alg.model) is not None


@pytest.mark.parametrize("kind", ["board", "c51"])
def test_a_checkpoint_from_the_warm_up_goes_on_exactly(kind, tmp_path):
    def build(seed):
        if kind == "board":
            return make_agent(Nearby([1, 2]), seed=seed, warmup_steps=40)
        return make_agent(Quiz, algo="c51", seed=seed, warmup_steps=40)

    whole, resumed = build(0), build(1)
    if kind == "c51":
        whole.save(tmp_path / "weights")
        whole.restore(tmp_path / "weights")
    fit(whole, 20).save_checkpoint(tmp_path / "half")
    resumed.load_checkpoint(tmp_path / "half")
    np.testing.assert_equal(fit(resumed, 40).get_weights(), fit(whole, 40).get_weights())


def test_a_goal_that_is_not_met_for_a_while_leaves_the_reward_scale_alone():
    quiz = Quiz(pay=lambda step: 1 if step < 1000 else -0.001)
    assert (
        fit(make_agent(quiz, memory_size=500), 3100).training_loop.learner.scales.reward_scale == 1
    )


def test_copies_whose_parameters_a_user_keeps_equal_give_equal_values():
    class ByParameters(DQN):
        def __init__(self, model):
            super().__init__(model)
            self.third = copy.deepcopy(model)

        def sync_target(self, decay=0):
            for other in (self.target_model, self.third):
                for new, old in zip(self.model.parameters(), other.parameters()):
                    old.set_value(new)

    alg = fit(make_agent(Quiz(38, 2, lambda step: step / 99), algo=ByParameters), 2000).alg
    alg.sync_target()
    networks = alg.model, alg.target_model, alg.third
    first, *others = (network(paddle.full([1, 1], 40.0)).numpy() for network in networks)
    np.testing.assert_allclose(others, [first] * 2, rtol=1e-5)


def test_each_environment_holds_its_own_action_under_an_own_sample():
    class Own(DQNAgent):
        def sample(self, obs):
            return super().sample(obs)

    def taken(kind):
        envs = gymnasium.vector.SyncVectorEnv([Quiz] * 3)
        agent = kind(DQN(MLP(1, 2)), envs, hold_steps=50, warmup_steps=0, learn_every=999, seed=0)
        agent.training_loop.policy.held[:] = (0, 9), (1, 9), (0, 9)
        return fit(agent, 27).memory.step_ring.columns["action"][:27].tolist()

    assert taken(Own) == taken(DQNAgent) == [0, 1, 0] * 9


def test_a_subclass_of_the_mlp_may_have_a_layer_named_output():
    class Extended(MLP):
        def __init__(self, obs_dim, act_dim):
            super().__init__(obs_dim, 5)
            self.output = paddle.nn.Linear(5, act_dim)

        def forward(self, obs):
            return self.output(super().forward(obs))

    assert fit(make_agent(Quiz, model=Extended), 1004).alg.updates == 2


@pytest.mark.parametrize("format", ["paddle", "onnx"])
def test_a_board_of_codes_is_exported(format, tmp_path):
    if format == "onnx":
        pytest.importorskip("paddle2onnx")
    space = Box(0, 7, (9, 9), int)
    env = TransformObservation(Nearby([1, 4]), lambda x: 7 * x[0].astype(int) + 3 * x[1], space)
    files = export_policy(fit(make_agent(env), 1004), tmp_path / "policy", format)
    assert files and all(file.stat().st_size for file in files)  # the export checks its Q-values

"""Ordinary environments with habits of their own: each is played right, or refused."""

import random
import threading
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from agents.support import NEVER, fit, small_agent, stored
from gymnasium import spaces, wrappers
from gymnasium.vector import SyncVectorEnv
from run_support import QUICK, assert_resumes_exactly, cli, notices, quick_run, rows, weights
from toy_envs import (
    Camera,
    Counter,
    InPlace,
    MaskByMethod,
    Masked,
    MaskInObservation,
    Prices,
    Reporting,
    Samples,
    normalized_prices,
)

from parl_dqn import DQN, MLP, DQNAgent, InputError, load_agent, make_agent


class Days(Counter):
    """It goes through its days in order, and rewinds when it is seeded."""

    def __init__(self, length=3):
        super().__init__(length=length)
        self.day = -1

    def reset(self, *, seed=None, options=None):
        self.day = 0 if seed is not None else self.day + 1
        self.start = 1000 * self.day
        return super().reset(seed=seed)


class SavedDays(Days):
    def state_dict(self):
        return {"day": self.day}

    def load_state_dict(self, state):
        self.day = state["day"]


def days_in(agent):
    return [*dict.fromkeys((stored(agent.memory).obs[:, 0] // 1000).tolist())]


@pytest.mark.parametrize("given", [Days, Days()], ids=["class", "object"])
def test_instances_are_played_in_order_whatever_is_evaluated(given, tmp_path):
    run = quick_run(given, tmp_path, 60, eval_every=10)
    assert days_in(run.agent) == [*range(20)] and len(run.agent.history.eval_steps) == 6


def test_an_environment_that_offers_its_place_in_the_order_resumes_exactly(tmp_path):
    assert_resumes_exactly(SavedDays, tmp_path, again={"env": SavedDays})


def test_seed_episodes_seeds_each():
    assert days_in(fit(small_agent(Days(), seed_episodes=True), 12)) == [0]


class Drawing(Prices):
    """Each way in which people get their random numbers."""

    def __init__(self, way):
        super().__init__()
        self.way = way

    def reset(self, *, seed=None, options=None):
        if self.way == "own, also from None" or (self.way == "own" and seed is not None):
            self.parts = [{"rng": np.random.default_rng(seed)}]
        elif self.way == "global, also from None":
            np.random.seed(seed)
            random.seed(seed)
        return super().reset(seed=seed)

    def draw(self):
        own = self.way.startswith("own")
        noise = self.parts[0]["rng"].random() if own else np.random.rand() + random.random()
        return super().draw() + np.float32(noise)


@pytest.mark.parametrize("way", ["own", "own, also from None", "global", "global, also from None"])
@pytest.mark.parametrize("stop", [173, 170], ids=["in an episode", "between two"])
def test_a_seed_fixes_the_run_and_a_resume_wherever_the_numbers_come_from(way, stop, tmp_path):
    whole = assert_resumes_exactly(
        Drawing, tmp_path, stop, again={"env": Drawing}, env_args={"way": way}
    )
    assert len(set(whole.agent.history.returns)) > 1 and not notices(whole)


@pytest.mark.parametrize(
    "build",
    [
        lambda: make_agent(InPlace, history=3),
        lambda: make_agent(InPlace, wrappers="FrameStackObservation stack_size=3"),
        lambda: small_agent(wrappers.FrameStackObservation(InPlace(), 3)),
    ],
)
def test_a_stack_holds_the_last_observations_of_an_array_that_changes_in_place(build):
    assert stored(fit(build(), 3).memory).obs.tolist() == [[0, 0, 0], [0, 0, 1], [0, 1, 2]]


def test_a_wrapped_vector_keeps_the_last_observation_of_an_array_that_changes_in_place():
    env = gymnasium.vector.VectorWrapper(SyncVectorEnv([InPlace], autoreset_mode="SameStep"))
    assert stored(fit(small_agent(env), 3).memory).next_obs[:, 0].tolist() == [1, 2, 3]


def test_each_environment_gets_its_own_copy_of_the_arguments(tmp_path):
    def make(config, table):
        table *= 2
        return Counter(length=config.pop("length", 9), rewards=table.tolist())

    arguments = {"config": {"length": 4}, "table": np.ones(1)}
    run = quick_run(make, tmp_path, 16, env_args=arguments, num_envs=2)
    assert set(run.agent.history.returns) == {8} and run.summary["eval_mean"] == 8


@pytest.mark.parametrize(("high", "cell"), [(1, np.uint8(3)), (255, 256), (255, -1)])
def test_a_cast_that_changes_a_value_is_refused(high, cell):
    env = Samples(spaces.Box(0, high, (5, 5, 3), np.uint8))
    agent = make_agent(env)
    assert agent.predict(np.ones((5, 5, 3), int)) in (0, 1)
    with pytest.raises(InputError, match=f"the observation holds {cell}"):
        agent.predict(np.full((5, 5, 3), cell))


class Configured(Counter):
    def reset(self, **options):
        self.action_space = spaces.Discrete(9)
        return super().reset(**options)


@pytest.mark.parametrize("given", [Configured, Configured()], ids=["class", "object"])
def test_spaces_are_read_after_the_first_reset(given):
    assert set(fit(make_agent(given), 200).env.actions) == set(range(9))


def test_a_model_built_before_the_spaces_changed_is_refused():
    with pytest.raises(InputError, match="changed its spaces at its first reset"):
        fit(DQNAgent(DQN(MLP(1, 3)), Configured()), 1)


def test_a_vector_of_one_environment_several_times_is_refused():
    env = Counter()
    for build in (
        lambda: small_agent(SyncVectorEnv([lambda: env] * 4)),
        lambda: make_agent(lambda: env, num_envs=2),
    ):
        with pytest.raises(InputError, match="one environment several times"):
            build()


class Strict(Prices):
    def __init__(self):
        super().__init__()
        self.action_space = spaces.Discrete(2, dtype=np.int32)

    def step(self, action):
        assert type(action) is np.int32 and self.action_space.contains(action)
        return super().step(action.item())

    def draw(self):
        return super().draw()[None]


@pytest.mark.parametrize("num_envs", [1, 2])
def test_actions_are_as_the_space_samples_them_and_a_spare_axis_is_dropped(num_envs, tmp_path):
    assert quick_run(Strict, tmp_path, 2000, num_envs=num_envs).summary["eval_mean"] > 9


def test_every_command_closes_what_it_opens(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    task = "toy_envs:Reporting", "--env-args", "book=book.txt"
    for command in (
        ("train", *task, "--steps", 20, "--num-envs", 2, "--out", "run", "--no-visualdl"),
        ("resume", "run", "--steps", 40),
        ("eval", "run"),
        ("play", "run", "--gif", "a.gif"),
        ("record", "run", "--out", "a.npz", "--episodes", 1),
        ("export", "run"),
    ):
        assert cli(*command) == 0
        words = Path("book.txt").read_text().split()
        assert words.count("opened") == words.count("closed") > 0, command
    assert cli("train", *task, "--model", "cnn") == 2
    words = Path("book.txt").read_text().split()
    assert words.count("opened") == words.count("closed")


def test_python_leaves_open_only_what_it_hands_back(tmp_path):
    book = tmp_path / "book.txt"
    agent = quick_run(Reporting, tmp_path / "run", 20, env_args={"book": book}).agent
    agent.evaluate(Reporting, 1)
    fit(agent, 5, eval_env=Reporting, eval_every=5)
    assert book.read_text().split() == ["opened", *["opened", "closed"] * 3]


class Uncopyable(Counter):
    def __init__(self, **options):
        super().__init__(**options)
        self.connection = threading.Lock()


@pytest.mark.parametrize("kind", [Counter, Uncopyable])
def test_evaluation_waits_for_the_end_of_an_objects_episode(kind, tmp_path):
    run = quick_run(kind(length=60), tmp_path, 200, eval_every=50, eval_episodes=1, log_every=NEVER)
    history = run.agent.history
    assert history.steps == [60, 120, 180] and history.eval_steps == [60, 120, 180, 200]
    assert [row["step"] for row in rows(run.path) if row["eval_return"]] == [
        "60",
        "120",
        "180",
        "200",
    ]


def test_a_run_that_waits_for_an_episodes_end_resumes_exactly(tmp_path):
    assert_resumes_exactly(Prices(), tmp_path, 106, again={"env": Prices()}, eval_every=35)


@pytest.mark.parametrize("where", ["__init__", "reset"])
def test_a_simulator_that_allows_one_instance_trains(where, tmp_path):
    class Licensed(Prices):
        holder = None

        def __init__(self):
            super().__init__()
            self.name = object()
            self.connection = threading.Lock()
            self.check("__init__")

        def reset(self, **options):
            self.check("reset")
            return super().reset(**options)

        def check(self, place):
            if place == where and Licensed.holder not in (None, self.name):
                raise RuntimeError("the licence is in use")
            Licensed.holder = self.name if place == where else Licensed.holder

    run = quick_run(Licensed, tmp_path, 2000, eval_every=500)
    assert run.summary["eval_mean"] > 9 and len(run.agent.history.eval_steps) == 4


def test_eval_every_0_plays_no_evaluation(tmp_path):
    made = []
    run = quick_run(lambda: made.append(1) or Prices(), tmp_path, 300, eval_every=0)
    assert (len(made), run.summary["eval_mean"], run.summary["status"]) == (1, None, "finished")
    assert weights(run.path, "best") == weights(run.path)


@pytest.mark.parametrize("as_object", [False, True])
def test_its_own_name_means_its_own_task(as_object):
    arguments = {"desc": ["SG"], "is_slippery": False, "max_episode_steps": 1}
    env = gymnasium.make("FrozenLake-v1", **arguments) if as_object else "FrozenLake-v1"
    agent = make_agent(env, **({} if as_object else {"env_args": arguments}))
    assert agent.evaluate("FrozenLake-v1", 3).lengths == [1, 1, 1]


def test_arguments_for_a_loaded_agent_go_over_the_runs(tmp_path):
    run = quick_run("toy_envs:Counter", tmp_path, 10, env_args={"length": 5, "rewards": [2.0]})
    agent = load_agent(run, env_args={"length": 2})
    assert agent.evaluate(agent.env, 1).returns == [4]


def test_weights_learnt_under_normalize_observation_refuse_the_bare_environment(tmp_path):
    agent = fit(make_agent(normalized_prices(), **QUICK), 50)
    agent.save(tmp_path / "weights")
    for call in (
        lambda: agent.evaluate(Prices(), 1),
        lambda: make_agent(Prices, **QUICK).restore(tmp_path / "weights"),
    ):
        with pytest.raises(InputError, match="NormalizeObservation"):
            call()


UNIT, WIDE = spaces.Box(0, 1, (2,)), spaces.Box(0, 9, (2,))


@pytest.mark.parametrize(
    ("then", "now"),
    [
        (spaces.Dict(a=UNIT, b=UNIT), spaces.Dict(c=UNIT, b=UNIT)),
        (spaces.Tuple([spaces.Discrete(2), UNIT]), spaces.Tuple([UNIT, spaces.Discrete(2)])),
        (spaces.Tuple([UNIT, WIDE]), spaces.Tuple([WIDE, UNIT])),
    ],
)
def test_parts_that_have_moved_are_refused(then, now, tmp_path):
    run = quick_run(Samples(then), tmp_path, 10)
    assert load_agent(run, env=Samples(then)).steps == 0
    with pytest.raises(InputError, match="observations have"):
        load_agent(run, env=Samples(now))
    with pytest.raises(InputError, match="spaces differ"):
        run.agent.evaluate(Samples(now))


def test_a_part_may_get_other_bounds(tmp_path):
    run = quick_run(Samples(spaces.Dict(a=UNIT, b=UNIT)), tmp_path, 10)
    assert load_agent(run, env=Samples(spaces.Dict(a=UNIT, b=WIDE))).steps == 0


@pytest.mark.parametrize("limit", [-1, None])
@pytest.mark.parametrize("settings", [{}, {"num_envs": 2}, {"algo": "pqn", "num_envs": 2}])
def test_no_limit_is_no_limit(limit, settings):
    arguments = {"env_args": {"max_episode_steps": limit}}
    assert not fit(make_agent("MountainCar-v0", **arguments, **settings), 500).history.lengths
    assert min(fit(make_agent("CartPole-v1", **arguments, **settings), 300).history.lengths) > 5
    assert set(fit(make_agent(Counter, **arguments, **settings), 30).history.lengths) == {3}


@pytest.mark.parametrize("name", ["ALE/Pong", "ale_py:PongNoFrameskip"])
def test_an_atari_id_is_resolved_first(name):
    pytest.importorskip("ale_py")
    agent = make_agent(name, memory_size=50)
    assert agent.env.observation_space.shape == (4, 84, 84) and agent.settings.preset == "atari"


@pytest.mark.parametrize("kind", [Masked, MaskByMethod])
def test_an_agent_that_has_seen_masks_refuses_to_go_without(kind, tmp_path):
    agent, obs = fit(small_agent(kind()), 5), np.zeros(1, np.float32)
    agent.save(tmp_path / "weights")
    (restored := small_agent(kind())).restore(tmp_path / "weights")
    for one in (agent, restored, make_agent(kind)):
        for call in (one.predict, one.sample):
            with pytest.raises(InputError, match="pass the mask too"):
                call(obs)
        with pytest.raises(InputError, match="next_mask"):
            one.observe(obs, 1, 0.0, obs, False, False)
        one.observe(obs, 1, 0.0, obs, True, False)
        assert one.predict(obs, [0, 0, 1]) == 2


def test_a_mask_under_flatten_observation_is_obeyed():
    agent = fit(make_agent(wrappers.FlattenObservation(MaskInObservation()), **QUICK), 300)
    assert agent.evaluate(agent.env, 2).lengths == [7, 7]  # it refuses an illegal action
    assert (stored(agent.memory).next_mask.sum(1) < 3).all()


@pytest.mark.parametrize("kind", [Masked, MaskByMethod, MaskInObservation])
def test_a_mask_under_a_wrapper_that_maps_actions_is_refused_unless_that_has_its_own(kind):
    class Reversed(gymnasium.ActionWrapper):
        def action(self, action):
            return 2 - action

    class WithMasks(Reversed):
        def action_masks(self):
            return Masked.info(self.env)["action_mask"][::-1]

    with pytest.raises(InputError, match="Reversed changes the actions"):
        fit(make_agent(Reversed(kind())), 1)
    assert fit(make_agent(WithMasks(kind())), 50).history.lengths


def test_what_is_no_mask_is_refused():
    class Additive(Counter):
        def info(self):
            return {"action_mask": np.array([0, -np.inf, 0])}

    with pytest.raises(InputError, match="1 or True for each legal action.*not -inf"):
        fit(make_agent(Additive), 1)
    with pytest.raises(InputError, match="an entry for each of the 3 actions"):
        make_agent(MaskInObservation(spaces.MultiBinary(4)))


@pytest.mark.parametrize("setting", ["normalize_obs", "recurrent"])
def test_init_from_names_the_setting_that_the_weights_do_not_fit(setting, tmp_path):
    run = quick_run("toy_envs:Prices", tmp_path / "first", 10)
    with pytest.raises(InputError, match=f"trained with {setting} (False|auto), not True"):
        quick_run(None, tmp_path / "second", 10, init_from=run.path, **{setting: True})


def test_a_hand_built_agent_has_the_defaults_of_make_agent():
    by_hand, made = DQNAgent(DQN(MLP(2, 2)), Prices()), make_agent(Prices, algo="dqn")
    for name in DQNAgent.saved_attributes:
        assert name == "seed" or getattr(by_hand, name) == getattr(made, name)
    assert vars(by_hand.exploration) == vars(made.exploration)
    assert by_hand.memory.nbytes == made.memory.nbytes
    assert (by_hand.alg.lr, by_hand.alg.sync_every) == (made.alg.lr, made.alg.sync_every)
    flat = DQNAgent(DQN(MLP(436, 2)), Camera())
    assert flat.memory.nbytes == make_agent(Camera).memory.nbytes

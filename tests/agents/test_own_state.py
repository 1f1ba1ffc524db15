"""A resume has all that a user keeps, on any part or in an environment, or says what it lacks."""

import copy
import dataclasses
import enum
import pickle
import random
import threading
from collections import Counter, defaultdict, deque, namedtuple

import gymnasium
import numpy as np
import paddle
import pytest
from paddle.optimizer import lr
from run_support import notices, quick_run, weights
from toy_envs import Prices

from parl_dqn import (
    DQN,
    MLP,
    DQNAgent,
    Exploration,
    InputError,
    Model,
    ReplayMemory,
    Sampler,
    make_agent,
    resume,
)
from parl_dqn.agents.user_state import user_state
from parl_dqn.settings.schema import ALGORITHMS


def fit(agent, steps):
    agent.fit(steps, progress=False)
    return agent


def assert_resumes_exactly(build, tmp_path, at=57):
    whole = fit(build(), at)
    whole.save_checkpoint(tmp_path / "half")
    expected = fit(whole, 60).get_weights()
    resumed = build()
    resumed.load_checkpoint(tmp_path / "half")
    np.testing.assert_equal(fit(resumed, 60).get_weights(), expected)
    whole.load_checkpoint(tmp_path / "half")  # and back in time
    np.testing.assert_equal(fit(whole, 60).get_weights(), expected)
    return resumed


class Mean:
    def __init__(self):
        self.total, self.recent = np.float32(0), deque(maxlen=3)


class Hoarder(DQN):
    """Averages its past targets, and keeps state of every other kind as well."""

    def __init__(self, model, **options):
        super().__init__(model, **options)
        self.past = deque([self.target_model], maxlen=3)
        self.named = {"teacher": copy.deepcopy(model), (1, 2): [0.0]}
        self.optimizers = [
            paddle.optimizer.Adam(0.1, parameters=self.named["teacher"].parameters())
        ]
        self.rngs = np.random.default_rng(0), np.random.RandomState(0), random.Random(0)
        self.mean, self.mode, self.snapshot = Mean(), "calm", None
        self.activation = paddle.tanh

    def td_target(self, batch):
        networks = [*self.past, self.named["teacher"], self.snapshot or self.model]
        q = sum(network(batch.next_obs) for network in networks) / len(networks)
        bonus = sum(rng.random() for rng in self.rngs) + self.named[1, 2][-1] + len(self.mode)
        bonus += float(self.mean.total) + sum(self.mean.recent)
        return batch.reward + batch.discount * q.max(1) + bonus / 100

    def after_update(self):
        super().after_update()
        self.named["teacher"](paddle.ones([1, 2])).sum().backward()
        self.optimizers[0].step()
        self.optimizers[0].clear_grad()
        self.named[1, 2].append(self.updates / 7)
        self.mean.total += np.float32(0.1)
        self.mean.recent.append(self.updates)
        if self.updates % 4 == 0:
            self.past.append(copy.deepcopy(self.model))
            self.snapshot, self.mode = copy.deepcopy(self.model), "wild" * self.updates


class Counting(Exploration):
    def __init__(self):
        self.tried = {}

    def choose(self, q, step, rng):
        key = int(q.argmax())
        self.tried[key] = self.tried.get(key, 0) + 1
        return (key + (self.tried[key] % 3 == 0)) % 2


class InTurn(Sampler):
    def reset(self, capacity):
        self.waiting = []

    def draw(self, count, ids, rng):
        self.waiting = self.waiting or list(ids)
        return np.full(count, self.waiting.pop()), np.ones(count)


class Cooling(Model):
    def __init__(self, obs_dim, act_dim):
        super().__init__()
        self.fc, self.heat = paddle.nn.Linear(obs_dim, act_dim), 1.0

    def forward(self, obs):
        self.heat *= 0.99 if self.training else 1
        return self.fc(obs) * self.heat


@pytest.mark.parametrize(
    "part",
    [{"algo": Hoarder}, {"exploration": Counting}, {"replay": InTurn}, {"model": Cooling}],
    ids=str,
)
@pytest.mark.filterwarnings("error:.*unbroken run", "error:.*cannot hold")
def test_whatever_a_part_keeps_is_saved(part, tmp_path):
    agent = assert_resumes_exactly(
        lambda: make_agent(Prices, warmup_steps=12, batch_size=4, **part), tmp_path
    )
    assert agent.alg.updates == 27


SCHEDULES = {
    "restarts": lambda: lr.CosineAnnealingWarmRestarts(0.01, 3, 2),
    "nested": lambda: lr.LinearWarmup(lr.CosineAnnealingWarmRestarts(0.01, 5), 4, 0.0, 0.01),
    "lambda": lambda: lr.LambdaDecay(0.01, lambda step: 0.9**step),
    "cyclic": lambda: lr.CyclicLR(0.001, 0.01, 5),
}


@pytest.mark.parametrize("schedule", SCHEDULES.values(), ids=SCHEDULES)
@pytest.mark.filterwarnings("error:.*unbroken run", "error:.*cannot hold")
def test_every_counter_of_a_schedule_is_saved(schedule, tmp_path):
    def build():
        paddle.seed(0)
        return DQNAgent(DQN(MLP(2, 2), lr=schedule()), Prices(), warmup_steps=12, seed=0)

    assert_resumes_exactly(build, tmp_path)


def test_a_schedule_that_needs_a_score_is_refused_at_once():
    with pytest.raises(InputError, match="ReduceOnPlateau.*set_lr"):
        DQN(MLP(2, 2), lr=lr.ReduceOnPlateau(0.1))


def test_what_cannot_be_saved_is_named_when_the_run_starts(tmp_path):
    class Wired(DQN):
        def __init__(self, model):
            super().__init__(model)
            self.tools = [threading.Lock()]

    class Opaque(Prices):
        state_dict, load_state_dict = (lambda self: {"x": object()}), print

    stop = {"callbacks": lambda _: True}
    assert "cannot hold alg.tools[0] (a lock)" in str(
        notices(quick_run(Prices, tmp_path / "a", algo=Wired, **stop))
    )
    assert "Opaque.state_dict()[0] (a object)" in str(
        notices(quick_run(Opaque, tmp_path / "b", **stop))
    )


class Phase(enum.Enum):
    EARLY, LATE = 0, 1


@dataclasses.dataclass
class Visit:
    best: float


Pair = namedtuple("Pair", "action phase")


class Bookkeeper(Exploration):
    def __init__(self):
        self.counts, self.phase = defaultdict(lambda: defaultdict(int)), Phase.EARLY
        self.visits, self.total = [], np.zeros(2)
        self.views = {"total": self.total}

    def choose(self, q, step, rng):
        counts = self.counts[np.sign(q).tobytes()]
        counts[step % 5] += 1
        self.phase = Phase.LATE if step == 9 else self.phase
        self.total += q
        self.visits.append((Visit(q.max()), Pair(step % 2, self.phase), Counter([step % 3])))
        visit, pair, seen = self.visits[len(self.visits) // 3]
        score = counts[step % 5] + visit.best + pair.action + pair.phase.value + seen[1]
        return int(score + self.phase.value + 99 * self.views["total"].sum()) % 2


class Anchored(DQN):
    def __init__(self, model):
        super().__init__(model)
        self.anchor, self.place = self.model, paddle.CPUPlace()

    def td_target(self, batch):
        return super().td_target(batch) + self.anchor(batch.obs).mean(1)

    def after_update(self):
        super().after_update()
        self.anchor = copy.deepcopy(self.model) if self.updates == 3 else self.anchor


class CoolingTensor(Cooling):
    def __init__(self, obs_dim, act_dim):
        super().__init__(obs_dim, act_dim)
        del self.heat
        self.heat = paddle.ones([1])

    def forward(self, obs):
        self.heat = self.heat * (0.99 if self.training else 1)
        return self.fc(obs) * self.heat


@pytest.mark.filterwarnings("error:.*unbroken run", "error:.*cannot hold")
@pytest.mark.parametrize(
    "part", [{"exploration": Bookkeeper}, {"algo": Anchored}, {"model": CoolingTensor}], ids=str
)
def test_what_is_made_in_training_comes_back_with_its_types_and_its_sharing(part, tmp_path):
    assert_resumes_exactly(
        lambda: make_agent(Prices, warmup_steps=12, batch_size=4, **part), tmp_path
    )


@pytest.mark.parametrize("algo", ALGORITHMS)
@pytest.mark.parametrize("replay", ["proportional", "rank"])
def test_built_in_parts_name_all_their_attributes(algo, replay):
    options = {} if algo == "pqn" else {"replay": replay, "warmup_steps": 12}
    env = Prices
    if algo in ("vdn", "qmix"):
        pytest.importorskip("pettingzoo")
        from toy_teams import Shifts as env
    loop = (agent := fit(make_agent(env, algo=algo, hidden=8, **options), 20)).training_loop
    assert user_state(agent, loop.configs) == {}


@pytest.mark.filterwarnings("error:.*cannot hold")
def test_a_users_name_may_be_one_that_our_code_uses_for_something_else(tmp_path):
    class Noting(ReplayMemory):
        state = None

    class Layer(paddle.nn.Linear):
        def __init__(self):
            super().__init__(2, 2, weight_attr=paddle.ParamAttr(learning_rate=0.5))

    agents = [DQNAgent(DQN(Layer()), Prices(), memory=Noting(9)) for _ in range(2)]
    agents[0].memory.state = [3, 4]
    agents[0].save_checkpoint(tmp_path / "file")
    agents[1].load_checkpoint(tmp_path / "file")
    assert agents[1].memory.state == [3, 4]


def test_settings_that_training_never_changed_stay_the_callers(tmp_path):
    class Configured(DQNAgent):
        def __init__(self, config):
            super().__init__(DQN(MLP(2, 2)), Prices())
            self.config, self.out = config, config["out"]

    fit(Configured({"out": "old"}), 5).save_checkpoint(tmp_path / "old")
    agent = Configured(config := {"out": "new", "more": 1})
    agent.load_checkpoint(tmp_path / "old")
    assert (agent.out, config) == ("new", {"out": "new", "more": 1})


def test_a_refused_checkpoint_leaves_no_network_behind(tmp_path):
    fit(make_agent(Prices, algo=Hoarder, warmup_steps=12), 57).save_checkpoint(tmp_path / "half")
    agent = make_agent(Prices, algo=Hoarder, memory_size=77)
    before = agent.get_weights()
    with pytest.raises(InputError, match="max_size"):
        agent.load_checkpoint(tmp_path / "half")
    np.testing.assert_equal(agent.get_weights(), before)
    assert (agent.alg.snapshot, len(agent.alg.past), agent.alg.updates) == (None, 1, 0)


@pytest.mark.parametrize("eval_every", [5000, 220], ids=["own generator", "just evaluated on"])
def test_an_environments_own_generator_comes_back(eval_every, tmp_path):
    class Noisy(Prices):
        def __init__(self):
            super().__init__()
            self.rng = np.random.default_rng(0)

        def draw(self):
            return super().draw() + self.rng.random()

    whole = quick_run(Noisy(), tmp_path / "whole", eval_every=eval_every)
    parts = quick_run(
        Noisy(),
        tmp_path / "parts",
        eval_every=eval_every,
        callbacks=lambda agent: agent.steps == 223,
    )
    assert not notices(resume(parts, env=Noisy()))
    np.testing.assert_equal(weights(parts.path), weights(whole.path))


class Curriculum(gymnasium.Wrapper):
    """It pays more after 25 episodes."""

    def __init__(self, env):
        super().__init__(env)
        self.episodes = 0

    def step(self, action):
        obs, reward, done, *rest = self.env.step(action)
        self.episodes += done
        return obs, reward * (1 + self.episodes // 25), done, *rest


class Offering(Curriculum):
    def state_dict(self):
        return {(0, 1): {3: self.episodes}}

    def load_state_dict(self, state):
        self.episodes = state[0, 1][3]


@pytest.mark.parametrize("num_envs", [1, 2])
@pytest.mark.parametrize("stop", [220, 225], ids=["at an episode's end", "within one"])
@pytest.mark.parametrize("wrappers", [[], [Curriculum], [Offering]], ids=str)
def test_state_across_episodes_is_resumed_if_offered_and_else_named(
    wrappers, stop, num_envs, tmp_path
):
    settings = {"wrappers": wrappers, "num_envs": num_envs, "steps": 600}
    whole = quick_run(Prices, tmp_path / "whole", **settings)
    quick_run(Prices, tmp_path / "split", callbacks=lambda agent: agent.steps == stop, **settings)
    split = resume(tmp_path / "split", wrappers=wrappers)
    if wrappers == [Curriculum]:
        (notice,) = notices(split)
        assert notice.startswith("Curriculum.episodes came back") and "state_dict" in notice
    else:
        assert notices(split) == []
    assert (weights(split.path) == weights(whole.path)) == (wrappers != [Curriculum])


@pytest.mark.parametrize("backend", ["auto", "paddle"])
def test_a_pickled_agent_goes_on_as_the_original_does(backend):
    agent = fit(make_agent("CartPole-v1", algo="rainbow", warmup_steps=40, backend=backend), 77)
    try:
        twin = pickle.loads(pickle.dumps(agent))
    except InputError as error:
        assert "save_checkpoint" in str(error) and not paddle.__version__.startswith("3.3")
        twin = copy.deepcopy(agent)
    np.testing.assert_equal(fit(twin, 40).get_weights(), fit(agent, 40).get_weights())

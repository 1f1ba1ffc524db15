"""A resume has all that a user keeps, on any part or in an environment, or says what it lacks."""

import copy
import pickle
import random
import threading
from collections import deque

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
    Sampler,
    make_agent,
    resume,
)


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
    with pytest.raises(InputError, match="state_dict cannot be saved, as it holds a object"):
        quick_run(Opaque, tmp_path / "b")
    assert not (tmp_path / "b").exists()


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
        return {"episodes": self.episodes}

    def load_state_dict(self, state):
        self.episodes = state["episodes"]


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

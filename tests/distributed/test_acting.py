"""An actor's work, in this process: it needs no Ray."""

import pickle
from types import SimpleNamespace

import gymnasium
import numpy as np
import paddle
import pytest
import toy_envs
from memory_support import sample_ids, stored_ids

from parl_dqn import DQN, Algorithm, make_agent
from parl_dqn.agents.algorithm_state import acting_state
from parl_dqn.distributed.acting import Explorer, link_storage
from parl_dqn.settings.presets import resolve


@pytest.fixture(autouse=True)
def toys(monkeypatch):
    for name in ("Counter", "Masked", "Film"):
        spec = gymnasium.envs.registration.EnvSpec(name, getattr(toy_envs, name))
        spec.disable_env_checker = True
        monkeypatch.setitem(gymnasium.registry, name, spec)


def actor(env, index=0, **given):
    settings = resolve({"env": env, "actors": 2, "hidden": 8, **given})
    explorer = Explorer(settings, index, seed=0)
    explorer.far_end = link_storage(settings, explorer.agent.training_loop.task)
    explorer.alg, explorer.exploration = explorer.agent.alg, explorer.agent.exploration
    return explorer


def arrived(explorer, shipment):
    obs, next_obs = explorer.far_end.receive(shipment.observations)
    return SimpleNamespace(**shipment.rows, obs=obs, next_obs=next_obs)


def test_epsilons_are_the_papers():
    ends = [actor("Counter", index, actors=8).exploration.end for index in range(8)]
    assert ends == pytest.approx([0.4**power for power in range(1, 9)])


@pytest.mark.parametrize(
    ("given", "end"),
    [({"actors": 1}, 0.15), ({"epsilon_end": 0.3}, 0.3), ({"noisy": True}, 0)],
)
def test_the_largest_epsilon_is_the_settings(given, end):
    assert actor("CartPole-v1", **given).exploration.end == end


def test_steps_travel_raw_with_what_links_them():
    env_args = {"length": 3, "rewards": (1.0, 2.0, 4.0), "end": "truncated"}
    agent = actor("Counter", env_args=env_args, n_step=2, gamma=0.5, actor_batch=2)
    shipments = [arrived(agent, agent.collect(0)) for _ in range(3)]
    rows = [
        (obs.item(), next_obs.item(), *rest)
        for s in shipments
        for obs, next_obs, *rest in zip(s.obs, s.next_obs, s.reward, s.length, s.terminal)
    ]
    assert rows == [(0, 1, 1, 1, False), (1, 2, 2, 2, False), (2, 3, 4, 3, False)] * 2
    episodes = [{i: (s.score[i], s.length[i]) for i in s.ended.nonzero()[0]} for s in shipments]
    assert episodes == [{}, {0: (7, 3)}, {1: (7, 3)}]


def test_the_warm_up_goes_by_the_learners_steps():
    agent = actor("Counter", warmup_steps=500, n_step=1, actor_batch=10)
    assert [agent.collect(steps).totals.decisions for steps in (0, 0, 495, 900)] == [0, 0, 5, 10]


class Halved(DQN):
    def td_loss(self, out, batch, target):
        loss, priority = super().td_loss(out, batch, target)
        return loss, priority / 2


@pytest.mark.parametrize("backend", ["fused", "paddle"])
@pytest.mark.parametrize("algo", ["double", "c51", "qrdqn", "munchausen", Halved])
def test_first_priorities_are_those_of_an_update_with_the_published_weights(algo, backend):
    given = {"algo": algo, "backend": backend, "v_min": 0, "v_max": 5, "env_args": {"length": 7}}
    given["n_step"] = 3
    learner, agent = make_agent("Masked", hidden=8, seed=1, **given).alg, actor("Masked", **given)
    agent.adopt(acting_state(learner))
    sent = arrived(agent, agent.collect(5000))
    memory = agent.agent.memory
    windows = sample_ids(memory, np.array(stored_ids(memory)), n_step=3)
    weights = learner.get_weights()
    learner.learn(*windows[:5], steps=windows.steps, next_mask=windows.next_mask)
    assert windows.steps.max() == 3 and np.array_equal(windows.obs, sent.obs)
    assert sent.priority == pytest.approx(learner.last_priority, rel=1e-4, abs=1e-6)
    assert all(np.array_equal(weights[name], now) for name, now in agent.alg.get_weights().items())


class Bare(Algorithm):
    """Every state is worth 0, 1 and 2 for its three actions, times `scale`."""

    def __init__(self, model, gamma):
        self.model, self.gamma, self.scale = model, gamma, 1.0

    def predict(self, obs):
        return self.scale * paddle.arange(3.0).tile([len(obs), 1])

    def learn(self, obs, action, reward, next_obs, terminal, weight, steps, next_mask):
        raise AssertionError("an actor must not learn")


def test_any_other_algorithm_gets_the_plain_td_error_and_the_learners_numbers():
    agent = actor("Masked", algo=Bare, gamma=0.5, n_step=1, actor_batch=3, warmup_steps=0)
    learner = Bare(agent.alg.model, 0.5)
    learner.scale = 10.0
    agent.adopt(acting_state(learner))
    sent = arrived(agent, agent.collect(0))
    targets = np.array([1 + 0.5 * 20, 1 + 0.5 * 10, 1])  # the second state forbids action 2
    assert sent.priority == pytest.approx(abs(targets - 10 * sent.action))


def test_uniform_replay_asks_for_no_priorities():
    assert "priority" not in actor("Counter", replay="uniform").collect(0).rows


@pytest.mark.parametrize("num_envs", [1, 3])
def test_each_frame_travels_once(num_envs):
    class Noise(toy_envs.Film):
        def observe(self):
            made.append(self.np_random.integers(256, size=(48, 48), dtype=np.uint8))
            return made[-1]

    made, gymnasium.registry["Film"].entry_point = [], Noise
    given = {"history": 4, "n_step": 5, "num_envs": num_envs, "env_args": {"length": 50}}
    agent = actor("Film", actor_batch=20, **given)
    shipments = [agent.collect(0) for _ in range(10)]

    sent = [frame.tobytes() for s in shipments for frame in s.observations[1]]
    assert len(sent) == len(set(sent)) and set(sent) <= {frame.tobytes() for frame in made}
    assert sum(len(pickle.dumps(s)) for s in shipments) < 1.2 * 200 * 48 * 48
    if num_envs == 1:
        second, made = [arrived(agent, s) for s in shipments][1], made[1:]  # less the first look
        assert np.array_equal(second.obs[0], made[17:21])
        assert np.array_equal(second.next_obs[0], made[18:22])


def test_a_dataset_takes_the_place_of_the_actors_warm_up():
    assert actor("Counter", dataset="steps.npz", actor_batch=10).collect(0).totals.decisions > 0

"""An agent, fed in turn by actors' explorers in this process."""

from contextlib import nullcontext
from itertools import cycle

import gymnasium
import numpy as np
import pytest
import toy_envs
from harder_envs import Knobs
from run_support import QUICK

from parl_dqn import make_agent
from parl_dqn.distributed.acting import Explorer

pytest.importorskip("ray")


class Noise(toy_envs.Film):
    def observe(self):
        return self.np_random.integers(256, size=(48, 48), dtype=np.uint8)


class Nearby:
    """In place of the fleet."""

    def start(self, settings, new_link, steps):
        self.published_at, self.shipments = [], []
        self.actors = [Explorer(settings, i, i) for i in range(settings.actors)]
        self.turns = cycle([(actor, new_link()) for actor in self.actors])
        return self

    def publish(self, publication):
        self.published_at.append(publication["attributes"]["updates"])
        for actor in self.actors:
            actor.adopt(publication)

    def receive(self, steps):
        actor, link = next(self.turns)
        self.shipments.append(shipment := actor.collect(steps))
        obs, next_obs = link.receive(shipment.observations)
        return shipment._replace(rows=shipment.rows | {"obs": obs, "next_obs": next_obs})

    def close(self):
        pass


@pytest.fixture
def fed(monkeypatch):
    for kind in (Noise, toy_envs.Masked):
        spec = gymnasium.envs.registration.EnvSpec(kind.__name__, kind, disable_env_checker=True)
        monkeypatch.setitem(gymnasium.registry, spec.id, spec)

    fleet = Nearby()
    monkeypatch.setattr("parl_dqn.distributed.actor_source.Fleet", fleet.start)
    monkeypatch.setattr("parl_dqn.distributed.actor_source.connected", lambda *_: nullcontext())

    def build(env, **settings):
        small = {"hidden": 8, "batch_size": 4, "memory_size": 1000}
        return make_agent(env, **(small | settings)), fleet

    return build


def test_the_memory_keeps_a_frame_once_though_actors_take_turns(fed):
    learner, _ = fed("Noise", actors=5, actor_batch=10, history=4, env_args={"length": 10**6})
    learner.fit(300, progress=False)
    assert learner.memory.state_dict()["storage"]["written"] == 300 + 5


def test_rows_keep_their_masks_and_first_priorities(fed):
    learner, fleet = fed("Masked", actors=2, actor_batch=7, replay_args={"max_error": None})
    learner.fit(20, progress=False)
    sent = np.concatenate([shipment.rows["priority"] for shipment in fleet.shipments])[:20]
    assert learner.memory.sampler.tree.priorities[:20] == pytest.approx((sent + 0.01) ** 0.6)
    batch = learner.memory.sample(30)
    assert batch.terminal.any() and (batch.next_mask.any(1) != batch.terminal).all()
    assert learner.history.steps == [3, 6, 10, 13, 16, 19]


@pytest.mark.parametrize(
    "settings", [{"normalize_obs": True}, {"wrappers": "NormalizeObservation"}]
)
def test_actors_and_the_learner_share_every_scale(fed, settings):
    dear = {"level": 3000.0, "spread": 10.0, "pay": 1000.0}
    quick = {"warmup_steps": 200, "lr": 3e-3, "gamma": 0.5, "n_step": 1, "learn_every": 1}
    quick["epsilon_decay_steps"] = 500
    learner, fleet = fed(toy_envs.Prices, env_args=dear, actors=2, **quick, **settings)
    learner.fit(3000, progress=False)
    last = fleet.shipments[-1].rows  # of the actor that hardly explores
    assert last["priority"].max() < 5 and fleet.shipments[0].rows["priority"].max() > 500
    assert np.mean(learner.history.returns[-30:]) > 8000
    assert learner.evaluate(learner.env, 10).mean > 9000


def test_the_images_of_a_dict_and_logged_infos_arrive(fed):
    with pytest.warns(UserWarning, match="log_info"):
        learner, fleet = fed(toy_envs.Camera, actors=1, actor_batch=10, n_step=1, log_info="right")
    learner.fit(30, progress=False)
    batch = learner.memory.sample(20)
    bright_right = batch.obs[:, 12 * 3 - 1] >= 200
    assert (batch.reward == (batch.action == bright_right ^ (batch.obs[:, -1] < 0))).all()
    logged = [shipment.totals.own["info:right"] for shipment in fleet.shipments]
    assert logged == [[score, 1] for score in learner.history.returns]


def test_actors_set_several_branches_within_their_masks(fed):
    learner, _ = fed(Knobs, env_args={"masks": "tuple"}, actors=2, **QUICK)
    learner.fit(2000, progress=False)
    assert learner.evaluate(learner.env, 10).mean > 3.8


def test_actors_play_both_sides_of_a_game(fed):
    nim = pytest.importorskip("toy_games").Nim
    learner, _ = fed(nim, actors=2, preset="game", **{**QUICK, "gamma": 0.9})
    learner.fit(3000, progress=False)
    positions = np.float32([[1, 1, *np.eye(8)[stones]] for stones in (4, 5, 6)])
    best = learner.alg.predict(positions).numpy().max(axis=1)
    assert best == pytest.approx([0.81, 0.81, -0.729], abs=0.1)


def test_weights_are_published_by_the_count_of_updates(fed):
    cadence = {"warmup_steps": 20, "learn_every": 5, "publish_every": 4}
    learner, fleet = fed("CartPole-v1", actors=2, actor_batch=10, **cadence)
    learner.fit(80, progress=False)
    assert fleet.published_at == [0, 5, 9]  # it looks between shipments: after 1, 3, 5, ... updates

"""An agent, fed in turn by actors' explorers in this process."""

from contextlib import nullcontext
from itertools import cycle

import gymnasium
import numpy as np
import pytest
import toy_envs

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
        self.turns = cycle([(Explorer(settings, i, i), new_link()) for i in range(settings.actors)])
        return self

    def publish(self, publication):
        self.published_at.append(publication["attributes"]["updates"])

    def receive(self, steps):
        actor, link = next(self.turns)
        self.shipments.append(shipment := actor.collect(steps))
        obs, next_obs = link.receive(shipment.observations)
        return shipment._replace(rows=shipment.rows._replace(obs=obs, next_obs=next_obs))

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
        return make_agent(env, hidden=8, batch_size=4, memory_size=1000, **settings), fleet

    return build


def test_the_memory_keeps_a_frame_once_though_actors_take_turns(fed):
    learner, _ = fed("Noise", actors=5, actor_batch=10, history=4, env_args={"length": 10**6})
    learner.fit(300, progress=False)
    assert learner.memory.state_dict()["storage"]["written"] == 300 + 5 * learner.n_step


def test_rows_keep_their_masks_and_first_priorities(fed):
    learner, fleet = fed("Masked", actors=2, actor_batch=7, replay_args={"max_error": None})
    learner.fit(20, progress=False)
    sent = np.concatenate([shipment.rows.priority for shipment in fleet.shipments])[:20]
    assert learner.memory.sampler.tree.priorities[:20] == pytest.approx((sent + 0.01) ** 0.6)
    batch = learner.memory.sample(30)
    assert batch.terminal.all() and not batch.next_mask.any()
    assert learner.history.steps == [3, 6, 10, 13, 16, 19]


def test_weights_are_published_by_the_count_of_updates(fed):
    cadence = {"warmup_steps": 20, "learn_every": 5, "publish_every": 4}
    learner, fleet = fed("CartPole-v1", actors=2, actor_batch=10, **cadence)
    learner.fit(80, progress=False)
    assert fleet.published_at == [0, 5, 9]  # it looks between shipments: after 1, 3, 5, ... updates

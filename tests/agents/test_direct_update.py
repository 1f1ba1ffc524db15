"""An update in one compiled call gives the numbers of one that goes through a batch."""

import numpy as np
import pytest
from agents.support import fit, outcome, small_agent

from parl_dqn import DQN, MLP, DQNAgent, InputError, Proportional, ReplayMemory, Uniform
from parl_dqn.agents import learner
from parl_dqn.agents.direct_update import DirectUpdate


def halved(agent):
    agent.alg.td_target = lambda batch: batch.reward / 2


def with_a_gradient(agent):
    sum(weight.sum() for weight in agent.alg.model.parameters()).backward()


def by_hand(agent):
    agent.alg.learn(*agent.memory.sample_batch(5))


CHANGES = {
    "batch_size": lambda agent: setattr(agent, "batch_size", 5),
    "n_step": lambda agent: setattr(agent, "n_step", 2),
    "gamma": lambda agent: setattr(agent.alg, "gamma", 0.5),
    "lr": lambda agent: setattr(agent.alg, "lr", 0.02),
    "clipping": lambda agent: setattr(agent.alg, "max_grad_norm", 0.01),
    "sampler": lambda agent: setattr(agent.memory, "sampler", Proportional()),
    "memory": lambda agent: setattr(agent, "memory", ReplayMemory(30)),
    "cleared": lambda agent: agent.memory.clear(),
    "a hook": halved,
    "a gradient": with_a_gradient,
    "learn": by_hand,
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_it_follows_a_change_in_mid_run(change, monkeypatch):
    def run():
        change(agent := fit(small_agent(n_step=3, reward_scale=0.3), 60))
        return *outcome(fit(agent, 140)), agent.alg.last_priority

    losses, call = [], DirectUpdate.__call__
    monkeypatch.setattr(
        DirectUpdate, "__call__", lambda *args: losses.append(call(*args)) or losses[-1]
    )
    direct = run()
    assert sum(loss is not None for loss in losses) > 30
    monkeypatch.setattr(learner, "prepare_direct_update", lambda *args: None)
    np.testing.assert_equal(direct, run())


def test_ids_that_are_not_stored_are_refused():
    class Straying(Uniform):
        offset = 0

        def draw(self, count, ids, rng):
            drawn, weights = super().draw(count, ids, rng)
            return drawn + self.offset, weights

    agent = fit(small_agent(sampler=Straying), 60)
    agent.memory.sampler.offset = -(10**12)
    with pytest.raises(InputError, match="must return ids from 0 to 59"):
        agent.learn()


def test_a_batch_that_a_hook_keeps_is_not_overwritten():
    kept = []

    class Keeping(DQN):
        def td_target(self, batch):
            kept.append(batch)
            return batch.reward

    fit(DQNAgent(Keeping(MLP(4, 2)), "CartPole-v1", warmup_steps=100, learn_every=1), 110)
    assert len({batch.next_obs.numpy().tobytes() for batch in kept}) == len(kept) == 11

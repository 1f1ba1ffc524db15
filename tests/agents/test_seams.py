"""One declaration adds a column, and our quick ways give what a user's parts would."""

import numpy as np
import pytest
from agents.support import fit, outcome, rows, small_agent
from gymnasium.vector import SyncVectorEnv, VectorWrapper
from toy_envs import Counter, Masked

from parl_dqn import DQN, MLP, DQNAgent, EpsilonGreedy, InputError, Proportional, ReplayMemory
from parl_dqn.memory.record import COLUMNS, Column


class Costly(Counter):
    def info(self):
        return {"cost": 10.0 * self.time}


@pytest.mark.parametrize("backend", ["fused", "paddle"])
@pytest.mark.parametrize("env", [Costly, lambda: VectorWrapper(SyncVectorEnv([Costly] * 2))])
def test_a_declared_column_goes_from_info_to_a_hook_and_into_a_checkpoint(
    env, backend, monkeypatch, tmp_path
):
    monkeypatch.setitem(COLUMNS, "cost", Column(np.float32, from_last=True, info="cost"))

    class Checking(DQN):
        def td_loss(self, out, batch, target):
            error = batch.cost - 10 * batch.next_obs[:, 0]
            return 0 * out[:, 0] + error**2, batch.cost

    agent, again = (
        DQNAgent(Checking(MLP(1, 3), backend=backend), env(), n_step=2) for _ in range(2)
    )
    fit(agent, 12).save_checkpoint(tmp_path / "saved")
    again.load_checkpoint(tmp_path / "saved")
    assert again.learn() == 0 and set(again.alg.last_priority) == {20, 30}
    assert backend == "paddle" or again.alg.update_backend.describe() == "fused"


class Rule(EpsilonGreedy):
    def choose(self, q, step, rng):
        return super().choose(q, step, rng)


class Memory(ReplayMemory):
    def append(self, *args, **kwargs):
        super().append(*args, **kwargs)

    def sample(self, batch_size):
        return super().sample(batch_size)


@pytest.mark.parametrize("env", ["CartPole-v1", Masked])
def test_overrides_that_change_nothing_give_the_same_run(env):
    def run(rule, memory, **options):
        parts = {
            "exploration": rule(decay_steps=100),
            "memory": memory(150, sampler=Proportional()),
        }
        agent = small_agent(env if isinstance(env, str) else env(), n_step=3, **parts)
        return outcome(fit(agent, 300, **options))

    np.testing.assert_equal(
        run(Rule, Memory, callbacks=lambda agent: None), run(EpsilonGreedy, ReplayMemory)
    )


def test_what_an_override_of_append_adds_joins_no_return():
    class Mirroring(ReplayMemory):
        def append(self, obs, act, reward, next_obs, terminal, **more):
            super().append(obs, act, 2 * reward, next_obs, terminal, **more)
            super().append(-obs, act, 100, -next_obs, terminal, **more)

    agent = small_agent(Counter(start=1), memory=Mirroring(9), n_step=3, alg={"gamma": 0.5})
    assert rows(fit(agent, 2).memory) == [
        *(
            (1, 3, 3, False, 2),
            (-1, 100, -2, False, 1),
            (2, 2, 3, False, 1),
            (-2, 100, -3, False, 1),
        )
    ]


def test_two_agents_that_share_a_memory_never_join_their_episodes():
    memory = ReplayMemory(9)
    agents = [
        small_agent(Counter(start=s), memory=memory, n_step=3, alg={"gamma": 1}) for s in (0, 50)
    ]
    for agent in agents * 2:
        fit(agent, 1)
    assert [row[:3] for row in rows(memory)] == [(0, 2, 2), (50, 2, 52), (1, 1, 2), (51, 1, 52)]


def test_gamma_and_n_step_apply_to_what_is_stored_already():
    agent = fit(small_agent(Counter(9), n_step=1), 9)
    agent.n_step, agent.alg.gamma = 3, 0.5
    assert rows(fit(agent, 0).memory)[0] == (0, 1.75, 3, False, 3)
    assert set(agent.memory.sample_batch(50)[2]) == {1}  # PARL's arrays have no `steps`


@pytest.mark.parametrize("n_step", [0, -1, 1.5, "3"])
def test_a_wrong_n_step_in_mid_run_is_refused(n_step):
    agent = fit(small_agent(), 40)
    agent.n_step = n_step
    with pytest.raises(InputError, match="n_step must be a whole number"):
        fit(agent, 8)


def test_a_checkpoint_links_no_episode_into_a_memory_that_was_just_put_in(tmp_path):
    agent, again = (small_agent(Counter(9), n_step=3, alg={"gamma": 1}) for _ in range(2))
    fit(agent, 1).memory = ReplayMemory(150)
    agent.memory.append([50.0], 0, 7, [51.0], False)
    agent.save_checkpoint(tmp_path / "saved")
    again.load_checkpoint(tmp_path / "saved")
    assert rows(fit(again, 1).memory) == [(50, 7, 51, False, 1), (1, 1, 2, False, 1)]


def test_no_step_goes_into_a_memory_that_was_loaded_with_wider_actions():
    agent = small_agent()
    state = agent.memory.state_dict()
    state["columns"]["action"] = np.zeros((0, 300), np.int32)
    agent.memory.load_state_dict(state)
    with pytest.raises(InputError, match="actions of another form"):
        fit(agent, 1)

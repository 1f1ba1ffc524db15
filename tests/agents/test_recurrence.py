"""Models with a state, and sequence replay."""

import gymnasium
import numpy as np
import paddle
import pytest
from harder_envs import Cue, Knobs
from memory_support import extra_column, sample_ids
from paddle import nn
from run_support import QUICK, assert_resumes_exactly, quick_run
from toy_envs import Cell, Counter

from parl_dqn import (
    DQN,
    MLP,
    PQN,
    DoubleDQN,
    DQNAgent,
    Dueling,
    InputError,
    Model,
    Proportional,
    Recurrent,
    ReplayMemory,
    export_policy,
    make_agent,
)
from parl_dqn.agents import sequences
from parl_dqn.agents.feedback import feedback_for

SMALL = {**QUICK, "recurrent": True, "state_size": 8, "sequence_length": 4, "burn_in": 2}
SMALL |= {"batch_size": 8}


class LSTM(Model):
    state_size = 16

    def __init__(self, obs_dim, act_dim):
        super().__init__()
        self.cell, self.head = nn.LSTMCell(obs_dim, 8), nn.Linear(8, act_dim)

    def forward(self, obs, state):
        out, (h, c) = self.cell(obs, (state[:, :8], state[:, 8:]))
        return self.head(out), paddle.concat([h, c], axis=1)


class Summing(Model):
    """Its state is the sum of the episode's observations."""

    state_size = 1

    def __init__(self):
        super().__init__()
        self.head = nn.Linear(1, 3)

    def forward(self, obs, state):
        return self.head(state + obs), state + obs


def run_through(model, frames, state, told=0):
    """One step at a time: the output for each frame, and the last state."""
    outs, state = [], paddle.to_tensor(state[None])
    for time, frame in enumerate(frames):
        state = state + paddle.to_tensor(told[time - 1]) if time and np.ndim(told) else state
        out, state = model(paddle.to_tensor(frame[None]), state)
        outs.append(out.numpy()[0])
    return outs, state.numpy()[0]


@pytest.mark.parametrize("backend", ["fused", "paddle"])
@pytest.mark.parametrize("end", ["terminated", "truncated"])
@pytest.mark.parametrize("build", [LSTM, lambda *sizes: Recurrent(Dueling(MLP(*sizes)), 5)])
def test_the_loss_is_that_of_each_sequence_worked_out_step_by_step(
    monkeypatch, build, end, backend
):
    paddle.seed(0)
    alg = DoubleDQN(build(1, 3), gamma=0.9, backend=backend)
    alg.target_model.set_weights(build(1, 3).get_weights())
    memory = ReplayMemory(100, sampler=Proportional())
    options = {"n_step": 2, "sequence_length": 3, "burn_in": 2, "batch_size": 24, "seed": 0}
    env = Counter(7, end=end, rewards=(1.0, -2.0, 0.5))
    agent = DQNAgent(alg, env, memory=memory, **options)
    agent.fit(19, progress=False)  # the third episode is not over
    memory.update_priorities(np.arange(19), np.linspace(0.1, 1, 19))
    stored, states = sample_ids(memory, np.arange(19)), extra_column(memory, "state")
    expected, real = [], sequences.sequence_window

    drawn, draw = [], memory.draw_ids

    def working_out(ring, ids, offsets, *more):
        for id, offset, weight in zip(ids, offsets, drawn[1]):
            first = id - id % 7
            start, stop = max(first, id - offset), min(first + 7, 19)
            begin, errors = max(first, start - 2), []
            frames = [*stored.obs[begin:stop], stored.next_obs[stop - 1]]
            told = feedback_for(alg, stored.action[begin:stop], stored.reward[begin:stop])
            assert np.any(told) == (build is not LSTM)
            online = run_through(alg.model, frames, states[begin], told)[0]
            target = run_through(alg.target_model, frames, states[begin], told)[0]
            for step in range(start, min(start + 3, stop)):
                after = min(step + 2, stop)
                goal = sum(0.9**k * r for k, r in enumerate(stored.reward[step:after]))
                if not stored.terminal[after - 1]:
                    best = online[after - begin].argmax()
                    goal += 0.9 ** (after - step) * target[after - begin][best]
                errors.append(abs(online[step - begin][stored.action[step]] - goal))
            priority = 0.9 * max(errors) + 0.1 * np.mean(errors)
            expected.append((weight * np.mean(np.square(errors)), priority))
        return real(ring, ids, offsets, *more)

    reported = []
    monkeypatch.setattr(sequences, "_UNTOLD", 0)
    monkeypatch.setattr(sequences, "sequence_window", working_out)
    monkeypatch.setattr(memory, "draw_ids", lambda size: drawn.extend(draw(size)) or drawn)
    monkeypatch.setattr(memory, "update_priorities", lambda ids, errors: reported.extend(errors))
    loss = agent.learn()
    losses, priorities = zip(*expected)
    assert loss == pytest.approx(np.mean(losses), rel=1e-4)
    assert reported == pytest.approx(priorities, rel=1e-4)


def vector_of(mode):
    makers = [lambda length=length: Counter(length, start=1) for length in (2, 3, 5)]
    env = gymnasium.vector.SyncVectorEnv(makers, autoreset_mode=mode or "NextStep")
    return gymnasium.vector.VectorWrapper(env) if mode else env


class Hasty(DQNAgent):
    def sample(self, obs):
        return 0 if obs[0] == 2 else super().sample(obs)


@pytest.mark.parametrize("kind", [DQNAgent, Hasty])
@pytest.mark.parametrize("mode", [None, "NextStep", "SameStep", "Disabled"])
def test_each_environment_has_its_own_state_which_is_reset_at_its_episodes_end(mode, kind):
    agent = kind(DQN(Summing(), lr=1e-9), vector_of(mode), warmup_steps=20, batch_size=2)
    agent.fit(50, progress=False)
    obs = sample_ids(agent.memory, np.arange(50)).obs
    assert obs.max() == 5
    np.testing.assert_array_equal(extra_column(agent.memory, "state")[:50], obs * (obs - 1) / 2)


def test_a_loop_of_ones_own_stores_the_same_states_and_resets_at_an_end():
    agent = DQNAgent(DQN(Summing()), Counter())
    for _ in range(2):
        for obs in (1, 2, 3):
            agent.observe([obs], agent.sample([obs]), 0, [obs + 1], obs == 3, False)
        assert agent.training_loop.state.item() == 0
    assert extra_column(agent.memory, "state")[:6, 0].tolist() == [0, 1, 3, 0, 1, 3]


@pytest.mark.parametrize(
    "settings",
    [{"noisy": True, "algo": "qrdqn", "dueling": True}, {"model": LSTM, "normalize_obs": True}],
    ids=["built in", "own"],
)
def test_it_remembers_on_the_fused_backend(settings, monkeypatch):
    agent = make_agent(Cue, **{**SMALL, "gamma": 0.9, "sequence_length": 5, "lr": 1e-2, **settings})
    agent.fit(300, progress=False)
    with monkeypatch.context() as patch:  # neither acting nor learning may fall back on Paddle
        patch.setattr(agent.alg.update_backend, "_in_state", None)
        patch.setattr(agent.alg.update_backend, "_step_in_paddle", None)
        agent.fit(2200, progress=False)
    assert agent.evaluate(Cue(), 30).mean == 1

    for bit in (0, 1):
        agent.reset_state()
        agent.predict(np.eye(3)[bit])
        agent.evaluate(Cue(), 1)  # which leaves the carried state alone
        agent.predict(np.zeros(3))
        assert agent.predict([0, 0, 1]) == bit


@pytest.mark.parametrize(
    ("env", "settings"),
    [(Cell, {"convs": ((2, 3, 2),)}), (Knobs, {"algo": "iqn"}), (Cue, {"algo": "munchausen"})],
)
def test_the_fused_backend_learns_what_paddle_does(env, settings):
    found = []
    for backend in ("fused", "paddle"):
        agent = make_agent(env, **{**SMALL, **settings, "backend": backend, "lr": 1e-4})
        agent.fit(199, progress=False)
        found.append([agent.learn() for _ in range(4)])
    assert found[0] == pytest.approx(found[1], rel=1e-3)


@pytest.mark.parametrize(
    ("env", "settings"),
    [("harder_envs:Cue", {"algo": "per", "n_step": 2}), ("CartPole-v1", {"num_envs": 3})],
)
def test_it_resumes_exactly(tmp_path, env, settings):
    sizes = {"state_size": 4, "sequence_length": 3, "burn_in": 1}
    assert_resumes_exactly(env, tmp_path, recurrent=True, **sizes, **settings)


@pytest.mark.parametrize("model", ["auto", LSTM])
def test_an_export_takes_and_returns_the_state(tmp_path, model):
    agent = quick_run(Cue, tmp_path / "run", 220, **SMALL, model=model).agent
    assert export_policy(agent, tmp_path / "policy", "paddle")
    session = pytest.importorskip("onnxruntime").InferenceSession(
        export_policy(agent, tmp_path / "policy.onnx")[0]
    )
    frames = np.eye(3, dtype=np.float32)
    state = np.zeros((1, agent.alg.model.state_size), np.float32)
    for frame, expected in zip(frames, run_through(agent.alg.model, frames, state[0])[0]):
        q, state = session.run(["q", "next_state"], {"obs": frame[None], "state": state})
        np.testing.assert_allclose(q[0], expected, atol=1e-5)


def test_a_model_that_calls_its_observations_the_state_is_not_recurrent():
    class Plain(Model):
        state_size = 1

        def __init__(self):
            super().__init__()
            self.head = nn.Linear(1, 3)

        def forward(self, state, scale=1):
            return self.head(state) * scale

    agent = DQNAgent(DQN(Plain()), Counter(), warmup_steps=5)
    agent.fit(12, progress=False)
    assert agent.alg.updates == 2 and extra_column(agent.memory, "state") is None


def test_an_algorithm_that_carries_the_state_itself_is_left_to():
    class Own(DQN):
        def predict(self, obs):
            return self.model(obs, paddle.ones_like(obs))[0]

        def learn(self, obs, action, reward, next_obs, terminal):
            return 0.0

    agent = DQNAgent(Own(Summing()), Counter(), warmup_steps=5)
    agent.fit(12, progress=False)
    assert agent.alg.updates == 2 and extra_column(agent.memory, "state") is None


def test_only_a_model_that_needs_a_state_gets_the_settings_for_one():
    class Optional(MLP):
        def forward(self, obs, state=None):
            return super().forward(obs)

    class Hidden(LSTM):
        def forward(self, obs, hidden):
            return super().forward(obs, hidden)

    assert [make_agent(Cue, model=kind).batch_size for kind in (Optional, Hidden)] == [64, 16]


def test_what_cannot_work_is_refused_with_the_reason():
    class Shifted(DQN):
        def td_target(self, batch):
            return self.target_model(batch.next_obs + 1).max(axis=1)

    class OwnLearn(DQN):
        def learn(self, *batch, **more):
            return super().learn(*batch, **more)

    class Forgetful(Summing):
        def forward(self, obs, state):
            return self.head(obs)

    class Unsized(Summing):
        state_size = property()

    for alg, reason in (
        (DQN(Unsized()), "set its state_size"),
        (Shifted(Summing()), "only on batch.obs and batch.next_obs"),
        (OwnLearn(Summing()), "learns from sequences"),
        (PQN(Summing()), "PQN has no replay"),
        (DQN(Forgetful()), r"must return \(out, state\)"),
    ):
        with pytest.raises(InputError, match=reason):
            DQNAgent(alg, Counter(), warmup_steps=4).fit(8, progress=False)
    with pytest.raises(InputError, match="needs its state"):
        DQN(Recurrent(MLP(1, 3))).predict([1.0])
    with pytest.raises(InputError, match=r"Recurrent\(Dueling"):
        Dueling(Recurrent(MLP(1, 3)))
    with pytest.raises(InputError, match="cannot be given our head for dueling"):
        make_agent(Cue, model=LSTM, dueling=True)

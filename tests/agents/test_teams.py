"""A PettingZoo ParallelEnv whose agents share one network."""

import numpy as np
import paddle
import pytest
from agents.support import NEVER, fit
from algorithms.support import assert_close, jitter
from gymnasium import spaces
from parl_users.support import ROOT

import parl_dqn
from parl_dqn import DQN, MLP, QMIX, VDN, DQNAgent, InputError, ReplayMemory, make_agent

pytest.importorskip("pettingzoo")
from toy_teams import SHIFTS, Shifts, Signal

TWO_STEPS = f"{ROOT}/examples/two_step_game.py:TwoStepGame"
SMALL = {"hidden": (16, 16), "warmup_steps": 20, "batch_size": 8, "memory_size": 200}
GAMMA = 0.5


class InOrder(parl_dqn.Sampler):
    """The steps of the first episode, with weights of their own."""

    prioritized = True

    def draw(self, batch_size, stored, rng):
        return np.arange(5), np.arange(1, 6) / 5

    def update(self, ids, errors):
        self.errors = errors


def after_an_episode(algo, backend, n_step, **env_args):
    settings = {"gamma": GAMMA, "n_step": n_step, "replay": InOrder, "reward_scale": 1}
    settings |= {"scale_values": False, "normalize_obs": False, "warmup_steps": NEVER}
    agent = make_agent(Shifts, algo=algo, backend=backend, env_args=env_args, **settings)
    jitter(agent.alg.target_model)
    return fit(agent, 5)


def seen_by(agent, number, time):
    """What the model gets: the mask, which agent it is, and the observation."""
    luck = agent.env.unwrapped.luck
    return [*(np.arange(3) != time % 3), *np.eye(3)[number], time, luck]


def worked_out(agent, n_step):
    """For each step and each agent that acted: the value, the return, the discount and next value.

    Also the value of each agent that goes on after the window, and the time there.
    """
    alg, actions = agent.alg, agent.memory.step_ring.columns["action"]

    def values(model, number, time):
        return model(paddle.to_tensor([seen_by(agent, number, time)], "float32")).numpy()[0]

    for start in range(5):
        stop = min(
            start + n_step, next(t for t in (1, 2, 4, 5) if t > start)
        )  # one leaves or joins
        taken, earned, ahead = np.zeros((3, 3))
        for number, (name, shift) in enumerate(SHIFTS.items()):
            if start in shift:
                taken[number] = values(alg.model, number, start)[actions[start, number]]
                for time in range(start, stop):
                    reward = (number + 1) * (time + 1) + actions[time, number] + 1
                    earned[number] += GAMMA ** (time - start) * reward
            if stop in shift or (name != "a" and stop == shift.stop):
                online = values(alg.model, number, stop) - 1e9 * (np.arange(3) == stop % 3)
                ahead[number] = values(alg.target_model, number, stop)[online.argmax()]
        yield start, stop, [start in shift for shift in SHIFTS.values()], taken, earned, ahead


def assert_learns_by(agent, squares, priorities, backend):
    assert_close(agent.learn(), np.mean(np.arange(1, 6) / 5 * squares))
    assert_close(agent.memory.sampler.errors, priorities)
    assert backend == "paddle" or agent.alg.update_backend.describe() == "fused"


@pytest.mark.parametrize("backend", ["fused", "paddle"])
@pytest.mark.parametrize("n_step", [1, 3])
def test_independent_learners_each_have_their_own_reward_and_end(backend, n_step):
    agent = after_an_episode("double", backend, n_step)
    errors = [
        (taken - earned - GAMMA ** (stop - start) * ahead)[present]
        for start, stop, present, taken, earned, ahead in worked_out(agent, n_step)
    ]
    squares, sizes = [np.mean(e**2) for e in errors], [np.mean(abs(e)) for e in errors]
    assert_learns_by(agent, squares, sizes, backend)


@pytest.mark.parametrize("backend", ["fused", "paddle"])
@pytest.mark.parametrize("n_step", [1, 3])
def test_vdn_learns_the_mean_of_the_values(backend, n_step):
    agent = after_an_episode("vdn", backend, n_step)
    errors = [
        (taken - earned - GAMMA ** (stop - start) * ahead).sum() / 3
        for start, stop, _, taken, earned, ahead in worked_out(agent, n_step)
    ]
    assert_learns_by(agent, np.square(errors), np.abs(errors), backend)


def mixed(mixer, q, state):
    """The paper's equations, with weights that add up to 1 and a leaky ReLU."""
    w = mixer.get_weights()

    def of_state(name):
        x = np.clip(
            (state - w["inputs.obs_statistics"][0]) * w["inputs.obs_statistics"][1], -10, 10
        )
        x = x @ w[f"{name}.0.weight"] + w[f"{name}.0.bias"]
        x = (x - x.mean()) / np.sqrt(x.var() + 1e-5) * w[f"{name}.1.weight"] + w[f"{name}.1.bias"]
        return np.maximum(x, 0) @ w[f"{name}.3.weight"] + w[f"{name}.3.bias"]

    first, last = abs(of_state("first_weights_of")).reshape(3, -1), abs(of_state("last_weights_of"))
    hidden = q @ (first / first.sum(0)) + of_state("first_bias_of")
    return np.maximum(hidden, hidden / 2) @ (last / last.sum()) + of_state("last_bias_of")[0]


@pytest.mark.parametrize("backend", ["fused", "paddle"])
@pytest.mark.parametrize("n_step", [1, 3])
def test_qmix_mixes_by_the_state_and_trains_its_mixer(backend, n_step):
    agent = after_an_episode("qmix", backend, n_step)
    alg, luck = agent.alg, agent.env.unwrapped.luck
    agent.learn()
    before = alg.mixer.get_weights()
    assert_close(before["inputs.obs_statistics"][0], [2, luck, 1])
    errors = [
        mixed(alg.mixer, taken, [start, luck, 1])
        - earned.mean()
        - GAMMA ** (stop - start) * mixed(alg.target_mixer, ahead, [stop, luck, 1])
        for start, stop, _, taken, earned, ahead in worked_out(agent, n_step)
    ]
    assert_learns_by(agent, np.square(errors), np.abs(errors), backend)
    after = alg.mixer.get_weights()
    assert [n for n in after if np.array_equal(after[n], before[n])] == ["inputs.obs_statistics"]
    alg.sync_target()
    np.testing.assert_equal(alg.target_mixer.get_weights(), after)


def test_a_mixer_never_amplifies_a_change_in_the_agents_values():
    mixer, rng = QMIX(MLP(8, 3), agents=3, state_dim=3).mixer, np.random.default_rng(0)
    mixer.set_weights({n: w if "inputs" in n else 3 * w for n, w in mixer.get_weights().items()})
    q, state = (paddle.to_tensor(rng.normal(0, s, (200, 3)), "float32") for s in (50, 1))
    rise = (mixer(q + 1, state) - mixer(q, state)).numpy()
    assert 0.49 < rise.min() < rise.max() < 1.01


def test_qmix_follows_a_state_that_grows_late():
    class Growing(Shifts):
        calls = 0

        def state(self):
            self.calls += 1
            return np.array([self.time, self.luck * (1000 if self.calls > 100 else 1), 1])

    alg = fit(make_agent(Growing, algo="qmix", learn_every=1, **SMALL), 300).alg
    for mixer in (alg.mixer, alg.target_mixer):
        seen = mixer.inputs(paddle.to_tensor([[0.0, 300, 1], [0, 900, 1]])).numpy()
        assert 1 < seen[1, 1] - seen[0, 1] < 5


def test_without_a_state_qmix_mixes_by_all_observations():
    agent = fit(make_agent(Shifts, algo="qmix", env_args={"with_state": False}, **SMALL), 40)
    assert agent.alg.mixer.state_dim == 3 * 8 and agent.alg.updates
    assert "team_state" not in agent.memory.step_ring.columns


def test_a_hook_for_one_agent_sees_the_teams_values():
    class Lower(VDN):
        def td_target(self, batch):
            online, target = self.model(batch.next_obs), self.target_model(batch.next_obs)
            action = parl_dqn.best_legal(online, batch.next_mask)
            value = paddle.minimum(parl_dqn.pick(online, action), parl_dqn.pick(target, action))
            return batch.reward + batch.discount * value

    agent = after_an_episode(Lower, "fused", 1)
    by_target = list(worked_out(agent, 1))
    target, vars(agent.alg)["target_model"] = agent.alg.target_model, agent.alg.model
    online = [row[-1].mean() for row in worked_out(agent, 1)]
    vars(agent.alg)["target_model"] = target
    errors = [
        (taken - earned).mean() - GAMMA * min(ahead.mean(), other)
        for (*_, taken, earned, ahead), other in zip(by_target, online)
    ]
    assert_learns_by(agent, np.square(errors), np.abs(errors), "fused")


def test_a_learn_in_parls_style_gets_only_the_agents_that_were_there():
    class Plain(DQN):
        def learn(self, obs, action, reward, next_obs, terminal):
            sizes.append((len(obs), bool((obs.numpy()[:, :3].sum(1) == 1).all())))
            return super().learn(obs, action, reward, next_obs, terminal)

    class Unmasked(Shifts):
        def shown(self, agents):
            return super().shown(agents)[0], {}

        def step(self, actions):
            return super().step(dict.fromkeys(actions, (self.time + 1) % 3 + 1))

    sizes = []
    fit(make_agent(Unmasked, algo=Plain, env_args={"masks": "info"}, **SMALL), 60)
    assert all(8 <= size < 24 and is_somebody for size, is_somebody in sizes) and sizes


@pytest.mark.parametrize("masks", ["obs", "info"])
def test_a_step_is_the_whole_teams_and_a_score_the_mean_of_its_returns(masks):
    agent = fit(make_agent(Shifts, env_args={"masks": masks}, num_envs=2, **SMALL), 100)
    assert agent.history.lengths == [5] * 20

    def rule(obs, mask):
        return {name: 3 if legal[2] else 2 for name, legal in mask.items()}

    result = parl_dqn.evaluate(rule, Shifts(masks), 1)
    assert result.returns == [pytest.approx((3 + 6 + 2 * 15 + 14 + 3 * 9 + 8) / 3)]
    assert result.info == {"number": [1]}
    with pytest.raises(InputError, match="b is still playing, but was given no action"):
        parl_dqn.evaluate(lambda obs: {"a": 2}, Shifts(masks), 1)


def test_predict_takes_and_gives_dicts_by_agent():
    agent, (obs, _) = fit(make_agent(Shifts, **SMALL), 60), Shifts().reset(seed=0)
    q, actions = agent.q_values(obs), agent.predict(obs)
    assert list(q) == list(actions) == list(agent.sample(obs)) == ["a", "b"]
    for number, name in enumerate("ab"):
        row = [0, 1, 1, *np.eye(3)[number], *obs[name]["observation"]]
        own = agent.alg.model(paddle.to_tensor([row], "float32")).numpy()[0]
        assert q[name][0] == -np.inf and actions[name] == 2 + own[1:].argmax()
        assert_close(q[name][1:], own[1:])
    with pytest.raises(InputError, match="a team's observation is a dict from a, b, c"):
        agent.predict(obs["a"])


@pytest.mark.parametrize("algo", ["auto", "vdn", "qmix"])
def test_recurrent_agents_each_remember_their_own(algo):
    settings = {"sequence_length": 3, "burn_in": 1, "learn_every": 2, "lr": 5e-3, "state_size": 16}
    agent = make_agent(Signal, algo=algo, recurrent=True, epsilon_end=0.5, **SMALL, **settings)
    assert fit(agent, 1500).evaluate(Signal, 20).mean == 1
    assert agent.alg.update_backend.describe() == "fused"


@pytest.mark.parametrize(("algo", "score"), [("vdn", 7), ("qmix", 8)])
def test_the_two_step_game_ends_as_in_the_paper(algo, score):
    agent = make_agent(TWO_STEPS, algo=algo, epsilon_end=1, hidden=(32, 32), steps=5000)
    assert fit(agent, 5000).evaluate(TWO_STEPS, 1).mean == score


def test_a_team_can_be_built_by_hand():
    agent = DQNAgent(QMIX(MLP(8, 3), agents=3, state_dim=3), Shifts(), warmup_steps=20, seed=0)
    assert fit(agent, 40).alg.updates == 6
    with pytest.raises(InputError, match="QMIX has state_dim=4, but the team needs 3"):
        DQNAgent(QMIX(MLP(8, 3), agents=3, state_dim=4), Shifts())
    with pytest.raises(InputError, match="VDN has agents=2, but the team needs 3"):
        DQNAgent(VDN(MLP(8, 3), agents=2), Shifts())


class Uneven(Shifts):
    def action_space(self, agent):
        return spaces.Discrete(2 + (agent == "c"))


class Sampling(ReplayMemory):
    def sample(self, batch_size):
        return super().sample(batch_size)


@pytest.mark.parametrize(
    ("env", "settings", "cause"),
    [
        ("CartPole-v1", {"algo": "vdn"}, "VDN is for a team"),
        (Shifts, {"algo": "pqn", "num_envs": 2}, "PQN has none"),
        (Shifts, {"history": 2}, "history are for one agent"),
        (Shifts, {"hindsight": True}, "one agent's observations"),
        (Shifts, {"algo": "qmix", "horizons": (0.9, 0.99)}, "no horizons"),
        (Uneven, {}, "need the same action_space, but a has Discrete.2. and c"),
    ],
)
def test_what_makes_no_sense_is_refused_before_anything_is_written(env, settings, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        parl_dqn.train(env, tmp_path / "run", **settings)
    assert not (tmp_path / "run").exists()


def test_what_has_no_place_for_each_agents_reward_is_refused():
    with pytest.raises(InputError, match="each agent's own reward"):
        DQNAgent(DQN(MLP(8, 3)), Shifts(), memory=Sampling(10))
    with pytest.raises(InputError, match="a reward for each agent"):
        fit(make_agent(Shifts), 5).memory.sample(2)
    obs, _ = Shifts().reset()
    with pytest.raises(InputError, match="train a team with fit"):
        make_agent(Shifts).observe(obs, {"a": 2, "b": 2}, 0, obs, False, False)


def test_an_algorithm_that_asks_for_rollouts_on_the_instance_is_refused_too():
    (alg := DQN(MLP(8, 3))).learns_from = "rollouts"
    with pytest.raises(InputError, match="a team learns from a replay memory"):
        DQNAgent(alg, Shifts())


def test_a_particle_world_gets_its_preset_however_it_is_named():
    spread = pytest.importorskip("mpe2.simple_spread_v4")
    for env in ("mpe2.simple_spread_v4:parallel_env", spread.parallel_env, spread.parallel_env()):
        agent = fit(make_agent(env, algo="qmix", warmup_steps=20), 30)
        assert agent.settings.preset == "mpe" and agent.alg.mixer.state_dim == 54
    assert make_agent(Shifts).settings.preset == "default"


def sloppy(change):
    class Sloppy(Shifts):
        def step(self, actions):
            return change(self, *super().step(actions))

    return Sloppy()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda env, obs, rewards, *rest: (obs, 1.0, *rest), "each a dict by agent"),
        (lambda env, *result: result[:4], "each a dict by agent"),
        (lambda env, obs, rewards, *rest: (obs, {"A": 1}, *rest), "the rewards have 'A'"),
        (lambda env, obs, *rest: ({a: obs[a] for a in env.agents}, *rest), "c is truncated"),
        (lambda env, *result: vars(env).update(state=[1]) or result, "state is a method"),
        (lambda env, *result: vars(env).update(state=lambda: [1]) or result, "had 3 numbers"),
    ],
)
def test_a_mistake_in_the_environment_is_named(change, cause):
    with pytest.raises(InputError, match=cause):
        fit(make_agent(sloppy(change), algo="qmix"), 5)


def test_a_reward_for_an_agent_that_has_left_is_learnt_by_the_team_or_refused():
    def change(env, obs, rewards, *rest):
        return obs, {"a": 30 * (env.time == 5)}, *rest

    memory = fit(make_agent(sloppy(change), algo="vdn"), 5).memory
    assert memory.replayed(np.arange(5))["reward"].tolist() == [0, 0, 0, 0, 10]
    with pytest.raises(InputError, match=r"an agent is paid while it is not in env\.agents"):
        fit(make_agent(sloppy(change)), 5)


@pytest.mark.parametrize("n_step", [1, 3])
def test_what_an_agent_is_paid_as_it_joins_is_in_its_score_and_in_no_value_of_its_own(n_step):
    def learnt(pay):
        def change(env, obs, rewards, *rest):
            return obs, rewards | ({"c": pay} if env.time == 1 else {}), *rest

        settings = {"n_step": n_step, "replay": InOrder, "warmup_steps": NEVER}
        agent = fit(make_agent(sloppy(change), algo="double", **settings), 5)
        return agent.history.returns[0], agent.learn()

    (score, loss), paid = learnt(0), learnt(30)
    assert paid == pytest.approx((score + 10, loss))


def test_a_terminated_agent_needs_no_last_observation():
    def change(env, obs, rewards, terminated, *rest):
        return {a: None if terminated[a] else obs[a] for a in obs}, rewards, terminated, *rest

    assert fit(make_agent(sloppy(change)), 5).history.lengths == [5]


def test_weights_are_refused_where_the_agents_come_in_another_order(tmp_path):
    make_agent(Shifts).save(tmp_path / "weights.npz")
    turned = make_agent(type("Turned", (Shifts,), {"possible_agents": ["c", "a", "b"]}))
    with pytest.raises(InputError, match=r"\[c\], \[a\], \[b\], and not \[a\]"):
        turned.restore(tmp_path / "weights.npz")

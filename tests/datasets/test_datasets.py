"""Recording logged data, and learning from it."""

import copy

import gymnasium
import numpy as np
import paddle
import pytest
from harder_envs import Cue, Knobs
from hypothesis import given
from hypothesis import strategies as st
from memory_support import extra_column, sample_ids, stored_ids
from run_support import assert_resumes_exactly, cli, quick_run, rows
from toy_envs import Counter

import parl_dqn
from parl_dqn import CQL, DQN, MLP, DQNAgent, InputError, Proportional, RankBased, ReplayMemory
from parl_dqn.agents.feedback import feedback_for
from parl_dqn.evaluation.episodes import seed_for


def write(path, **changes):
    """Three episodes: one terminates, one is truncated, and one breaks off."""
    obs = np.float32([0, 1, 2, 0, 1, 7, 0])[:, None]
    columns = {"observations": obs, "next_observations": obs + 1, "actions": np.arange(7) % 3}
    columns |= {"rewards": np.arange(1.0, 8), "terminations": np.arange(7) == 2}
    columns |= {"truncations": np.arange(7) == 4, **changes}
    np.savez(path, **{name: column for name, column in columns.items() if column is not None})
    return path


def everything(memory, n_step=1):
    return sample_ids(memory, np.array(stored_ids(memory)), n_step)


def test_returns_stop_at_each_end_and_only_a_termination_is_terminal(tmp_path):
    data = write(tmp_path / "data.npz")
    agent = DQNAgent(DQN(MLP(1, 3), gamma=0.5), None, dataset=data, offline=True, n_step=2)
    stored = everything(agent.memory, 2)
    assert stored.reward.tolist() == [2, 3.5, 3, 6.5, 5, 6, 7]
    assert stored.next_obs[:, 0].tolist() == [2, 3, 3, 2, 2, 8, 1]
    assert stored.terminal.tolist() == [False, True, True, False, False, False, False]


def test_other_libraries_names_and_forms_give_the_same(tmp_path):
    with np.load(write(tmp_path / "plain.npz")) as plain:
        names = "obs", "next_obs", "action", "reward", "terminals", "timeouts"
        other = {name: plain[own].reshape(7, 1).astype(float) for name, own in zip(names, plain)}
    np.savez_compressed(tmp_path / "other.npz", **other)
    first, second = (
        everything(DQNAgent(DQN(MLP(1, 3)), None, dataset=tmp_path / name, offline=True).memory)
        for name in ("plain.npz", "other.npz")
    )
    np.testing.assert_equal(first, second)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"truncations": None, "next_observations": None}, "no column truncations, .*; it has obs"),
        ({"rewards": np.ones(6)}, "7 observations, but 6 rewards"),
        ({"rewards": np.array([1, np.nan] + [1] * 5)}, "row 1: the reward is nan"),
        ({"actions": np.arange(7)}, r"row 3: 3 is not an action of Discrete\(3\)"),
        ({"observations": np.zeros((7, 2))}, r"row 0: the observation \(shape \(2,\)"),
        ({"terminations": np.full(7, 2)}, "its terminations: it must be 0 or 1"),
        ({"actions": np.array(list("abcdefg"))}, "its actions must be numbers"),
        ({"actions": np.array([None] * 7)}, "its actions must be numbers"),
    ],
)
def test_a_dataset_that_does_not_fit_gets_one_line(tmp_path, changes, cause):
    with pytest.raises(InputError, match=cause) as caught:
        parl_dqn.train(Counter, tmp_path / "run", dataset=write(tmp_path / "data.npz", **changes))
    assert "\n" not in str(caught.value) and "data.npz" in str(caught.value)
    assert not (tmp_path / "run").exists()


def test_what_cannot_work_is_refused_with_the_reason(tmp_path):
    (tmp_path / "text.npz").write_text("a,b\n")
    for settings, reason in (
        ({"offline": True}, "needs a dataset"),
        ({"dataset": tmp_path / "none.npz"}, "No such file"),
        ({"dataset": tmp_path / "text.npz"}, "not a zip file"),
        ({"dataset": tmp_path}, "no folder of a Minari dataset"),
        ({"dataset": write(tmp_path / "data.npz"), "algo": "pqn"}, "takes no dataset"),
        ({"dataset": tmp_path / "data.npz", "wrappers": ["NormalizeObservation"]}, "normalize_obs"),
    ):
        with pytest.raises(InputError, match=reason):
            parl_dqn.make_agent(Counter, **settings)
    with pytest.raises(InputError, match="has room for 5"):
        DQNAgent(DQN(MLP(1, 3)), Counter(), dataset=tmp_path / "data.npz", memory=ReplayMemory(5))


@pytest.mark.parametrize("backend", ["fused", "paddle"])
def test_cql_adds_the_gap_between_the_soft_maximum_and_the_logged_action(backend):
    paddle.seed(0)
    alg = CQL(MLP(2, 3), gamma=0.9, alpha=0.7, backend=backend)
    alg.target_model.set_weights(MLP(2, 3).get_weights())
    obs, next_obs = np.random.default_rng(0).normal(size=(2, 4, 2)).astype(np.float32)
    action, reward, each = np.array([0, 2, 1, 2]), np.arange(4), np.arange(4)
    q, best = alg.predict(obs).numpy(), alg.predict(next_obs).numpy().argmax(1)
    ahead = alg.target_model(paddle.to_tensor(next_obs)).numpy()[each, best]
    error, gap = q[each, action] - reward - 0.9 * ahead, np.log(np.exp(q).sum(1)) - q[each, action]
    loss = alg.learn(obs, action, reward, next_obs, np.zeros(4))
    assert loss.item() == pytest.approx(np.mean(error**2 + 0.7 * gap), rel=1e-5)
    assert alg.last_priority == pytest.approx(np.abs(error), rel=1e-5)


@given(
    st.integers(1, 4),
    st.integers(1, 5),
    st.lists(st.integers(1, 12), max_size=5),
    st.sampled_from([None, Proportional, RankBased]),
)
def test_pinned_rows_stay_beside_the_newest_others(pinned, room, chunks, sampler):
    memory, added = ReplayMemory(pinned + room, 1, sampler=sampler and sampler(), seed=0), []

    def add(values):
        obs = np.float32(values)[:, None]
        memory.extend(obs, [0] * len(obs), values, obs, [False] * len(obs))

    add([-1.0 - i for i in range(pinned)])
    memory.step_ring.pinned = pinned
    for count in chunks:
        values = [*map(float, range(len(added), len(added) + count))]
        add(values)
        added += values
        assert [r for r in everything(memory).reward if r >= 0] == added[-room:]
        expected = {*range(-pinned, 0), *added[-room:]}
        assert sorted(everything(memory).reward) == sorted(expected)
        drawn = memory.sample(500)
        assert set(drawn.reward) == expected
        if sampler:
            memory.update_priorities(drawn.ids, 5.0 * (drawn.reward == -1) + 0.5)
            assert np.mean(memory.sample(500).reward == -1) > 1 / len(expected) - 0.01


@pytest.fixture(scope="module")
def expert(tmp_path_factory):
    folder = tmp_path_factory.mktemp("expert")
    return quick_run("harder_envs:Knobs", folder, 2000, env_args={"masks": "tuple"}, gamma=0.1).path


def test_minari_reads_what_record_wrote(tmp_path, monkeypatch):
    minari = pytest.importorskip("minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    run = quick_run("CartPole-v1", tmp_path / "run", 10)
    flags = "--episodes", 6, "--epsilon", 1, "--max-steps", 18, "--seed", 0
    assert cli("record", run.path, "--out", tmp_path / "mine" / "pole-v0", *flags) == 0
    dataset, ends = minari.load_dataset("mine/pole-v0"), set()
    env = dataset.recover_environment()
    for episode, about in zip(dataset, dataset.storage.get_episode_metadata(range(6)), strict=True):
        assert (env.reset(seed=about["seed"])[0] == episode.observations[0]).all()
        for time, action in enumerate(episode.actions):
            obs, reward, terminated, _, _ = env.step(action)
            assert (obs == episode.observations[time + 1]).all()
            assert (reward, terminated) == (episode.rewards[time], episode.terminations[time])
        ends.add((episode.terminations[-1], episode.truncations[-1]))
    assert ends == {(True, False), (False, True)}
    assert len(parl_dqn.make_agent(None, dataset="mine/pole-v0", offline=True).memory) == (
        dataset.total_steps
    )
    with pytest.raises(InputError, match=r"its actions are Discrete\(2\), not Discrete\(3\)"):
        parl_dqn.make_agent("Acrobot-v1", dataset="mine/pole-v0")
    assert cli("record", run.path, "--out", tmp_path / "mine" / "pole-v0") == 2


@pytest.mark.parametrize("env", ["toy_envs:Cell", "toy_envs:MaskInObservation", "Blackjack-v1"])
def test_observations_of_any_kind_come_back_unchanged(tmp_path, env):
    pytest.importorskip("minari")
    run = quick_run(env, tmp_path / "run", 10)
    assert cli("record", run.path, "--out", tmp_path / "data", "--episodes", 3, "--seed", 1) == 0
    seen, agent = [], parl_dqn.load_agent(run.path)
    own = agent.predict
    agent.predict = lambda obs, *mask: (
        seen.append(agent.training_loop.task.encoder(obs)) or own(obs, *mask)
    )
    agent.evaluate(agent.env, 3, seed=seed_for("recording", 1))
    loaded = parl_dqn.make_agent(None, dataset=tmp_path / "data", offline=True, n_step=1)
    np.testing.assert_array_equal(everything(loaded.memory).obs, seen)


@pytest.mark.parametrize("name", ["data", "data.npz"])
def test_offline_learning_steps_no_environment(tmp_path, expert, name, monkeypatch):
    if name == "data":
        pytest.importorskip("minari")
    assert cli("record", expert, "--out", tmp_path / name, "--epsilon", 0.3) == 0
    with monkeypatch.context() as patch:
        patch.setattr(Knobs, "step", None)
        agent = parl_dqn.make_agent(Knobs, dataset=tmp_path / name, offline=True, gamma=0.1)
        agent.fit(600, progress=False)
    assert (type(agent.alg), agent.alg.updates, len(agent.memory)) == (CQL, 600, 400)
    assert (agent.memory.sample(9).next_mask.sum(1) == 6).all()
    assert agent.evaluate(Knobs()).mean > 3.7


def test_a_head_start_acts_on_what_was_learnt_and_stays(tmp_path, expert):
    assert cli("record", expert, "--out", tmp_path / "data.npz") == 0
    options = {"memory_size": 30, "pretrain_updates": 400, "gamma": 0.1}
    agent = parl_dqn.make_agent(Knobs, dataset=tmp_path / "data.npz", **options)
    logged = everything(agent.memory)
    agent.fit(100, progress=False)
    assert np.mean(agent.history.returns[:3]) > 3.3 and agent.alg.updates == 425
    ids = np.array(stored_ids(agent.memory))
    kept = sample_ids(agent.memory, ids[np.argsort(ids % 430)][:400])
    np.testing.assert_equal(kept[:6], logged[:6])


@pytest.mark.parametrize(
    "settings",
    [{"offline": True}, {"algo": "per"}, {"recurrent": True, "sequence_length": 3, "burn_in": 1}],
    ids=["offline", "head start", "recurrent"],
)
def test_it_resumes_exactly(tmp_path, settings):
    run = quick_run("harder_envs:Cue", tmp_path / "run", 10)
    assert cli("record", run.path, "--out", tmp_path / "data.npz", "--episodes", 9) == 0
    data = {"dataset": tmp_path / "data.npz", "pretrain_updates": 20, "n_step": 2}
    assert_resumes_exactly("harder_envs:Cue", tmp_path, **data, **settings)


def test_a_recurrent_model_learns_from_logged_episodes(tmp_path):
    run = quick_run(Cue, tmp_path / "run", 10)
    assert cli("record", run.path, "--out", tmp_path / "data.npz", "--epsilon", 1) == 0
    sizes = {"state_size": 8, "hidden": (16,), "sequence_length": 5, "n_step": 1, "lr": 1e-2}
    agent = parl_dqn.make_agent(
        Cue, dataset=tmp_path / "data.npz", offline=True, recurrent=True, **sizes
    )
    agent.fit(600, progress=False)
    assert agent.evaluate(Cue(), 20).mean == 1


def test_logged_steps_get_the_states_that_the_model_has_there(tmp_path):
    model = parl_dqn.Recurrent(MLP(1, 3), 2)
    agent = DQNAgent(
        DQN(model), None, dataset=write(tmp_path / "data.npz"), offline=True, normalize_obs=False
    )
    expected, untrained = [], copy.deepcopy(model)
    agent.learn()
    steps = sample_ids(agent.memory, np.arange(7))
    told = feedback_for(agent.alg, steps.action, steps.reward)
    for episode in ([0, 1, 2], [0, 1], [7], [0]):
        state = paddle.zeros([1, 2])
        for obs in episode:
            state = untrained(paddle.full([1, 1], obs, "float32"), before := state)[1]
            state += paddle.to_tensor(told[len(expected)])
            expected.append(before.numpy()[0])
    assert told.any()
    np.testing.assert_allclose(extra_column(agent.memory, "state"), expected, atol=1e-6)
    apart = write(tmp_path / "apart.npz", truncations=np.ones(7))
    with pytest.raises(InputError, match="no sequence to learn from"):
        DQNAgent(DQN(model), None, dataset=apart, offline=True)


def test_init_from_leaves_the_choice_of_cql_to_the_dataset(tmp_path):
    online, data = (
        quick_run("toy_envs:Counter", tmp_path / "online", 10),
        write(tmp_path / "data.npz"),
    )
    offline = parl_dqn.train(
        None, tmp_path / "offline", init_from=online, dataset=data, offline=True, steps=5
    )
    assert (offline.agent.settings.algo, offline.agent.settings.gamma) == ("cql", 0.99)
    assert parl_dqn.make_agent(Counter, init_from=offline).settings.algo == "auto"


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"observations": np.arange(7)}, "amounts or categories"),
        ({"actions": np.eye(7)}, "look one-hot"),
        ({"actions": np.zeros((7, 0))}, "actions must be numbers"),
    ],
)
def test_spaces_are_not_guessed_where_the_data_leaves_them_open(tmp_path, changes, cause):
    with pytest.raises(InputError, match=cause):
        parl_dqn.make_agent(None, dataset=write(tmp_path / "data.npz", **changes), offline=True)


def test_a_run_needs_no_environment_unless_to_evaluate(tmp_path, capsys):
    data, run = write(tmp_path / "data.npz"), tmp_path / "run"
    flags = "--dataset", data, "--offline", "--no-visualdl", "--log-every", 20
    assert cli("train", *flags, "--steps", 30, "--out", run) == 0
    assert cli("resume", run, "--steps", 40) == 0
    assert [(bool(r["mean_q"]), r["eval_return"]) for r in rows(run)] == [(True, "")] * 3
    assert cli("export", run, "--format", "paddle") == 0
    assert cli("plot", run) == 0
    for command in ("eval", "play"):
        assert cli(command, run) == 2
        assert "--env ID" in capsys.readouterr().err
    assert cli("eval", run, "--env", "toy_envs:Counter") == 0
    assert cli("aistudio", *flags, "--out", tmp_path / "task") == 0
    assert (tmp_path / "task" / "dataset.npz").read_bytes() == data.read_bytes()

    online = parl_dqn.make_agent(gymnasium.wrappers.TimeLimit(Counter(), 5), init_from=run)
    assert (online.settings.dataset, online.settings.offline, len(online.memory)) == (
        None,
        False,
        0,
    )


def test_progress_without_episodes_shows_the_evaluation_alone(tmp_path, capsys):
    agent = DQNAgent(CQL(MLP(1, 3)), Counter(), dataset=write(tmp_path / "a.npz"), offline=True)
    agent.fit(2, eval_env=Counter(), eval_every=1, eval_episodes=1)
    assert "step 2 of 2  evaluation " in "".join(capsys.readouterr())

"""Games of two players."""

import io

import numpy as np
import paddle
import pytest
from memory_support import extra_column, sample_ids
from run_support import QUICK, assert_resumes_exactly, cli, quick_run, rows

from parl_dqn import (
    C51,
    DQN,
    MLP,
    DQNAgent,
    InputError,
    ReplayMemory,
    export_policy,
    make_agent,
    train,
)

pytest.importorskip("pettingzoo")
from toy_games import Nim

TICTACTOE = "pettingzoo:classic/tictactoe-v3"


def seen(stones):
    return {"observation": stones, "action_mask": np.int8([1, 2]) <= stones}


def values_of_nim(again, gamma):
    q = {}
    for stones in range(1, 8):
        for take in (1, 2)[:stones]:
            left = stones - take
            best = max((q[left, t] for t in (1, 2)[:left]), default=0)
            q[stones, take] = gamma * (best if again and left == 3 else -best) if left else 1
    return q


@pytest.mark.parametrize("again", [False, True])
@pytest.mark.parametrize(
    "settings",
    [
        {"loss": "mse"},
        {"algo": "c51", "v_min": -1, "v_max": 1},
        {"algo": "pqn", "num_envs": 4, "q_lambda": 0, "warmup_steps": 0},
    ],
    ids=["dqn", "c51", "pqn"],
)
@pytest.mark.filterwarnings("ignore:.*has no effect")
def test_it_learns_the_values_of_negamax(again, settings):
    usual = {"gamma": 0.9, "epsilon_end": 1, "sync_every": 20, "lr": 1e-2, "lr_end": 1e-4}
    agent = make_agent(Nim, env_args={"again": again}, steps=3000, **(QUICK | usual | settings))
    agent.fit(3000, progress=False)
    for (stones, take), value in values_of_nim(again, 0.9).items():
        obs = np.float32([*seen(stones)["action_mask"], *np.eye(8)[stones]])
        assert agent.alg.predict(obs).numpy()[take - 1] == pytest.approx(value, abs=0.06)
    assert agent.alg.update_backend.describe() == "fused"


def test_n_step_returns_change_sign_with_each_change_of_player():
    class Greedy(DQNAgent):
        def sample(self, obs, mask):
            return 1

    agent = Greedy(DQN(MLP(10, 2), gamma=0.5), Nim(again=True), n_step=3, seed=0)
    agent.fit(30, progress=False)
    ids = np.arange(agent.history.steps[-1])
    stored = sample_ids(agent.memory, ids, n_step=3)
    turns = agent.memory.windows_at(ids, 3)["opponent_next"]
    found = {
        int(obs[2:].argmax()): (r, bool(t)) for obs, r, t in zip(stored.obs, stored.reward, turns)
    }
    # Whoever takes the fourth stone also takes the third.
    expected = {1: (1, True), 2: (-0.5, False), 3: (0.25, True), 4: (0, False), 5: (0, False)}
    assert {stones: found[stones] for stones in expected} == expected
    assert {(n, r) for n, r in zip(agent.history.lengths, agent.history.returns)} <= {
        *((4, 1), (5, -1), (6, 1), (7, -1))  # the first player's
    }


def test_learn_negates_the_value_where_the_opponent_moves_next():
    paddle.seed(0)
    alg, obs = DQN(MLP(2, 2), gamma=0.9), np.float32([[1, 2], [3, -1]])
    q = alg.predict(obs).numpy()
    alg.learn(obs, [0, 1], [1, 0], obs[::-1], [0, 0], opponent_next=[True, False])
    targets = 1 - 0.9 * q[1].max(), 0.9 * q[0].max()
    assert alg.last_priority == pytest.approx(np.abs(q.diagonal() - targets), rel=1e-5)


def test_evaluation_takes_each_side_in_turn():
    class Perfect(DQNAgent):
        def predict(self, obs, mask=None):
            return obs["observation"] % 3 or 1

    agent = Perfect(DQN(MLP(10, 2)), Nim())
    assert set(agent.evaluate(Nim(), 40, seed=0).returns) == {1, -1}
    assert agent.evaluate(Nim(), 40, seed=0).mean > 0.4
    # Against itself, the first player wins unless there are 6 stones.
    result = agent.evaluate(Nim(), 40, seed=0, opponent=agent)
    for number, (score, length) in enumerate(zip(result.returns, result.lengths)):
        assert score == (1 if length % 2 else -1) * (-1) ** number
    with pytest.raises(InputError, match="is not an action"):
        agent.evaluate(Nim(), 2, opponent=lambda obs, mask: 3)


@pytest.mark.parametrize(("env", "num_envs"), [("toy_games:Nim", 1), (TICTACTOE, 2)])
@pytest.mark.filterwarnings("error:.*came back")
def test_it_resumes_exactly_with_its_earlier_selves(tmp_path, env, num_envs):
    run = assert_resumes_exactly(env, tmp_path, n_step=2, num_envs=num_envs)
    assert [row["step"] for row in rows(run.path) if row["vs_earlier"]] == ["200", "300"]
    assert "notice" not in (tmp_path / "parts" / "train.log").read_text()


def test_a_game_object_is_lent_to_evaluation(tmp_path):
    assert_resumes_exactly(Nim(), tmp_path, again={"env": Nim()})


@pytest.mark.filterwarnings("error:.*oneDNN")
def test_the_commands_work_on_a_game(tmp_path, capsys, monkeypatch):
    run = quick_run(TICTACTOE, tmp_path / "run", eval_episodes=4)
    assert run.agent.settings.preset == "tictactoe"
    assert export_policy(run, tmp_path / "policy", "paddle")
    for opponent in ("random", run.path, run.path / "last.npz"):
        assert cli("eval", run.path, "--opponent", opponent) == 0
        assert "moving second: " in capsys.readouterr().out
    assert cli("play", run.path, "--gif", tmp_path / "game.gif") == 0
    assert cli("record", run.path, "--out", tmp_path / "data") == 2

    monkeypatch.setattr("sys.stdin", io.StringIO("nine\n" + "\n".join("012345678" * 9)))
    assert cli("play", run.path, "--opponent", "human") == 0
    shown = capsys.readouterr().out
    assert "  0  1  2\n  3  4  5\n  6  7  8\nYou are X." in shown and "not a legal move" in shown
    assert sum(map(shown.count, ("You win.", "You lose.", "A draw."))) == 2


def test_the_terminal_says_who_won(tmp_path, capsys, monkeypatch):
    run = quick_run("toy_games:Nim", tmp_path, 2000, gamma=0.9, epsilon_end=0.5)
    monkeypatch.setattr("sys.stdin", io.StringIO("1\n" * 30))
    assert cli("play", run.path, "--opponent", "human", "--episodes", 3, "--seed", 0) == 0
    verdicts = capsys.readouterr().out.count("You lose.")
    assert (
        verdicts
        == run.agent.evaluate(Nim(), 3, seed=0, opponent=lambda obs, mask: 1).returns.count(1)
        > 0
    )


@pytest.mark.parametrize("named", [Nim, lambda: Nim(), Nim()], ids=["class", "function", "object"])
def test_a_game_of_ones_own_gets_the_preset_of_games(named, tmp_path):
    assert make_agent(named).settings == make_agent(named, preset="game").settings
    assert make_agent(named, preset="default").settings.preset == "default"
    run = train(named, tmp_path, steps=10, eval_episodes=1, visualdl=False)
    assert "preset: game" in (run.path / "settings.yaml").read_text()


def test_tic_tac_toe_from_a_function_learns_as_by_its_id():
    from pettingzoo.classic.tictactoe import tictactoe

    agents = [
        make_agent(env) for env in (lambda: tictactoe.env(), "pettingzoo:classic/tictactoe-v3")
    ]
    for agent in agents:
        agent.fit(1100, progress=False)
    np.testing.assert_equal(*(agent.get_weights() for agent in agents))


def test_what_cannot_work_is_refused_with_the_reason():
    class OwnLearn(C51):
        def learn(self, obs, action, reward, next_obs, terminal, next_mask=None):
            raise NotImplementedError

    for settings, reason in (
        ({"env_args": {"players": 3}}, "two players, not 3"),
        ({"algo": OwnLearn, "n_step": 1, "v_min": -1}, "takes no `opponent_next`"),
    ):
        with pytest.raises(InputError, match=reason):
            make_agent(Nim, **settings)
    with pytest.raises(InputError, match="cannot make the game"):
        make_agent("pettingzoo:classic/nothing-v1")
    with pytest.raises(InputError, match="whose turn"):
        make_agent(Nim).observe(seen(4), 1, 0, seen(3), False, False)
    with pytest.raises(InputError, match="opponent's environment"):
        make_agent(Nim).evaluate(Nim(), opponent=make_agent(TICTACTOE))
    with pytest.raises(InputError, match="needs a game"):
        make_agent("CartPole-v1").evaluate("CartPole-v1", opponent=max)


def test_a_memory_of_another_dtype_still_knows_whose_turn_it_is():
    memory = ReplayMemory(20, 10, obs_dtype="float64")
    DQNAgent(DQN(MLP(10, 2)), Nim(), memory=memory, seed=0).fit(20, progress=False)
    batch = sample_ids(memory, np.arange(20))
    assert extra_column(memory, "opponent_next")[~batch.terminal].all()

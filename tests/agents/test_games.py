"""Games with rules of every kind, and with a history or a recurrent model."""

import numpy as np
import paddle
import pytest
from agents.support import fit
from gymnasium import spaces
from memory_support import extra_column, sample_ids, stored_ids
from paddle import nn
from run_support import QUICK, assert_resumes_exactly

from parl_dqn import DQN, DQNAgent, InputError, Model, make_agent

AECEnv = pytest.importorskip("pettingzoo").AECEnv
from toy_games import Nim  # noqa: E402

LEARNING = QUICK | {"gamma": 0.9, "loss": "mse", "epsilon_end": 1, "lr": 1e-2, "lr_end": 1e-4}


def everything(agent):
    return sample_ids(agent.memory, np.array(stored_ids(agent.memory)))


class Answer(AECEnv):
    """The first player moves and is done. The second answers, and the first wins by a 1."""

    def __init__(self, dead_step_first=False, pay=(1, -1)):
        self.possible_agents, self.metadata = ["a", "b"], {}
        self.dead_step_first, self.pay = dead_step_first, pay

    def observation_space(self, agent):
        return spaces.Discrete(3)

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection, self.first = ["a", "b"], "a", None
        self.rewards, self._cumulative_rewards = {"a": 0, "b": 0}, {"a": 0, "b": 0}
        self.terminations, self.truncations = ({"a": False, "b": False} for _ in range(2))
        self.infos = {"a": {}, "b": {}}

    def observe(self, agent):
        return 0 if self.first is None else 1 + self.first

    def step(self, action):
        if self.terminations[mover := self.agent_selection]:
            self._was_dead_step(action)
            return
        self.terminations[mover] = True
        if mover == "a":
            self.first, self.agent_selection = int(action), "b"
            if self.dead_step_first:
                self._deads_step_first()
        else:
            paid = dict(zip("ab", np.multiply(self.pay, 1 if self.first else -1)))
            self.rewards = {agent: paid[agent] for agent in self.agents}


@pytest.mark.parametrize("dead_step_first", [False, True])
def test_a_game_goes_on_until_both_players_are_done(dead_step_first):
    agent = make_agent(
        Answer, env_args={"dead_step_first": dead_step_first}, steps=2000, **LEARNING
    )
    assert set(fit(agent, 2000).history.lengths) == {2}
    assert agent.alg.predict(np.float32([1, 0, 0])).numpy() == pytest.approx([-0.9, 0.9], abs=0.05)


class Forfeits(Nim):
    """It has no mask. Taking more stones than there are pays -1, and the other player 0."""

    def observation_space(self, agent):
        return spaces.Discrete(8)

    def observe(self, agent):
        return self.stones

    def step(self, action):
        if action <= self.stones:
            return super().step(action)
        self.rewards = {agent: -(agent == self.agent_selection) for agent in self.agents}
        self.terminations = dict.fromkeys(self.agents, True)
        return None


def test_a_forfeit_is_no_better_than_losing():
    steps = everything(fit(make_agent(Forfeits, n_step=1), 200))
    forfeits = (steps.obs.argmax(1) == 1) & (steps.action == 1)
    assert set(steps.reward[forfeits]) == {-1} and set(
        steps.reward[steps.terminal & ~forfeits]
    ) == {1}


def test_a_team_and_moves_at_the_same_time_are_refused():
    with pytest.raises(InputError, match="the same rewards.*not for a team"):
        fit(make_agent(Answer, env_args={"pay": (1, 1)}, n_step=1), 200)
    with pytest.raises(InputError, match="these move at the same time"):
        make_agent("pettingzoo:classic/rps-v2")


class Board(Answer):
    """It shows what chess does."""

    def observation_space(self, agent):
        board = spaces.Box(0, 1, (8, 8, 111), bool, seed=1)
        return spaces.Dict(observation=board, moves=spaces.Box(0, 1, (4672,), np.int8, seed=2))

    def observe(self, agent):
        return self.observation_space(agent).sample()


def test_a_bool_takes_less_than_a_byte():
    agent = fit(make_agent(Board, n_step=1), 4)
    assert agent.memory.nbytes < 100_000 * (7104 + 4672) / 2
    shown = Board().observe("a")
    assert (everything(agent).obs == np.append(shown["moves"], shown["observation"])).all()


def stones_in(obs):
    """By place in the stack, after the three masks."""
    return obs[:, 6:].reshape(len(obs), 3, 8).argmax(2)


def test_a_history_holds_only_what_the_player_to_move_has_seen():
    class Slow(DQNAgent):
        def sample(self, obs, mask):
            return 1

    made = make_agent(Nim, history=3, n_step=1)
    agent = fit(Slow(made.alg, made.env), 60)
    start = agent.history.steps[agent.history.lengths.index(7)] - 7
    stacks = stones_in(everything(agent).obs[start : start + 7]).tolist()
    assert stacks == [[7, 7, 7], [6, 6, 6], [7, 7, 5], [6, 6, 4], [7, 5, 3], [6, 4, 2], [5, 3, 1]]


class Counting(Model):
    """Its state and its values are the number of observations that it has seen."""

    state_size = 1

    def __init__(self):
        super().__init__()
        self.unused = nn.Linear(10, 2)

    def forward(self, obs, state):
        return 0 * self.unused(obs) + state + 1, state + 1


@pytest.mark.parametrize("backend", ["fused", "paddle"])
@pytest.mark.parametrize("burn_in", [0, 2])
def test_each_player_has_a_state_of_their_own(burn_in, backend):
    class Checking(DQN):
        def td_loss(self, out, batch, target):
            # Each player's first move is made with a state of 0, and so has the value 1.
            seen = paddle.gather(self.moves_by_stones, batch.obs[:, 2:].argmax(1))
            return (out[:, 0] - seen) ** 2, target

    class Slow(DQNAgent):
        def sample(self, obs, mask):
            return 1

    class Seven(Nim):
        def reset(self, seed=None, options=None):
            self.agents, self.agent_selection, self.stones = self.possible_agents[:], "p0", 7
            self.rewards, self.infos = dict.fromkeys(self.agents, 0), {}
            self.terminations = self.truncations = dict.fromkeys(self.agents, False)

    alg = Checking(Counting(), backend=backend)
    # The first player sees 7, 5 and 2; the second 6, 4, 3 and 1.
    alg.moves_by_stones = paddle.to_tensor([0.0, 4, 3, 3, 2, 2, 1, 1])
    agent = fit(Slow(alg, Seven(again=True), sequence_length=3, burn_in=burn_in, n_step=2), 21)
    assert extra_column(agent.memory, "state")[:7, 0].tolist() == [0, 0, 1, 1, 2, 2, 3]
    assert [agent.learn() for _ in range(3)] == [0, 0, 0]


@pytest.mark.parametrize(
    "settings", [{"history": 2}, {"recurrent": True, "state_size": 4, "sequence_length": 3}]
)
def test_a_game_with_a_memory_resumes_exactly(settings, tmp_path):
    assert_resumes_exactly("toy_games:Nim", tmp_path, **settings)


def test_a_recurrent_player_learns_nim_and_plays_itself():
    recurrent = {"recurrent": True, "state_size": 8, "sequence_length": 4, "burn_in": 1}
    agent = fit(make_agent(Nim, steps=3000, **LEARNING | recurrent | {"batch_size": 8}), 3000)
    result = agent.evaluate(Nim(), 40, seed=0, opponent=agent)
    # Whoever begins wins, unless there are 6 stones.
    assert {
        (n, r if i % 2 == 0 else -r) for i, (n, r) in enumerate(zip(result.lengths, result.returns))
    } == {(3, 1), (4, -1), (5, 1)}

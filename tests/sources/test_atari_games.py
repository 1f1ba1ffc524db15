import gymnasium
import numpy as np
import pytest
from agents.support import NEVER, fit, outcome
from gymnasium.vector import SyncVectorEnv

from parl_dqn import CNN, DQN, DQNAgent, InputError, ReplayMemory, make_agent
from parl_dqn.env.make import make_env
from parl_dqn.sources import plain

pytest.importorskip("ale_py")
pytestmark = pytest.mark.filterwarnings("error:the environment", "error:ale-py")

SMALL = {"convs": [(2, 12, 12)], "hidden": [4], "memory_size": 300, "warmup_steps": 50}


def test_ale_pys_vector_env_trains_with_the_preset():
    env = gymnasium.make_vec("ale_py:ALE/Pong-v5", 2, reward_clipping=False)
    agent = fit(make_agent(env, **SMALL), 90)
    assert (agent.settings.preset, agent.alg.updates) == ("atari", 5)


def test_scores_are_the_games_own_or_refused():
    def agent(**options):
        env = gymnasium.make_vec("ale_py:ALE/SpaceInvaders-v5", 2, **options)
        alg = DQN(CNN((4, 84, 84), 6, convs=SMALL["convs"], hidden=(4,)))
        return DQNAgent(alg, env, memory=ReplayMemory(99), warmup_steps=NEVER, seed=0)

    for options in ({}, {"reward_clipping": False, "episodic_life": True}):
        with pytest.raises(InputError, match="reward_clipping=False"):
            agent(**options)
    raw = agent(reward_clipping=False, max_num_frames_per_episode=1000)
    scores = np.array(fit(raw, 1100).history.returns)
    assert scores.max() >= 20 and not (scores % 5).any()


@pytest.mark.slow
def test_games_in_parallel_give_what_they_would_one_by_one(monkeypatch):
    def games(wrapper):
        env = SyncVectorEnv([lambda: wrapper(make_env("ALE/Breakout-v5"))] * 3)
        return outcome(fit(make_agent(env, preset="atari", **SMALL), 700))

    kind, calls = type(make_env("ALE/Breakout-v5")), []
    step = kind.step
    monkeypatch.setattr(kind, "step", lambda game, a: calls.append(game._stepping) or step(game, a))
    in_parallel = games(lambda game: game)
    assert all(calls) and in_parallel[2]["returns"]
    np.testing.assert_equal(games(gymnasium.Wrapper), in_parallel)
    assert not any(calls[-700:])


@pytest.mark.slow
def test_a_game_is_seeded_now_and_then_and_resumes_exactly_across_games(monkeypatch, tmp_path):
    monkeypatch.setattr(plain, "ATARI_STEPS_BETWEEN_SEEDS", 300)
    monkeypatch.setattr(plain.EnvSource, "most_replayed", 10)

    def agent():
        return make_agent("ALE/Breakout-v5", num_envs=2, **SMALL, learn_every=16)

    unbroken, resumed, seeds = agent(), agent(), []
    game = unbroken.env.envs[0]
    reset = game.reset
    game.reset = lambda *, seed: seeds.append(seed) or reset(seed=seed)
    fit(unbroken, 571).save_checkpoint(tmp_path / "saved")
    assert seeds[1:] and not any(seeds[1:])
    resumed.load_checkpoint(tmp_path / "saved")
    np.testing.assert_equal(outcome(fit(resumed, 700)), outcome(fit(unbroken, 700)))
    assert sum(seed is not None for seed in seeds) == 2

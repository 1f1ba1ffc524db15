import gymnasium
import paddle
import pytest

from parl_dqn import DQN, MLP, PERDQN, DoubleDQN, DQNAgent, Dueling, EpsilonGreedy

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("dueling", [False, True], ids=["plain", "dueling"])
@pytest.mark.parametrize("algorithm", [DQN, DoubleDQN, PERDQN])
def test_cartpole_is_learnt(algorithm, dueling):
    paddle.seed(0)
    model = MLP(4, 2, hidden=(32, 32))
    alg = algorithm(Dueling(model) if dueling else model, lr=2e-3, sync_every=50)
    env, eval_env = gymnasium.make("CartPole-v1"), gymnasium.make("CartPole-v1")
    exploration = EpsilonGreedy(decay_steps=2000)
    agent = DQNAgent(alg, env, exploration=exploration, n_step=10, learn_every=2, seed=0)
    assert agent.memory.sampler.prioritized == (algorithm is PERDQN)
    agent.fit(2000, progress=False)
    while agent.steps < 20_000 and agent.evaluate(eval_env, 5).mean < 300:
        agent.fit(1000, progress=False)
    assert agent.evaluate(eval_env, 5, seed=1).mean > 150  # random play gets about 22

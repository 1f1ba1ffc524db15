"""An agent with clipped rewards, some of them 0, and nine steps that wait for their returns."""

from toy_envs import Counter

from parl_dqn import DQN, MLP, DQNAgent, ReplayMemory

REWARDS = 5, 0, 2, 3, 0, 0, -4


def clipped_agent():
    alg, env = DQN(MLP(1, 3, hidden=(2,)), gamma=0.99), Counter(100, rewards=REWARDS)
    return DQNAgent(alg, env, memory=ReplayMemory(40), n_step=10, clip_rewards=True, seed=0)

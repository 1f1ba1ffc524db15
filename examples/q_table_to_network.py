"""From a Q-table to a network: tabular Q-learning and DQN on one small grid world.

Both move Q(state, action) toward reward + gamma * max Q(next state, .). The table does it to one
cell after each step. The network does it to replayed batches, by gradient descent.
"""

import gymnasium
import numpy as np
import paddle

from parl_dqn import DQN, MLP, DQNAgent, EpsilonGreedy

MAP = ["S...", ".H.H", "...H", "H..G"]  # start, holes, and the goal, which pays 1
ARROWS = "<v>^"
GAMMA = 0.9
STEPS = 10_000


def make_world():
    lake = [row.replace(".", "F") for row in MAP]
    return gymnasium.make("FrozenLake-v1", desc=lake, is_slippery=False)


def learn_table(env, seed=0, step_size=0.5):
    rng = np.random.default_rng(seed)
    q = np.zeros((env.observation_space.n, env.action_space.n))
    state, _ = env.reset(seed=seed)
    for _ in range(STEPS):
        action = int(rng.integers(env.action_space.n))  # Q-learning learns from any behaviour
        next_state, reward, terminated, truncated, _ = env.step(action)
        target = reward + (0 if terminated else GAMMA * q[next_state].max())
        q[state, action] += step_size * (target - q[state, action])
        state = env.reset()[0] if terminated or truncated else next_state
    return q


def learn_network(env, seed=0):
    paddle.seed(seed)
    states = env.observation_space.n
    # The agent hands the network each state as a one-hot vector.
    alg = DQN(MLP(states, env.action_space.n, hidden=(64,)), GAMMA, lr=2e-3, sync_every=50)
    at_random = EpsilonGreedy(1.0, 1.0)
    agent = DQNAgent(alg, env, exploration=at_random, n_step=1, learn_every=2, seed=seed)
    agent.fit(STEPS, progress=False)
    return alg.predict(np.eye(states)).numpy()  # every state's values: a table again


def show(title, q):
    print(f"\n{title}: the best action of each cell, and its value")
    for row, values in zip(MAP, q.reshape(len(MAP), len(MAP[0]), -1)):
        cells = (
            cell.center(6) if cell in "HG" else f"{ARROWS[value.argmax()]} {value.max():.2f}"
            for cell, value in zip(row, values)
        )
        print("   ".join(cells))


if __name__ == "__main__":
    show("Q-table", learn_table(make_world()))
    show("Network", learn_network(make_world()))
    print(f"\nThe goal is 6 steps from the start, which is worth {GAMMA}^5 = {GAMMA**5:.2f}.")

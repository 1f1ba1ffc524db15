import copy

import gymnasium
import numpy as np
import paddle

from parl_dqn import MLP, DoubleDQN, DQNAgent, EpsilonGreedy, ReplayMemory
from parl_dqn.agents.checkpoint import agent_state
from parl_dqn.env.make import spaces_of

NEVER = 10**9


def small_agent(env="CartPole-v1", *, model=None, alg=None, sampler=None, seed=1, **options):
    """Learns from step 20, syncs every 7 updates, and fills its memory after 150 steps."""
    paddle.seed(seed)
    env = gymnasium.make(env) if isinstance(env, str) else env
    observations, actions = spaces_of(env)
    sizes = gymnasium.spaces.flatdim(observations), actions.n
    network = MLP(*sizes, hidden=(16,)) if model is None else model(*sizes)
    defaults = {
        "memory": ReplayMemory(150, sampler=sampler and sampler()),
        "exploration": EpsilonGreedy(decay_steps=100),
        "batch_size": 8,
        "n_step": 1,
        "reward_scale": 1,
        "center_images": False,
        "warmup_steps": 20,
    }
    algorithm = DoubleDQN(network, **{"sync_every": 7, **(alg or {})})
    return DQNAgent(algorithm, env, seed=seed, **{**defaults, **options})


def fit(agent, *amounts, **options):
    for steps in amounts:
        agent.fit(steps, progress=False, **options)
    return agent


def stored(memory):
    """Every transition, oldest first, as one sample."""
    sample = memory.sample(30 * len(memory))
    _, places = np.unique(sample.ids, return_index=True)
    assert len(places) == len(memory)
    return type(sample)(*(None if field is None else field[places] for field in sample))


def rows(memory):
    """(obs, reward, next_obs, terminal, steps) of a counting environment, oldest first."""
    s = stored(memory)
    columns = s.obs[:, 0], s.reward, s.next_obs[:, 0], s.terminal, s.steps
    return list(zip(*(column.tolist() for column in columns)))


def outcome(agent):
    """What a user can see of a run."""
    alg = agent.alg
    weights = [model.get_weights() for model in (alg.model, alg.target_model)]
    return copy.deepcopy([*weights, vars(agent.history), agent.steps, alg.updates])


def whole_state(agent):
    return copy.deepcopy(agent_state(agent.training_loop))


def set_constant_q(model, values):
    weights = {name: np.zeros_like(array) for name, array in model.get_weights().items()}
    weights[list(weights)[-1]][:] = values
    model.set_weights(weights)

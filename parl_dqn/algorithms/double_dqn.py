"""Double DQN (van Hasselt et al., 2016)."""

from parl_dqn.algorithms.dqn import DQN


class DoubleDQN(DQN):
    """The online network picks the next action, and the target network values it."""

    double = True


DDQN = DoubleDQN

"""Double DQN with prioritized replay (Schaul et al., 2016)."""

from parl_dqn.algorithms.double_dqn import DoubleDQN


class PERDQN(DoubleDQN):
    """Its agent replays in proportion to TD error, unless it is handed another memory.

    Every algorithm applies importance weights and reports priorities, so only the default differs.
    """

    prioritized = True

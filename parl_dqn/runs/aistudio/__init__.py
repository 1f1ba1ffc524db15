"""Where released task folders look for `parl_dqn.aistudio.task`."""

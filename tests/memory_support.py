"""Reading a memory without drawing from it."""

import numpy as np

from parl_dqn.memory.replay import as_sample


def sample_ids(memory, ids, n_step=1):
    return as_sample(memory.windows_at(ids, n_step) | {"weight": np.ones(len(ids))}, ids)


def stored_ids(memory):
    return memory.step_ring.ids


def extra_column(memory, name):
    return memory.step_ring.columns.get(name)

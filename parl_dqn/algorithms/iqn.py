"""Implicit quantile networks (Dabney et al., 2018b)."""

import numpy as np

from parl_dqn.algorithms.qr_dqn import QRDQN


class IQN(QRDQN):
    """Quantile regression at fractions that are drawn anew for each update and fed to the model.

    Unlike the paper: a batch shares one draw for each network, which has a fraction in each of
    `atoms` equal parts of 0..1; the next action is picked at the fractions of that draw; the policy
    averages over the parts' middles, not 32 draws, and is always risk-neutral; there are 32
    cosines, not 64; and the replay priority is QRDQN's. Other arguments are `DQN`'s.

    Args:
        model: One that was built with `atoms` and `cosines`.
        kappa: As in `QRDQN`.
    """

    atoms = 8
    cosines = 32

    def fractions(self, atoms: int) -> np.ndarray:
        return self.model.embedding.fractions

"""Keys of a step's `info` that are ours."""

OPPONENT_NEXT = "parl_dqn.opponent_next"  # in a game: whether the observation is the other player's

"""Keys of a step's `info`."""

ACTION_MASK = "action_mask"  # also of an observation

PREFIX = "parl_dqn."  # of those that are ours
OPPONENT_NEXT = "parl_dqn.opponent_next"  # in a game: whether the observation is the other player's

# In a team. memory/record.py says what each one is.
AGENT_REWARDS, ENDS_WINDOW = "parl_dqn.agent_rewards", "parl_dqn.ends_window"
PRESENT, NEXT_PRESENT = "parl_dqn.present", "parl_dqn.next_present"
TEAM_STATE, NEXT_TEAM_STATE = "parl_dqn.team_state", "parl_dqn.next_team_state"

"""DQNAgent and its parts."""

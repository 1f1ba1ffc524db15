"""From settings to an agent: for runs, `make_agent` and actors alike."""

"""The tasks that unlike_envs.py lists."""

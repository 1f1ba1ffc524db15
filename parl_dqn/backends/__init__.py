"""What does the arithmetic of a DQN: compiled plans where they are safe, and else Paddle."""

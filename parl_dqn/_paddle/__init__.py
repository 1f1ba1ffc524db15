"""What the package needs of Paddle beyond its public functions."""

"""What is stored, and the readers for released versions. Nothing here imports Paddle."""

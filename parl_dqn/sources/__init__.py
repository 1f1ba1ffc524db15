"""Where experience comes from. Nothing here imports Paddle."""

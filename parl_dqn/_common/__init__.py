"""Plumbing that every layer may use. Nothing here imports Paddle."""

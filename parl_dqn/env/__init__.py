"""Environments and their spaces. Nothing here imports Paddle."""

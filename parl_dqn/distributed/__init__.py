"""Ape-X and sweeps on Ray. No other package imports Ray."""

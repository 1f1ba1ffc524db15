"""Plots of a run, and watching its policy."""

"""Exporting a policy, to run without this package."""

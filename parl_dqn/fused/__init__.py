"""Compiled CPU arithmetic for the built-in models, in place on Paddle's own weights.

A network is turned once into a plan: a table of tasks on raw addresses, whose bounds are checked
as it is built. One compiled loop then runs any plan. docs/speed.md has the reasons.
"""

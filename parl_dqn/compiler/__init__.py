"""Paddle code to a graph, and the graph to a table of tasks. docs/compiler.md has the way."""

"""From Python and Paddle to graphs, and the decision of when a graph may stand in for them."""

from parl_dqn.compiler.frontend import layer_rules, python_rules

__all__ = ["layer_rules", "python_rules"]

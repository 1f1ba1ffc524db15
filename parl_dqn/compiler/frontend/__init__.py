"""From Python and Paddle to graphs, and the decision of when a graph may stand in for them."""

from parl_dqn.compiler.frontend import (  # noqa: F401, as each enters itself in a table
    autograd_rules,
    in_place_rules,
    layer_rules,
    library_rules,
    log_rules,
    python_rules,
    random_rules,
)

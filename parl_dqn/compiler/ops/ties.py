"""Gradients where a function has a corner. Paddle's releases differ, so the front end asks it."""

from dataclasses import dataclass


@dataclass
class Ties:
    first_of_two: float = 0.5  # the share of x in maximum(x, y) and minimum(x, y), where x == y
    clip_passes: bool = True  # whether a value on a limit of `clip` gets its gradient
    max_shares: bool = True  # whether equal values share the gradient of `max`, or each has it all


TIES = Ties()

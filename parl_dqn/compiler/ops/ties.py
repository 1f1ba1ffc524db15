"""Where Paddle's releases differ, as in gradients at a corner. The front end asks Paddle."""

from dataclasses import dataclass


@dataclass
class Ties:
    first_of_two: float = 0.5  # the share of x in maximum(x, y) and minimum(x, y), where x == y
    clip_passes: bool = True  # whether a value on a limit of `clip` gets its gradient
    max_shares: bool = True  # whether equal values share the gradient of `max`, or each has it all
    rounds_to_even: bool = True  # or else a half is rounded away from 0
    where_gives_float32: bool = True  # of two Python floats
    clips_in_place: bool = True  # whether ClipGradByGlobalNorm changes each `.grad`
    data_is_itself: bool = False  # or else `x.data` is a detached view of x
    remainder_learns: bool = True
    shape_dtype: str = "int64"


TIES = Ties()

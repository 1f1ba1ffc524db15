"""What becomes of `alg.name = value`, for the names that an update does not read afresh."""

from numbers import Real
from typing import Any

import paddle

from parl_dqn._common.errors import InputError, number_in
from parl_dqn._common.ownership import is_builtin
from parl_dqn._paddle.private import scheduler_of
from parl_dqn.algorithms.optimizers import CurrentRate

READ_ONCE = frozenset({"lr_end", "lr_decay_updates", "adam_epsilon", "branches"})  # by __init__
READ_BY_AGENT = frozenset({"prioritized", "rollout_steps", "atoms", "cosines"})  # when it is built


def too_late(alg: Any, name: str) -> InputError:
    kind = type(alg).__name__
    return InputError(f"{name} cannot be changed on this {kind} any more; build a new one with it")


def set_rate(alg: Any, rate: Any, built: bool) -> None:
    """`alg.lr = rate`. What a subclass's constructor puts there also stays as its own attribute."""
    own = not built or "lr" in vars(alg) or not isinstance(type(alg).lr, CurrentRate)
    optimizer = vars(alg).get("optimizer")
    if isinstance(optimizer, paddle.optimizer.Optimizer) and scheduler_of(optimizer) is None:
        if isinstance(rate, Real) or not own:
            optimizer.set_lr(number_in("lr", rate, 0))
    elif not own:
        raise InputError("lr follows a scheduler here, so change that one or alg.optimizer")
    if own:
        vars(alg)["lr"] = rate


def require_mse(alg: Any, loss: Any) -> None:
    """`alg.mse_loss = loss`, which in PARL changes what `learn` minimizes."""
    plain = type(loss) is paddle.nn.MSELoss and loss.reduction == "mean"
    if not plain and is_builtin(alg.learn) and is_builtin(alg.td_loss):
        raise InputError(
            "learn does not call mse_loss, since it needs a loss for each sample; pass "
            "loss='huber', or override td_loss"
        )

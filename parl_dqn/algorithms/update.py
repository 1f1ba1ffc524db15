"""A batch's loss, from a DQN's hooks."""

from collections.abc import Callable, Sequence
from typing import Any

import paddle

from parl_dqn.algorithms.batch import Batch
from parl_dqn.algorithms.checks import returned_pair, returned_target
from parl_dqn.algorithms.ops import best_legal, pick
from parl_dqn.algorithms.samples import BranchSamples, Samples
from parl_dqn.core.model import evaluating
from parl_dqn.core.stand_ins import standing_in
from parl_dqn.memory.record import Rows
from parl_dqn.models.recurrent import head_of


def _target(alg: Any, batch: Batch, out: paddle.Tensor) -> tuple[paddle.Tensor]:
    return (returned_target(alg.td_target(batch), len(batch)),)


def _losses(alg: Any, batch: Batch, out: paddle.Tensor, target: paddle.Tensor) -> Any:
    return returned_pair(alg.td_loss(out, batch, target), len(batch))


def _by_sample(alg: Any, rows: Rows) -> Sequence[paddle.Tensor]:
    samples = samples_of(alg, rows)
    with paddle.no_grad():
        if "discount" not in rows:
            target = samples.whole.reward
        elif alg.agent_shapes is None:
            (target,) = samples.run(_target)
        else:
            with evaluating(alg.model):
                (target,) = samples.run(_target)
    return samples.run(_losses, target)


def _on_all_horizons(work: Callable[..., Any], alg: Any, rows: Rows) -> Any:
    """The results of `work` are [B]; or [B, K], where K horizons are learnt."""
    if not (alg.value_scaling and alg.value_scaling.learns_all):
        return work(alg, rows)
    online, target = head_of(alg.model).value_output, head_of(alg.target_model).value_output
    with standing_in(online, picks=False), standing_in(target, picks=False):
        return work(alg, rows)


def batch_loss(alg: Any, rows: Rows) -> tuple[paddle.Tensor, paddle.Tensor]:
    """The weighted mean of the samples' losses, and their replay priorities."""
    losses, priorities = _on_all_horizons(_by_sample, alg, rows)
    if losses.ndim == 2:
        shares = alg.value_scaling.shares
        losses, priorities = (losses * shares).sum(axis=1), (priorities * shares).sum(axis=1)
    weight = paddle.to_tensor(rows["weight"]).astype(losses.dtype)
    return (losses * weight).mean(), priorities


def _plain_errors(alg: Any, batch: Batch, out: paddle.Tensor) -> Sequence[paddle.Tensor]:
    next_q = alg.target_model(batch.next_obs)
    target = batch.reward + batch.discount * pick(next_q, best_legal(next_q, batch.next_mask))
    return target, pick(out, batch.action) - target


def targets_and_errors(alg: Any, rows: Rows) -> paddle.Tensor:
    """Those of plain DQN, [B, 2] or [B, 2, K]. A user's hooks must run only once for an update."""
    with paddle.no_grad(), evaluating(alg.model):
        both = _on_all_horizons(lambda *given: samples_of(*given).run(_plain_errors), alg, rows)
    return paddle.stack(list(both), axis=1)


def samples_of(alg: Any, rows: Rows, full_output: bool = True) -> Samples:
    if alg.action_branches is None:
        return Samples(alg, rows, full_output)
    return BranchSamples(alg, rows, alg.action_branches, alg.branch_groups)

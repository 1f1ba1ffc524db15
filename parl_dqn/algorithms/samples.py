"""A batch as the hooks see it: a sample for each step of a sequence, and for each branch."""

from collections.abc import Callable, Sequence
from typing import Any

import paddle

from parl_dqn.algorithms.batch import Batch
from parl_dqn.algorithms.branching import (
    BranchBatch,
    BranchedModel,
    for_each_branch,
    mean_of_branches,
)
from parl_dqn.algorithms.checks import returned, returned_pair, returned_target
from parl_dqn.algorithms.horizons import for_each_horizon
from parl_dqn.algorithms.unrolling import SequenceBatch, UnrolledModel
from parl_dqn.core.model import evaluating
from parl_dqn.core.stand_ins import standing_in
from parl_dqn.env.branch_groups import BranchGroup
from parl_dqn.memory.record import Rows
from parl_dqn.models.inputs import require_batch_for, to_model_input
from parl_dqn.models.recurrent import head_of

Hook = Callable[..., Sequence[paddle.Tensor]]
NETWORKS = "model", "target_model"


def _target(alg: Any, batch: Batch, out: paddle.Tensor) -> tuple[paddle.Tensor]:
    return (returned_target(alg.td_target(batch), len(batch)),)


def _losses(alg: Any, batch: Batch, out: paddle.Tensor, target: paddle.Tensor) -> Any:
    return returned_pair(alg.td_loss(out, batch, target), len(batch))


class Samples:
    """Runs hooks on the transitions in `whole`, with the model's output for their observations.

    With `full_output=False`, only one row is run, to count the actions.
    """

    def __init__(self, alg: Any, rows: Rows, full_output: bool) -> None:
        require_batch_for(alg.model, rows["obs"].shape)
        self.alg = alg
        self.stand_ins: dict[str, Any] = {}
        self.by_horizon = bool(alg.value_scaling and alg.value_scaling.learns_all)
        self.whole: Batch
        if "next_rows" not in rows:
            self.whole = Batch(rows, alg.model)
        else:
            self.whole = batch = SequenceBatch(rows, alg.model)
            self.stand_ins = {name: UnrolledModel(getattr(alg, name), batch) for name in NETWORKS}
        self._on_all_horizons(self.run_model, full_output)

    def td_target(self) -> paddle.Tensor:
        if "discount" not in self.whole.rows:
            return self.whole.reward
        if self.alg.agent_shapes is None:
            return self.run(_target)[0]
        with evaluating(self.alg.model):
            return self.run(_target)[0]

    def td_loss(self, target: paddle.Tensor) -> Sequence[paddle.Tensor]:
        """The losses and the priorities, both [B]."""
        both = self.run(_losses, target)
        if not self.by_horizon:
            return both
        return [(x * self.alg.value_scaling.shares).sum(axis=1) for x in both]

    def run(self, hook: Hook, *columns: paddle.Tensor) -> Sequence[paddle.Tensor]:
        """`hook(alg, batch, out, *columns)`. Columns and results are [B], or [B, horizons]."""
        return self._on_all_horizons(self.run_hook, hook, *columns)

    def _on_all_horizons(self, work: Callable[..., Any], *given: Any) -> Any:
        if not self.by_horizon:
            return work(*given)
        online, target = (head_of(getattr(self.alg, name)).value_output for name in NETWORKS)
        with standing_in(online, picks=False), standing_in(target, picks=False):
            return work(*given)

    def run_model(self, full_output: bool) -> None:
        model, batch = self.alg.model, self.whole
        if self.stand_ins:
            self.out = self.stand_ins["model"](batch.obs)
        else:  # on a tensor of its own, which the model may change in place
            obs = batch.rows["obs"]
            self.out = model(to_model_input(model, obs if full_output else obs[:1]))
        batch.set_action_count(self.count_actions(self.out, len(batch) if full_output else None))

    def count_actions(self, out: paddle.Tensor, rows: int | None) -> int:
        with paddle.no_grad():
            out = out[:, :, 0] if self.by_horizon else out
            return returned("q_values", self.alg.q_values(out), rows, None).shape[1]

    def call(self, hook: Hook, *given: Any) -> Sequence[paddle.Tensor]:
        return for_each_horizon(hook, *given) if self.by_horizon else hook(*given)

    def run_hook(self, hook: Hook, *columns: paddle.Tensor) -> Sequence[paddle.Tensor]:
        with standing_in(self.alg, **self.stand_ins):
            return self.call(hook, self.alg, self.whole, self.out, *columns)


class BranchSamples(Samples):
    """Each branch gets its transition's columns, and a result is the mean over the branches."""

    def __init__(
        self, alg: Any, rows: Rows, branches: tuple[int, ...], groups: Sequence[BranchGroup]
    ) -> None:
        self.branches, self.groups = branches, groups
        super().__init__(alg, rows, full_output=True)

    def run_model(self, full_output: bool) -> None:
        self.batches = [BranchBatch(self.whole, self.branches, group) for group in self.groups]
        models = self.branched("model")
        self.outs = [model(batch.obs) for model, batch in zip(models, self.batches)]
        self.count_actions(self.outs[0], len(self.batches[0]))

    def branched(self, name: str) -> list[BranchedModel]:
        network = self.stand_ins[name] if self.stand_ins else getattr(self.alg, name)
        outputs: dict[Any, Any] = {}
        return [BranchedModel(network, batch, outputs) for batch in self.batches]

    def run_hook(self, hook: Hook, *columns: paddle.Tensor) -> Sequence[paddle.Tensor]:
        alg, shares = self.alg, []
        models, targets = self.branched("model"), self.branched("target_model")
        for batch, out, model, target in zip(self.batches, self.outs, models, targets):
            size = batch.group.size
            with standing_in(alg, model=model, target_model=target):
                results = self.call(
                    hook, alg, batch, out, *[for_each_branch(x, size) for x in columns]
                )
            shares.append(
                [mean_of_branches(x, size) * (size / len(batch.branches)) for x in results]
            )
        return [sum(parts[1:], parts[0]) for parts in zip(*shares)]

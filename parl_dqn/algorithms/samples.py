"""A batch as the hooks see it: a sample for each step of a sequence, and for each branch."""

from typing import Any

import paddle

from parl_dqn.algorithms.batch import Arrays, Batch
from parl_dqn.algorithms.branching import (
    BranchBatch,
    BranchedModel,
    for_each_branch,
    mean_of_branches,
)
from parl_dqn.algorithms.checks import returned
from parl_dqn.algorithms.stand_ins import standing_in
from parl_dqn.algorithms.tensor_batch import TensorBatch, Tensors
from parl_dqn.algorithms.unrolling import SequenceBatch, UnrolledModel
from parl_dqn.models.inputs import require_batch_for, to_model_input


class Samples:
    """`out` is the model's for `batch.obs`. The hooks must run within `with samples.shown()`.

    Unless it is `with_out`, that may have a single row, which shows the number of actions.
    """

    def __init__(
        self, alg: Any, arrays: Arrays, branches: tuple[int, ...] | None, with_out: bool
    ) -> None:
        model = alg.model
        require_batch_for(model, arrays.obs.shape)
        self.alg, self.each = alg, len(branches) if branches else 1
        plain = TensorBatch if isinstance(arrays, Tensors) else Batch
        whole = (plain if arrays.state is None else SequenceBatch)(arrays, model)
        self.batch = batch = BranchBatch(whole, branches) if branches else whole
        self.stand_ins: dict[str, Any] = {}
        if type(batch) is not plain:
            for name in ("model", "target_model"):
                network = getattr(alg, name)
                if isinstance(whole, SequenceBatch):
                    network = UnrolledModel(network, whole)
                if isinstance(batch, BranchBatch):
                    network = BranchedModel(network, batch)
                self.stand_ins[name] = network
            self.out = self.stand_ins["model"](batch.obs)
        else:  # on a tensor of its own, which the model may change in place
            self.out = model(to_model_input(model, arrays.obs if with_out else arrays.obs[:1]))
        with paddle.no_grad():
            q = returned("q_values", alg.q_values(self.out), len(batch) if with_out else None, None)
        if not branches:
            batch.set_action_count(q.shape[1])

    def shown(self) -> Any:
        return standing_in(self.alg, **self.stand_ins)

    def shared(self, target: paddle.Tensor) -> paddle.Tensor:
        """The branches of a transition all get the mean of their targets."""
        return target if self.each == 1 else for_each_branch(self.mean(target), self.each)

    def mean(self, column: paddle.Tensor) -> paddle.Tensor:
        """From a row for each sample to one for each transition."""
        return column if self.each == 1 else mean_of_branches(column, self.each)

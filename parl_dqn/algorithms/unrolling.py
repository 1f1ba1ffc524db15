"""A model with a state, over sequences from a stored state and a burn-in (R2D2).

The hooks see each step of a sequence as a sample of its own.
"""

from functools import cached_property
from typing import Any

import paddle

from parl_dqn._common.errors import InputError
from parl_dqn.algorithms.batch import Batch
from parl_dqn.core.model import evaluating
from parl_dqn.core.stand_ins import StandIn, standing_in
from parl_dqn.models.inputs import to_model_input
from parl_dqn.models.recurrent import stepped, unrolled


class SequenceBatch(Batch):
    """T steps of B sequences, as T * B samples. memory/windows.py describes the columns."""

    @cached_property
    def obs(self) -> paddle.Tensor:
        return self.frames[: self.size]

    @cached_property
    def frames(self) -> paddle.Tensor:
        return to_model_input(self.model, self.rows["obs"])

    def at_next(self, by_frame: paddle.Tensor) -> paddle.Tensor:
        return paddle.gather(by_frame, paddle.to_tensor(self.rows["next_rows"]))


class UnrolledModel(StandIn):
    """One pass over the sequences serves for `batch.obs` and for `batch.next_obs`."""

    def __init__(self, network: Any, batch: SequenceBatch) -> None:
        super().__init__(network)
        self.batch_of_sequences = batch

    @cached_property
    def by_frame(self) -> paddle.Tensor:
        network, batch = self.stands_for, self.batch_of_sequences
        rows, skipped = batch.rows, 0
        state = paddle.to_tensor(rows["state"])
        turns = paddle.to_tensor(rows["turns"]) if "turns" in rows else None
        told = paddle.to_tensor(rows["told"]) if "told" in rows else None
        if "burn_in" in rows:
            with paddle.no_grad():
                frames, begun = to_model_input(batch.model, rows["burn_in"]), rows["begun"]
                state = unrolled(network, frames, state, paddle.to_tensor(begun), turns, told)[1]
                skipped = begun.shape[0]
        turns = None if turns is None else turns[skipped:]
        told = None if told is None else told[skipped:]
        return unrolled(network, batch.frames, state, None, turns, told)[0]

    def forward(self, obs: paddle.Tensor) -> paddle.Tensor:
        batch = self.batch_of_sequences
        if obs is batch.obs:
            return self.by_frame[: batch.size]
        if obs is batch.next_obs:
            return batch.at_next(self.by_frame)
        raise InputError(
            "a hook can call a recurrent model only on batch.obs and batch.next_obs, unchanged, "
            "since its state is known for those alone"
        )


class _InState(StandIn):
    def __init__(self, network: Any, state: paddle.Tensor) -> None:
        super().__init__(network)
        self.given_state, self.next_state = state, state

    def forward(self, obs: paddle.Tensor) -> paddle.Tensor:
        out, self.next_state = stepped(self.stands_for, obs, self.given_state)
        return out


def predict_in_state(alg: Any, obs: Any, state: Any) -> paddle.Tensor:
    """`alg.predict(obs)`, and beside it the next state: [B, A + state_size]."""
    model = _InState(alg.model, paddle.to_tensor(state))
    with paddle.no_grad(), evaluating(alg.model), standing_in(alg, model=model):
        q = alg.predict(to_model_input(alg.model, obs))
        return paddle.concat([q, model.next_state], axis=1)

"""Deep Q-learning (Mnih et al., 2015), and the four hooks that its variants override."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import paddle

from parl_dqn._common.errors import (
    InputError,
    number_in,
    one_of,
    whole_number,
)
from parl_dqn._common.ownership import is_builtin
from parl_dqn._paddle.private import scheduler_of
from parl_dqn._paddle.tensors import as_tensor
from parl_dqn.algorithms.assignments import (
    READ_BY_AGENT,
    READ_ONCE,
    require_mse,
    set_rate,
    too_late,
)
from parl_dqn.algorithms.batch import Batch, checked_rows
from parl_dqn.algorithms.checks import returned
from parl_dqn.algorithms.heads import require_head_for
from parl_dqn.algorithms.noise import Noise, random_layers
from parl_dqn.algorithms.ops import LOSSES, best_legal, pick
from parl_dqn.algorithms.optimizers import (
    CurrentRate,
    LearningRate,
    build_optimizer,
    require_steppable,
)
from parl_dqn.algorithms.predicting import q_of_batch, q_of_either, q_of_one
from parl_dqn.algorithms.samples import BranchSamples, Samples
from parl_dqn.algorithms.unrolling import predict_in_state
from parl_dqn.algorithms.value_scaling import ValueScaling, targets_and_errors
from parl_dqn.backends.algorithm import CompiledAlgorithm
from parl_dqn.backends.backend import compiled_within
from parl_dqn.backends.predicting import compiled
from parl_dqn.core.registration import require_copyable, require_registered
from parl_dqn.core.stepping import checked_step
from parl_dqn.env.branch_groups import branch_groups
from parl_dqn.memory.record import Rows
from parl_dqn.models.inputs import Shapes, single_shape, to_model_input
from parl_dqn.models.recurrent import head_of
from parl_dqn.models.values import USUAL_GAMMA
from parl_dqn.settings.schema import DEFAULTS, checked


class DQN(CompiledAlgorithm):
    """Moves Q(obs, action) toward reward + discount * max Q_target(next_obs, .).

    Args:
        model: The network, from observations to one value an action.
        gamma: What a reward one step later is worth, from 0 to 1.
        lr: The learning rate: a number, or a Paddle scheduler other than `ReduceOnPlateau`.
        loss: "mse", or "huber" with a threshold of 1.
        double: Whether the online network picks the next action. None leaves it to the class.
        optimizer: "adam" (the default), "rmsprop" (centred), or a Paddle optimizer or its class.
        adam_epsilon: What "adam" adds to the size of a gradient before it divides by it.
        max_grad_norm: Clips the joint norm of all gradients.
        sync_every: Updates between target syncs.
        tau: The online weights' share in a sync. For soft updates, try 0.005 with `sync_every=1`.
        lr_end: The rate that `lr` falls to, in a line. Setting `alg.lr` ends the fall.
        lr_decay_updates: Updates for that fall.
        backend: "auto", "fused" (compiled) or "paddle".
        branches: For several actions at once, how many values each has. An agent sets it.
    """

    double = False
    has_target_network = True
    learns_from = "replay"  # which learner an agent gives it
    prioritized = False  # whether an agent that is handed no memory builds a prioritized one
    atoms: int | None = None  # the head that `make_agent` builds for it: see MLP
    cosines: int | None = None
    lr, mse_loss = CurrentRate(), paddle.nn.MSELoss()  # PARL's subclasses read these
    action_branches: tuple[int, ...] | None = None
    agent_shapes: Shapes | None = None  # None until a DQNAgent takes it
    value_scaling: Any = None  # for a model with a ValueOutput
    saved_attributes: tuple[str, ...] = (
        *("gamma", "double", "max_grad_norm", "sync_every", "tau", "updates", "last_priority"),
    )
    built_attributes: tuple[str, ...] = (
        *("target_model", "optimizer", "loss", "layer_noise", "_learning_rate"),
        *("action_branches", "branch_groups", "agent_shapes", "value_scaling"),
    )

    def __init__(
        self,
        model: paddle.nn.Layer,
        gamma: float = USUAL_GAMMA,
        lr: Any = DEFAULTS.lr,
        *,
        loss: str = "mse",
        double: bool | None = None,
        optimizer: Any = None,
        adam_epsilon: float = DEFAULTS.adam_epsilon,
        max_grad_norm: float | None = None,
        sync_every: int = DEFAULTS.sync_every,
        tau: float = DEFAULTS.tau,
        lr_end: float | None = None,
        lr_decay_updates: int | None = None,
        backend: str = DEFAULTS.backend,
        branches: Sequence[int] | None = None,
    ) -> None:
        if not isinstance(model, paddle.nn.Layer):
            raise InputError(f"model must be a Model or another Paddle layer, not {model!r}")
        require_registered(model)
        require_copyable(model)
        require_head_for(self, model, DQN.q_values)
        self.gamma, self.sync_every, self.tau, self.max_grad_norm = checked(
            gamma=gamma, sync_every=sync_every, tau=tau, max_grad_norm=max_grad_norm
        )
        self.loss = one_of("loss", loss, LOSSES)
        self.double = self.double if double is None else bool(double)
        self.updates = 0
        if branches is not None:
            self.set_branches(branches)
        self.last_priority = np.zeros(0, np.float32)

        self.model = model
        self.target_model = copy.deepcopy(model) if self.has_target_network else model
        self.optimizer = build_optimizer(optimizer, self.trained_layers(), lr, adam_epsilon)
        if is_builtin(self.learn):
            require_steppable(scheduler_of(self.optimizer))
        if scheduler_of(self.optimizer) and not is_builtin(self.__init__):  # type: ignore[misc]
            lr_end = lr_decay_updates = None  # a subclass's scheduler goes over the default's fall
        self._learning_rate = LearningRate(self.optimizer, lr_end, lr_decay_updates)
        if head := head_of(model):
            self.value_scaling = ValueScaling(head.value_output, self.gamma)
        self.layer_noise = Noise(self) if random_layers(model) else None
        self.compile(backend, predict_in_state)

    def __setattr__(self, name: str, value: Any) -> None:
        """A change takes effect at the next update, or is refused."""
        if name == "lr":
            set_rate(self, value, _is_built(self))
            return
        if name == "mse_loss":
            require_mse(self, value)
        elif (name in READ_ONCE and not hasattr(self, name) and _is_built(self)) or (
            name in READ_BY_AGENT and self.agent_shapes and value != getattr(self, name, value)
        ):
            raise too_late(self, name)
        elif name in ("gamma", "model", "target_model") and self.value_scaling:
            self.value_scaling.learns_all = False  # only the chosen horizon goes on learning
            self.value_scaling.set_gamma(value if name == "gamma" else self.gamma)
        super().__setattr__(name, value)

    def q_values(self, out: paddle.Tensor) -> paddle.Tensor:
        """One value an action, [B, A].

        Args:
            out: The model's output.
        """
        return out

    def next_action(self, batch: Batch, next_q: paddle.Tensor) -> paddle.Tensor:
        """The action whose target value is used, [B].

        Args:
            batch: The sampled transitions.
            next_q: The target network's values of `batch.next_obs`, [B, A].
        """
        if self.double:
            next_q = self.q_values(self.model(batch.next_obs))
        return best_legal(next_q, batch.next_mask)

    def td_target(self, batch: Batch) -> paddle.Tensor:
        """What Q(obs, action) should be, [B]. It runs without gradients.

        Args:
            batch: The sampled transitions.
        """
        next_q = self.q_values(self.target_model(batch.next_obs))
        next_action = returned("next_action", self.next_action(batch, next_q), len(batch))
        return batch.reward + batch.discount * pick(next_q, next_action)

    def td_loss(
        self, out: paddle.Tensor, batch: Batch, target: paddle.Tensor
    ) -> tuple[paddle.Tensor, paddle.Tensor]:
        """Each sample's loss and its replay priority, both [B].

        Args:
            out: `model(batch.obs)`.
            batch: The sampled transitions.
            target: What `td_target` gave.
        """
        error = pick(self.q_values(out), batch.action) - returned("td_target", target, len(batch))
        return LOSSES[self.loss](error), error.abs()

    @compiled
    def predict(self, obs: Any) -> paddle.Tensor:
        """The Q-values: [B, A] for a batch, and [A] for one observation.

        As in PARL, it follows the model's mode, which `train()` and `eval()` switch.

        Args:
            obs: A tensor or an array.
        """
        if not paddle.in_dynamic_mode():  # under to_static, the checks below have no live tensor
            return self.q_values(self.model(obs))
        obs = to_model_input(self.model, obs)
        shape = single_shape(self.model, obs.shape, self.agent_shapes)  # Paddle 2 cannot export :=
        if shape is not None:
            return q_of_one(self, obs, shape)
        if self.agent_shapes is None and not is_builtin(self.model.forward):
            return q_of_either(self, obs)
        return q_of_batch(self, obs)

    def sample(self, obs: Any) -> paddle.Tensor:
        """`predict` under fresh noise, if the model has noisy layers.

        Args:
            obs: A tensor or an array.
        """
        noise = self.layer_noise
        return noise.exploring(self.predict, obs) if noise else self.predict(obs)

    @compiled_within
    def learn(
        self,
        obs: Any,
        action: Any,
        reward: Any,
        next_obs: Any,
        terminal: Any,
        *,
        weight: Any = None,
        steps: Any = 1,
        next_mask: Any = None,
        opponent_next: Any = None,
        **columns: Any,
    ) -> paddle.Tensor:
        """One optimizer step on mean(weight * td_loss). Returns that loss, from before the step.

        It takes tensors or arrays; [B] may also be [B, 1]. The target network is left alone.

        Args:
            obs: [B, ...].
            action: [B], counted from 0.
            reward: [B], the discounted sum over each transition's steps.
            next_obs: [B, ...].
            terminal: [B], true where no reward follows. A time limit is not terminal.
            weight: [B], the importance weights of prioritized replay.
            steps: [B] or one number: how many environment steps each reward sums.
            next_mask: [B, A], true where an action is legal at `next_obs`.
            opponent_next: [B], true where `next_obs` is the other player's in a game.
            **columns: Any other that the record of experience declares.
        """
        columns |= {"weight": weight, "steps": steps, "next_mask": next_mask}
        given = obs, action, reward, next_obs, terminal, columns | {"opponent_next": opponent_next}
        rows = checked_rows(*given, self.gamma, self.action_branches)
        if self.value_scaling and steps is not None and np.asarray(steps).max() > 1:
            self.value_scaling.learns_all = False  # the rewards were summed by one gamma
        loss = self.learn_rows(rows)
        return as_tensor(np.array(loss, np.float32))

    def batch_loss(self, rows: Rows) -> tuple[paddle.Tensor, paddle.Tensor]:
        """The weighted mean of the samples' losses, and their replay priorities."""
        samples = self.samples_of(rows)
        with paddle.no_grad():
            target = samples.td_target()
        losses, priorities = samples.td_loss(target)
        weight = paddle.to_tensor(rows["weight"]).astype(losses.dtype)
        return (losses * weight).mean(), priorities

    def minimize_loss(self, rows: Rows) -> tuple[float, np.ndarray]:
        """The update itself. Returns the loss and the priorities, from before it."""
        loss, priorities = self.batch_loss(rows)
        self.optimizer.clear_grad(set_to_zero=False)
        loss.backward()
        return checked_step(self.optimizer, self.max_grad_norm, loss, priorities)

    def learn_rows(self, rows: Rows) -> float:
        """`learn` from arrays that need no check, as a memory's."""
        noise, update = self.layer_noise, self.run_update
        if self.value_scaling and self.value_scaling.countdown <= 0:
            seen = self.run_on_batch(targets_and_errors, rows)
            self.value_scaling.follow(self, seen[rows["weight"] > 0], rows["reward"])
        return self.finish_update(*(noise.learning(update, rows) if noise else update(rows)))

    def finish_update(self, loss: float, priority: np.ndarray) -> float:
        object.__setattr__(self, "last_priority", priority)  # our own checks are slow
        self._learning_rate.advance(self.optimizer)
        if self.value_scaling:
            self.value_scaling.countdown -= 1
        return loss

    def sync_target(self, decay: float = 0.0) -> None:
        """Sets target = decay * target + (1 - decay) * online.

        Args:
            decay: 0 makes a plain copy.
        """
        if self.has_target_network:
            self.run_sync(number_in("decay", decay, 0, 1))

    def after_update(self) -> None:
        """Counts an update and syncs the target when that is due. DQNAgent calls it."""
        self.updates += 1
        if self.updates % self.sync_every == 0:
            self.sync_target(1 - self.tau)

    def trained_layers(self) -> paddle.nn.Layer:
        """All that the optimizer trains. It is asked once, by `__init__`."""
        return self.model

    def samples_of(self, rows: Rows, full_output: bool = True) -> Samples:
        if self.action_branches is None:
            return Samples(self, rows, full_output)
        return BranchSamples(self, rows, self.action_branches, self.branch_groups)

    def act_by_horizon(self, index: int) -> None:
        """All the model's horizons are learnt, and `predict` goes by that one."""
        (output := head_of(self.model).value_output).mark(output.choice, index)
        self.gamma, self.value_scaling.learns_all = self.value_scaling.horizons[index], True

    def set_branches(self, branches: Sequence[int]) -> None:
        self.action_branches = tuple(whole_number("each branch", count) for count in branches)
        self.branch_groups = branch_groups(self.action_branches)

    def join_agent(self, shapes: Shapes) -> None:
        """Targets are made in evaluation mode from now on. PARL's follow each network's mode."""
        self.agent_shapes = shapes
        if self.target_model is not self.model:
            for layer in self.target_model.sublayers(include_self=True):
                layer.training = False


def _is_built(alg: DQN) -> bool:
    """A subclass's own constructor may still be running, until an agent takes the algorithm."""
    ours = is_builtin(alg.__init__) and alg.is_compiled  # type: ignore[misc]
    return ours or alg.agent_shapes is not None

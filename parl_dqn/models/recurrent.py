"""Models with a state, which they carry from step to step of an episode."""

from typing import Any

import numpy as np
import paddle
from paddle import nn

from parl_dqn._common.errors import InputError, whole_number
from parl_dqn._common.ownership import is_builtin
from parl_dqn._common.stateful import takes_state
from parl_dqn.core import Model
from parl_dqn.models.candidates import Candidates
from parl_dqn.models.dueling import Dueling
from parl_dqn.models.layers import linear, set_buffer
from parl_dqn.models.network import Network, checksum, is_untrained
from parl_dqn.models.normalized import Normalized, network_of
from parl_dqn.models.own import with_our_head


class Recurrent(Model):
    """Adds a GRU after a network's trunk. A new head sees its state beside the trunk's features.

    `forward(obs, state)` gives the output and the next state, which is zeros at an episode's start.

    Args:
        network: An MLP, a CNN, a `Dueling`, or a model that ends in a Linear layer. Its layers are
            taken over.
        state_size: The GRU's units.
    """

    def __init__(self, network: nn.Layer, state_size: int = 64) -> None:
        super().__init__()
        if not isinstance(network, nn.Layer) or state_size_of(network):
            raise InputError(f"Recurrent gives a model a state once, not {type(network).__name__}")
        if isinstance(network, Candidates):
            raise InputError(
                "Candidates cannot be recurrent, as a row may be another candidate at each step; "
                "put what each one needs to remember into its row"
            )
        if not (isinstance(network, Network | Dueling) and is_builtin(network.forward)):
            network = with_our_head(network, "recurrent")
        self.state_size = size = whole_number("state_size", state_size, most=2**16)
        self.obs_shape, self.act_dim = network.obs_shape, network.act_dim
        self.noisy, self.atoms, self.cosines = network.noisy, network.atoms, network.cosines
        features, *hidden = network.head_sizes
        self.trunk = network.trunk
        self.from_input = linear(features, 3 * size, noisy=False)
        self.from_state = linear(size, 3 * size, noisy=False)
        options = self.noisy, self.atoms, self.cosines, network.layer_norm
        head = Network(None, self.act_dim, [], features + size, hidden, *options)
        self.head = Dueling(head) if isinstance(network, Dueling) else head
        self.first_weights = checksum(self) if is_untrained(network) else None
        # For agents/feedback.py, which sets them.
        self.optional_shapes = {"action_codes": (self.act_dim, size), "usual_reward": (3,)}
        for name in self.optional_shapes:
            self.register_buffer(name, None)

    def set_optional_weight(self, name: str, value: np.ndarray | None) -> None:
        set_buffer(self, name, value)

    @property
    def embedding(self) -> Any:
        return self.head.embedding

    def forward(self, obs: paddle.Tensor, state: Any = None) -> tuple[Any, paddle.Tensor]:
        if state is None:
            raise InputError(
                "a recurrent model needs its state: call model(obs, state), or let an agent carry "
                "it, by agent.predict and agent.fit"
            )
        features = self.trunk(obs)
        state = self.next_state(self.from_input(features), state)
        return self.head(paddle.concat([features, state], axis=1)), state

    def next_state(self, inputs: paddle.Tensor, state: paddle.Tensor) -> paddle.Tensor:
        size, hidden = self.state_size, self.from_state(state)
        reset = nn.functional.sigmoid(inputs[:, :size] + hidden[:, :size])
        keep = nn.functional.sigmoid(inputs[:, size : 2 * size] + hidden[:, size : 2 * size])
        new = paddle.tanh(inputs[:, 2 * size :] + reset * hidden[:, 2 * size :])
        return new + keep * (state - new)


def last_network(model: Any) -> Any:
    model = network_of(model)
    return model.head if isinstance(model, Recurrent) else model


def head_of(model: Any) -> Any:
    """The built-in network whose `value_output` is the model's last step, if there is one."""
    head = last_network(model)
    return head if isinstance(head, Network | Dueling) and head.value_output is not None else None


def state_size_of(model: Any) -> int:
    """0 for a model without a state."""
    if not (takes_state(model := network_of(model)) and hasattr(model, "state_size")):
        return 0
    return whole_number("the model's state_size", model.state_size)


def stepped(model: Any, obs: paddle.Tensor, state: paddle.Tensor) -> tuple[Any, paddle.Tensor]:
    result = model(obs, state)
    pair = isinstance(result, tuple | list) and len(result) == 2
    if not (pair and paddle.is_tensor(result[1]) and result[1].shape == state.shape):
        raise InputError(
            "a model with a state must return (out, state), where state is one tensor "
            f"[B, state_size], here {list(state.shape)}; join an LSTM's two by paddle.concat"
        )
    return result[0], result[1]


def unrolled(
    model: Any, obs: paddle.Tensor, state: paddle.Tensor, begun: Any, turns: Any, told: Any
) -> tuple[Any, paddle.Tensor]:
    """The outputs for T steps of B sequences, [T * B, ...] as `obs` is, and the last state.

    With `begun` [T, B, 1], a state stays as it is until that is true. In a game, `state` is that
    of the player to move and then the other's, and they change places where `turns` is true.
    `told` [T, B, size], if it is not None, is added to the state after each step.
    """
    if isinstance(model, Normalized):
        model, obs = model.network, model.normalize(obs)
    steps, outs = obs.shape[0] // state.shape[0], []
    # Only the GRU has to go step by step.
    at_once = type(model).forward is Recurrent.forward
    features = model.trunk(obs) if at_once else obs
    inputs = model.from_input(features) if at_once else obs
    size = state.shape[1] // 2
    state, other = (state, None) if turns is None else (state[:, :size], state[:, size:])
    # Each slice of its own would get a gradient as large as all the inputs.
    for time, now in enumerate(paddle.split(inputs, steps)):
        out, new = (None, model.next_state(now, state)) if at_once else stepped(model, now, state)
        state = new if begun is None else paddle.where(begun[time], new, state)
        outs.append(state if at_once else out)
        state = state if told is None else state + told[time]
        if turns is not None:
            state, other = (
                paddle.where(turns[time], other, state),
                paddle.where(turns[time], state, other),
            )
    out, state = (
        paddle.concat(outs),
        state if turns is None else paddle.concat([state, other], axis=1),
    )
    return model.head(paddle.concat([features, out], axis=1)) if at_once else out, state

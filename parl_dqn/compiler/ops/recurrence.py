"""The layers of Paddle's LSTM, GRU and SimpleRNN, step by step."""

from collections.abc import Sequence

from parl_dqn.compiler.graph import Node
from parl_dqn.compiler.ops import elementwise as e
from parl_dqn.compiler.ops.arithmetic import real
from parl_dqn.compiler.ops.products import matmul
from parl_dqn.compiler.ops.shapes import concat, reversed_axes, split, stack, unbind

State = tuple[Node, ...]  # h, and for an LSTM also c


def recurrent_layers(
    x: Node, states: Sequence[Node], weights: Sequence[Node], mode: str, directions: int
) -> list[Node]:
    """`x` is [T, B, features]. `weights` has each cell's two matrices, and then their biases.

    The result is the outputs, and then the last states.
    """
    firsts, lasts = [*zip(*map(unbind, states))], []
    matrices, biases = weights[: len(weights) // 2], weights[len(weights) // 2 :]
    for layer in range(0, len(firsts), directions):
        outs = []
        for cell in range(layer, layer + directions):
            (w_input, w_state), (b_input, b_state) = (
                part[2 * cell : 2 * cell + 2] for part in (matrices, biases)
            )
            way = -1 if cell > layer else 1
            # The inputs of all steps are one product.
            is_apart = mode == "GRU"  # its reset gate also scales the second bias
            bias = b_input if is_apart else b_input + b_state
            inputs = unbind(matmul(real(x), reversed_axes(w_input)) + bias)
            state, hidden = firsts[cell], []
            for now in inputs[::way]:
                held = matmul(state[0], w_state, False, True)
                state = _step(mode, now, held + b_state if is_apart else held, state)
                hidden.append(state[0])
            outs.append(stack(hidden[::way]))
            lasts.append(state)
        x = concat(outs, -1) if directions > 1 else outs[0]
    return [x, *map(stack, zip(*lasts))]


def _step(mode: str, from_input: Node, from_state: Node, state: State) -> State:
    if mode in ("RNN_TANH", "RNN_RELU"):
        return ((e.tanh if mode == "RNN_TANH" else e.relu)(from_input + from_state),)
    count = {"LSTM": 4, "GRU": 3}[mode]
    given, held = split(from_input, count, -1), split(from_state, count, -1)
    if mode == "GRU":
        reset, keep = (e.sigmoid(a + b) for a, b in zip(given[:2], held))
        new = e.tanh(given[2] + reset * held[2])
        return ((state[0] - new) * keep + new,)
    admit, keep, new, show = (a + b for a, b in zip(given, held))
    cell = e.sigmoid(keep) * state[1] + e.sigmoid(admit) * e.tanh(new)
    return e.sigmoid(show) * e.tanh(cell), cell

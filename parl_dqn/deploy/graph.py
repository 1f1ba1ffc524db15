"""A policy as one static graph, from `obs` to `action` and `q`."""

import copy
import json
import math
from itertools import pairwise, takewhile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import paddle
from gymnasium import ObservationWrapper
from gymnasium.spaces import flatdim
from gymnasium.vector import VectorObservationWrapper

from parl_dqn._common.errors import InputError
from parl_dqn._common.info_keys import ACTION_MASK
from parl_dqn._paddle.private import with_named_outputs
from parl_dqn.agents.policy import Policy
from parl_dqn.core import Algorithm
from parl_dqn.env.layers import layers_of, single_env_in
from parl_dqn.env.masks import holds_mask
from parl_dqn.env.mixed_actions import JoinedActions
from parl_dqn.env.spaces import ObservationEncoder
from parl_dqn.env.task import Task
from parl_dqn.models.inputs import pixels_layer

INPUT = "obs"
OUTPUTS = ("action", "q")
STATE, NEXT_STATE = "state", "next_state"  # only of a recurrent policy
MASK = "mask"  # only if the observation does not hold it

# Paddle files a graph's weights under the graph's address, and leaves them there after a failure.
# Kept alive by its error, a failed graph cannot pass its address on to a later one.
_failed_traces: list[Exception] = []


class Normalizer(NamedTuple):
    """What NormalizeObservation does, in the shape of a whole observation."""

    mean: np.ndarray
    factor: np.ndarray


def normalizer_of(task: Task) -> Normalizer | None:
    if not task.statistics.of_observations:
        return None
    moments, shape = task.statistics.observations(), task.encoder.space.shape
    if moments is None:
        raise InputError(
            "there are no statistics for NormalizeObservation, so an export would be wrong; "
            "train for some more steps, which gathers and saves them"
        )
    layers = layers_of(task.env)
    outer = [*takewhile(lambda layer: "obs_rms" not in vars(layer), layers)]
    changed = any(isinstance(layer, VectorObservationWrapper) for layer in outer)
    if changed or shape is None or math.prod(shape) % moments.mean.size:
        raise InputError("a wrapper around NormalizeObservation changes the observations again")
    # A single environment is played to find that out. Here only the classes can tell.
    if single_env_in(task.env) is None and (outer == layers or any(map(_may_change_obs, outer))):
        raise InputError(
            "this vector environment does not show what becomes of NormalizeObservation's output, "
            "so an export cannot be checked; export an agent of a single one, with these weights"
        )
    epsilon = next((w.epsilon for w in task.statistics.holders("obs_rms")), 1e-8)
    values = moments.mean, 1 / np.sqrt(moments.var + epsilon)
    return Normalizer(*(np.resize(value, shape).astype(np.float32) for value in values))


def _may_change_obs(layer: Any) -> bool:
    known = type(layer).__module__.startswith("gymnasium.")
    return not known or isinstance(layer, ObservationWrapper)


def mask_place(policy: Policy) -> list[int]:
    """Where the encoded observation holds the entries of the newest action mask, if it does."""
    places: list[int] = []
    if isinstance(policy.actions, JoinedActions):  # whose mask is in another order, or has gaps
        return places
    for path, start, leaf in policy.encoder.parts():
        if path[:1] == (ACTION_MASK,) and holds_mask(policy.encoder.space, policy.actions.space):
            stop, width = start + flatdim(leaf), flatdim(leaf) // math.prod(leaf.shape)
            count = policy.actions.count if path == (ACTION_MASK,) else leaf.shape[-1]
            places += range(stop - width * count + width - 1, stop, width)  # it may be one-hot
    return places


def names_of(policy: Policy) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Of the graph's inputs, and of its outputs."""
    state, mask = bool(policy.adapter.state_size), policy.task.has_masks and not mask_place(policy)
    return (INPUT, *[STATE] * state, *[MASK] * mask), (*OUTPUTS, *[NEXT_STATE] * state)


def input_layout(encode: ObservationEncoder) -> tuple[tuple[int, ...], str]:
    """The shape and dtype of one observation: a Box as it is, any other space encoded."""
    if not encode.is_box:
        return encode.shape, "float32"
    return encode.space.shape or (), "uint8" if encode.space.dtype == np.uint8 else "float32"


def save_graph(policy: Policy, normalizer: Normalizer | None, prefix: Path) -> tuple[Path, Path]:
    """Writes Paddle's two files, and returns them: the graph, then the weights."""
    try:
        try:
            _trace(policy, normalizer, prefix, rewrite=True)
        except RuntimeError:  # the rewriting can break super(), or make it recurse
            _trace(policy, normalizer, prefix, rewrite=False)
    except Exception as error:  # the tracer passes on whatever a user's code raises
        raise InputError(
            "Paddle cannot turn the policy into a graph; forward, q_values and predict must use "
            f"only Paddle operations, on a batch of any size ({_cause(error)})"
        ) from error
    graph = prefix.with_suffix(".json")
    if graph.exists():
        _edit_json(graph, names_of(policy)[1])
    else:  # Paddle 2
        graph = prefix.with_suffix(".pdmodel")
        graph.write_bytes(with_named_outputs(graph.read_bytes(), names_of(policy)[1]))
    return graph, prefix.with_suffix(".pdiparams")


def is_exported_graph(data: bytes) -> bool:
    """Paddle numbers a graph's outputs, so one that has our names for them is ours."""
    in_json = all(f'{{"#":"0.a_str","D":"{name}"}}'.encode() in data for name in OUTPUTS)
    in_protobuf = all(b"\n\x01X\x12%c%s" % (len(n), n.encode()) in data for n in OUTPUTS)
    return in_json or in_protobuf


def _trace(policy: Policy, normalizer: Normalizer | None, prefix: Path, rewrite: bool) -> None:
    """Rewriting the source of the calls lets them use `if` and `len` on tensors."""
    shape, dtype = input_layout(policy.encoder)
    forms = {INPUT: (shape, dtype), MASK: ([policy.actions.count], "bool")}
    forms[STATE] = [policy.state_size], "float32"
    inputs = [
        paddle.static.InputSpec([None, *forms[n][0]], forms[n][1], n) for n in names_of(policy)[0]
    ]
    layer = (_Layer if rewrite else _LayerAsWritten)(policy, normalizer)
    try:
        paddle.jit.save(paddle.jit.to_static(layer, inputs, full_graph=True), str(prefix))
    except Exception as error:
        _failed_traces.append(error)
        raise


class _Layer(paddle.nn.Layer):
    """Holds copies, because tracing rewrites the layers that it meets."""

    def __init__(self, policy: Policy, normalizer: Normalizer | None) -> None:
        super().__init__()
        self.normalizes, place = normalizer is not None, mask_place(policy)
        self.masks_in_obs, self.recurrent = bool(place), bool(policy.adapter.state_size)
        self.takes_mask = MASK in names_of(policy)[0]
        if place:
            self.register_buffer("mask_place", paddle.to_tensor(place))
        for name, value in zip(("mean", "factor"), normalizer or ()):
            self.register_buffer(name, paddle.to_tensor(value))
        encode = policy.encoder
        self.axes = encode.axes and [0, *(axis + 1 for axis in encode.axes)]
        self.model_shape, self.is_team = [-1, *encode.for_model.shape], bool(policy.task.agents)
        self.action_count, self.state_size = policy.actions.count, policy.state_size
        self.state_size_an_agent = policy.adapter.state_size
        self.scales_itself = encode.dtype == np.uint8 and pixels_layer(policy.alg.model) is not None
        self.branches = policy.actions.branches
        self.first, self.action_shape = policy.actions.first, [-1]
        if self.branches:
            self.action_shape += policy.actions.as_numbers(0 * self.first).shape
            self.starts = np.cumsum([0, *self.branches]).tolist()
            self.register_buffer("action_values", paddle.to_tensor(_values_of(policy.actions)))
        self.alg = _traceable(policy.alg)
        for name, value in list(vars(self.alg).items()):
            # Only what a layer owns is saved, and a hook may read any of these.
            if isinstance(value, paddle.nn.Layer | paddle.Tensor):
                setattr(self.alg, name, copy.deepcopy(value))
                setattr(self, f"alg_{name}", getattr(self.alg, name))
        self.eval()

    def forward(self, obs: paddle.Tensor, second: Any = None, third: Any = None) -> Any:
        """After `obs` come the state and the mask, each only if the policy takes it."""
        obs, mask = self.encoded(obs), third if self.recurrent else second
        if self.is_team and self.recurrent:
            second = second.reshape([-1, self.state_size_an_agent])
        q, state = self.values(obs.reshape(self.model_shape), second)
        if self.is_team:
            q = q.reshape([-1, self.action_count])
        if self.is_team and self.recurrent:
            state = state.reshape([-1, self.state_size])
        action, q = self.choice(obs, q, mask)
        if self.recurrent:
            return action, q, state
        return action, q

    def encoded(self, obs: paddle.Tensor) -> paddle.Tensor:
        if self.normalizes:
            obs = (obs - self.mean) * self.factor
        if self.axes:  # Paddle 2 cannot transpose uint8
            obs = obs.astype("float32").transpose(self.axes).astype(obs.dtype)
        if not self.scales_itself:
            obs = obs.astype("float32")
        return obs

    def choice(self, obs: paddle.Tensor, q: paddle.Tensor, mask: Any) -> tuple[paddle.Tensor, ...]:
        ranked = q = q.astype("float32")
        if self.masks_in_obs:
            mask = paddle.index_select(obs, self.mask_place, axis=1) != 0
        if self.masks_in_obs or self.takes_mask:  # Paddle Inference's `where` overwrites q
            ranked = paddle.logical_not(mask).astype("float32") * -3e38 + q
        if not self.branches:
            return ranked.argmax(axis=-1) + self.first, q
        parts = paddle.split(ranked, list(self.branches), axis=1)
        best = [parts[i].argmax(axis=-1) + self.starts[i] for i in range(len(self.branches))]
        action = paddle.gather(self.action_values, paddle.stack(best, axis=1).reshape([-1]))
        return action.reshape(self.action_shape), q

    def values(self, obs: paddle.Tensor, state: Any) -> Any:
        return _values(self, obs, state)


def _values_of(actions: Any) -> np.ndarray:
    """What each value of each branch is to the environment."""
    sizes = np.array(actions.branches)
    indices = np.minimum(np.arange(sizes.max())[:, None], sizes - 1)
    table = actions.as_numbers(indices).reshape(indices.shape)
    values = np.concatenate([column[:size] for column, size in zip(table.T, sizes)])
    return values.astype(np.float32 if values.dtype.kind == "f" else np.int64)


class _LayerAsWritten(_Layer):
    @paddle.jit.not_to_static
    def values(self, obs: paddle.Tensor, state: Any) -> Any:
        return _values(self, obs, state)


def _values(layer: _Layer, obs: paddle.Tensor, state: Any) -> Any:
    if not layer.recurrent:
        return layer.alg.predict(obs), None
    out, state = layer.alg.model(obs, state)
    return layer.alg.q_values(out), state


def _traceable(alg: Any) -> Any:
    """A shallow copy that logs nothing."""
    own = copy.copy(alg)
    if isinstance(alg, Algorithm):
        own.log = _no_log  # type: ignore[method-assign]
    return own


def _no_log(name: str, value: object) -> None:
    pass


def _edit_json(graph: Path, names: tuple[str, ...]) -> None:
    """paddle.jit.save numbers the outputs and has no argument to name them.

    And oneDNN, which Paddle Inference 3 turns on, folds scalings into the layer before them and
    keeps only the last. It leaves products alone, so scalings become products.
    """
    program = json.loads(graph.read_bytes())
    operations = program["program"]["regions"][0]["blocks"][0]["ops"]
    for operation in operations:
        if operation["#"].endswith((".fetch", ".scale")):
            attributes = {attribute["N"]: attribute["AT"] for attribute in operation["A"]}
            kind, shape, *_ = operation["O"][0]["TT"]["D"]
            if "col" in attributes:
                attributes["name"]["D"] = names[attributes["col"]["D"]]
            elif attributes["bias"]["D"] == 0 and kind["#"].endswith("t_f32") and shape:
                operation.update({"#": operation["#"].replace("scale", "multiply"), "A": []})
    graph.write_text(json.dumps(program, separators=(",", ":")))


def _cause(error: Exception) -> str:
    """The line that the tracer marked, and the last line of its long message."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()] or [repr(error)]
    marked = [line for line, below in pairwise(lines) if below.endswith("<--- HERE")]
    return ": ".join([*marked[-1:], lines[-1]])[:400]

"""Exporting a policy for Paddle Inference or ONNX. Nothing is delivered until it is checked."""

import copy
import os
import shutil
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import paddle
from gymnasium import spaces

from parl_dqn._common.errors import InputError, one_of
from parl_dqn._common.files import PathLike, atomic_write
from parl_dqn.agents.global_random import globals_untouched
from parl_dqn.agents.policy import Policy
from parl_dqn.deploy.graph import INPUT, OUTPUTS, input_layout, save_graph
from parl_dqn.deploy.to_onnx import convert_to_onnx, require_onnx
from parl_dqn.env.spaces import ObservationEncoder

_PADDLE_SUFFIXES = (".json", ".pdmodel", ".pdiparams")
_BATCH_SIZES = (1, 3, 32)
_TOLERANCE = 1e-4  # of the largest |Q|: runtimes add float32 in different orders
_WIDEST_RANGE = 1e6  # bounds further apart than this stand for "no bound"

Runner = Callable[[np.ndarray], list[np.ndarray]]  # obs to [action, q]


def export_policy(policy: Policy, path: PathLike, format: str) -> list[Path]:
    """Writes the greedy policy and returns the files. It replaces only an earlier export.

    `path` is the file for "onnx", and the files' common prefix for "paddle". In a folder they
    are named `policy`.
    """
    as_onnx = one_of("format", format, ("paddle", "onnx")) == "onnx"
    if as_onnx:
        require_onnx()
    with TemporaryDirectory() as scratch, globals_untouched():
        files = list(save_graph(policy, Path(scratch, "policy")))
        if as_onnx:
            files = [convert_to_onnx(*files)]
        targets = _onnx_targets(path) if as_onnx else _paddle_targets(path, files)
        _require_same_policy(policy, _onnx_runner if as_onnx else _paddle_runner, files)
        if not as_onnx:
            _warn_if_defaults_differ(policy, files)
        with ExitStack() as stack:  # all are written in full before any takes its name
            for source, target in zip(files, targets):
                file = stack.enter_context(atomic_write(target))
                with source.open("rb") as content:
                    shutil.copyfileobj(content, file)
                file.flush()
    return targets


def _named(path: PathLike, name_in_folder: str) -> Path:
    named = Path(path).expanduser()
    is_folder = named.is_dir() or os.fspath(path).endswith(("/", os.sep))
    return named / name_in_folder if is_folder else named


def _onnx_targets(path: PathLike) -> list[Path]:
    target = _named(path, "policy.onnx")
    if target.exists() and target.suffix != ".onnx":
        raise InputError(f"{target} would be overwritten; choose another --out")
    return [target]


def _paddle_targets(path: PathLike, files: list[Path]) -> list[Path]:
    prefix = _named(path, "policy")
    if prefix.suffix in _PADDLE_SUFFIXES:
        prefix = prefix.with_suffix("")
    targets = [Path(f"{prefix}{file.suffix}") for file in files]
    # Another Paddle's graph counts too: it would be loaded with the new weights.
    present = [file for end in _PADDLE_SUFFIXES if (file := Path(f"{prefix}{end}")).exists()]
    if present and present != targets:
        raise InputError(f"{present[0]} is in the way; choose another --out")
    return targets


def _onnx_runner(file: Path) -> Runner:
    import onnxruntime

    session = onnxruntime.InferenceSession(str(file), providers=["CPUExecutionProvider"])
    return lambda obs: session.run(list(OUTPUTS), {INPUT: obs})


def _paddle_runner(graph: Path, weights: Path, defaults: bool = False) -> Runner:
    config = paddle.inference.Config(str(graph), str(weights))
    config.disable_glog_info()
    if not defaults:
        config.disable_mkldnn()
    predictor = paddle.inference.create_predictor(config)

    def run(obs: np.ndarray) -> list[np.ndarray]:
        predictor.get_input_handle(INPUT).copy_from_cpu(obs)
        predictor.run()
        return [predictor.get_output_handle(name).copy_to_cpu() for name in OUTPUTS]

    return run


def _require_same_policy(policy: Policy, load: Callable[..., Runner], files: list[Path]) -> None:
    batches = [_trial_batch(policy.encoder, size) for size in _BATCH_SIZES]
    try:
        run = load(*files)
        results = [run(given) for given, _ in batches]
    except Exception as error:  # each runtime has error classes of its own
        cause = " ".join(str(error).split())[:400]
        raise InputError(f"the export does not run, so it was not written: {cause}") from error
    for (_, encoded), (action, q) in zip(batches, results):
        expected = policy.q_values(encoded)
        margin = _TOLERANCE * np.abs(expected[np.isfinite(expected)]).max(initial=0.01)
        if not (
            q.shape == expected.shape
            and np.allclose(q, expected, rtol=0, atol=margin)
            and np.array_equal(action, q.argmax(axis=-1) + policy.actions.first)
        ):
            raise InputError(
                f"the export differs from the agent on a batch of {len(encoded)}, so it was not "
                "written; forward, q_values and predict must give the same values at every call"
            )


def _warn_if_defaults_differ(policy: Policy, files: list[Path]) -> None:
    """oneDNN, which Paddle Inference 3 turns on, drops one of two scalings that follow a layer."""
    try:
        _require_same_policy(policy, partial(_paddle_runner, defaults=True), files)
    except InputError:
        warnings.warn(
            "Paddle Inference gets this policy wrong with oneDNN, which is on by default; "
            "call config.disable_mkldnn() wherever it is loaded",
            stacklevel=3,
        )


def _trial_batch(encode: ObservationEncoder, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Random observations: as the graph takes them, and as the agent's model does."""
    space: Any = copy.deepcopy(encode.space)
    space.seed(size)
    _narrow(space)
    observations = [space.sample() for _ in range(size)]
    encoded = np.stack([encode(obs) for obs in observations])
    return np.array(observations, input_layout(encode)[1]) if encode.is_box else encoded, encoded


def _narrow(space: spaces.Space) -> None:
    """Bounds such as the largest float32 would give samples that overflow any network."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for part in space.values() if isinstance(space, spaces.Dict) else space:
            _narrow(part)
    elif isinstance(space, spaces.Box):
        wide = space.high / 2 - space.low / 2 > _WIDEST_RANGE / 2
        low, high = (np.clip(end, space.low / 1, space.high / 1) for end in (-3, 3))
        space.low = np.where(wide, low, space.low).astype(space.dtype)
        space.high = np.where(wide, high, space.high).astype(space.dtype)

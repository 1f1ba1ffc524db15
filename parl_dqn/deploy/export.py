"""Exporting a policy for Paddle Inference or ONNX. Nothing is delivered until it is checked."""

import json
import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, nullcontext
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import Any

import numpy as np
import paddle

from parl_dqn._common.errors import InputError, one_of
from parl_dqn._common.files import PathLike, atomic_write
from parl_dqn._common.means import muted
from parl_dqn._common.own_files import require_replaceable
from parl_dqn.agents.dqn_agent import DQNAgent
from parl_dqn.agents.global_random import globals_untouched
from parl_dqn.agents.policy import Policy
from parl_dqn.deploy.graph import (
    INPUT,
    MASK,
    STATE,
    Normalizer,
    is_exported_graph,
    mask_place,
    names_of,
    normalizer_of,
    save_graph,
)
from parl_dqn.deploy.rewards import require_no_need_of_rewards
from parl_dqn.deploy.to_onnx import convert_to_onnx, is_onnx_export, require_onnx
from parl_dqn.deploy.trials import Trial, random_trials, real_trials
from parl_dqn.deploy.wrappers import wrappers_before
from parl_dqn.env.make import is_env_object
from parl_dqn.runs.factory import load_agent

_PADDLE_SUFFIXES = (".json", ".pdmodel", ".pdiparams")
_NOTE_SUFFIX = "-wrappers.json"  # paddle.jit.load would take PATH.wrappers.json for a graph
_TOLERANCE = 1e-4  # of the largest |Q|: runtimes add float32 in different orders

Runner = Callable[[dict[str, np.ndarray], Sequence[str]], list[np.ndarray]]  # to those outputs


def export_policy(
    agent_or_run_dir: Any,
    path: PathLike,
    format: str = "onnx",
    *,
    weights: str = "best",
    **objects: Any,
) -> list[Path]:
    """Writes the greedy policy and returns the files. It replaces only an earlier export.

    Args:
        agent_or_run_dir: An agent, or a run's folder.
        path: The file for "onnx", and the files' common prefix for "paddle". In a folder they are
            named `policy`.
        format: "onnx" or "paddle".
        weights: For a run, "best" or "last".
        **objects: For a run, those that `train` was given, such as `env`.
    """
    one_of("format", format, ("paddle", "onnx"))
    agent = agent_or_run_dir
    if isinstance(agent, str | os.PathLike):
        agent = load_agent(agent, weights, **objects)
        with nullcontext() if is_env_object(objects.get("env")) else closing(agent.env):
            return export_policy(agent, path, format)
    if not isinstance(agent, DQNAgent):
        raise InputError(
            f"export_policy takes a DQNAgent or a run folder, not a {type(agent).__name__}; "
            "any other agent has save_inference_model"
        )
    if objects or weights != "best":
        raise InputError(f"{next(iter(objects), 'weights')} is for a run folder, not an agent")
    require_no_need_of_rewards(agent)
    loop = agent.training_loop
    normalizer = normalizer_of(loop.task)
    with globals_untouched(0), muted():
        real = real_trials(loop.policy.greedy, loop.source)
    return write_policy(loop.policy.greedy, path, format, normalizer, real)


def write_policy(
    policy: Policy,
    path: PathLike,
    format: str,
    normalizer: Normalizer | None = None,
    real: Sequence[Trial] = (),
) -> list[Path]:
    trials = [*random_trials(policy.encoder, normalizer), *real]
    as_onnx = format == "onnx"
    wrappers = wrappers_before(policy.task, normalizer is not None)
    if as_onnx:
        require_onnx()
    with _scratch_folder() as scratch, globals_untouched(), muted():
        files = list(save_graph(policy, normalizer, Path(scratch, "policy")))
        if as_onnx:
            files = [convert_to_onnx(*files, wrappers=wrappers)]
        targets = _onnx_targets(path) if as_onnx else _paddle_targets(path, files)
        without_onednn = partial(_paddle_runner, onednn=False)
        for load in (_onnx_runner,) if as_onnx else (without_onednn, _paddle_runner):
            _require_same_policy(policy, trials, files, normalizer is not None, load)
        if not as_onnx:  # Paddle's files have no place for a note
            note = targets[0].with_name(targets[0].stem + _NOTE_SUFFIX)
            require_replaceable(note, "an export's note", lambda data: b'"wrappers"' in data)
            note.unlink(missing_ok=True)
            if wrappers:
                text = json.dumps({"format_version": 1, "wrappers": wrappers})
                (written := Path(scratch, "note")).write_text(text)
                files, targets = [*files, written], [*targets, note]
        with ExitStack() as stack:  # all are written in full before any takes its name
            for source, target in zip(files, targets):
                file = stack.enter_context(atomic_write(target))
                with source.open("rb") as content:
                    shutil.copyfileobj(content, file)
                file.flush()
    return targets


def _scratch_folder() -> TemporaryDirectory[str]:
    """On Windows, Paddle misspells a path that is not ASCII, and a user's name is in TEMP."""
    misspelt = os.name == "nt" and not gettempdir().isascii()
    return TemporaryDirectory(dir=os.environ["PROGRAMDATA"] if misspelt else None)


def _named(path: PathLike, name_in_folder: str) -> Path:
    named = Path(path).expanduser()
    is_folder = named.is_dir() or os.fspath(path).endswith(("/", os.sep))
    return named / name_in_folder if is_folder else named


def _onnx_targets(path: PathLike) -> list[Path]:
    target = _named(path, "policy.onnx")
    require_replaceable(target, "an ONNX export", is_onnx_export)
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
    require_replaceable(targets[0], "an exported graph", is_exported_graph)
    return targets


def _onnx_runner(file: Path) -> Runner:
    import onnxruntime

    session = onnxruntime.InferenceSession(file.read_bytes(), providers=["CPUExecutionProvider"])
    return lambda inputs, outputs: session.run(list(outputs), inputs)


def _paddle_runner(graph: Path, weights: Path, onednn: bool = True) -> Runner:
    config = paddle.inference.Config(str(graph), str(weights))
    config.disable_glog_info()
    if not onednn:
        config.disable_mkldnn()
    predictor = paddle.inference.create_predictor(config)

    def run(inputs: dict[str, np.ndarray], outputs: Sequence[str]) -> list[np.ndarray]:
        for name, value in inputs.items():
            predictor.get_input_handle(name).copy_from_cpu(value)
        predictor.run()
        return [predictor.get_output_handle(name).copy_to_cpu() for name in outputs]

    return run


def _require_same_policy(
    policy: Policy,
    trials: Sequence[Trial],
    files: list[Path],
    normalizes: bool,
    load: Callable[..., Runner],
) -> None:
    (inputs, outputs), actions, rng = names_of(policy), policy.actions, np.random.default_rng(0)
    states = [rng.random((len(t.given), policy.state_size), np.float32) for t in trials]
    masks = [
        (rng.random((len(t.given), actions.count)) < 0.7) | (MASK not in inputs) for t in trials
    ]
    feeds = [{INPUT: t.given, STATE: s, MASK: m} for t, s, m in zip(trials, states, masks)]
    try:
        run = load(*files)
        results = [run({name: feed[name] for name in inputs}, outputs) for feed in feeds]
    except Exception as error:  # each runtime has error classes of its own
        cause = " ".join(str(error).split())[:400]
        raise InputError(f"the export does not run, so it was not written: {cause}") from error
    for trial, state, legal, (action, q, *moved) in zip(trials, states, masks, results):
        expected = policy.q_values(trial.encoded, state=state if moved else None)
        if place := mask_place(policy):
            legal = trial.encoded[:, place] != 0
        # The wrapper works in float64, and the export's input is float32.
        under_wrapper = normalizes and trial.real
        margin = np.abs(expected[np.isfinite(expected)]).max(initial=0.01)
        margin *= _TOLERANCE * (100 if under_wrapper else 1)
        same = q.shape == expected.shape and np.allclose(q, expected, rtol=0, atol=margin)
        same = same and all(np.allclose(x, state, rtol=1e-2, atol=1e-3) for x in moved)
        best = actions.as_numbers(actions.best(np.where(legal, q, -np.inf))) if same else None
        if best is None or not np.array_equal(action, best.astype(action.dtype)):
            cause = "forward, q_values and predict must give the same values at every call"
            if load is _paddle_runner:  # and it was right without oneDNN
                cause = "Paddle Inference's oneDNN kernels get it wrong, so use --format onnx"
            elif under_wrapper:
                cause = "a wrapper around NormalizeObservation changes the observations again"
            what = "real observations" if trial.real else f"a batch of {len(q)}"
            raise InputError(
                f"the export differs from the agent on {what}, so it was not written; {cause}"
            )

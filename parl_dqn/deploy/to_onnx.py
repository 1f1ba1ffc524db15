"""From Paddle's saved graph to an ONNX file."""

import re
import subprocess
import sys
from pathlib import Path
from typing import Any

import paddle

from parl_dqn import __version__
from parl_dqn._common.errors import InputError, import_extra

MODEL_VERSION = 1
_PRODUCER = "parl_dqn"
# Given no file to write, paddle2onnx also skips an optimizer that runs pip by itself.
_CONVERT = """
import pathlib, sys, paddle2onnx
graph, weights, file = sys.argv[1:]
partial = pathlib.Path("partial")
partial.write_bytes(paddle2onnx.export(graph, weights, opset_version=13))
partial.rename(file)
"""


def require_onnx() -> None:
    if paddle.__version__.startswith(("2.", "3.0.")):
        raise InputError(
            f"ONNX export needs Paddle 3.1 or newer, not {paddle.__version__}; export the run "
            "folder with a newer one, or use --format paddle"
        )
    for module in ("paddle2onnx", "onnx", "onnxruntime"):
        import_extra(module, "onnx")


def convert_to_onnx(graph: Path, weights: Path, *, wrappers: list[str]) -> Path:
    """Writes a file beside `graph`, and returns it."""
    import onnx

    file = graph.with_suffix(".onnx")
    # paddle2onnx aborts its whole process at an operation that it does not know.
    child = subprocess.run(
        [sys.executable, "-c", _CONVERT, graph.name, weights.name, file.name],
        cwd=graph.parent,  # whose name it may not be able to spell; a core dump goes there too
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    if not file.exists():  # the exit code does not tell: on Windows it may crash as it exits
        said = child.stdout.decode(errors="replace").partition("C++ Traceback")[0]
        said = said.rpartition("model file...")[2]
        cause = " ".join(re.sub(r"\x1b\[[\d;]*m|\[[^]]*\]|--+", " ", said).split())[-300:]
        cause = cause or f"its process ended with code {child.returncode}"
        raise InputError(f"paddle2onnx cannot convert the policy, so use --format paddle: {cause}")

    model = onnx.load_from_string(file.read_bytes())
    _drop_unused_constants(model.graph)
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.shape.dim[0].dim_param = "batch"
    model.producer_name, model.producer_version = _PRODUCER, __version__
    model.model_version = MODEL_VERSION
    if wrappers:
        model.metadata_props.add(key="wrappers", value=" ".join(wrappers))
    file.write_bytes(model.SerializeToString())
    return file


def is_onnx_export(data: bytes) -> bool:
    import onnx

    try:
        return onnx.load_from_string(data).producer_name == _PRODUCER
    except Exception:  # protobuf has an error class of its own
        return False


def _drop_unused_constants(graph: Any) -> None:
    """onnxruntime would warn of each one, whenever the file is loaded."""
    used = _names_read(graph)
    for index, node in reversed(list(enumerate(graph.node))):
        if node.op_type == "Constant" and node.output[0] not in used:
            del graph.node[index]


def _names_read(graph: Any) -> set[str]:
    names = {output.name for output in graph.output}
    for node in graph.node:
        names.update(node.input, *(_names_read(a.g) for a in node.attribute if a.HasField("g")))
    return names

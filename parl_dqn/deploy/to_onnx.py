"""From Paddle's saved graph to an ONNX file."""

import faulthandler
import multiprocessing
import os
import re
from pathlib import Path
from typing import Any

import paddle

from parl_dqn import __version__
from parl_dqn._common.errors import InputError, import_extra

MODEL_VERSION = 1
_OPSET = 13


def require_onnx() -> None:
    if paddle.__version__.startswith(("2.", "3.0.")):
        raise InputError(
            f"ONNX export needs Paddle 3.1 or newer, not {paddle.__version__}; export the run "
            "folder with a newer one, or use --format paddle"
        )
    for module in ("paddle2onnx", "onnx", "onnxruntime"):
        import_extra(module, "onnx")


def convert_to_onnx(graph: Path, weights: Path) -> Path:
    """Writes a file beside `graph`, and returns it."""
    import onnx

    file, log = graph.with_suffix(".onnx"), graph.with_suffix(".log")
    log.touch()
    # paddle2onnx aborts its whole process at an operation that it does not know.
    child = multiprocessing.Process(target=_convert, args=(graph, weights, file, log))
    child.start()
    child.join()
    if child.exitcode != 0:
        said = log.read_text(errors="replace").partition("C++ Traceback")[0]
        said = said.rpartition("model file...")[2]
        cause = " ".join(re.sub(r"\x1b\[[\d;]*m|\[[^]]*\]|--+", " ", said).split())[-300:]
        raise InputError(f"paddle2onnx cannot convert the policy, so use --format paddle: {cause}")

    model = onnx.load_from_string(file.read_bytes())
    _drop_unused_constants(model.graph)
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.shape.dim[0].dim_param = "batch"
    model.producer_name, model.producer_version = "parl_dqn", __version__
    model.model_version = MODEL_VERSION
    file.write_bytes(model.SerializeToString())
    return file


def _convert(graph: Path, weights: Path, file: Path, log: Path) -> None:
    import paddle2onnx

    faulthandler.disable()
    os.chdir(graph.parent)  # where a core dump is cleared away with the rest
    with log.open("wb") as output:
        for descriptor in (1, 2):
            os.dup2(output.fileno(), descriptor)
    # Given no file to write, it also skips an optimizer that runs pip by itself.
    content = paddle2onnx.export(str(graph), str(weights), opset_version=_OPSET)
    file.write_bytes(content)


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

import copy
import re

import pytest
from parl_users.support import ROOT

nbformat = pytest.importorskip("nbformat")
nbclient = pytest.importorskip("nbclient")

pytestmark = pytest.mark.slow


@pytest.fixture
def notebook():
    return nbformat.read(ROOT / "examples" / "cartpole_quickstart.ipynb", as_version=4)


def cell_with(cells, code):
    return next(cell for cell in cells if cell.cell_type == "code" and code in cell.source)


def shown(cell, kind="text/plain"):
    return "".join(out.get("data", {}).get(kind, "") for out in cell.outputs)


def printed(cell):
    return "".join(out.get("text", "") for out in cell.outputs)


def test_the_notebook_is_valid_and_stored_without_outputs(notebook):
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)


def test_the_chinese_notebook_differs_only_in_its_text(notebook):
    chinese = nbformat.read(ROOT / "examples" / "cartpole_quickstart_cn.ipynb", as_version=4)
    nbformat.validate(chinese)
    for one, other in zip(notebook.cells, chinese.cells, strict=True):
        assert (one == other) == (one.cell_type == other.cell_type == "code")


def test_the_notebook_runs_in_a_kernel_and_every_cell_runs_again(notebook, tmp_path):
    first = list(notebook.cells)
    # Backwards, so that each cell meets whatever the later ones left; and with short training.
    for cell in copy.deepcopy(first[::-1]):
        cell.id += "-again"
        cell.source = re.sub(r"\b\d\d_000\b", "1500", cell.source)
        notebook.cells.append(cell)
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()

    assert float(shown(cell_with(first, "memory = ReplayMemory")).split()[0]) < 50
    assert "step/s" in printed(cell_with(first, "history = agent.fit"))
    assert float(shown(cell_with(first, "history.plot()")).split()[0]) > 300
    for code in ("history.plot()", "def plot_seeds", "class CautiousDQN"):
        assert shown(cell_with(first, code), "image/png")
    assert shown(cell_with(first, "screen.render()"), "image/gif")
    scores = dict(re.findall(r"(\w+): +([\d.]+)", printed(cell_with(first, "fresh.restore"))))
    assert scores["restored"] == scores["original"] != scores["untrained"]
    assert "backend: fused" in printed(cell_with(first, "class MyModel"))
    assert float(printed(cell_with(first, "largest error")).split()[-1]) < 0.2
    assert not list(tmp_path.iterdir())

"""Every command and code block of the manual runs."""

import shutil
import subprocess
import sys
from importlib.util import find_spec

import page_runner
import pytest
from parl_users.support import ROOT

PAGES = [*ROOT.glob("README*.md"), *(ROOT / "docs").glob("*.md")]
HAVE_OWN_TESTS = "variants.md", "parl.md"  # in tests/parl_users, which also check the values
NEEDS = {
    "deploying.md": "paddle2onnx",
    "offline.md": "minari",
    "pixels.md": "ale_py minatar",
    "ray.md": "ray",
    "results.md": "ale_py Box2D flappy_bird_gymnasium minari minigrid optuna paddle2onnx "
    "pettingzoo mpe2 popgym",
    "seeing.md": "tensorboardX visualdl",
    "self-play.md": "pettingzoo",
    "sweeps.md": "optuna",
    "teams.md": "pettingzoo mpe2",
}


def run(page, folder):
    for name in ("examples", "benchmarks", "docs"):
        shutil.copytree(ROOT / name, folder / name)
    command = [sys.executable, page_runner.__file__, page]
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "errors": "replace"}
    return subprocess.run(command, cwd=folder, **output)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    sorted(p for p in PAGES if page_runner.blocks_of(p) and p.name not in HAVE_OWN_TESTS),
    ids=lambda page: page.name,
)
def test_the_page_runs(page, tmp_path):
    if missing := [name for name in NEEDS.get(page.name, "").split() if not find_spec(name)]:
        pytest.skip(f"it needs {', '.join(missing)}")
    result = run(page, tmp_path)
    assert result.returncode == 0, result.stdout[-4000:]


@pytest.mark.slow
def test_the_examples_of_the_harder_tasks_run(tmp_path):
    pytest.importorskip("pettingzoo")
    names = "dials", "hidden_velocities", "offline", "self_play"
    commands = "".join(f"python examples/{name}.py\n" for name in names)
    (page := tmp_path / "page.md").write_text(f"```sh\n{commands}```\n")
    result = run(page, tmp_path)
    assert result.returncode == 0 and "against a beginner" in result.stdout, result.stdout[-4000:]


@pytest.mark.slow
def test_a_wrong_flag_fails_a_page(tmp_path):
    (page := tmp_path / "page.md").write_text("```sh\nparl-dqn train CartPole-v1 --n-stp 3\n```\n")
    result = run(page, tmp_path)
    assert result.returncode == 1 and "did you mean --n-step" in result.stdout


@pytest.mark.parametrize("page", sorted((ROOT / "docs/zh").glob("*.md")), ids=lambda p: p.name)
def test_a_chinese_page_has_the_code_and_the_sections_of_its_english_one(page):
    def outline(path):
        code = [block for block in page_runner.blocks_of(path) if block[0] != "text"]
        text = path.read_text("utf-8")
        return code, text.count("\n## "), text.count("\n| ")

    assert outline(page) == outline(ROOT / "docs" / page.name)


def test_the_chinese_readme_begins_with_the_same_code():
    english, chinese = (page_runner.blocks_of(ROOT / f"README{end}.md") for end in ("", "_cn"))
    assert chinese[: len(english)] == english


@pytest.mark.parametrize("name", ["thesis.md", "zh/thesis.md"])
def test_the_thesis_page_quotes_its_example(name):
    quoted = next(
        text for kind, text in page_runner.blocks_of(ROOT / "docs" / name) if kind == "text"
    )
    assert quoted in (ROOT / "examples/job_shop/study.py").read_text("utf-8")

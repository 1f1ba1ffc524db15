import io
import os
import subprocess
import sys

import pytest
import yaml
from matplotlib import rc_context
from matplotlib.figure import Figure
from PIL import Image

from parl_dqn.agents.history import History
from parl_dqn.cli import main
from parl_dqn.runs.metrics import COLUMNS
from parl_dqn.viewing.figures import save_figure
from parl_dqn.viewing.plot import plot_runs


def write_run(folder, returns, **settings):
    """`returns` is by step."""
    folder.mkdir(parents=True)
    (folder / "settings.yaml").write_text(yaml.dump({"env": "CartPole-v1", **settings}))
    rows = [{"step": step, "return": value, "seconds": 1} for step, value in returns.items()]
    lines = [COLUMNS, *([str(row.get(name, "")) for name in COLUMNS] for row in rows)]
    (folder / "metrics.csv").write_text("".join(",".join(line) + "\n" for line in lines))
    return folder


def lines(ax):
    return [line.get_xydata().tolist() for line in ax.lines]


def labels(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def test_seeds_form_a_band_and_other_settings_a_line_of_their_own(tmp_path):
    write_run(tmp_path / "a", {10: 1, 20: 2, 30: 3}, seed=0)
    write_run(tmp_path / "b", {10: 3, 20: "", 30: 9}, seed=1)  # no episode ended by step 20
    write_run(tmp_path / "slow", {10: 7, 20: 8}, seed=0, gamma=0.5)
    figure = plot_runs([tmp_path, tmp_path / "a"], ["return"])

    (ax,) = figure.axes
    assert lines(ax) == [[[10, 2], [20, 4], [30, 6]], [[10, 7], [20, 8]]]
    (band,) = ax.collections
    corners = {tuple(point) for point in band.get_paths()[0].vertices}
    assert corners == {(10, 1), (20, 2), (30, 3), (10, 3), (20, 6), (30, 9)}
    assert labels(figure) == ["algo=auto (mean and range of 2 seeds)", "slow"]


def test_bands_are_named_for_what_sets_them_apart(tmp_path):
    for seed, n_step in [(0, 1), (1, 1), (0, 5), (1, 5)]:
        write_run(tmp_path / f"{n_step}-{seed}", {10: 1}, seed=seed, n_step=n_step, gamma=0.5)
    assert [label.split(" (")[0] for label in labels(plot_runs([tmp_path]))] == [
        "n_step=1",
        "n_step=5",
    ]


def test_a_seed_that_goes_further_is_drawn_alone_from_there(tmp_path):
    write_run(tmp_path / "short", {10: 0, 20: 0}, seed=0)
    write_run(tmp_path / "long", {10: 2, 20: 4, 30: 6}, seed=1)
    (ax,) = plot_runs([tmp_path], ["return"]).axes
    assert lines(ax) == [[[10, 1], [20, 2]], [[20, 4], [30, 6]]]


@pytest.mark.parametrize(
    "other, alone",
    [
        ({15: 0, 25: 0}, [[[10, 2], [15, 3]], [[25, 5], [30, 6]]]),
        ({40: 9}, [[[10, 2], [20, 4], [30, 6]], [[40, 9]]]),
    ],
)
def test_no_point_is_lost_when_seeds_are_measured_at_other_steps(other, alone, tmp_path):
    write_run(tmp_path / "a", {10: 2, 20: 4, 30: 6}, seed=0)
    write_run(tmp_path / "b", other, seed=1)
    (ax,) = plot_runs([tmp_path], ["return"]).axes
    assert lines(ax)[1:] == alone


def test_odd_folder_names_stay_text(tmp_path):
    names = ["_hidden", "$a^{$", "&50%[x]"]
    runs = [write_run(tmp_path / name, {10: 1}, n_step=n) for n, name in enumerate(names, 1)]
    figure = plot_runs(runs, ["return"])
    save_figure(figure, tmp_path / "odd.svg")
    assert labels(figure) == names
    assert "&50" not in (tmp_path / "odd.svg").read_text("utf-8")


def test_runs_of_one_name_are_told_apart(tmp_path):
    runs = [write_run(tmp_path / str(n) / "run", {10: 1}, n_step=n) for n in (1, 2)]
    assert [label.replace("\n", "")[-5:] for label in labels(plot_runs(runs, ["return"]))] == [
        f"1{os.sep}run",
        f"2{os.sep}run",
    ]


@pytest.mark.parametrize(
    "arguments, cause",
    [
        (["nowhere"], "not a run folder"),
        (["empty"], "nothing to plot"),
        (["run", "--metrics", "retrun"], "did you mean return"),
        (["run", "--out", "run/metrics.csv"], ".png"),
    ],
)
def test_a_wrong_call_names_its_cause(arguments, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_run(tmp_path / "empty", {})
    write_run(tmp_path / "run", {10: 1})
    assert main(["plot", *arguments]) == 2
    assert cause in capsys.readouterr().err
    assert not list(tmp_path.rglob("*.png"))


def test_the_command_draws_without_paddle(tmp_path):
    run = write_run(tmp_path / "run", {10: 1, 20: 5})
    code = (
        "import sys; sys.modules['paddle'] = None; from parl_dqn.cli import main; sys.exit(main())"
    )
    subprocess.run([sys.executable, "-c", code, "plot", run], check=True)
    with Image.open(run / "plot.png") as picture:
        first_colour = (31, 119, 180)
        assert first_colour in {colour for _, colour in picture.convert("RGB").getcolors(2**20)}


def test_a_run_without_an_environment_is_named_for_its_dataset(tmp_path):
    run = write_run(tmp_path / "a", {1: 2}, env=None, dataset="steps.npz")
    assert plot_runs([run]).get_suptitle() == "steps.npz"


@pytest.mark.parametrize("name", ["plot.png", "curves.svg", "curves.pdf"])
def test_only_a_plot_of_ours_is_replaced(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_run(tmp_path / "a", {10: 1})
    write_run(tmp_path / "b", {10: 2})
    out = ["--out", name] * (name != "plot.png")
    Figure((10, 4)).savefig(name, dpi=120)
    theirs = (tmp_path / name).read_bytes()
    assert main(["plot", "a", "b", *out]) == 2
    assert f"{name} would be overwritten" in capsys.readouterr().err
    assert (tmp_path / name).read_bytes() == theirs
    (tmp_path / name).unlink()
    assert [main(["plot", "a", "b", *out]) for _ in range(2)] == [0, 0]


def test_in_a_run_the_first_releases_plot_is_replaced_and_a_users_is_not(tmp_path):
    run = write_run(tmp_path / "run", {10: 1})
    Figure().savefig(run / "plot.png")
    assert main(["plot", str(run)]) == 2
    plot_runs([run]).savefig(run / "plot.png", dpi=120)
    assert main(["plot", str(run)]) == 0


def test_a_secret_that_an_old_run_has_stored_is_in_no_label(tmp_path):
    for seed, size in [(0, 1), (1, 1), (0, 2), (1, 2)]:
        arguments = {"api_key": "hunter2", "size": size}
        write_run(tmp_path / f"{size}-{seed}", {10: 1}, seed=seed, env_args=arguments)
    shown = labels(plot_runs([tmp_path]))
    assert len(shown) == 2 and "size" in shown[0] and "hunter2" not in "".join(shown)


@pytest.mark.parametrize("label", ["$5 to $10", r"$\nosuch{$", "_first"])
def test_the_label_of_a_history_stays_text(label):
    ax, picture = Figure().add_subplot(), io.StringIO()
    History([1, 2], [3.0, 4.0], [1, 1]).plot(ax, label=label)
    ax.legend(loc="upper left")  # as a user may do afterwards
    with rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(picture, format="svg")
    assert f"{label}</text>" in picture.getvalue()

"""From one call to a table that can be trusted."""

import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from run_support import InThisProcess, cli, contents
from scored_envs import InOrder, Parcels, by_the_sign

from parl_dqn import InputError, evaluate, plot, report, sweep, train, tune
from parl_dqn._common import fonts
from parl_dqn.studies import report as report_module
from parl_dqn.studies.scores import read_scores
from parl_dqn.studies.table import digits_that_tell_apart

SMALL = {"steps": 200, "warmup_steps": 40, "hidden": 8, "eval_every": 50, "eval_episodes": 3}
SMALL |= {"visualdl": False, "log_every": 50, "seeds": 2}
ODD = [
    "=1+1",
    "a_b & 50% $x^2$ #1",
    "[x] *y* <b>|`c`",
    r"\input{z} ~ε--“q” ΣΛΑϵ≈∞±×→",
    "_first",
    "CON",
]
CASES = [{"luck": n} for n in range(6)]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("parl_dqn.studies.sweep.LocalWorkers", InThisProcess)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("parl_dqn.studies.sweep.LocalWorkers", InThisProcess)
        return sweep(
            Parcels,
            tmp_path_factory.mktemp("study"),
            variants={"DQN": "dqn", "Long": {"algo": "dqn", "n_step": 3}},
            vary={"env_args.toll": [1, 20]},
            baselines={"Sign": by_the_sign, "Left": lambda obs: 0},
            reference="Sign",
            metric="-cost",
            cases=CASES,
            **SMALL,
        )


@pytest.fixture
def figures(monkeypatch):
    saved, save = {}, report_module.save_figure

    def keeping(figure, path, dpi):
        saved[path.stem] = figure
        save(figure, path, dpi)

    monkeypatch.setattr(report_module, "save_figure", keeping)
    return saved


def by_label(result):
    return {row["label"]: row for row in result.rows}


def legend(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def test_the_table_is_of_the_runs_on_each_case_against_the_rule_on_the_same_task(study):
    rows = by_label(study)
    runs = sorted((study.path / "Long_env_args.toll=20").iterdir())
    costs = np.array([evaluate(run, cases=CASES).info["cost"] for run in runs])
    rule, row = np.arange(6) + 20, rows["Long env_args.toll=20"]
    assert (
        rows["Sign env_args.toll=20"]["mean"] == 22.5
        and rows["Sign env_args.toll=1"]["mean"] == 3.5
    )
    assert (row["mean"], row["difference"]) == pytest.approx((costs.mean(), costs.mean() - 22.5))
    assert (row["won"], row["tied"]) == (0, np.mean(costs.mean(0) == rule))
    assert (
        row["mean_low"] < row["mean"] < row["mean_high"] and row["worst_run"] == costs.mean(1).max()
    )
    assert rows["Left env_args.toll=1"]["p"] < 0.01
    against = by_label(report(study, "other", reference="Left"))
    assert against["Sign env_args.toll=1"]["won"] == 1


def test_the_table_states_the_settings_that_differ_and_a_departure_from_the_paper(study):
    assert "n_step=3; " in study.text or "; n_step=3" in study.text
    assert "Long env_args.toll=20: departs from the plain algorithm by n_step=3" in study.text
    with open(study.path / "sweep.csv") as file:
        header, *rows = csv.reader(file)
    assert header[0] == "label" and header[-2:] == ["env_args.toll", "n_step"]
    assert [float(row[2]) for row in rows] == [row["mean"] for row in study.rows]


def test_a_presets_departure_is_stated_where_all_rows_share_it():
    result = sweep("CartPole-v1", "out", algos=["dqn"], episodes=2, **SMALL | {"seeds": [0]})
    assert "dqn: departs from the plain algorithm by n_step=30" in result.text
    assert "A single run gives no interval" in result.text and result.rows[0]["mean_low"] is None


def test_the_figures_have_the_rules_and_read_without_colour(study, figures):
    options = {"smooth": 2, "x": "episode", "ylabel": "Cost", "format": "svg"}
    report(study, "out", labels={"Long": "3 steps", "env_args.toll": "toll"}, **options)
    (curves,), (against,) = figures["sweep"].axes, figures["sweep-env_args.toll"].axes
    assert legend(figures["sweep"])[2:5] == ["3 steps toll=1", "3 steps toll=20", "Sign toll=1"]
    assert "moving mean of 2" in figures["sweep"].legends[0].get_title().get_text()
    assert (curves.get_xlabel(), curves.get_ylabel()) == ("Training episodes", "Cost in validation")
    assert curves.lines[0].get_xdata().tolist() == [10, 20, 30, 40] and len(curves.collections) == 4
    assert min(curves.lines[1].get_ydata()) > 20  # a cost, and not a return
    assert len({line.get_marker() for line in curves.lines[:4]}) == 4
    assert legend(figures["sweep-env_args.toll"]) == ["DQN", "3 steps", "Sign", "Left"]
    assert against.containers[2].lines[0].get_xydata().tolist() == [[1, 3.5], [20, 22.5]]
    assert ">3 steps toll=1</text>" in Path("out/sweep.svg").read_text("utf-8")


def test_the_report_needs_neither_paddle_nor_the_environment(study):
    code = "import sys; sys.modules['paddle'] = sys.modules['scored_envs'] = None; "
    code += "from parl_dqn.cli import main; sys.exit(main())"
    flags = "--out", "out", "--metric", "-length", "--weights", "last", "--format", "pdf"
    done = subprocess.run(
        [sys.executable, "-c", code, "report", study, *flags], capture_output=True
    )
    assert (done.returncode, done.stderr) == (0, b"") and b"5.00 [5.00, 5.00]" in done.stdout
    assert b"/Type3" not in Path("out/sweep.pdf").read_bytes()


def test_labels_stay_text_in_every_format():
    baselines = dict.fromkeys(ODD[1:], "random")
    result = sweep(Parcels, "out", variants={ODD[0]: {}}, baselines=baselines, episodes=2, **SMALL)
    with open("out/sweep.csv", encoding="utf-8-sig") as file:
        assert [row[0] for row in csv.reader(file)][1:] == ["'=1+1", *ODD[1:]]
    assert r"| [x] \*y\* \<b>\|\`c\` " in result.text and r"| \_first " in result.text
    assert r"a\_b \& 50\% \$x\textasciicircum{}2\$ \#1 &" in Path("out/sweep.tex").read_text(
        "utf-8"
    )
    assert legend(plot("out")) == ["=1+1 (mean and range of 2 seeds)"]
    if shutil.which("pdflatex"):
        page = r"\documentclass{article}\begin{document}\input{out/sweep.tex}\end{document}"
        Path("page.tex").write_text(page)
        subprocess.run(["pdflatex", "-halt-on-error", "page.tex"], check=True, input=b"")


def test_chinese_gives_chinese_or_the_font_to_install(study, figures, monkeypatch, capsys):
    monkeypatch.setattr(fonts, "_CHINESE", ("DejaVu Serif",))
    assert "方案" in report(study, "zh", lang="zh").text and "ctex" in Path(
        "zh/sweep.tex"
    ).read_text("utf-8")
    assert figures["sweep"].axes[0].get_xlabel() == "环境步数"
    monkeypatch.setattr(fonts, "_CHINESE", ())
    assert cli("report", study.path, "--lang", "zh", "--out", "none") == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "Noto Sans CJK" in line and not Path("none").exists()


def test_an_edited_table_is_not_replaced(study):
    report(study, "out")
    Path("out/sweep.tex").write_text(Path("out/sweep.tex").read_text().replace("Parcels", "Mine"))
    before = contents(Path("out"))
    with pytest.raises(InputError, match="sweep.tex would be overwritten"):
        report(study, "out", weights="last")
    assert contents(Path("out")) == before


def test_a_second_sweep_adds_its_rows_unless_it_has_another_test():
    def labels(**options):
        return [*by_label(sweep(Parcels, "out", **SMALL | {"episodes": 2} | options))]

    assert labels(algos=["dqn"], baselines={"R": "random"}) == ["dqn", "R"]
    assert labels(variants={"Mine": "per"}) == ["dqn", "R", "Mine"]
    shutil.rmtree("out/R")
    assert [*by_label(report("out"))] == ["dqn", "Mine"]
    log = Path("out/dqn/seed0/train.log").read_bytes()
    assert labels(algos=["dqn"], test_env_args={"toll": 50}) == ["dqn"]
    assert "another test: Mine" in report("out").text and report("out").rows[0]["mean"] < -50
    assert Path("out/dqn/seed0/train.log").read_bytes() == log


def test_a_changed_file_of_instances_is_scored_again():
    class FromFile(Parcels):
        def reset(self, *, seed=None, options=None):
            luck = options and {"luck": float(Path(options["file"]).read_text())}
            return super().reset(seed=seed, options=luck)

    means = []
    for luck in ("1", "100"):
        Path("a.csv").write_text(luck)
        means.append(sweep(FromFile, "out", cases=[{"file": "a.csv"}], **SMALL).rows[0]["mean"])
    assert means[0] - means[1] == 99


def test_data_that_the_environment_finds_by_itself_is_never_mixed_with_its_earlier_form():
    class FromFile(Parcels):
        def reset(self, *, seed=None, options=None):
            return super().reset(seed=seed, options={"luck": float(Path("a.csv").read_text())})

    Path("a.csv").write_text("1")
    before = by_label(sweep(FromFile, "out", algos=["dqn", "per"], episodes=3, **SMALL))
    Path("a.csv").write_text("100")
    after = sweep(FromFile, "out", algos=["dqn"], episodes=3, **SMALL)
    assert before["dqn"]["mean"] - after.rows[0]["mean"] == pytest.approx(99)
    assert len(after.rows) == 1 and "another test: per" in after.text


def test_repeating_a_part_keeps_the_other_seeds_and_the_order():
    options = SMALL | {"episodes": 2}
    whole = sweep(Parcels, "out", algos=["dqn", "per"], **options)
    assert sweep(Parcels, "out", algos=["dqn"], **options | {"seeds": [1]}).rows == whole.rows
    more = sweep(Parcels, "out", algos=["dqn"], **options | {"seeds": [2]})
    other = sweep(Parcels, "out", algos=["dqn"], **options | {"seeds": [3], "lr": 0.1})
    assert [[row["runs"] for row in x.rows] for x in (more, other)] == [[3, 2], [1, 2]]


def test_a_bonus_in_the_reward_wins_no_comparison():
    options = SMALL | {"episodes": 3, "variants": {"A": {}, "B": {"env_args": {"toll": -9}}}}
    shaped = sweep(Parcels, "out", **options)
    assert shaped.rows[1]["p"] is shaped.rows[1]["won"] is None
    assert "B: not compared, as its rewards may differ" in shaped.text
    assert report(shaped, metric="return").rows[1]["difference"] > 5
    fair = sweep(Parcels, "out", test_env_args={"toll": 0}, **options)
    assert abs(fair.rows[1]["difference"]) < 3


def test_instances_that_come_in_order_are_the_same_for_all():
    def luck(result):  # the rest of a cost is 0 to 5
        return [cost // 10 for cost in result.info["cost"]]

    class Tens(InOrder):
        def step(self, action):
            self.luck = 10 * self.number
            return super().step(action)

    out = sweep(Tens, "out", baselines={"R": by_the_sign}, episodes=3, **SMALL).path
    run = train(Tens, "run", steps=50, visualdl=False, eval_episodes=3)
    played = [read_scores(path.parent).best for path in out.rglob("scores.json")]
    played += [evaluate(policy, Tens, 3) for policy in (run, run.agent, by_the_sign)]
    played += [run.agent.evaluate(lambda: Tens(), 3)]
    assert len(played) == 7 and len({tuple(luck(result)) for result in played}) == 1
    assert run.summary["eval_mean"] == evaluate(run, episodes=run.summary["eval_episodes"]).mean


def test_long_fractions_are_shown_short(figures):
    rates = [1e-3, 10**-3.5, 10**-3.5 + 1e-7]
    result = sweep(Parcels, "out", vary={"lr": rates}, episodes=2, **SMALL | {"seeds": 1})
    short = ["0.001", "0.0003162", "0.0003163"]
    assert [*by_label(result)] == [f"auto lr={text}" for text in short]
    assert [text.get_text() for text in figures["sweep-lr"].axes[0].get_xticklabels()] == short
    assert figures["sweep-lr"].legends[0].get_title().get_text() == "One run each"
    assert [float(row["lr"]) for row in result.rows] == rates


@pytest.mark.parametrize(
    ("labels", "cause"), [(["A"], "must be a dict"), ({"Long": "DQN"}, "2 rows would be called")]
)
def test_labels_that_cannot_be_used_are_refused(study, labels, cause):
    with pytest.raises(InputError, match=cause):
        report(study, "out", labels=labels)


def test_a_run_or_an_agent_may_be_a_baseline():
    run = train(Parcels, "run", steps=50, visualdl=False)
    rows = by_label(
        sweep(Parcels, "out", baselines={"A": run, "B": run.agent}, episodes=4, **SMALL)
    )
    assert rows["A"]["mean"] == rows["B"]["mean"] == evaluate(run, Parcels, 4).mean


def test_one_file_names_the_whole_study(capsys):
    Path("study.yaml").write_text(
        "env: scored_envs:Parcels\nsteps: 60\nlr: 0.1\nseeds: 0-1\nmetric: -cost\nout: here\n"
        "variants:\n  1.10: {algo: dqn}\n  Mine:\n    n-step: 2\n    env_args.toll: 1\n"
        "vary: {lr: [1e-3, 1e-2]}\nbaselines: {Sign: scored_envs:by_the_sign}\n"
        "test_env_args: {toll: 1.50}\ncases: [{luck: 1.0}, {luck: 2.00}]\n"
    )
    assert cli("sweep", "--config", "study.yaml", "--baselines", "random") == 0
    rows = by_label(report("here"))
    names = [f"{name} lr={lr}" for name in ("1.10", "Mine") for lr in (0.001, 0.01)]
    assert [*rows] == [*names, "Sign", "random"] and rows["Sign"]["mean"] == 3
    assert Path("here/sweep-lr.png").exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"metric": "-cots"}, "no number cots; did you mean cost"),
        ({"reference": "Auto2"}, "no row has the label Auto2"),
        ({"variants": {"A": {"gama": 1}}}, "A: unknown setting gama"),
        ({"variants": {"A": {"seed": 1}}}, "cannot set seed"),
        ({"variants": ["dqn"]}, "variants must be a dict"),
        ({"variants": {"A": {}}, "baselines": {"A": "random"}}, "would share a folder"),
        ({"baselines": {"R": lambda obs, mask: 1 / 0}}, "R: ZeroDivisionError"),
        ({"vary": {"lr": 0.1}}, "a list of values"),
        ({"test_env_args": {"tol": 1}}, "tol"),
        ({"env": Parcels()}, "pass a class or a function"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(options, cause):
    with pytest.raises(InputError, match=cause):
        sweep(**{"env": Parcels, "out": "out", **SMALL, **options})
    assert not Path("out").exists()


def test_tuning_goes_by_the_metric_and_not_by_the_test(monkeypatch):
    pytest.importorskip("optuna")
    monkeypatch.setattr(Parcels, "resets", resets := [])
    settings = {name: value for name, value in SMALL.items() if name != "seeds"}
    options = {"metric": "cost", "vary": {"env_args.spread": [1000.0]}, "trials": 2}
    options |= {"test_env_args": {"toll": 1}, "baselines": {"R": "random"}, "episodes": 4}
    result = tune(Parcels, "out", **options, **settings)
    assert result.best["env_args"] == {"spread": 1000} and [*by_label(result)][-1] == "R"
    tested = {seed for toll, seed in resets if toll} - {0}
    assert len(tested) == 4
    for number in range(2):
        played = json.loads(Path(f"out/trial{number}/scores.json").read_text())["played"]
        assert not tested & set(played["best"]["seeds"])


@pytest.mark.parametrize(
    ("means", "extra"), [((0.991, 0.994), 1), ((500.01, 500.04), 1), ((0.3, 0.1 + 0.2), 0)]
)
def test_the_digits_tell_rows_apart(means, extra):
    assert digits_that_tell_apart(means) == extra


CELL = """
import sys, gymnasium, numpy as np, parl_dqn
BONUS = 1.0

class Task(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 1, (1,), np.float32)
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), BONUS * action, True, False, {}

class Mine(parl_dqn.DQN):
    def td_target(self, batch):
        return batch.reward * FACTOR

def study(env="Task-v0", seeds=1):
    options = {"steps": 200, "warmup_steps": 20, "episodes": 2, "workers": 1, "visualdl": False}
    variants, baselines = {"Mine": Mine}, {"Right": lambda obs: 1}
    options |= {"variants": variants, "baselines": baselines, "seeds": seeds}
    return parl_dqn.sweep(env, "out", **options)

def refusal():
    try:
        study(seeds=2)
    except Exception as error:
        return str(error)

gymnasium.register("Task-v0", entry_point=Task)
print("the script runs", flush=True)
if sys.argv[1:]:
    assert "2 of 3 runs failed" in refusal()  # there is no FACTOR yet
FACTOR = 1
assert [row["mean"] for row in study(seeds=2).rows] == [1, 1]
if sys.argv[1:]:
    FACTOR = -1
    assert "FACTOR has changed" in refusal()
    FACTOR, BONUS = 1, 2.0
    assert "BONUS has changed" in refusal()
"""


@pytest.mark.slow
def test_classes_of_an_unguarded_script_are_swept_and_two_versions_never_mix():
    Path("cell.py").write_text(CELL)
    for more, said in ((["edits"], b"2 of them left"), ([], b"0 of them left")):
        done = subprocess.run([sys.executable, "cell.py", *more], capture_output=True)
        assert done.returncode == 0 and said in done.stderr, done.stderr.decode()
        assert done.stdout.count(b"the script runs") == 1
    assert not any(b"cloudpickle" in data for data in contents(Path("out")).values())

"""The commands `sweep`, `tune`, `report` and `plot`. Each imports what it needs."""

from argparse import Namespace
from collections.abc import Callable
from typing import Any

from parl_dqn._common.errors import InputError
from parl_dqn.settings.flags import Parser, add_setting_flags, given_settings
from parl_dqn.settings.schema import Settings
from parl_dqn.settings.yaml_text import key_and_value

# What a --config file may have beside settings.
_OF_BOTH = (
    "out",
    "vary",
    "baselines",
    "episodes",
    "metric",
    "test_env_args",
    "cases",
    "lang",
    "workers",
)
_OF_SWEEP = *_OF_BOTH, "variants", "algos", "seeds", "reference"
_OF_TUNE = *_OF_BOTH, "trials"
_OF_REPORT = "reference", "metric", "weights", "format", "x", "smooth", "lang", "title", "ylabel"
_SEVERAL: dict[str, Any] = {"nargs": "+", "action": "extend"}


def add_study_commands(command: Callable[[str, Callable[[Namespace], Any], str], Parser]) -> None:
    plot = command("plot", _plot, "draw learning curves; runs that differ only in seed form a band")
    plot.add_argument("dirs", nargs="+", metavar="DIR", help="a run, or a folder of runs")
    plot.add_argument(
        "--out", metavar="FILE", help=".png, .svg or .pdf (default: plot.png, in DIR if it is one)"
    )
    plot.add_argument("--metrics", nargs="+", metavar="NAME", help="columns of metrics.csv")

    sweep = command("sweep", _sweep, "train variants on several seeds, and compare them")
    sweep.add_argument("--algos", metavar="NAME", help="algorithms to compare", **_SEVERAL)
    sweep.add_argument("--seeds", metavar="S", help="numbers or ranges (default: 0-4)", **_SEVERAL)
    tune = command("tune", _tune, "search for settings with Optuna, and write the best to a file")
    tune.add_argument("--trials", type=int, metavar="N", help="default: 40")
    for sub, name, episodes, varying in (
        (sweep, "sweep", 100, "a setting and its values; repeat it for a grid"),
        (tune, "tune", 20, "a setting and the values to search; settings given as flags are fixed"),
    ):
        sub.add_argument(
            "--vary", nargs="+", action="append", metavar=("NAME", "VALUE"), help=varying
        )
        text = "policies to beat: random, file.py:function or a run folder"
        sub.add_argument("--baselines", metavar="POLICY", help=text, **_SEVERAL)
        text = "go over --env-args in the test"
        sub.add_argument("--test-env-args", metavar="KEY=VALUE", help=text, **_SEVERAL)
        sub.add_argument("--out", metavar="DIR", help=f"default: runs/ENV-{name}")
        sub.add_argument(
            "--workers", type=int, metavar="N", help="runs at once (default: the cores)"
        )
        text = f"to score a run (default: {episodes})"
        sub.add_argument("--episodes", type=int, metavar="N", help=text)

    report = command("report", _report, "write a sweep's table and figures, with no training")
    report.add_argument("dir", metavar="DIR", help="the sweep's folder")
    report.add_argument("--out", metavar="DIR", help="where to write (default: the sweep's folder)")
    report.add_argument("--weights", help="best (default) or last")
    report.add_argument("--format", help="of the figures: png (default), pdf or svg")
    text = "show TEXT for a row's label or a varied setting; repeat it for more"
    report.add_argument("--label", nargs=2, action="append", metavar=("LABEL", "TEXT"), help=text)
    report.add_argument("--title", metavar="TEXT", help="of the table and the figures")
    report.add_argument("--ylabel", metavar="TEXT", help="the name to show for the metric")
    for sub in (sweep, tune, report):
        text = "a key of info, with a minus if less is better (default: the return)"
        sub.add_argument("--metric", metavar="KEY", help=text)
        sub.add_argument("--lang", help="of the report: en (default) or zh")
    for sub in (sweep, report):
        text = "the row that the others are held against (default: the first)"
        sub.add_argument("--reference", metavar="LABEL", help=text)
    for sub in (plot, report):
        sub.add_argument("--x", help="curves go by step (default) or by episode")
        text = "each point is the mean of the last N"
        sub.add_argument("--smooth", type=int, metavar="N", help=text)
    for sub in (sweep, tune):
        add_setting_flags(sub)


def _given(args: Namespace, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: x for name in names if (x := getattr(args, name, None)) is not None}


def _plot(args: Namespace) -> None:
    from parl_dqn.studies.commands import default_plot, plot

    plot(args.dirs, **_given(args, ("out", "metrics", "x", "smooth")))
    print(f"wrote {args.out or default_plot(args.dirs)}")


def _report(args: Namespace) -> None:
    from parl_dqn.studies.report import report

    result = report(args.dir, args.out, labels=dict(args.label or ()), **_given(args, _OF_REPORT))
    names = ", ".join(path.name for path in result.files)
    print(f"{result.text}\nwrote {names} in {result.files[0].parent}")


def _sweep(args: Namespace) -> None:
    from parl_dqn.studies.commands import sweep

    options, settings = _read(args, _OF_SWEEP)
    if args.algos:
        options["algos"] = " ".join(args.algos)
    # A run's settings file names a seed and an algorithm, too. Only a flag is a contradiction.
    for name in ("seed", *["algo"] * bool(options.get("algos"))):
        if getattr(args, name) is None:
            settings.pop(name, None)
    sweep(settings.pop("env", None), **options, **settings)


def _tune(args: Namespace) -> None:
    from parl_dqn.studies.commands import tune

    options, settings = _read(args, _OF_TUNE)
    env = settings.pop("env", None)
    fixed = {name: x for name, x in settings.items() if getattr(args, name) is not None}
    tune(env, start_from=settings, **options, **fixed)


def _read(args: Namespace, names: tuple[str, ...]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The command's own options, and the settings. Flags go over the file."""
    from parl_dqn.studies.choices import checked_varied, typed_values

    values, flags = given_settings(args, names), _given(args, names)
    options = {name: values[name] for name in names if values.get(name) is not None}
    settings = {name: x for name, x in values.items() if name in Settings.model_fields}
    for name, more in {
        "vary": typed_values(flags.pop("vary", ())),
        "baselines": {
            policy.rpartition(".py:")[2]: policy for policy in flags.pop("baselines", ())
        },
        "test_env_args": dict(
            key_and_value("test_env_args", text) for text in flags.pop("test_env_args", ())
        ),
    }.items():
        if more and not isinstance(options.get(name, {}), dict):
            raise InputError(f"{args.config}: {name} must have lines of the form 'name: value'")
        options |= {name: {**options.get(name, {}), **more}} if more else {}
    for name in checked_varied(options.get("vary")):  # what is varied goes over the file's value
        setting, _, key = name.partition(".")
        if key and settings.get(setting):
            settings[setting] = {k: x for k, x in settings[setting].items() if k != key}
        elif getattr(args, setting, None) is None:
            settings.pop(setting, None)
    return options | flags, settings

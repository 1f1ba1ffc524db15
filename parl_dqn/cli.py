"""The `parl-dqn` command. Each command imports what it needs, so `--help` needs no Paddle."""

import atexit
import gc
import json
import os
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from parl_dqn import __version__
from parl_dqn._common.errors import InputError, whole_number
from parl_dqn.env.games import is_game
from parl_dqn.runs.exit_codes import run_command
from parl_dqn.runs.folder import RunFolder
from parl_dqn.settings.flags import Parser, add_setting_flags, given_settings
from parl_dqn.settings.schema import CHANGEABLE, Settings, validate


def main(argv: Sequence[str] | None = None) -> int:
    """Exits 2 for a wrong call, 1 when a run fails, and 128 + N after signal N."""
    atexit.register(_skip_last_collection)

    def run() -> int | None:
        args = _parser().parse_args(argv)
        return args.run(args)

    return run_command(run)


def _skip_last_collection() -> None:
    """Python would spend most of a second collecting Paddle's modules."""
    if "ale_py" not in sys.modules:  # it reports each emulator that is not collected as a leak
        gc.freeze()


def _parser() -> Parser:
    parser = Parser(prog="parl-dqn", description="Deep Q-learning on PaddlePaddle.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, run: Callable[[Namespace], Any], text: str) -> Parser:
        sub = commands.add_parser(name, help=text, description=text)
        sub.set_defaults(run=run)
        return sub

    train = command("train", _train, "train an agent into a new run folder")
    train.add_argument("--out", metavar="DIR", help="the run folder (default: a new one in runs/)")
    add_setting_flags(train)

    resume = command("resume", _resume, "go on with a run; --steps sets a new total")
    resume.add_argument("dir", metavar="DIR")
    add_setting_flags(resume, shown := (*CHANGEABLE, "dataset"))
    # So that it can say how to go on with another lr, and not only that there is no such flag.
    add_setting_flags(resume, Settings.model_fields.keys() - {"env", *shown}, hidden=True)
    for sub in (train, resume):
        sub.add_argument("--max-minutes", type=float, metavar="M", help="then save and stop")

    evaluate = command("eval", _eval, "score a run's policy on new episodes")
    play = command("play", _play, "watch a run's policy in a window, or record a GIF")
    export = command("export", _export, "write a run's policy for Paddle Inference or ONNX")
    record = command("record", _record, "write a run's episodes as a dataset")
    record.add_argument(
        "--out", required=True, metavar="PATH", help="a new folder for Minari, or a .npz file"
    )
    for sub in (evaluate, play, export, record):
        sub.add_argument("dir", metavar="DIR")
        sub.add_argument("--weights", default="best", help="best (default) or last")
    for sub, episodes in ((evaluate, 10), (play, None), (record, 100)):
        text = f"default: {episodes or '1, or against a person 2'}"
        sub.add_argument("--episodes", type=int, default=episodes, metavar="N", help=text)
        sub.add_argument("--seed", type=int, metavar="S", help="default: from the run's seed")
        sub.add_argument(
            *("--max-steps", "--eval-max-steps"),
            type=int,
            metavar="N",
            help="cap on an episode (default: the run's eval_max_steps; in a GIF, at most 1000)",
        )
        add_setting_flags(sub, ["env_args"])
        sub.add_argument("--epsilon", type=float, help="default: the run's eval_epsilon")
        sub.add_argument("--env", metavar="ENV", help="default: the run's")
    for sub in (evaluate, play):
        sub.add_argument(
            "--opponent",
            metavar="WHO",
            help="in a game: random (default), human, or a run folder or a file of weights",
        )
    evaluate.add_argument("--json", action="store_true", help="print one JSON object")
    play.add_argument("--gif", metavar="FILE", help="write this file, and open no window")
    export.add_argument(
        "--format", choices=("paddle", "onnx"), help="default: onnx if PATH ends in .onnx"
    )
    export.add_argument(
        "--out",
        metavar="PATH",
        help="ONNX file, prefix of Paddle's files, or folder (default: DIR)",
    )

    plot = command("plot", _plot, "draw learning curves; runs that differ only in seed form a band")
    plot.add_argument("dirs", nargs="+", metavar="DIR", help="a run, or a folder of runs")
    plot.add_argument(
        "--out", metavar="FILE", help=".png, .svg or .pdf (default: plot.png, in DIR if it is one)"
    )
    plot.add_argument("--metrics", nargs="+", metavar="NAME", help="columns of metrics.csv")

    sweep = command("sweep", _sweep, "train algorithms x seeds x settings, and compare them")
    several: dict[str, Any] = {"nargs": "+", "action": "extend"}
    sweep.add_argument("--algos", metavar="NAME", help="algorithms to compare", **several)
    sweep.add_argument("--seeds", metavar="S", help="numbers or ranges (default: 0-4)", **several)
    tune = command("tune", _tune, "search for settings with Optuna, and write the best to a file")
    tune.add_argument("--trials", type=int, default=40, metavar="N", help="default: 40")
    for sub, name, episodes, varying in (
        (sweep, "sweep", 100, "a setting and its values; repeat it for a grid"),
        (tune, "tune", 20, "a setting and the values to search; settings given as flags are fixed"),
    ):
        sub.add_argument(
            "--vary", nargs="+", action="append", metavar=("NAME", "VALUE"), help=varying
        )
        sub.add_argument("--out", metavar="DIR", help=f"default: runs/ENV-{name}")
        sub.add_argument(
            "--workers", type=int, metavar="N", help="runs at once (default: the cores)"
        )
        text = f"to score a run (default: {episodes})"
        sub.add_argument("--episodes", type=int, default=episodes, metavar="N", help=text)
        add_setting_flags(sub)

    aistudio = command("aistudio", _aistudio, "write a folder to upload as an AI Studio task")
    aistudio.add_argument("--out", default="aistudio-task", metavar="DIR", help="a new folder")
    many: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}
    aistudio.add_argument("--include", metavar="PATH", help="more files or folders", **many)
    aistudio.add_argument("--require", metavar="PACKAGE", help="more to install there", **many)
    add_setting_flags(aistudio)
    return parser


def _train(args: Namespace) -> None:
    from parl_dqn.runs.commands import train

    settings = given_settings(args)
    run = train(settings.pop("env", None), args.out, max_minutes=args.max_minutes, **settings)
    run.agent.env.close()


def _resume(args: Namespace) -> None:
    from parl_dqn.runs.commands import resume

    resume(args.dir, max_minutes=args.max_minutes, **given_settings(args)).agent.env.close()


def _eval(args: Namespace) -> None:
    if args.opponent == "human":
        raise InputError("to play yourself, type play in place of eval")
    with _player(args) as (agent, options):
        result = agent.evaluate(agent.env, args.episodes, **options, **_against(args))
    if args.json:
        print(json.dumps({"mean": result.mean, "std": result.std, **vars(result)}))
        return
    print(result)
    for side in ("first", "second") if is_game(agent.env) else ():
        signs = [(score > 0) - (score < 0) for score in result.returns[side == "second" :: 2]]
        print(
            f"moving {side}: {signs.count(1)} won, {signs.count(0)} drawn, {signs.count(-1)} lost"
        )


def _play(args: Namespace) -> None:
    RunFolder(args.dir).read_settings()
    if args.episodes is None:
        args.episodes = 2 if args.opponent == "human" else 1  # a game from each side
    if args.opponent == "human":
        if args.gif:
            raise InputError("a person plays in the terminal, so there is no --gif")
        with _player(args) as (agent, options):
            from parl_dqn.viewing.terminal import play_person

            play_person(agent, args.episodes, **options)
        return

    from parl_dqn.viewing.play import play

    names = "weights", "episodes", "seed", "epsilon", "max_steps", "env"
    options = {name: getattr(args, name) for name in names} | _against(args)
    result = play(args.dir, args.gif, env_args=given_settings(args).get("env_args"), **options)
    if result is not None:
        print(f"wrote {args.gif}: {result}" if args.gif else result)


def _record(args: Namespace) -> None:
    with _player(args) as (agent, options):
        from parl_dqn.runs.recording import record

        result = record(agent, args.out, args.episodes, **options)
    print(f"wrote {sum(result.lengths):,} steps to {args.out}: {result}")


@contextmanager
def _player(args: Namespace) -> Iterator[tuple[Any, dict[str, Any]]]:
    """A run's agent, and the options of `evaluate` that the flags give."""
    settings = RunFolder(args.dir).read_settings()
    env_args = {**settings.env_args, **given_settings(args).get("env_args", {})}

    from parl_dqn.runs.factory import load_agent

    agent = load_agent(args.dir, args.weights, env_args=env_args, env=args.env or settings.env)
    epsilon = settings.eval_epsilon if args.epsilon is None else args.epsilon
    cap = settings.eval_max_steps if args.max_steps is None else args.max_steps
    with closing(agent.env):
        yield agent, {"seed": args.seed, "epsilon": epsilon, "max_steps": cap}


def _against(args: Namespace) -> dict[str, Any]:
    from parl_dqn.runs.earlier_selves import OPENING
    from parl_dqn.runs.factory import load_agent

    if args.opponent in (None, "random"):
        return {}
    if (path := Path(args.opponent).expanduser()).is_dir():
        opponent = load_agent(path)
    elif path.is_file():
        opponent = load_agent(args.dir, args.weights)
        opponent.restore(path)
    else:
        raise InputError(
            f"--opponent {path} is not random, human, a run folder or a file of weights"
        )
    opponent.env.close()  # only its spaces are needed
    return {"opponent": opponent, "opening": OPENING}


def _export(args: Namespace) -> None:
    RunFolder(args.dir).read_settings()

    from parl_dqn.deploy.export import export_policy

    out = args.out or args.dir
    format = args.format or ("onnx" if out.endswith(".onnx") else "paddle")
    files = export_policy(args.dir, out, format, weights=args.weights)
    print(f"wrote {' and '.join(map(str, files))}; loaded again, it matches the agent")


def _plot(args: Namespace) -> None:
    from parl_dqn.viewing.plot import plot_runs, save_figure

    out = args.out or os.path.join(args.dirs[0] if len(args.dirs) == 1 else "", "plot.png")
    save_figure(plot_runs(args.dirs, args.metrics or ()), out)
    print(f"wrote {out}")


def _sweep(args: Namespace) -> int:
    from parl_dqn.sweeps.plan import parse_seeds, parse_varied, plan_trials
    from parl_dqn.sweeps.sweep import sweep, workers_for

    varied = parse_varied(args.vary or (), seed="use --seeds", algo="use --algos")
    given, out, address = _many_runs(args, "sweep", [*varied, *["algo"] * bool(args.algos)])
    if args.seed is not None:
        raise InputError("a sweep takes --seeds, not --seed")
    algos = " ".join(args.algos or ()).replace(",", " ").split()
    trials = plan_trials(given, algos, varied, parse_seeds(args.seeds or ["0-4"]), out)
    return sweep(trials, out, workers_for(trials, args.workers, address), args.episodes)


def _tune(args: Namespace) -> int:
    from parl_dqn.sweeps.plan import MOST_TRIALS, parse_varied
    from parl_dqn.sweeps.sweep import workers_for
    from parl_dqn.sweeps.tune import GROUP, Tuning

    refused = dict.fromkeys(("seed", "steps", "preset", "algo"), "a search has one")
    varied = parse_varied(args.vary or (), **refused)
    given, out, address = _many_runs(args, "tune", [*varied])
    trials = whole_number("--trials", args.trials, most=MOST_TRIALS)
    fixed = [name for name in Settings.model_fields if getattr(args, name) is not None]
    tuning = Tuning(given, fixed, varied, args.episodes, out)
    workers = workers_for(tuning.trials_to_check(), args.workers, address)
    return tuning.run(trials, max(GROUP, args.workers or 0), workers)


def _many_runs(
    args: Namespace, command: str, varied: Sequence[str]
) -> tuple[dict[str, Any], Path, str | None]:
    """What `sweep` and `tune` share: the runs' settings, the folder, and a cluster's address."""
    from parl_dqn.settings.presets import resolve
    from parl_dqn.sweeps.plan import default_out

    given = given_settings(args)
    if (env := resolve(given).env if given.get("init_from") else validate(given).env) is None:
        purpose = " to score the runs in" if validate(given).offline else ""
        raise InputError(f"name an environment{purpose}, as in: parl-dqn {command} CartPole-v1")
    for name in varied:
        if getattr(args, name, None) is not None:
            raise InputError(f"{name} is both set and varied")
    whole_number("--episodes", args.episodes, most=2**20)
    if args.workers is not None:
        whole_number("--workers", args.workers)
    out = Path(args.out).expanduser() if args.out else default_out(env, command)
    return {**given, "ray_address": None}, out, validate(given).ray_address


def _aistudio(args: Namespace) -> None:
    from parl_dqn.settings.presets import resolve

    settings = resolve(given_settings(args))
    if settings.env is None and not settings.offline:
        raise InputError("name an environment, as in: parl-dqn aistudio CartPole-v1")

    from parl_dqn.aistudio.bundle import secret_variables, write_bundle

    for place, source in write_bundle(settings, args.out, args.include, args.require).items():
        print(f"packed {place.as_posix()} ({source.stat().st_size:,} bytes)")
    for variable in secret_variables(settings):
        print(f"a secret was left out, so the task needs the environment variable {variable}")
    print(f"wrote {args.out}; upload its contents, and start the task with: python run.py")

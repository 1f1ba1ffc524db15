"""The `parl-dqn` command. Each command imports what it needs, so `--help` needs no Paddle."""

import atexit
import gc
import json
import secrets
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from parl_dqn import __version__
from parl_dqn._common.errors import InputError, whole_number
from parl_dqn.env.games import is_game
from parl_dqn.evaluation.digits import score_text
from parl_dqn.runs.exit_codes import run_command
from parl_dqn.runs.folder import RunFolder
from parl_dqn.settings.flags import Parser, add_setting_flags, given_settings
from parl_dqn.settings.schema import CHANGEABLE, Settings
from parl_dqn.studies.flags import add_study_commands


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
        text = "default: new ones each time" if sub is record else "default: the test episodes"
        sub.add_argument("--seed", type=int, metavar="S", help=f"picks the episodes ({text})")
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
    evaluate.add_argument("--trace", metavar="FILE", help="write a CSV with a row for each step")
    play.add_argument("--png", metavar="FILE", help="write the last frame, and open no window")
    play.add_argument("--gif", metavar="FILE", help="write this file, and open no window")
    export.add_argument(
        "--format", choices=("paddle", "onnx"), help="default: onnx if PATH ends in .onnx"
    )
    export.add_argument(
        "--out",
        metavar="PATH",
        help="ONNX file, prefix of Paddle's files, or folder (default: DIR)",
    )

    add_study_commands(command)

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
        options |= _against(args)
        if args.trace:
            from parl_dqn.runs.trace import trace

            result = trace(agent, args.trace, args.episodes, **options)
        else:
            result = agent.evaluate(agent.env, args.episodes, **options)
    if args.json:
        numbers = {"mean": result.mean, "std": result.std, "interval": result.interval}
        print(json.dumps(numbers | result.as_json()))
        return
    ends = " to ".join(map(score_text, result.interval or ()))
    print(f"{result}; the mean's 95% interval is {ends}" if ends else result)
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
        if args.gif or args.png:
            raise InputError("a person plays in the terminal, so there is no --gif or --png")
        with _player(args) as (agent, options):
            from parl_dqn.viewing.terminal import play_person

            play_person(agent, args.episodes, **options)
        return

    from parl_dqn.viewing.play import play

    names = "weights", "episodes", "seed", "epsilon", "max_steps", "env", "png"
    options = {name: getattr(args, name) for name in names} | _against(args)
    result = play(args.dir, args.gif, env_args=given_settings(args).get("env_args"), **options)
    if result is not None:
        print(f"wrote {file}: {result}" if (file := args.gif or args.png) else result)


def _record(args: Namespace) -> None:
    with _player(args) as (agent, options):
        from parl_dqn.runs.recording import record

        seed = secrets.randbits(31) if args.seed is None else whole_number("seed", args.seed, 0)
        result = record(agent, args.out, args.episodes, **options | {"seed": seed})
    print(f"wrote {sum(result.lengths):,} steps to {args.out}, with --seed {seed}: {result}")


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


def _aistudio(args: Namespace) -> None:
    from parl_dqn.settings.presets import with_preset

    with_preset(partial(_write_task, args), given_settings(args))


def _write_task(args: Namespace, given: Mapping[str, Any]) -> None:
    from parl_dqn.settings.presets import resolve

    settings = resolve(given)
    if settings.env is None and not settings.offline:
        raise InputError("name an environment, as in: parl-dqn aistudio CartPole-v1")

    from parl_dqn.aistudio.bundle import secret_variables, write_bundle

    for place, source in write_bundle(settings, args.out, args.include, args.require).items():
        print(f"packed {place.as_posix()} ({source.stat().st_size:,} bytes)")
    for variable in secret_variables(settings):
        print(f"a secret was left out, so the task needs the environment variable {variable}")
    print(f"wrote {args.out}; upload its contents, and start the task with: python run.py")

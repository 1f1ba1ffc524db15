"""The `parl-dqn` command. Each command imports what it needs, so `--help` never waits for Paddle."""

import json
import math
import os
import signal
import sys
import time
import warnings
from argparse import Namespace
from collections.abc import Callable, Sequence
from typing import Any

from parl_dqn import __version__
from parl_dqn._common.errors import InputError, positive_number
from parl_dqn.runs.flags import Parser, add_setting_flags, given_settings
from parl_dqn.runs.folder import RunFolder

# The settings that can change in mid-run without changing what is learnt.
_RESUME_SETTINGS = ("steps", "stop_return", "checkpoint_seconds", "device", "threads", "visualdl")


def main(argv: Sequence[str] | None = None) -> int:
    """Exits 2 for a wrong call, 1 when the system refuses, and 128 + N after signal N."""
    warnings.filterwarnings("ignore", "No ccache found")  # Paddle's, about a compiler we never use
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())  # for module:Class and module:Id
    try:
        args = _parser().parse_args(argv)
        return args.run(args) or 0
    except (InputError, OSError) as error:
        print(f"parl-dqn: error: {' '.join(str(error).splitlines())}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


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
    add_setting_flags(resume, _RESUME_SETTINGS)
    for sub in (train, resume):
        sub.add_argument("--max-minutes", type=float, metavar="M", help="then save and stop")

    evaluate = command("eval", _eval, "score a run's policy on new episodes")
    evaluate.add_argument("dir", metavar="DIR")
    evaluate.add_argument("--weights", default="best", help="best (default) or last")
    evaluate.add_argument("--episodes", type=int, default=10, metavar="N")
    evaluate.add_argument("--seed", type=int, metavar="S")
    evaluate.add_argument("--epsilon", type=float, help="default: the run's eval_epsilon")
    evaluate.add_argument("--json", action="store_true", help="print one JSON object")
    return parser


def _train(args: Namespace) -> int:
    from parl_dqn.runs.presets import resolve

    deadline, settings = _deadline(args), resolve(given_settings(args))
    if settings.env is None:
        raise InputError("name an environment, as in: parl-dqn train CartPole-v1")
    folder = RunFolder(args.out) if args.out else RunFolder.fresh(settings)
    folder.require_unused()

    from parl_dqn.runs.training import train

    return _exit_code(train(settings, folder, deadline))


def _resume(args: Namespace) -> int:
    deadline, folder = _deadline(args), RunFolder(args.dir)
    folder.read_settings()  # a wrong folder is told at once

    from parl_dqn.runs.training import resume

    return _exit_code(resume(folder, deadline, **given_settings(args)))


def _eval(args: Namespace) -> None:
    settings = RunFolder(args.dir).read_settings()

    from parl_dqn.runs.factory import load_agent

    agent = load_agent(args.dir, args.weights)
    epsilon = settings.eval_epsilon if args.epsilon is None else args.epsilon
    result = agent.evaluate(
        agent.env, args.episodes, seed=args.seed, epsilon=epsilon, max_steps=settings.eval_max_steps
    )
    print(
        json.dumps({"mean": result.mean, "std": result.std, **vars(result)})
        if args.json
        else result
    )


def _deadline(args: Namespace) -> float:
    if args.max_minutes is None:
        return math.inf
    return time.monotonic() + 60 * positive_number("--max-minutes", args.max_minutes)


def _exit_code(summary: dict[str, Any]) -> int:
    stopped_by = summary.get("stopped_by", "")
    return 128 + signal.Signals[stopped_by] if stopped_by.startswith("SIG") else 0

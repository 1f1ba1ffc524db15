"""What a worker does with a trial. Paddle is imported only there, on first use."""

import os
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from parl_dqn._common.errors import InputError
from parl_dqn._common.failures import failure_of
from parl_dqn.evaluation.episodes import VALIDATION
from parl_dqn.evaluation.playing import step_cap
from parl_dqn.evaluation.result import Evaluation
from parl_dqn.runs.code_digest import Digests, code_digests, digest_of, functions_in
from parl_dqn.runs.evaluating import evaluate, is_run, rule_from
from parl_dqn.settings.presets import PresetFound
from parl_dqn.settings.schema import CHANGEABLE, PARTS, Settings, recipe_of, values_of
from parl_dqn.settings.stored import at_hand, storable, unstored
from parl_dqn.studies import scores
from parl_dqn.studies.held_out import HeldOut
from parl_dqn.studies.metric import Metric
from parl_dqn.studies.plan import Trial
from parl_dqn.studies.scores import Scores, read_scores

OUTPUT_NAME = "output.log"


def identify(trial: Trial) -> tuple[Digests, str]:
    """The digests of its code, and one of its environment alone. They are of what the worker has
    imported, which need not be what the caller's notebook has.
    """
    trial.register_env()
    alone = Settings(env=trial.settings.env)
    return code_digests(trial.settings), digest_of([storable(alone).env, code_digests(alone)])


def check_trial(trial: Trial, test: HeldOut, metric: Metric) -> list[str] | PresetFound:
    """Builds the run, and so meets what only the environment or the algorithm can refuse.

    It returns the notices.
    """
    trial.register_env()
    one = replace(test, episodes=1, cases=test.cases and test.cases[:1])
    if trial.policy is not None:
        metric.of(_play_baseline(trial, one, 0), trial.variant)
        return []

    from parl_dqn.runs.training import Run

    try:
        run = Run(trial.settings, trial.folder)
    except PresetFound as found:
        return found
    with closing(run.agent.env), closing(run):
        if not trial.folder.checkpoint.exists():
            run.prepare()
    if test.env_args or test.cases or metric != Metric():
        with closing(_made(trial.settings, test.env_args)) as env:
            _require_playable(run.agent, env)
            played = evaluate("random", env, 1, cases=one.cases, seed=test.seed)
        if not any(played.capped):
            metric.of(played, "random play")
    return run.notices


def _require_playable(agent: Any, env: Any) -> None:
    from parl_dqn.agents.compatibility import takes_any_sizes
    from parl_dqn.agents.weights import load_weights, weights_of
    from parl_dqn.runs.factory import light_agent

    if takes_any_sizes(agent.alg.model):
        other = light_agent(agent.settings, env=env, env_args={}, wrappers=(), history=1)
        load_weights(other.training_loop, weights_of(agent.training_loop))
    else:
        agent.training_loop.task.require_same_spaces(env, "test environment")


def import_own_code(trial: Trial) -> None:
    """What has been imported goes to a cluster. A fault is met again, and logged, by its runs."""
    if isinstance(trial.policy, str) and not is_run(trial.policy):
        rule_from(trial.policy)
    named = values_of(trial.settings, "env", "wrappers", *PARTS).values()
    if any(":" in str(value) for value in named):
        from parl_dqn.runs.factory import light_agent

        try:
            light_agent(trial.settings).env.close()
        except InputError:
            raise
        except Exception:
            return


def run_trial(trial: Trial, test: HeldOut) -> Scores:
    """Does whatever is left of training and scoring."""
    trial.register_env()
    trial.path.mkdir(parents=True, exist_ok=True)
    with _output_into(trial.path / OUTPUT_NAME):
        _require_same_functions(trial)
        if not _is_trained(trial):
            _train(trial)
        summary = trial.folder.read_summary()
        best, last = (_score(trial, weights, test) for weights in ("best", "last"))
        result = Scores(best, last, trial.key, summary["steps"], summary["seconds"])
        result.write(trial.path)
        return result


def run_baseline(trial: Trial, test: HeldOut, longest_episode: int) -> Scores:
    """On the validation episodes too, for its line beside the learning curves."""
    trial.register_env()
    trial.path.mkdir(parents=True, exist_ok=True)
    (trial.path / scores.NAME).unlink(missing_ok=True)
    settings = trial.settings
    validation = HeldOut(settings.eval_episodes, settings.eval_env_args, seed=VALIDATION)
    with _output_into(trial.path / OUTPUT_NAME):
        _require_same_functions(trial)
        played, line = (_play_baseline(trial, x, longest_episode) for x in (test, validation))
    (result := Scores(played, played, trial.key, validation=line)).write(trial.path)
    return result


def scores_again(trial: Trial, test: HeldOut, metric: Metric) -> bool:
    """Whether a finished run scores as it did. Nothing else tells of an edit to the data."""
    trial.register_env()
    with _output_into(trial.path / OUTPUT_NAME):
        now, stored = _score(trial, "best", test), read_scores(trial.path)
    return stored is not None and all(
        own.of(now, str(trial)) == own.of(stored.best, str(trial)) for own in (Metric(), metric)
    )


def stored_scores(trial: Trial) -> Scores | None:
    """None if the trial has work left."""
    stored = read_scores(trial.path)
    if stored is None or stored.key != trial.key or not _is_trained(trial):
        return None
    return stored if stored.steps == trial.folder.read_summary()["steps"] else None


def _require_same_functions(trial: Trial) -> None:
    """This worker may have imported a file later than the one that took its digests."""
    now = functions_in(code_digests(trial.settings))
    for name, digest in (trial.code or {}).items():
        if now.get(name, digest) != digest:
            raise InputError(f"{name} was edited while the sweep ran")


def _is_trained(trial: Trial) -> bool:
    folder, wanted = trial.folder, trial.settings
    try:
        summary, stored = folder.read_summary(), folder.read_settings()
    except InputError:  # training writes the summary anew, or names what is wrong
        return False
    if summary["status"] == "solved":
        return stored.stop_return == wanted.stop_return
    return summary["status"] == "finished" and summary["steps"] == wanted.steps


def _train(trial: Trial) -> None:
    from parl_dqn.runs.starting import Extras, go_on, start

    (trial.path / scores.NAME).unlink(missing_ok=True)
    extras = Extras(code=trial.code)
    if trial.folder.settings.exists():
        changes = values_of(trial.settings, *CHANGEABLE) | unstored(trial.settings)
        run = go_on(trial.folder, extras=extras, **changes)
    else:
        run = start(trial.settings, trial.folder, extras=extras)
    run.agent.env.close()
    if run.summary["status"] == "stopped":
        raise InterruptedError(f"stopped by {run.summary['stopped_by']}")


def _score(trial: Trial, weights: str, test: HeldOut) -> Evaluation:
    from parl_dqn.runs.factory import load_agent

    settings = trial.settings
    given = unstored(settings) | {"env_args": settings.env_args | test.env_args}
    agent = load_agent(trial.path, weights, **given)
    options: dict[str, Any] = {"seed": test.seed, "cases": test.cases}
    options |= {"epsilon": settings.eval_epsilon, "max_steps": settings.eval_max_steps}
    with closing(agent.env):
        return agent.evaluate(agent.env, test.episodes, **options)


def _made(settings: Settings, env_args: dict[str, Any]) -> Any:
    recipe = recipe_of(at_hand(settings))
    return replace(recipe, env_args=recipe.env_args | env_args).make()


def _play_baseline(trial: Trial, test: HeldOut, longest_episode: int) -> Evaluation:
    with closing(_made(trial.settings, test.env_args)) as env:
        cap = step_cap(env, trial.settings.eval_max_steps, longest_episode)
        options: dict[str, Any] = {"seed": test.seed, "cases": test.cases, "max_steps": cap}
        return evaluate(trial.policy, env, test.episodes, **options)


@contextmanager
def _output_into(path: Path) -> Iterator[None]:
    """By file descriptor, so that the last words of a library that crashes are kept too."""
    with path.open("a", encoding="utf-8", errors="backslashreplace") as file:
        before = {number: os.dup(number) for number in (1, 2)}
        try:
            for number in before:
                os.dup2(file.fileno(), number)
            yield
        except InterruptedError:
            raise
        except Exception as error:
            file.write(failure_of(error).details)
            raise
        finally:
            for number, copy in before.items():
                (sys.stdout if number == 1 else sys.stderr).flush()
                os.dup2(copy, number)
                os.close(copy)

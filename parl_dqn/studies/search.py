"""Which settings `tune` searches, and which of their values Optuna tries next."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from parl_dqn._common.errors import import_extra
from parl_dqn.settings.algorithm_presets import DISTRIBUTIONAL, learns_from, overlays_for
from parl_dqn.settings.schema import Settings

Space = dict[str, list[str]]  # the values of each setting, as they would be typed

_RANDOM_TRIALS = 7  # the first group, less the trial of the settings as they were given
_SHARES_OF_EXPLORING = 0.02, 0.05, 0.1, 0.25, 0.5
_FOR_ALL = {
    "lr": "1e-4 2e-4 5e-4 1e-3 2e-3 4e-3 8e-3",
    "gamma": "0.8 0.9 0.95 0.97 0.99 0.995",
    "epsilon_end": "0.01 0.03 0.1 0.2",
    "loss": "mse huber",
}
_FOR_REPLAY = {
    "n_step": "1 3 5 10 20",
    "sync_every": "20 50 200 500",
    "batch_size": "32 64 128",
    "learn_every": "2 4 8",
}
_FOR_PQN = {
    "q_lambda": "0.3 0.65 0.85 0.95",
    "rollout_steps": "16 32 64",
    "epochs": "2 4 8",
}
_BY_LEARNER = {"replay": _FOR_REPLAY, "rollouts": _FOR_PQN}


@dataclass
class Candidate:
    """What is known of a trial: its values from the space, and its score at each stage so far."""

    choice: dict[str, str]
    scores: list[float] = field(default_factory=list)
    state: str = "running"  # then pruned, failed or complete


def search_space(
    settings: Settings, fixed: Collection[str], varied: Mapping[str, Sequence[str]]
) -> Space:
    texts = _FOR_ALL | _BY_LEARNER[learns_from(settings.algo)]
    space = {name: text.split() for name, text in texts.items()}
    space["epsilon_decay_steps"] = [str(int(s * settings.steps)) for s in _SHARES_OF_EXPLORING]
    without_effect = {
        "loss": settings.algo in DISTRIBUTIONAL,
        "sync_every": settings.tau < 1,
        "epsilon_end": settings.noisy or settings.actors > 1,
        "epsilon_decay_steps": settings.epsilon_start == settings.epsilon_end,
    }
    if settings.offline:
        without_effect |= dict.fromkeys(("learn_every", "epsilon_end"), True)
    if "recurrent" in overlays_for(dict(settings)) and "batch_size" in space:  # of sequences
        space |= {"batch_size": ["8", "16", "32"], "learn_every": ["8", "16", "32"]}
    space = {n: v for n, v in space.items() if n not in fixed and not without_effect.get(n)}
    return {name: list(dict.fromkeys(values)) for name, values in {**space, **varied}.items()}


def suggest(space: Space, earlier: Sequence[Candidate], count: int, seed: int) -> list[Candidate]:
    """The study is built anew from `earlier`, so nothing is stored in a format of Optuna's."""
    optuna = import_extra("optuna", "tune")
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    places = {name: _distribution(optuna.distributions, values) for name, values in space.items()}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
        sampler = optuna.samplers.TPESampler(
            n_startup_trials=_RANDOM_TRIALS,
            seed=(seed + len(earlier)) % 2**32,
            multivariate=True,
            constant_liar=True,  # so that the trials of a group differ
        )
    study, states = optuna.create_study(direction="maximize", sampler=sampler), optuna.trial
    for candidate in filter(lambda candidate: candidate.choice, earlier):
        complete = candidate.state == "complete"
        trial = states.create_trial(
            params={name: space[name].index(value) for name, value in candidate.choice.items()},
            distributions=places,
            # A failed one counts as pruned at once, which ranks it last.
            state=states.TrialState.COMPLETE if complete else states.TrialState.PRUNED,
            value=candidate.scores[-1] if complete else None,
            intermediate_values=dict(enumerate(candidate.scores)),
        )
        study.add_trial(trial)
    asked = [study.ask(places).params for _ in range(count)]
    return [Candidate({name: space[name][place[name]] for name in space}) for place in asked]


def _distribution(kinds: Any, values: Sequence[str]) -> Any:
    """Over places in the list. Among numbers, neighbours are taken to be alike."""
    if all(value.lstrip("-")[:1].isdigit() for value in values):
        return kinds.IntDistribution(0, len(values) - 1)
    return kinds.CategoricalDistribution(range(len(values)))

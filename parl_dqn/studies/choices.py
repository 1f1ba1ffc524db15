"""The seeds, the variants and the varied settings that a user asks for, checked."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from parl_dqn._common.errors import InputError, whole_number
from parl_dqn._common.secrets import hide_secrets
from parl_dqn._common.shell import from_python, option
from parl_dqn.runs.evaluating import is_run
from parl_dqn.settings.stored import unstored
from parl_dqn.settings.wrappers import wrapper_entries
from parl_dqn.settings.yaml_text import key_and_value, setting_name

MOST_TRIALS = 10_000
_FOR_ALL = {"env": "a sweep has one", "ray_address": "a sweep has one"}

Varied = dict[str, list[Any]]


def require_few(trials: int) -> None:
    if trials > MOST_TRIALS:
        raise InputError(f"a sweep can have at most {MOST_TRIALS:,} runs")


def checked_seeds(given: Any) -> list[int]:
    """How many; or numbers and ranges, such as 0-4, which include both ends."""
    if isinstance(given, Integral) or not isinstance(given, Iterable):
        return list(range(whole_number("seeds", given, most=MOST_TRIALS)))
    require_few(len(given) if isinstance(given, range) else 0)
    seeds: list[int] = []
    text = given if isinstance(given, str) else " ".join(map(str, given))
    for word in re.split(r"[\s,]+", text.strip(" ,")):
        match = re.fullmatch(r"(\d{1,18})(?:-(\d{1,18}))?", word)
        span = range(int(match[1]), int(match[2] or match[1]) + 1) if match else ()
        if not span:
            raise InputError(
                f"{option('seeds')} takes whole numbers and ranges such as 0-4, not {word!r}"
            )
        require_few(len(seeds) + len(span))
        seeds += span
    return list(dict.fromkeys(seeds))


def typed_values(groups: Sequence[Sequence[str]]) -> Varied:
    """From the words after each --vary: a name, and then its values."""
    varied: Varied = {}
    for word, *texts in groups:
        if not texts or "=" in word:
            name = word.partition("=")[0]  # the rest may be a secret
            raise InputError(f"--vary takes a name and values, as in --vary lr 1e-3 1e-4: {name}")
        if (name := _name(word)) in varied:
            raise InputError(f"--vary names {word} twice")
        varied[name] = [typed_value(name, text) for text in texts]
    return varied


def typed_value(name: str, text: str) -> Any:
    """A setting reads its own text. An argument, such as env_args.size, is read here."""
    setting, _, key = name.partition(".")
    return key_and_value(setting, f"{key}={text}")[1] if key else text


def checked_varied(given: Any, **refused: str) -> Varied:
    """`refused` has the reason for each further setting that cannot be varied."""
    varied, flag = Varied(), option("vary")
    for word, values in _mapping("vary", given, '{"lr": [1e-3, 1e-4]}').items():
        setting, _, key = (name := _name(word)).partition(".")
        values = values.tolist() if isinstance(values, np.ndarray) else values
        if setting in (reasons := refused | _FOR_ALL):
            raise InputError(f"{flag} cannot take {setting}; {reasons[setting]}")
        if setting.endswith("_args") != bool(key):
            raise InputError(f"{flag} takes a setting, or a key as in replay_args.alpha: {word}")
        if not isinstance(values, list | tuple | range) or not values:
            raise InputError(f"{flag} takes a list of values for {word}")
        if any(_holds_secret(name, value) for value in values):
            raise InputError(
                f"{flag} {word} would write a secret into folder names and the table; give the "
                "secret as a setting of all runs"
            )
        varied[name] = list(values)
    return varied


def checked_variants(given: Any, varied: Varied) -> dict[str, dict[str, Any]]:
    """A variant's settings may also be just its algorithm."""
    variants = {}
    for label, own in _labelled("variants", given, '{"Double": {"algo": "double"}}').items():
        own = own if isinstance(own, Mapping) else {} if own is None else {"algo": own}
        variants[label] = own = with_choice({}, {_name(name): x for name, x in own.items()})
        for name, reason in (_FOR_ALL | {"seed": "use seeds"}).items():
            if name in own:
                raise InputError(f"{label}: a variant cannot set {name}; {reason}")
        require_unset(varied, own, f"{label}: ")
    return variants


def checked_baselines(given: Any) -> dict[str, Any]:
    """A run goes by its folder where that is enough, and not with its whole agent."""
    baselines = _labelled("baselines", given, '{"Random": "random"}')
    for label, policy in baselines.items():
        if policy is None:
            raise InputError(f"baselines: {label} needs a policy")
        if is_run(policy) and not (hasattr(policy, "agent") and unstored(policy.agent.settings)):
            baselines[label] = os.fspath(policy)
    return baselines


def require_unset(varied: Iterable[str], settings: Mapping[str, Any], whose: str = "") -> None:
    for name in varied:
        setting, _, key = name.partition(".")
        if key in (settings.get(setting) or {}) if key else setting in settings:
            raise InputError(f"{whose}{name} is both set and varied")


def with_choice(given: Mapping[str, Any], choice: Mapping[str, Any]) -> dict[str, Any]:
    """Arguments, such as `env_args`, go over the given ones one by one."""
    values = dict(given)
    for name, value in choice.items():
        setting, _, key = name.partition(".")
        value = {key: value} if key else value
        merges = setting.endswith("_args") and isinstance(value, Mapping)
        values[setting] = {**(values.get(setting) or {}), **value} if merges else value
    return values


def _name(word: Any) -> str:
    setting, dot, key = str(word).partition(".")
    return setting_name(setting) + dot + key


def _mapping(name: str, given: Any, example: str) -> Mapping[Any, Any]:
    if not isinstance(given, Mapping | None):
        form = f"a dict, such as {example}" if from_python() else "lines of the form 'name: value'"
        raise InputError(f"{name} must be {form}")
    return given or {}


def _labelled(name: str, given: Any, example: str) -> dict[str, Any]:
    labelled = {getattr(k, "text", str(k)): x for k, x in _mapping(name, given, example).items()}
    if not all(label.strip() for label in labelled):
        raise InputError(f"{name}: a label is empty")
    return labelled


def _holds_secret(name: str, value: Any) -> bool:
    value = wrapper_entries(value) if name == "wrappers" else with_choice({}, {name: value})
    return repr(hide_secrets(value)) != repr(value)

"""What sets the rows of a table apart, from each other and from their papers."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from parl_dqn.settings.algorithm_presets import RAINBOW
from parl_dqn.settings.schema import ALGORITHMS, Settings, names_with
from parl_dqn.settings.stored import storable

Texts = Mapping[str, str]

_NO_MATTER = "seed", "checkpoint_seconds", "threads", "visualdl", "ray_address", "log_every"
_OF_A_BASELINE = *names_with("owner", "task"), "eval_max_steps"
_ABSENT = "default"
# For each part that a paper may lack, the values that leave it out.
_PLAIN = {
    "n_step": ("none", "1"),
    "dueling": ("false",),
    "noisy": ("false",),
    "double": ("none", "false"),
    "replay": ("auto", "uniform"),
    "horizons": ("none",),
    "hold_steps": ("1",),
    "recurrent": ("false",),
    "tau": ("1.0",),
}
_OF_PAPERS: dict[str, dict[str, tuple[str, ...]]] = {
    "double": {"double": ("none", "true")},
    "per": {"double": ("none", "true"), "replay": ("auto", "proportional", "rank")},
    "rainbow": {"n_step": ("3",), **{n: (str(value).lower(),) for n, value in RAINBOW.items()}},
}


def value_text(value: Any) -> str:
    if isinstance(value, tuple | list):
        return ", ".join(f"({value_text(x)})" if type(x) is tuple else value_text(x) for x in value)
    return str(value).lower() if isinstance(value, bool | None) else str(value)


def setting_texts(settings: Settings, of_a_baseline: bool = False) -> dict[str, str]:
    """Each argument, such as env_args.size, counts as a setting. There is no secret in them."""
    texts: dict[str, str] = {}
    schedules = {
        n: getattr(settings, n) or settings.steps for n in ("beta_steps", "lr_decay_steps")
    }
    for name, value in storable(settings.model_copy(update=schedules)):
        if name in _NO_MATTER or (of_a_baseline and name not in _OF_A_BASELINE):
            continue
        if isinstance(value, dict):
            texts |= {f"{name}.{key}": value_text(item) for key, item in value.items()}
        else:
            texts[name] = value_text(None if value == () else value).removeprefix("__main__:")
    return texts


def differences(rows: Sequence[Texts]) -> list[dict[str, str]]:
    """For each row, its value of every setting in which any two rows differ."""

    def value(row: Texts, name: str) -> str | None:
        applies = "algo" in row or name.partition(".")[0] in _OF_A_BASELINE
        return row.get(name, _ABSENT) if applies else None

    names = dict.fromkeys(name for row in rows for name in row)
    differing = [name for name in names if len({value(row, name) for row in rows} - {None}) > 1]
    return [{n: x for n in differing if (x := value(row, n)) is not None} for row in rows]


def task_differences(own: Texts, other: Texts, test_env_args: Sequence[str]) -> list[str]:
    """The settings that may give two rows other rewards in the test."""
    names = [name for name in {**own, **other} if name.startswith(("env_args.", "wrappers"))]
    overridden = {f"env_args.{key}" for key in test_env_args}
    return [name for name in names if name not in overridden and own.get(name) != other.get(name)]


def short_numbers(texts: Collection[str]) -> dict[str, str]:
    """Long fractions, as from np.logspace, with the fewest digits that tell them apart."""
    long = {text for text in texts if re.fullmatch(r"-?\d+\.\d{8,}(e[-+]\d+)?", text)}
    for digits in range(3, 17):
        short = {text: f"{float(text):.{digits}g}" if text in long else text for text in texts}
        if len(set(short.values())) == len(short):
            return short
    return {text: text for text in texts}


def departures(row: Texts) -> dict[str, str]:
    """The parts that a named algorithm has, and its paper has not; or the other way round."""
    if (algo := row.get("algo", "auto")) == "auto":
        return {}
    usual = _PLAIN | _OF_PAPERS.get(algo, {})
    names = usual.keys() - (() if algo in ALGORITHMS else ("double", "replay"))
    return {name: row[name] for name in usual if name in names and row[name] not in usual[name]}

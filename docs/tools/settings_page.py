"""Writes docs/settings.md from `Settings` and from the constructors' defaults.

python docs/tools/settings_page.py
"""

import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from parl_dqn import DQN, DQNAgent, EpsilonGreedy, Settings

PAGE = Path(__file__).parents[1] / "settings.md"
SECTION_AT = {
    "env": "The task",
    "algo": "The algorithm",
    "model": "The model",
    "replay": "Replay, and when to learn",
    "sequence_length": "Recurrent models",
    "dataset": "Logged data",
    "q_lambda": "PQN",
    "exploration": "Exploration",
    "normalize_obs": "Observations and rewards",
    "eval_every": "Evaluation and logs",
    "backend": "The machine",
    "actors": "Actors on Ray",
}
START = """<!-- Written by docs/tools/settings_page.py -->

# Every setting

A setting has one name everywhere. `n_step` is `n_step=3` in `make_agent` and `train`, `--n-step 3`
on the command line, and `n_step: 3` in a [settings file](runs.md#settings-files). A switch such as
`--dueling` is turned off by `--no-dueling`.

These are the defaults for an environment without a [preset](reference.md#presets). To see the
values that a run really has, read its `settings.yaml`, or print `agent.settings`.
"""
BY_HAND = """
## Agents built by hand

The constructors know no presets, and their own defaults are closer to plain DQN. These differ:

| Setting | Its default | The constructor's default |
| --- | --- | --- |"""
END = """
A sampler also differs: see [Memory](reference.md#memory).
"""


def shown(value: Any) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if value in (None, (), {}):
        return "none"
    return f"{value:,}" if isinstance(value, int) else f"{value}".removesuffix(".0")


def lines() -> Iterator[str]:
    yield START.rstrip()
    for name, field in Settings.model_fields.items():
        if name in SECTION_AT:
            yield f"\n## {SECTION_AT[name]}\n\n| Setting | Default | Meaning |\n| --- | --- | --- |"
        if name != "rules":  # no user sets it, and formats.md describes it
            yield f"| `{name}` | {shown(field.default)} | {field.description} |"
    yield BY_HAND
    for kind, prefix in ((DQN, ""), (DQNAgent, ""), (EpsilonGreedy, "epsilon_")):
        for argument in inspect.signature(kind).parameters.values():
            field = Settings.model_fields.get(name := prefix + argument.name)
            # In these, None only stands for the same choice.
            same = argument.default is argument.empty or name in ("optimizer", "exploration")
            if field and not same and field.default != argument.default:
                call = f"{kind.__name__}({argument.name}={argument.default!r})"
                yield f"| `{name}` | {shown(field.default)} | `{call}` |"
    yield END


if __name__ == "__main__":
    PAGE.write_text("\n".join(lines()), encoding="utf-8")

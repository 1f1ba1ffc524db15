"""Writes docs/settings.md from `Settings`.

python docs/tools/settings_page.py
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from parl_dqn import Settings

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

The constructors have these defaults too, and know no presets. A model has the layers that you give
it, with no LayerNorm unless you ask. `DQN` has a `gamma` of 0.99, and its rate falls only if you
give `lr_end`.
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
        yield f"| `{name}` | {shown(field.default)} | {field.description} |"
    yield BY_HAND


if __name__ == "__main__":
    PAGE.write_text("\n".join(lines()), encoding="utf-8")

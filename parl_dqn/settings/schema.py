"""The one description of a run, for `make_agent`, the flags and the settings file alike."""

import math
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import date
from pathlib import PurePath
from typing import Annotated, Any, Literal

import numpy as np
import pydantic
from pydantic import BeforeValidator, Field

from parl_dqn._common.arguments import unspelled
from parl_dqn._common.errors import InputError, one_of, positive_number, suggestion, whole_number
from parl_dqn._common.machine import MOST_THREADS
from parl_dqn._common.means import column_name
from parl_dqn._common.secrets import hide_secrets, remember_secrets, without_secrets
from parl_dqn.env.recipe import Recipe
from parl_dqn.settings.wrappers import wrapper_entries

ALGORITHMS = {
    "auto": "DoubleDQN",  # with the parts in algorithm_presets.py, as rainbow is
    "dqn": "DQN",
    "double": "DoubleDQN",
    "per": "PERDQN",
    "c51": "C51",
    "qrdqn": "QRDQN",
    "iqn": "IQN",
    "munchausen": "MunchausenDQN",
    "pqn": "PQN",
    "cql": "CQL",
    "rainbow": "C51",
    "vdn": "VDN",
    "qmix": "QMIX",
}
_OTHER_NAMES = {
    "ddqn": "double",
    "doubledqn": "double",
    "perdqn": "per",
    "rankbased": "rank",
    "mdqn": "munchausen",
    "munchausendqn": "munchausen",
}
PARTS = {
    "algo": tuple(ALGORITHMS),
    "model": ("auto", "mlp", "cnn", "board", "candidates"),
    "replay": ("auto", "uniform", "proportional", "rank"),
    "exploration": ("epsilon",),
}
# What other libraries call them. Spelling alone would suggest the wrong ones.
ELSEWHERE = {
    "learning_rate": "lr",
    "buffer_size": "memory_size",
    **dict.fromkeys(("total_timesteps", "n_timesteps", "timesteps", "max_steps"), "steps"),
    "gradient_steps": "updates_per_learn",
    "exploration_initial_eps": "epsilon_start",
    "exploration_final_eps": "epsilon_end",
    "exploration_fraction": "epsilon_decay_steps",
    "n_envs": "num_envs",
    "net_arch": "hidden",
    "policy_kwargs": "model_args",
    "env_kwargs": "env_args",
    "eval_freq": "eval_every",
    "n_eval_episodes": "eval_episodes",
    "learning_starts": "warmup_steps",
    "train_freq": "learn_every",
    "target_update_interval": "sync_every",
    "max_episode_steps": "env_args",
}
NOTE = re.compile(r"<[^<>]+ object>")  # what a run stores in place of an object
_MOST_WRAPPERS = 100  # each is a level of Python's stack


def _number(value: Any) -> Any:
    """Numbers as people type them: 5e4, 50_000, 50,000."""
    if isinstance(value, bool):
        raise ValueError("must be a number")
    if isinstance(value, np.generic):
        return value.item()
    if not isinstance(value, str):
        return unspelled(value)
    text = value.replace(",", "") if re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+", value) else value
    try:
        return int(text) if text.isdigit() else float(text)
    except ValueError:
        raise ValueError("must be a number") from None


def _sizes(value: Any) -> Any:
    """64, "64 64", "64,64" and "(64, 64)" are all lists of sizes."""
    if isinstance(value, str):
        return re.findall(r"[^\s,()\[\]]+", value)
    return [value] if isinstance(value, int) else value


def _discounts(value: Any) -> Any:
    values = (
        sorted({*map(_number, _sizes(value))}) if isinstance(value, str | list | tuple) else [value]
    )
    if len(values) == 1 or len(values) > 16:
        raise ValueError("must list 2 to 16 discounts; a single one is gamma")
    return values


def _triples(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    sizes = _sizes(value)
    return [sizes[start : start + 3] for start in range(0, len(sizes), 3)]


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _scale(value: Any) -> Any:
    if _lower(value) == "auto":
        return "auto"
    with suppress(ValueError):
        return positive_number("reward_scale", _number(value))
    raise ValueError("must be auto, or a number above 0")


def _keys(value: Any) -> Any:
    words = value if isinstance(value, list | tuple) else [value]
    keys = (key.strip() for word in words for key in str(word).split(","))
    return tuple(dict.fromkeys(column_name("log_info", key) for key in keys if key))


def _location(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


Number, Word = BeforeValidator(_number), BeforeValidator(_lower)
Count = Annotated[int, Field(ge=1, lt=2**63), Number]
Whole = Annotated[int, Field(ge=0, lt=2**63), Number]
Real = Annotated[float, Number]
Share = Annotated[float, Field(ge=0, le=1), Number]
Positive = Annotated[float, Field(gt=0), Number]
Size = Annotated[Count, Field(le=2**20)]
Sizes = Annotated[tuple[Size, ...], BeforeValidator(_sizes)]
Horizons = Annotated[tuple[Annotated[float, Field(gt=0, lt=1)], ...], BeforeValidator(_discounts)]
Convs = Annotated[tuple[tuple[Size, Size, Size], ...], BeforeValidator(_triples)]
Wrappers = Annotated[tuple[Any, ...], BeforeValidator(wrapper_entries)]
Keys = Annotated[tuple[str, ...], BeforeValidator(_keys)]
Location = Annotated[str, BeforeValidator(_location)]


def _about(
    default: Any,
    text: str,
    owner: str,
    needs: str = "",
    inherited: str = "",
    changeable: bool = False,
) -> Any:
    """The whole declaration of a setting. Flags, docs and checks are derived from it.

    owner: "task", "agent", "algorithm", "model" and "exploration" get it as a keyword of their
        constructor. "builder", "run" and "machine" read it themselves.
    needs: the conditions in building/unused.py without which it has no effect.
    inherited: from the run of `init_from`: "always" if its weights depend on it, or "never"; else
        unless a preset or a dataset brings other values.
    changeable: on a resume.
    """
    facts: Any = {
        "owner": owner,
        "needs": needs.split(),
        "inherited": inherited,
        "changeable": changeable,
    }
    return Field(default, description=text, json_schema_extra=facts)


class Settings(pydantic.BaseModel):
    """Every setting, with the default that an environment without a preset gets.

    docs/settings.md and `parl-dqn train --help` describe each field.
    """

    model_config = pydantic.ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, protected_namespaces=()
    )

    env: Any = _about(None, "Gymnasium id, package:Id, module:Class or file.py:Class", "task")
    env_args: dict[str, Any] = _about({}, "arguments for the environment", "task")
    wrappers: Wrappers = _about(
        (),
        "Gymnasium's by name, or module:Class; each with its KEY=VALUE",
        "task",
        inherited="always",
    )
    init_from: Location | None = _about(
        None, "a run whose best weights and settings to start from", "builder", inherited="never"
    )
    preset: str | None = _about(
        None,
        "start from this preset, not the environment's; or 'default'",
        "builder",
        inherited="never",
    )
    steps: Count = _about(
        100_000, "environment steps to train for", "run", needs="length", changeable=True
    )
    seed: Whole = _about(0, "fixes the whole run", "agent", inherited="never")
    num_envs: Annotated[Count, Field(le=2**16)] = _about(
        1,
        "copies of the environment, stepped together",
        "builder",
        needs="acting",
        inherited="never",
    )
    vectorization: Annotated[Literal["auto", "sync"], Word] = _about(
        "auto", "auto: the id's native vector form, if it has one; sync: copies", "task"
    )
    seed_episodes: bool = _about(
        False, "seed each episode, and not only the first", "agent", needs="acting", changeable=True
    )

    algo: Any = _about(
        "auto", f"{', '.join(ALGORITHMS)}, or module:Class", "builder", inherited="always"
    )
    algo_args: dict[str, Any] = _about(
        {}, "the algorithm's own settings", "builder", inherited="always"
    )
    double: bool | None = _about(
        None, "double Q-learning, whatever the algorithm's default", "algorithm", needs="replay"
    )
    gamma: Share | None = _about(
        None,
        "what a reward one step later is worth (default: the best of horizons, or else 0.99)",
        "algorithm",
    )
    horizons: Horizons = _about(
        (),
        "discounts that are all learnt, for the agent to choose among (auto has four)",
        "builder",
        inherited="always",
    )
    loss: Annotated[Literal["mse", "huber"], Word] = _about(
        "mse", "mse or huber", "algorithm", needs="scalars"
    )
    optimizer: Annotated[Literal["adam", "rmsprop"], Word] = _about(
        "adam", "adam or rmsprop", "algorithm"
    )
    adam_epsilon: Positive = _about(
        1e-8, "what Adam adds to the size of a gradient, to divide by", "algorithm", needs="adam"
    )
    lr: Positive = _about(2e-3, "learning rate", "algorithm")
    lr_end: Annotated[Real, Field(ge=0)] | None = _about(
        1e-4, "the rate that lr falls to", "algorithm"
    )
    lr_decay_steps: Count | None = _about(
        None,
        "steps for that fall (default: all of them)",
        "builder",
        needs="lr_end",
        inherited="never",
    )
    max_grad_norm: Positive | None = _about(
        None, "limit on the joint norm of the gradients", "algorithm"
    )
    sync_every: Count = _about(
        20, "updates between target syncs (1 if only tau is given)", "algorithm", needs="replay"
    )
    tau: Annotated[Positive, Field(le=1)] = _about(
        1.0, "below 1, target syncs are soft", "algorithm", needs="replay"
    )
    v_min: Real | None = _about(
        None,
        "C51: the lowest return (default: by the returns so far)",
        "algorithm",
        needs="c51",
        inherited="always",
    )
    v_max: Real | None = _about(
        None,
        "C51: the highest return (default: likewise)",
        "algorithm",
        needs="c51",
        inherited="always",
    )

    model: Any = _about(
        "auto", "auto, mlp, cnn, board, candidates, or module:Class", "builder", inherited="always"
    )
    model_args: dict[str, Any] = _about(
        {}, "the model's own arguments", "builder", inherited="always"
    )
    dueling: bool = _about(
        False,
        "split Q into the state's value and each action's advantage",
        "builder",
        inherited="always",
    )
    noisy: bool = _about(
        False,
        "explore by noisy layers; epsilon is then 0 unless it is given",
        "builder",
        inherited="always",
    )
    layer_norm: bool | None = _about(
        None,
        "LayerNorm before each ReLU of a built-in model (default: in all but a CNN)",
        "model",
        inherited="always",
    )
    scale_values: bool = _about(
        True,
        "a built-in model scales its outputs to the size of its targets (PopArt)",
        "builder",
        needs="scalable",
        inherited="always",
    )
    boards: bool = _about(
        True, "small images and grids get a BoardCNN", "builder", inherited="always"
    )
    recurrent: bool = _about(
        False,
        "give the model a state that lasts through an episode (a GRU)",
        "builder",
        inherited="always",
    )
    state_size: Annotated[Count, Field(le=2**16)] = _about(
        64, "recurrent: units of the GRU", "builder", needs="gru", inherited="always"
    )
    hidden: Sizes | None = _about(
        None, "hidden layer sizes (default: by the observations)", "model", inherited="always"
    )
    convs: Convs | None = _about(
        None,
        "filters,kernel,stride of each convolution (default: by the image)",
        "model",
        needs="cnn",
        inherited="always",
    )
    image_parts: bool = _about(
        True, "images in a Dict or a Tuple get a CNN", "builder", inherited="always"
    )

    replay: Any = _about(
        "auto",
        "auto (by algo), uniform, proportional, rank, or module:Class",
        "builder",
        needs="replay",
    )
    replay_args: dict[str, Any] = _about(
        {}, "the sampler's arguments, such as alpha", "builder", needs="replay"
    )
    beta_steps: Count | None = _about(
        None,
        "steps in which prioritized replay's beta rises to 1 (default: all of them)",
        "builder",
        needs="priorities",
        inherited="never",
    )
    memory_size: Count = _about(
        100_000, "transitions in the replay memory", "agent", needs="replay acting"
    )
    batch_size: Annotated[Count, Field(le=2**20)] | None = _about(
        None,
        "transitions in an update; recurrent: sequences (default: 64; on a board, 32)",
        "agent",
        needs="replay",
    )
    n_step: Annotated[Count, Field(le=2**16)] | None = _about(
        None,
        "real rewards that a target sums before it trusts the network (default: by the chosen "
        "horizon, or else 1)",
        "agent",
        needs="replay",
    )
    hindsight: bool = _about(
        False, "replay steps as if their goal had been what was later achieved", "agent"
    )
    warmup_steps: Whole = _about(
        1000, "random steps before learning starts", "agent", needs="warmup"
    )
    learn_every: Count = _about(
        4, "steps between rounds of learning", "agent", needs="replay acting"
    )
    updates_per_learn: Annotated[Count, Field(le=2**20)] = _about(
        1, "updates in a round", "agent", needs="replay acting"
    )

    show_rewards: bool = _about(
        True, "recurrent: the GRU is told what each action earned", "agent", needs="gru"
    )
    sequence_length: Annotated[Count, Field(le=2**12)] = _about(
        32, "recurrent: steps in a sequence", "agent", needs="state"
    )
    burn_in: Annotated[Whole, Field(le=2**12)] = _about(
        8,
        "recurrent: steps before a sequence that only bring its state up to date",
        "agent",
        needs="state",
    )

    dataset: Location | None = _about(
        None, "logged steps: a Minari folder or id, or a .npz file", "agent"
    )
    offline: bool = _about(False, "learn from the dataset alone; a step is then an update", "agent")
    pretrain_updates: Whole = _about(
        5000, "updates on the dataset before the first step", "agent", needs="dataset acting"
    )

    q_lambda: Share = _about(
        0.9,
        "PQN: 0 learns from one-step targets, 1 from whole returns",
        "algorithm",
        needs="rollouts",
    )
    rollout_steps: Size = _about(
        32, "PQN: steps of each environment in a rollout", "algorithm", needs="rollouts"
    )
    minibatches: Size = _about(
        8, "PQN: updates in a pass over a rollout", "algorithm", needs="rollouts"
    )
    epochs: Size = _about(4, "PQN: passes over a rollout", "algorithm", needs="rollouts")

    exploration: Any = _about("epsilon", "epsilon, or module:Class", "builder", needs="acting")
    exploration_args: dict[str, Any] = _about({}, "arguments for a rule of your own", "builder")
    epsilon_start: Share = _about(
        1.0,
        "probability of a random action after the warm-up",
        "exploration",
        needs="acting",
        inherited="never",
    )
    epsilon_end: Share = _about(
        0.01, "the probability that epsilon falls to", "exploration", needs="acting"
    )
    epsilon_decay_steps: Whole = _about(5000, "steps for that fall", "exploration", needs="fall")
    hold_steps: Annotated[Count, Field(le=2**16)] = _about(
        1,
        "the longest that a random action is held (auto has 100)",
        "agent",
        needs="acting epsilon",
    )

    normalize_obs: Annotated[bool | Literal["auto"], Word] = _about(
        "auto",
        "scale observations by running statistics; auto: a built-in model's, but not images",
        "agent",
        needs="raw",
        inherited="always",
    )
    center_images: bool = _about(
        True,
        "a built-in CNN sees images less their mean in the warm-up",
        "agent",
        needs="centering",
    )
    reward_scale: Annotated[float | str, BeforeValidator(_scale)] = _about(
        "auto",
        "factor on the rewards that are learnt from; auto: 1 unless they are huge or tiny",
        "agent",
        inherited="never",
    )
    clip_rewards: bool = _about(False, "learn from the sign of each reward", "agent")
    terminal_on_life_loss: bool = _about(
        False, "learn as if a lost life ended the episode", "agent"
    )
    history: Annotated[Count, Field(le=2**12)] = _about(
        1, "observations in a stack", "task", inherited="always"
    )
    action_bins: Annotated[Count, Field(ge=2, le=2**10)] | None = _about(
        None,
        "for actions in a Box: into how many values each number is cut",
        "task",
        needs="box",
        inherited="always",
    )
    action_repeat: Annotated[Count, Field(le=2**16)] = _about(
        4, "Atari: emulator frames a step", "task", needs="atari"
    )
    sticky_actions: Share | None = _about(
        None, "Atari: probability of a repeat (default: the id's)", "task", needs="atari"
    )
    unskip_atari: bool = _about(
        True, "Atari: Pong-v4 and its like stand for the preprocessed game", "builder"
    )

    eval_every: Whole = _about(
        5000,
        "steps between the evaluations that pick the best weights; 0: none",
        "run",
        needs="fit",
    )
    eval_env_args: dict[str, Any] = _about(
        {}, "go over env_args in those evaluations, as for other instances", "run", needs="run"
    )
    eval_episodes: Annotated[Count, Field(le=2**20)] = _about(
        10, "episodes in an evaluation", "run", needs="fit"
    )
    eval_epsilon: Share = _about(
        0.0, "probability of a random action in evaluation", "run", needs="fit"
    )
    eval_max_steps: Count | None = _about(
        None,
        "step cap of an evaluation episode (default: the environment's, or else 10,000 or more)",
        "run",
        needs="run",
    )
    stop_return: Real | None = _about(
        None,
        "stop once an evaluation reaches this, and new episodes confirm it",
        "run",
        needs="run",
        inherited="never",
        changeable=True,
    )
    log_every: Count = _about(1000, "steps between rows of metrics.csv", "run", needs="run")
    log_info: Keys = _about(
        (), "keys of `info` whose last value in each episode is logged", "run", needs="run acting"
    )
    checkpoint_seconds: Annotated[Real, Field(ge=0)] = _about(
        300.0, "seconds between checkpoints", "run", needs="run", changeable=True
    )
    visualdl: bool | None = _about(
        None,
        "write VisualDL logs (default: if it is installed)",
        "machine",
        needs="run",
        inherited="never",
        changeable=True,
    )

    backend: Annotated[Literal["auto", "fused", "paddle"], Word] = _about(
        "auto", "auto, fused (compiled) or paddle", "algorithm"
    )
    device: Annotated[str, Word] = _about(
        "cpu", "cpu, gpu or gpu:N", "machine", inherited="never", changeable=True
    )
    threads: Annotated[Count, Field(le=MOST_THREADS)] | None = _about(
        None,
        "threads of the fused backend (default: one a core)",
        "machine",
        inherited="never",
        changeable=True,
    )

    actors: Whole = _about(
        0,
        "processes that step the environment, on Ray (Ape-X); 0: none",
        "machine",
        inherited="never",
        changeable=True,
    )
    actor_batch: Annotated[Count, Field(le=2**20)] = _about(
        64, "transitions that an actor sends at once", "run", needs="actors"
    )
    publish_every: Count = _about(
        50, "updates between new weights for the actors", "run", needs="actors"
    )
    ray_address: str | None = _about(
        None,
        "HOST:PORT of a Ray cluster (default: a local one)",
        "machine",
        inherited="never",
        changeable=True,
    )

    def __eq__(self, other: object) -> bool:
        """By the values alone, whichever of them were chosen."""
        return isinstance(other, Settings) and dict(self) == dict(other)

    def __repr_str__(self, join_str: str) -> str:
        return without_secrets(super().__repr_str__(join_str))  # type: ignore[misc]

    @pydantic.field_validator("env")
    @classmethod
    def _some_env(cls, value: Any) -> Any:
        if isinstance(value, str | None) or callable(value) or hasattr(value, "step"):
            return value
        raise ValueError("must be an id, a class, a function or an environment")

    @pydantic.field_validator(*PARTS)
    @classmethod
    def _known_part(cls, value: Any, info: pydantic.ValidationInfo) -> Any:
        if isinstance(value, type) or (
            isinstance(value, str) and (":" in value or NOTE.fullmatch(value))
        ):
            return value
        word, name = re.sub(r"[\s_-]", "", str(value).lower()), str(info.field_name)
        if any(hasattr(value, method) for method in ("forward", "learn", "draw", "choose")):
            kind = type(value).__name__
            raise InputError(f"{name} takes a class, such as {kind}, and not one that is built")
        return one_of(name, _OTHER_NAMES.get(word, word), (*PARTS[name], "module:Class"))

    @pydantic.field_validator("wrappers")
    @classmethod
    def _few_wrappers(cls, value: tuple[Any, ...]) -> tuple[Any, ...]:
        remember_secrets(value)  # only now do the arguments have their names
        whole_number("the number of wrappers", len(value), 0, _MOST_WRAPPERS)
        return value

    @pydantic.field_validator("device")
    @classmethod
    def _known_device(cls, value: str) -> str:
        return value if re.fullmatch(r"gpu:\d+", value) else one_of("device", value, ("cpu", "gpu"))

    @pydantic.model_validator(mode="before")
    @classmethod
    def _none_as_typed(cls, values: Any) -> Any:
        remember_secrets(values := dict(values))
        for name, value in values.items():
            if isinstance(value, str) and _lower(value) in ("none", "null"):
                # Python's None would mean the environment's preset, the opposite of the word.
                values[name] = "default" if name == "preset" else None
            if values[name] is None and str(name).endswith("_args"):
                values[name] = {}
            if name in ("wrappers", "log_info", "horizons") and values[name] in (None, ["none"]):
                values[name] = ()
        return values


def declared(name: str, fact: str) -> Any:
    return Settings.model_fields[name].json_schema_extra[fact]  # type: ignore[index]


def names_with(fact: str, value: Any) -> list[str]:
    """The settings whose declaration has that value, or lists it."""
    facts = {name: declared(name, fact) for name in Settings.model_fields}
    return [n for n, own in facts.items() if (value in own if type(own) is list else value == own)]


DEFAULTS = Settings()  # also those of the constructors
CHANGEABLE = names_with("changeable", True)


def checked(**values: Any) -> list[Any]:
    """A constructor's arguments, held to the declarations of their names."""
    return [*values_of(validate(values), *values).values()]


def values_of(settings: Settings, *names: str) -> dict[str, Any]:
    return {name: getattr(settings, name) for name in names}


def recipe_of(settings: Settings) -> Recipe:
    return Recipe(**values_of(settings, *names_with("owner", "task")))


def as_extended(old: Settings, new: Settings) -> Settings:
    """`new`, where schedules that only follow `steps` stay as the run has them."""
    names = (n for n in ("lr_decay_steps", "beta_steps") if getattr(new, n) == new.steps)
    return new.model_copy(update=values_of(old, *names))


def first_difference(old: Settings, new: Settings, but: str = "") -> str | None:
    """Why a run that began with `old` cannot go on with `new`, if it cannot."""
    if bool(old.actors) != bool(new.actors):  # only their number can change
        return f"actors {old.actors}, not {new.actors}"
    for name, value in old:
        other = getattr(new, name)
        if name not in (*CHANGEABLE, "preset", but) and _compared(value) != _compared(other):
            return f"{name} {hide_secrets(value)}, not {hide_secrets(other)}"
    return None


def _compared(value: Any) -> Any:
    """A path or a date equals its text, a tuple its list, and NaN itself."""
    if isinstance(value := hide_secrets(value), dict):
        return {key: _compared(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [*map(_compared, value)]
    is_nan = isinstance(value, float) and math.isnan(value)
    return str(value) if is_nan or isinstance(value, PurePath | date) else value


def validate(values: Mapping[str, Any]) -> Settings:
    """Like `Settings(**values)`, with a fault told in one line."""
    try:
        return Settings.model_validate(dict(values))
    except pydantic.ValidationError as error:
        fault = error.errors()[0]
        name, cause = fault["loc"][0], fault.get("ctx", {}).get("error")
        if fault["type"] in ("extra_forbidden", "invalid_key"):
            meant = ELSEWHERE.get(str(name), name)
            message = f"unknown setting {name}{suggestion(meant, Settings.model_fields)}"
        elif fault["input"] is None:
            message = f"{name} needs a value"
        elif isinstance(cause, InputError):
            message = str(cause)
        else:
            rule = str(cause or fault["msg"]).removeprefix("Input ")
            message = f"{name}: {rule}, not {fault['input']!r:.80}"
        raise InputError(message) from None

"""What an environment carries across episodes: its wrappers' statistics, and its own state."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from gymnasium.wrappers.utils import RunningMeanStd

from parl_dqn._common.errors import InputError
from parl_dqn.env.layers import layers_of, workers_have
from parl_dqn.state.contents import Contents

_NAMES = "obs_rms", "return_rms", "discounted_reward"
_SWITCH = "update_running_mean"


class Moments(NamedTuple):
    mean: Any
    var: Any
    samples: Any


def pooled(parts: Sequence[Moments]) -> Moments:
    """The moments of all their samples together."""
    samples = sum(part.samples for part in parts)
    mean = sum(part.samples / samples * np.asarray(part.mean, float) for part in parts)
    var = sum(part.samples / samples * (part.var + (part.mean - mean) ** 2) for part in parts)
    return Moments(mean, var, samples)


def with_samples(moments: Moments, rows: np.ndarray) -> Moments:
    return pooled([moments, Moments(rows.mean(0, float), rows.var(0, float), len(rows))])


def offers_state(layer: Any) -> bool:
    return hasattr(type(layer), "state_dict") and hasattr(type(layer), "load_state_dict")


class EnvStatistics:
    """Those in one environment, or in all of a vector environment."""

    def __init__(self, env: Any) -> None:
        layers = layers_of(env)
        self.wrappers = [layer for layer in layers if hasattr(type(layer), _SWITCH)]
        self._offering = [*filter(offers_state, layers)]
        self._workers = next((layer for layer in layers if workers_have(layer, _SWITCH)), None)
        self._in_workers = [name for name in _NAMES if workers_have(self._workers, name)]
        self._names = [n for n in _NAMES if n in self._in_workers or self.holders(n)]
        self.of_observations = "obs_rms" in self._names
        self.of_rewards = "return_rms" in self._names

    def holders(self, name: str) -> list[Any]:
        return [wrapper for wrapper in self.wrappers if name in vars(wrapper)]

    def observations(self) -> Moments | None:
        """Over all the environments. None where nothing has been seen."""
        if not self.of_observations:
            return None
        moments = pooled([Moments(r.mean, r.var, r.count) for r in self._read("obs_rms")])
        return moments if moments.samples >= 1 else None

    def set_observations(self, moments: Moments) -> None:
        if count := len(self._read("obs_rms")):
            share = {"mean": moments.mean, "var": moments.var, "count": moments.samples / count}
            self.load_state_dict({"obs_rms": [share] * count})

    @contextmanager
    def frozen(self, observations: Moments | None) -> Iterator[None]:
        """For evaluation: observations go by those moments, if given, and rewards are raw."""
        before, switches = self.state_dict(), [getattr(w, _SWITCH) for w in self.wrappers]
        try:
            if observations is not None:
                self.set_observations(observations)
                for wrapper in self.holders("obs_rms"):
                    setattr(wrapper, _SWITCH, False)
            for wrapper in self.holders("return_rms"):
                wrapper.return_rms.var = 1 - wrapper.epsilon
                setattr(wrapper, _SWITCH, False)
            yield
        finally:
            self.load_state_dict(before)
            for wrapper, switch in zip(self.wrappers, switches):
                setattr(wrapper, _SWITCH, switch)

    def state_dict(self) -> dict[str, Any]:
        state = {name: [*map(_as_state, self._read(name))] for name in self._names}
        offered = [*map(_offered_by, self._offering)]
        return state | ({"offered": offered} if offered else {})

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for layer, offered in zip(self._offering, state.get("offered", ())):
            if offered is not None:
                layer.load_state_dict(Contents({}).loaded(offered, None, _place(layer)))
        for name in set(state) & set(self._names):
            values = self._read(name)
            if len(values) != len(state[name]):
                raise InputError("its environments have other normalizing wrappers")
            values = [*map(_loaded, values, state[name])]
            if name in self._in_workers:
                self._workers.set_attr(name, values)  # type: ignore[union-attr]
            for wrapper, value in zip(self.holders(name), values):
                setattr(wrapper, name, value)

    def _read(self, name: str) -> list[Any]:
        if name in self._in_workers:
            return list(self._workers.get_attr(name))  # type: ignore[union-attr]
        return [getattr(wrapper, name) for wrapper in self.holders(name)]


def _place(layer: Any) -> str:
    return f"{type(layer).__name__}.state_dict()"


def _offered_by(layer: Any) -> Any:
    """None unless all of it can be saved."""
    contents = Contents({})
    state = contents.attribute_state(layer.state_dict(), _place(layer))
    contents.unsaved += contents.kept  # there is no place for these to stay in
    contents.warn_of_unsaved()
    return None if contents.unsaved else state


def _as_state(value: Any) -> Any:
    if isinstance(value, RunningMeanStd):
        return copy.deepcopy({"mean": value.mean, "var": value.var, "count": value.count})
    return np.array(value)


def _loaded(value: Any, state: Any) -> Any:
    if not isinstance(value, RunningMeanStd):
        return np.array(state)
    if np.shape(state["mean"]) != np.shape(value.mean):
        shapes = f"shape {np.shape(state['mean'])}, not {np.shape(value.mean)}"
        raise InputError(f"the statistics are for observations of {shapes}")
    # In place, since a user may hold this object too.
    value.mean, value.var = np.array(state["mean"]), np.array(state["var"])
    value.count = float(state["count"])
    return value

"""An environment's goals, and its own rules for whether one is reached."""

import copy
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from parl_dqn._common.arrays import as_numbers, require_finite
from parl_dqn._common.errors import InputError
from parl_dqn.env.layers import layers_of
from parl_dqn.env.streams import global_streams_kept
from parl_dqn.env.task import Task

_ACHIEVED, _DESIRED = "achieved_goal", "desired_goal"
_METHODS = {
    "compute_reward": "the reward that step gives on arriving there",
    "compute_terminated": "whether arriving there ends the episode; return False if no goal does",
}
_MOST_OTHER_REWARDS = 0.5  # a goal that is stored as float32 may cross a threshold now and then


class EnvGoals:
    """It reads goals from encoded observations, and hands them over in their space's own form."""

    def __init__(self, task: Task) -> None:
        found = {path: (start, leaf) for path, start, leaf in task.encoder.parts()}
        if not {(_ACHIEVED,), (_DESIRED,)} <= found.keys():
            raise InputError(
                "hindsight needs one agent's observations in a Dict, with an array or a number "
                f"under {_ACHIEVED} and under {_DESIRED}"
            )
        (achieved, self._space), (desired, other) = found[_ACHIEVED,], found[_DESIRED,]
        size, self._task = spaces.flatdim(self._space), task
        if other.shape != self._space.shape or spaces.flatdim(other) != size:
            raise InputError(f"hindsight needs the same space for {_ACHIEVED} and {_DESIRED}")
        self.achieved = slice(achieved, achieved + size)
        self.desired = slice(desired, desired + size)
        self.draws = 0
        self._take_env()

    def _take_env(self) -> None:
        """At the start, and after `agent.env` has been replaced."""
        owner = self._owner_of("compute_reward") or self._task.env
        own = getattr(owner.observation_space, "spaces", {})
        if isinstance(own, dict) and own.get(_ACHIEVED, self._space).shape != self._space.shape:
            raise InputError("history or a wrapper changes the goals that compute_reward takes")
        goal = copy.deepcopy(self._space).sample()
        for name, result in _METHODS.items():
            if not _is_written(name, self._owner_of(name), goal):
                raise InputError(
                    f"hindsight needs the environment's {name}({_ACHIEVED}, {_DESIRED}, info), "
                    f"which gives {result}"
                )
        self._env = self._task.env
        self._takes_batches: dict[str, bool] = {}

    def outcome(self, next_obs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self._task.env is not self._env:
            self._take_env()
        goals = self._decoded(next_obs[:, self.achieved]), self._decoded(next_obs[:, self.desired])
        return self._ask("compute_reward", *goals), self._ask("compute_terminated", *goals) != 0

    def require_same_rewards(self, next_obs: np.ndarray, stored: np.ndarray) -> None:
        found = self.outcome(next_obs)[0]
        differ = ~np.isclose(found, stored, rtol=1e-3, atol=1e-3 * np.abs(stored).mean())
        if differ.mean() > _MOST_OTHER_REWARDS:
            raise InputError(
                f"a step earned {stored[differ][0]:g}, but compute_reward gives "
                f"{found[differ][0]:g} for it; hindsight needs the two to be the same, with no "
                "wrapper that changes rewards or goals"
            )

    def _owner_of(self, name: str) -> Any:
        layers = layers_of(self._task.env)  # a wrapper may pass on what it does not have
        return next((x for x in layers if inspect.getattr_static(x, name, None)), None)

    def _decoded(self, codes: np.ndarray) -> np.ndarray:
        space = self._space
        if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):  # which are one-hot
            sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
            places = codes.nonzero()[1].reshape(len(codes), -1)
            codes = places - (sizes.cumsum() - sizes) + np.ravel(space.start)
        return codes.reshape(len(codes), *space.shape).astype(space.dtype)

    def _ask(self, name: str, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        """For all at once, if that gave the same the first time. Many take only one goal."""
        method, infos = getattr(self._owner_of(name), name), np.array([{} for _ in achieved])
        batch = achieved, desired, infos
        if self._takes_batches.get(name):
            answers = _numbers(name, method(*batch))
        else:
            answers = _numbers(name, [_answer(method, *one) for one in zip(*batch)])
        if len(answers) != len(infos):
            raise InputError(f"{name} must give one number for a goal")
        if name not in self._takes_batches and answers.min() < answers.max():
            self._takes_batches[name] = _gives(answers, method, *batch)
        require_finite(f"what {name} gives", answers)
        return answers


def _is_written(name: str, owner: Any, goal: Any) -> bool:
    """A method which hindsight cannot call is refused, before any step is taken."""
    if (method := getattr(owner, name, None)) is None:
        return False
    try:
        inspect.signature(method).bind(goal, goal, {})
    except TypeError:
        raise InputError(f"{name} must take ({_ACHIEVED}, {_DESIRED}, info)") from None
    try:
        with global_streams_kept():
            method(goal, goal, {})
    except NotImplementedError:  # as in the base class of Gymnasium-Robotics
        return False
    except Exception as error:  # it need not take a made-up goal
        if isinstance(error, KeyError) and any(isinstance(key, str) for key in error.args):
            raise InputError(
                f"{name} reads info[{error}], which is not replayed; put it into the goals"
            ) from error
    return True


def _answer(method: Callable[..., Any], achieved: Any, desired: Any, info: Any) -> np.ndarray:
    try:
        return np.ravel(method(achieved, desired, info))
    except IndexError:  # it takes only batches, as with axis=1
        return np.ravel(method(achieved[None], desired[None], np.array([info])))


def _numbers(name: str, answers: Any) -> np.ndarray:
    return as_numbers(f"what {name} gives", answers).astype(float).ravel()


def _gives(answers: np.ndarray, method: Callable[..., Any], *batch: np.ndarray) -> bool:
    try:
        return np.array_equal(np.ravel(method(*batch)), answers)
    except Exception:
        return False

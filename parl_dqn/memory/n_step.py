"""Summing the raw steps of any number of environments into n-step transitions."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from parl_dqn._common.errors import InputError
from parl_dqn.memory import n_step_kernels
from parl_dqn.memory.transitions import EXTRAS, FROM_LAST_STEP, Columns, Transitions

_NO_TURNS = np.zeros(0, bool)


class NStepReturns:
    """Holds the steps that still wait for rewards. `also` names more columns to pass on."""

    def __init__(self, n: int, envs: int, also: Sequence[str] = ()) -> None:
        self._n, self._envs = n, envs
        self._names = ("obs", "action", "reward", "next_obs", "terminal", *EXTRAS, *also)
        self._routed: Transitions | None = None
        self._results: dict[int, Transitions] = {}  # views of the first so many rows of `_out`
        self.load_state_dict({"counts": [0] * envs, "rows": {}})

    def push(
        self, steps: Transitions, alg: Any, clip_rewards: bool, terminal_on_life_loss: bool
    ) -> Transitions:
        """The transitions that these steps complete, discounted by `alg.gamma`.

        The next call may overwrite them.
        A termination, a truncation or a new episode completes all that wait in that environment.
        """
        if clip_rewards:
            steps = steps._replace(reward=np.sign(steps.reward))
        if terminal_on_life_loss:
            steps = steps._replace(terminal=steps.terminal | steps.life_lost)
        if self._n == 1:
            return steps
        count = len(steps.action)
        if self._end + count > self._held.capacity:
            self._put_in_front(self._waiting_rows(), count)
        if steps is not self._routed:  # a queue hands over the same views again and again
            self._route(steps)
        done = n_step_kernels.sum_returns(*self._arrays, self._end, float(alg.gamma))
        self._end += count
        if done not in self._results:
            columns = self._out.read(slice(done))
            self._results[done] = Transitions(steps=self._spans[2, :done], **columns)
        return self._results[done]

    def __getstate__(self) -> dict[str, Any]:
        """A copy must not inherit addresses, or views."""
        return {**vars(self), "_routed": None, "_results": {}}

    def _route(self, steps: Transitions) -> None:
        """Lists each column's addresses for the kernel: in `steps`, as held, and as passed on."""
        count, held, routes = len(steps.action), self._held, []
        self._routed, self._sources = steps, []
        for name in self._names:
            if (given := getattr(steps, name)) is None and name not in held:
                continue
            if name not in held:
                held.write(0, 0, {name: given[:0]})
            if name not in self._out:
                self._out[name], self._results = np.empty_like(held[name]), {}
            source, shape = given, (count, *held[name].shape[1:])
            if (
                given is None
                or (given.shape, given.dtype) != (shape, held[name].dtype)
                or not given.flags.c_contiguous
            ):
                source, self._routed = np.empty(shape, held[name].dtype), None
                source[...] = EXTRAS[name] if given is None else given
            self._sources.append(source)
            addresses = (array.ctypes.data for array in (source, held[name], self._out[name]))
            routes.append((*addresses, held[name][:1].nbytes, name in FROM_LAST_STEP))
        self._arrays = (
            *(np.array(routes, np.int64), steps.env, steps.length, steps.terminal, steps.ended),
            *(
                held["reward"],
                held.get("opponent_next", _NO_TURNS),
                self._waiting,
                self._counts,
                self._spans,
            ),
        )

    def state_dict(self) -> dict[str, Any]:
        """Each environment's waiting steps in turn, oldest first, with their returns so far."""
        return {"counts": self._counts, "rows": self._waiting_rows() if self._counts.any() else {}}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        counts = np.array(state["counts"], np.int64)
        if counts.shape != (self._envs,) or counts.min() < 0 or counts.max() >= self._n:
            raise InputError("its waiting steps do not match its n_step and environments")
        self._counts, self._held = counts, Columns(0)
        self._put_in_front(state["rows"], 1)

    def _waiting_rows(self) -> dict[str, np.ndarray]:
        return self._held.read(self._waiting[np.arange(self._n) < self._counts[:, None]])

    def _put_in_front(self, waiting: Mapping[str, np.ndarray], more: int) -> None:
        """Leaves room for many `more`, so that the waiting rows are seldom copied."""
        self._end = int(self._counts.sum())
        if self._held.capacity < 4 * (self._end + more):
            self._held = Columns(5 * (self._end + more) + 64)
            self._spans = np.zeros((3, self._held.capacity), np.int64)
            self._out = Columns(self._held.capacity)
            self._results = {}
        self._held.write(0, self._end, waiting)
        self._waiting, self._routed = np.zeros((self._envs, self._n), np.int64), None
        self._waiting[np.arange(self._n) < self._counts[:, None]] = np.arange(self._end)

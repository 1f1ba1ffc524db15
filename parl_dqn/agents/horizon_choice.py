"""Which horizon to act by: each plays training episodes, and the one that scores best wins.

Like Agent57's meta-controller (Badia et al., 2020), it is a bandit over discounts.
"""

from typing import Any

import numpy as np

from parl_dqn._common.arrays import require_like
from parl_dqn.memory.record import Rows
from parl_dqn.models.recurrent import head_of

_LEAST_TURN = 100  # steps
_LEAST_SHARE = 0.03  # of the recent steps, for a horizon that may yet catch up
_FORGETTING = 8  # an episode at half of today's steps counts 1 / 2**8
_WAITING, _PLAYING, _DONE = range(3)  # where an environment is in a round


class ChosenSteps:
    """`agent.n_step`, while none is given. A long horizon overrates what it bootstraps at every
    step; a short one is misled by the later actions of an earlier policy.
    """

    def __get__(self, agent: Any, kind: type) -> Any:
        if agent is None:
            return self
        loop, gamma = vars(agent).get("training_loop"), agent.alg.gamma
        if loop and agent.alg.value_scaling.learns_all and loop.learner.sums_by_horizon:
            return 1 if gamma < 0.9 else 2 if gamma < 0.98 else 3
        return 1


class HorizonChoice:
    """All environments explore by the horizon `trial`, for a turn of whole rounds.

    A round counts one episode of each environment: the first that begins in it. Counting all that
    end in it would favour short episodes.
    """

    def __init__(self, alg: Any) -> None:
        self._alg, self.output = alg, head_of(alg.model).value_output
        self.was_tried = False
        self._try(self.output.chosen())
        # By horizon, with forgetting: episodes, their scores, the squares of those, and steps.
        self._sums = np.zeros((4, len(self.output.horizons)))
        self._turn, self._turn_began, self._phases = np.zeros(3), 0, list[int]()

    def hear(self, rows: Rows, ends: np.ndarray, steps: int, envs: int, rng: Any) -> None:
        """`steps` is the agent's count, after those rows."""
        if len(self._phases) != envs:
            self._phases = [_WAITING] * envs
        for row in ends.tolist():
            env, score = int(rows["env"][row]), float(rows["score"][row])
            phase, now = self._phases[env], steps - len(rows["env"]) + row + 1
            self._phases[env] = min(phase + 1, _DONE)
            if phase == _PLAYING:
                self._turn += 1, score, score * score
            if min(self._phases) == _DONE:
                self._phases = [_PLAYING if other == env else _WAITING for other in range(envs)]
                if now - self._turn_began >= _LEAST_TURN:
                    self._end_turn(now, rng)

    def _end_turn(self, now: int, rng: np.random.Generator) -> None:
        if self.was_tried:  # and not only the warm-up, or a user's own way of acting
            self._sums *= (self._turn_began / now) ** _FORGETTING
            self._sums[:, self.trial] += *self._turn, now - self._turn_began
            self._draw(rng)
        self._turn[:], self._turn_began, self.was_tried = 0, now, False

    def _draw(self, rng: np.random.Generator) -> None:
        """Thompson sampling for the next turn, and a cautious choice for `predict`."""
        counts, scores, squares, steps = self._sums
        if not counts.all():
            self._try(int(counts.argmin()))
            return
        means = scores / counts
        spread = max((squares - scores * means).sum() / max(counts.sum() - len(counts), 1), 0)
        errors = np.sqrt(spread / counts)
        starved = steps.min() < _LEAST_SHARE * steps.sum()
        self._try(int(steps.argmin() if starved else rng.normal(means, errors).argmax()))
        # Of equals the shortest wins, whose values are the surest.
        best = int((means - errors >= (means - errors).max() - 1e-6 * np.abs(means).max()).argmax())
        if self.output.horizons[best] != self._alg.gamma or best != self.output.chosen():
            self._alg.act_by_horizon(best)

    def _try(self, index: int) -> None:
        self.trial = index
        self.output.mark(self.output.trial, index)

    def state_dict(self) -> dict[str, Any]:
        turn = {"trial": self.trial, "tried": self.was_tried, "began": self._turn_began}
        arrays = {"sums": self._sums.copy(), "turn": self._turn.copy()}
        return {**turn, **arrays, "phases": list(self._phases)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, own in (("sums", self._sums), ("turn", self._turn)):
            require_like(f"its horizons' {name}", state[name], own.shape, own.dtype)
            own[...] = state[name]
        self._try(range(len(self.output.horizons))[state["trial"]])
        self.was_tried, self._turn_began = bool(state["tried"]), int(state["began"])
        self._phases = [*map(int, state["phases"])]

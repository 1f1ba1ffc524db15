"""Each of these has one thing that a learner easily gets wrong."""

import numpy as np
from gymnasium.spaces import Box, Discrete

from tasks.base import Task, vector


class Corridor(Task):
    """The prize is 40 steps to the right, and a small one is just to the left."""

    observation_space, action_space, limit = Box(0, 42, (1,)), Discrete(2), 100

    def start(self) -> None:
        self.place = 2

    def observe(self) -> np.ndarray:
        return vector(self.place)

    def act(self, action: int) -> tuple[float, bool]:
        self.place += 2 * action - 1
        return {0: 0.1, 42: 10}.get(self.place, 0), self.place in (0, 42)

    def rule(self, obs: np.ndarray) -> int:
        return 1


class Hallway(Corridor):
    """The prize is 60 steps to the right, a small one is just to the left, and two of the four
    actions only bump into the walls.
    """

    observation_space, action_space, limit = Box(0, 62, (1,)), Discrete(4), 150

    def act(self, action: int) -> tuple[float, bool]:
        self.place += (-1, 1, 0, 0)[action]
        return {0: 0.1, 62: 10}.get(self.place, 0), self.place in (0, 62)


class Patience(Task):
    """One sum now, or another after 80 steps in which no action matters."""

    observation_space, action_space, limit = Box(0, 80, (3,)), Discrete(2), 81

    def start(self) -> None:
        self.now, self.later = self.np_random.uniform(0, (10, 20))

    def observe(self) -> np.ndarray:
        return vector(self.now, self.later, min(self.time, 80))

    def act(self, action: int) -> tuple[float, bool]:
        if self.time == 1 and not action:
            return self.now, True
        return self.later * (self.time == 81), self.time == 81

    def rule(self, obs: np.ndarray) -> int:
        return int(obs[1] > obs[0])


class Lending(Task):
    """A loan pays 1, or loses 50 with odds of up to 5%, which the applicant's file shows."""

    observation_space, action_space, limit = Box(0, 0.05, (1,)), Discrete(2), 200

    def start(self) -> None:
        self.risk = self.np_random.uniform(0, 0.05)

    def observe(self) -> np.ndarray:
        return vector(self.risk)

    def act(self, action: int) -> tuple[float, bool]:
        result = -50 if self.np_random.random() < self.risk else 1
        self.start()
        return action * result, False

    def rule(self, obs: np.ndarray) -> int:
        return int(obs[0] < 1 / 51)

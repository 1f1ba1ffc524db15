"""Snake: an environment and a Model of one's own, in one file.

parl-dqn train examples/snake.py:Snake --model examples/snake.py:SnakeModel --log-info score
"""

from collections import deque
from typing import Any, ClassVar

import gymnasium
import numpy as np
import paddle
import paddle.nn.functional as F

import parl_dqn

MOVES = (-1, 0), (0, 1), (1, 0), (0, -1)  # up, right, down, left, as (row, column)
VIEW = 2  # the snake sees this many cells to each side


class Snake(gymnasium.Env):
    """The actions are: turn left, go straight, turn right. Food pays 1, and a crash costs 1.

    The snake sees the world from its own head, so what it learns holds in all four directions:
    which cells around it are blocked, and how far ahead and to the right the food is.
    """

    metadata: ClassVar = {"render_modes": ["rgb_array"], "render_fps": 10}

    def __init__(self, size: int = 8, render_mode: str | None = None) -> None:
        self.size, self.render_mode = size, render_mode
        self.observation_space = gymnasium.spaces.Box(-1, 1, ((2 * VIEW + 1) ** 2 + 4,))
        self.action_space = gymnasium.spaces.Discrete(3)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)  # seeds self.np_random; draw only from that, and resume is exact
        middle = self.size // 2
        self.body = deque([(middle, middle), (middle, middle - 1)])  # the head is first
        self.direction, self.score, self.hunger = 1, 0, 0
        self.place_food()
        return self.observe(), {"score": 0}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.direction = (self.direction + action - 1) % 4
        (row, column), (down, right) = self.body[0], MOVES[self.direction]
        head = row + down, column + right
        if head != self.food:
            self.body.pop()
        if head in self.body or not 0 <= min(head) <= max(head) < self.size:
            return self.observe(), -1.0, True, False, {"score": self.score}
        self.body.appendleft(head)
        ate, full = head == self.food, len(self.body) == self.size**2
        self.score, self.hunger = self.score + ate, 0 if ate else self.hunger + 1
        if ate and not full:
            self.place_food()
        # A snake that circles for ever is cut off. That is a time limit, not a crash.
        return self.observe(), float(ate), full, self.hunger > self.size**2, {"score": self.score}

    def place_food(self) -> None:
        free = [cell for cell in np.ndindex(self.size, self.size) if cell not in self.body]
        self.food = free[self.np_random.integers(len(free))]

    def observe(self) -> np.ndarray:
        blocked = np.ones((self.size + 2 * VIEW,) * 2, np.float32)
        blocked[VIEW:-VIEW, VIEW:-VIEW] = 0
        for row, column in self.body:
            blocked[row + VIEW, column + VIEW] = 1
        (row, column), (down, right) = self.body[0], MOVES[self.direction]
        around = blocked[row : row + 2 * VIEW + 1, column : column + 2 * VIEW + 1]
        rows, columns = self.food[0] - row, self.food[1] - column
        food = np.array([rows * down + columns * right, rows * right - columns * down])
        parts = np.rot90(around, self.direction).ravel(), np.sign(food), food / self.size
        return np.concatenate(parts, dtype=np.float32)

    def render(self) -> np.ndarray:
        image = np.full((self.size, self.size, 3), 30, np.uint8)
        image[self.food] = 230, 70, 60
        for cell in self.body:
            image[cell] = 70, 170, 90
        image[self.body[0]] = 170, 240, 170
        return image


class SnakeModel(parl_dqn.Model):
    def __init__(self, obs_dim: int, act_dim: int) -> None:
        super().__init__()
        self.fc1 = paddle.nn.Linear(obs_dim, 128)
        self.fc2 = paddle.nn.Linear(128, 64)
        self.fc3 = paddle.nn.Linear(64, act_dim)

    def forward(self, obs: paddle.Tensor) -> paddle.Tensor:
        return self.fc3(F.relu(self.fc2(F.relu(self.fc1(obs)))))

"""A job shop. Each job visits every machine, in an order of its own; all should finish early."""

from pathlib import Path

import gymnasium
import numpy as np
from PIL import Image, ImageDraw

# The columns of an observation, which has a row for each job.
NEXT_TIME, WORK_LEFT, STEPS_LEFT, MACHINE_LOAD, WAIT, NEXT_WAIT, CAN_START = range(7)
COLOURS = "#8cb9dd", "#f2b279", "#8fd1b0", "#e3a9c9", "#e8d77c", "#c4c4c4"


class JobShop(gymnasium.Env):
    """An action starts the next operation of one of the jobs that can start soonest.

    The rows are sorted by the work that is left, so that each action keeps its meaning.
    """

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(self, instances: str = "train.csv", render_mode: str | None = None) -> None:
        rows = np.loadtxt(Path(__file__).parent / instances, int, delimiter=",", skiprows=1)
        self.jobs, self.machines = int(np.sum(rows[:, 0] == rows[0, 0])), rows.shape[1] // 2
        self.instances = rows[:, 1:].reshape(-1, self.jobs, self.machines, 2).tolist()
        self.observation_space = gymnasium.spaces.Box(0, np.inf, (self.jobs, 7), np.float32)
        self.action_space, self.render_mode = gymnasium.spaces.Discrete(self.jobs), render_mode

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        super().reset(seed=seed)
        number = options["instance"] if options else self.np_random.integers(len(self.instances))
        self.left = [list(job) for job in self.instances[number]]  # of (machine, time)
        self.job_free, self.machine_free = [0] * self.jobs, [0] * self.machines
        self.schedule, self.bound = [], 0
        return self.observe()

    def step(self, action: int) -> tuple:
        job, before = self.order[action], self.bound
        start, (machine, time) = self.start_of(job), self.left[job].pop(0)
        self.job_free[job] = self.machine_free[machine] = start + time
        self.schedule.append((job, machine, start, start + time))
        obs, info = self.observe()
        # The bound ends as the makespan, so the return is the first bound less the makespan.
        return obs, float(before - self.bound), not any(self.left), False, info

    def start_of(self, job: int) -> int:
        return max(self.job_free[job], self.machine_free[self.left[job][0][0]])

    def observe(self) -> tuple[np.ndarray, dict]:
        starts = {job: self.start_of(job) for job in range(self.jobs) if self.left[job]}
        now = min(starts.values(), default=max(self.job_free))
        work, load = [sum(time for _, time in steps) for steps in self.left], [0] * self.machines
        for machine, time in (step for steps in self.left for step in steps):
            load[machine] += time
        ends = [max(free, now) + todo for free, todo in zip(self.machine_free, load)]
        self.bound = max(*ends, *(start + work[job] for job, start in starts.items()), now)
        self.order = sorted(range(self.jobs), key=lambda job: -work[job])
        obs = np.zeros((self.jobs, 7), np.float32)
        for row, job in enumerate(self.order[: len(starts)]):
            (machine, time), *later = self.left[job]
            wait, then = starts[job] - now, self.machine_free[later[0][0]] - now if later else 0
            obs[row] = time, work[job], len(later) + 1, load[machine], wait, max(then, 0), not wait
        return obs, {"action_mask": obs[:, CAN_START] > 0, "makespan": max(self.job_free)}

    def render(self) -> np.ndarray:
        """A Gantt chart."""
        draw = ImageDraw.Draw(image := Image.new("RGB", (760, 30 * self.machines + 30), "white"))
        scale = 700 / max(*self.job_free, 1)
        for job, machine, start, end in self.schedule:
            box = 40 + scale * start, 30 * machine + 5, 40 + scale * end, 30 * machine + 30
            draw.rectangle(box, COLOURS[job % len(COLOURS)], "black")
            draw.text((box[0] + 3, box[1] + 7), f"J{job}" * (box[2] - box[0] > 16), "black")
        for machine in range(self.machines):
            draw.text((10, 30 * machine + 12), f"M{machine}", "black")
        draw.text((660, 30 * self.machines + 10), f"makespan {max(self.job_free)}", "black")
        return np.asarray(image)


def shortest_first(obs: np.ndarray, mask: np.ndarray) -> int:
    return np.where(mask, obs[:, NEXT_TIME], np.inf).argmin()


def most_work_first(obs: np.ndarray, mask: np.ndarray) -> int:
    return np.where(mask, obs[:, WORK_LEFT], -np.inf).argmax()

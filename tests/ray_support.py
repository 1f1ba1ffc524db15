"""Real Ray, always in other processes: its threads would not survive the other tests' forks.

As a script, it is a cluster of two nodes on loopback, which loses one for each line on stdin.
"""

import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import psutil

_SECONDS_AT_MOST = 300
SMALL = (  # noqa: SIM905
    "--preset default --hidden 16 --warmup-steps 100 --batch-size 8 --log-every 100 "
    "--eval-every 1e6 --eval-episodes 1 --no-visualdl"
).split()

# A user's two files. The environment notes who steps it, and does as files in `desk` tell it.
OWN_CODE = {
    "my_rules.py": "SHRINK = 0.5\n",
    "mine.py": """
import os, pathlib, time
import gymnasium, parl_dqn, my_rules
from gymnasium.envs.classic_control import CartPoleEnv

class Pole(CartPoleEnv):
    def __init__(self, desk):
        super().__init__()
        self.desk, self.steps = pathlib.Path(desk), 0

    def step(self, action):
        self.steps += 1
        if self.steps == 200:
            (self.desk / f"{os.getpid()}.pid").write_text(__file__)
        if (self.desk / "broken").exists():
            raise KeyError("the simulator's licence has run out")
        if self.steps > 200 and (self.desk / "slow").exists():
            time.sleep(0.02)
        return super().step(action)

    def close(self):
        with open(self.desk / f"{os.getpid()}.closed", "w") as file:
            file.write(str(self.steps))

class Shrunk(parl_dqn.DQN):
    def td_target(self, batch):
        return my_rules.SHRINK * super().td_target(batch)

gymnasium.register("Pole-v0", Pole, max_episode_steps=50)
""",
}


def own_task(folder):
    """Writes the user's files there, and returns the arguments that train with them."""
    for name, text in OWN_CODE.items():
        (folder / name).write_text(text)
    return ["mine:Pole-v0", "--algo", "mine:Shrunk", "--env-args", f"desk={folder}", *SMALL]


def steppers(desk):
    """The processes that have made 200 steps, and the file that each has the environment from."""
    return {int(path.stem): path.read_text() for path in desk.glob("*.pid")}


class Program:
    """A Python process, and every process that was seen under it."""

    def __init__(self, folder, *args):
        self._output, self.family = folder / f"output-{time.monotonic_ns()}", set()
        with self._output.open("w") as file:
            self.process = psutil.Popen(
                [sys.executable, *map(str, args)],
                cwd=folder,
                stdin=subprocess.PIPE,
                stdout=file,
                stderr=file,
                start_new_session=True,
                # A background job ignores Ctrl-C, and so would its children.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for process in (self.process, *self.family):
            with suppress(psutil.Error):
                process.kill()

    @property
    def output(self):
        return self._output.read_text()

    def until(self, condition):
        deadline = time.monotonic() + _SECONDS_AT_MOST
        while True:
            ended = self.process.poll() is not None
            with suppress(psutil.Error):
                self.family.update(self.process.children(recursive=True))
            if condition():
                return
            assert not ended and time.monotonic() < deadline, self.output
            time.sleep(0.2)

    def exit_code(self):
        self.until(lambda: self.process.poll() is not None)
        return self.process.returncode


def command(folder, *args):
    return Program(folder, "-m", "parl_dqn", *args)


def survivors(processes):
    """Those that are still there after they have had time to exit."""

    def lives(process):
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(process) if isinstance(process, int) else process
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    deadline = time.monotonic() + 30
    while (left := list(filter(lives, processes))) and time.monotonic() < deadline:
        time.sleep(0.2)
    return left


@contextmanager
def two_nodes(folder):
    """Yields the cluster's program and address. Its nodes start in a folder of their own."""
    folder.mkdir()
    with Program(folder, __file__) as cluster:
        cluster.until((folder / "address").exists)
        yield cluster, (folder / "address").read_text()
        cluster.process.stdin.close()
        cluster.exit_code()


def lose_second_node(cluster):
    cluster.process.stdin.write(b"\n")
    cluster.process.stdin.flush()


def _serve():
    from ray.cluster_utils import Cluster

    from parl_dqn._common.files import write_text
    from parl_dqn.distributed.local_ray import on_loopback, without_dashboard

    with on_loopback(), without_dashboard():
        cluster, small = Cluster(), {"object_store_memory": 10**8}
        quick = {
            "health_check_period_ms": 1000,
            "health_check_initial_delay_ms": 0,
            "worker_niceness": 0,
        }
        cluster.add_node(num_cpus=2, include_dashboard=False, _system_config=quick, **small)
        second = cluster.add_node(num_cpus=1, **small)
        write_text("address", cluster.address)
        for _ in sys.stdin:
            cluster.remove_node(second, allow_graceful=False)
        cluster.shutdown()


if __name__ == "__main__":
    _serve()

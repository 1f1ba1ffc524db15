"""Ape-X on the Ray that starts by itself."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
from importlib import import_module
from ipaddress import ip_address

import psutil
import pytest
from ray_support import SMALL, Program, command, own_task, steppers, survivors
from run_support import cli, contents, rows, summary

from parl_dqn import InputError, load_agent, make_agent
from parl_dqn.state.archive import read_archive

pytest.importorskip("ray")

pytestmark = pytest.mark.slow


def listening(processes):
    for process in processes:
        try:
            sockets = process.net_connections("inet")
        except psutil.NoSuchProcess:
            continue
        for address in (ip_address(s.laddr.ip) for s in sockets if s.status == psutil.CONN_LISTEN):
            yield getattr(address, "ipv4_mapped", None) or address


def test_a_run_stops_fails_and_resumes_and_leaves_no_process(tmp_path, monkeypatch):
    run, slow = tmp_path / "run", tmp_path / "slow"
    slow.touch()
    flags = "--actors", 2, "--steps", 10**6, "--learn-every", 5, "--updates-per-learn", 2
    with command(tmp_path, "train", *own_task(tmp_path), *flags, "--out", run) as first:
        first.until(lambda: len(steppers(tmp_path)) == 2 and rows(run))
        addresses = list(listening([first.process, *first.family]))
        assert addresses and all(address.is_loopback for address in addresses)
        commands = [" ".join(p.cmdline()) for p in first.process.children()]
        assert commands and not any("dashboard.py" in line for line in commands)
        assert all(os.getpgid(p.pid) != first.process.pid for p in first.process.children())
        os.killpg(first.process.pid, signal.SIGTERM)
        assert first.exit_code() == 143, first.output
        assert not survivors(first.family)
    stopped_at = summary(run)["steps"]
    assert summary(run)["status"] == "stopped" and stopped_at >= 100

    with command(tmp_path, "resume", run, "--actors", 1) as second:
        second.until(lambda: int(rows(run)[-1]["step"]) > stopped_at + 100)
        (tmp_path / "broken").touch()
        assert second.exit_code() == 1
        assert "failed 3 times in a row: KeyError" in second.output.splitlines()[-1]
        assert not survivors(second.family)
    failed = summary(run)
    assert failed["status"] == "failed" and "licence has run out" in failed["error"]
    assert 'mine.py", line' in (run / "train.log").read_text()
    state = read_archive(run / "checkpoint.npz", "checkpoint")["agent"]
    assert state["attributes"]["steps"] == failed["steps"] > stopped_at + 100

    slow.unlink()
    (tmp_path / "broken").unlink()
    steps = failed["steps"] // 100 * 100 + 333
    with command(tmp_path, "resume", run, "--steps", steps) as third:
        assert third.exit_code() == 0, third.output
        assert not survivors(third.family)
    state = read_archive(run / "checkpoint.npz", "checkpoint")["agent"]
    assert summary(run)["status"] == "finished"
    assert summary(run)["steps"] == state["memory"]["end"] == steps
    assert state["totals"]["updates"] == 2 * len(range(100, steps + 1, 5))
    assert [int(row["step"]) for row in rows(run)] == [*range(100, steps, 100), steps]

    monkeypatch.syspath_prepend(tmp_path)
    assert type(load_agent(run).alg).__name__ == "Shrunk"
    assert cli("eval", run, "--episodes", 1) == cli("plot", run) == cli("export", run) == 0
    before = contents(run)
    assert cli("resume", run, "--actors", 0, "--steps", 10**6) == 2
    assert contents(run) == before


NOTEBOOK = """
import json, os, time
import gymnasium, numpy as np, psutil
from parl_dqn import DQN, make_agent

class Spot(gymnasium.Env):
    "One of four columns is lit, and naming it pays 1."
    observation_space = gymnasium.spaces.Box(0, 255, (8, 8), np.uint8)
    action_space = gymnasium.spaces.Discrete(4)

    def __init__(self, pause=0):
        self.pause = pause

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.draw(), {}

    def step(self, action):
        time.sleep(self.pause * os.path.exists("slow"))
        with open(f"{os.getpid()}.steps", "a") as file:
            file.write(".")
        reward = float(action == self.column)
        return self.draw(), reward, False, False, {}

    def close(self):
        open(f"{self.pause}.closed", "w").close()

    def draw(self):
        self.column = self.np_random.integers(4)
        image = self.np_random.integers(20, size=(8, 8), dtype=np.uint8)
        image[:, 2 * self.column] = 255
        return image

class Mine(DQN):
    pass

gymnasium.register("Spot-v0", "__main__:Spot", max_episode_steps=10)
agent = make_agent(
    "Spot-v0", algo=Mine, actors=1, history=2, convs=[(8, 3, 1)], hidden=32, gamma=0.1, n_step=1,
    lr=3e-3, batch_size=32, warmup_steps=200, learn_every=2, epsilon_decay_steps=500,
    epsilon_end=0, actor_batch=20, memory_size=3000, replay_args={"max_error": None},
)
facts = {}
with agent:
    agent.fit(150, progress=False)
    facts["priorities"] = agent.memory.sampler.tree.priorities[:150].tolist()
    time.sleep(2)
    facts["made while idle"] = sum(os.path.getsize(n) for n in os.listdir() if n.endswith(".steps"))
    agent.fit(1750, progress=False)
    facts["actors"] = sum(name.endswith(".steps") for name in os.listdir())
    # A second agent shares the Ray. Its actor is far from the end of a batch when it is dismissed.
    options = dict(actors=1, actor_batch=1000, warmup_steps=5000, env_args={"pause": 0.2})
    make_agent("Spot-v0", **options).fit(3000, callbacks=lambda _: bool(open("slow", "w")))
    agent.fit(100, progress=False)
batch = agent.memory.sample(100)
facts["stacks follow"] = bool((batch.obs[:, 1] == batch.next_obs[:, 0]).all())
facts.update(steps=agent.steps, stored=len(agent.memory), updates=agent.alg.updates)
facts["returns"] = agent.history.returns
facts["children"] = [p.name() for p in psutil.Process().children() if p.status() != "zombie"]
json.dump(facts, open("facts.json", "w"))
"""


def test_from_python_with_classes_that_are_in_no_file(tmp_path):
    with Program(tmp_path, "-c", NOTEBOOK) as program:
        assert program.exit_code() == 0, program.output
        assert not survivors(program.family)
    facts = json.loads((tmp_path / "facts.json").read_text())
    assert (facts["steps"], facts["stored"], facts["updates"]) == (2000, 2000, 901)
    assert len(set(facts["priorities"])) > 100  # before any update, so they are the actor's
    assert facts["made while idle"] <= 160 + 2 * 20
    assert facts["actors"] == 1 and facts["stacks follow"] and not facts["children"]
    assert {path.name for path in tmp_path.glob("*.closed")} == {"0.closed", "0.2.closed"}
    returns = facts["returns"]  # the actor's own, so they rise only if weights reach it
    assert len(returns) == 200 and sum(returns[:20]) < 20 * 5 and sum(returns[-20:]) > 20 * 9


def test_a_killed_learner_takes_its_actors_along(tmp_path):
    (tmp_path / "slow").touch()
    with command(tmp_path, "train", *own_task(tmp_path), "--actors", 1) as program:
        program.until(lambda: steppers(tmp_path))
        program.process.kill()
        assert not survivors([*program.family, *steppers(tmp_path)])


def test_ctrl_c_while_ray_starts_leaves_no_process(tmp_path):
    with command(tmp_path, "train", "CartPole-v1", "--actors", 1, "--out", "run") as program:
        program.until(lambda: len(program.family) > 3)
        os.killpg(program.process.pid, signal.SIGINT)
        assert program.exit_code() == 130, program.output
        assert not survivors(program.family)


def test_a_port_that_another_program_has_is_refused(tmp_path, capsys, monkeypatch):
    def answer():
        with server.accept()[0] as connection:
            connection.recv(100)
            connection.sendall(b"-ERR unknown command\r\n")

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=answer, daemon=True).start()
        monkeypatch.setenv("RAY_ADDRESS", f"127.0.0.1:{server.getsockname()[1]}")
        flags = "--actors", 1, "--ray-address", "auto", "--out", tmp_path / "run"
        assert cli("train", "CartPole-v1", *flags) == 2
    assert "another program has that port" in capsys.readouterr().err


def test_own_code_is_copied_whole_and_under_the_name_it_is_imported_by(tmp_path, monkeypatch):
    from parl_dqn.distributed.joining import copy_own_modules

    home, copy = tmp_path / "home", tmp_path / "copy"
    for name in ("kit/__init__.py", "kit/map.bin", "kit/.gitignore", "old/sim_v2.py", "unused.py"):
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).touch()
    (home / "sim.py").symlink_to(home / "old/sim_v2.py")
    monkeypatch.syspath_prepend(home)
    for name in ("kit", "sim"):
        monkeypatch.setitem(sys.modules, name, import_module(name))
    copy.mkdir()
    copy_own_modules(copy)
    assert sorted(path.name for path in (copy / "kit").iterdir()) == ["__init__.py", "map.bin"]
    names = {path.stem for path in copy.iterdir()}
    assert "sim" in names and not names & {"unused", "numpy", "json", "parl_dqn"}


def test_an_address_where_nothing_listens_is_refused_before_anything_is_written(tmp_path, capsys):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        flags = "CartPole-v1", *SMALL, "--ray-address", address, "--out", tmp_path / "run"
        assert cli("train", *flags, "--actors", 2) == cli("sweep", *flags) == 2
    assert capsys.readouterr().err.count(f"no Ray cluster answers at {address}") == 2
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ("train --actors -1", "actors: should be greater than or equal to 0"),
        ("train --actors 1e6", "1,000,000 workers need at least"),
        ("train --ray-address auto", "needs actors"),
        ("train --actors 1 --ray-address 127.0.0.1", "must be HOST:PORT"),
        ("train --actors 1 --ray-address 127.0.0.1:port", "must be HOST:PORT"),
        ("train --actors 1 --ray-address ray://127.0.0.1:1", "must be HOST:PORT"),
        ("sweep --actors 1 --ray-address local", "take no actors"),
        ("sweep --vary ray_address a b", "a sweep has one"),
    ],
)
def test_a_wrong_call_is_told_in_one_line(args, cause, tmp_path, capsys):
    name, *flags = args.split()
    assert cli(name, "CartPole-v1", *flags, "--out", tmp_path / "run") == 2
    assert cause in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_an_environment_object_cannot_be_copied_to_actors():
    with pytest.raises(InputError, match="actors need an id, a class or a function"):
        make_agent(make_agent("CartPole-v1").env, actors=2)


COMBINED = """
import json, sys, parl_dqn
from run_support import QUICK
if __name__ == "__main__":
    for env, settings in json.loads(sys.argv[1]).items():
        settings = {**QUICK, "actors": 2, "actor_batch": 16, "publish_every": 10, **settings}
        with parl_dqn.make_agent(env, **settings) as agent:
            agent.fit(4000, progress=False)
        print("score", agent.evaluate(env, 100, seed=0).mean, flush=True)
"""


def test_actors_learn_with_branches_a_game_and_a_recurrent_model(tmp_path):
    pytest.importorskip("pettingzoo")
    recurrent = {"recurrent": True, "state_size": 16, "sequence_length": 6, "burn_in": 1}
    tasks = {
        "harder_envs:Knobs": {"env_args": {"masks": "flat"}, "num_envs": 2},
        "toy_games:Nim": {"gamma": 0.9, "n_step": 2},
        "harder_envs:Cue": {**recurrent, "gamma": 0.9, "batch_size": 16, "num_envs": 2},
    }
    variables = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    script = [sys.executable, "-c", COMBINED, json.dumps(tasks)]
    output = subprocess.run(script, env=variables, cwd=tmp_path, capture_output=True, text=True)
    scores = [
        float(line.split()[1]) for line in output.stdout.splitlines() if line.startswith("score")
    ]
    assert len(scores) == 3, output.stderr
    assert scores[0] > 3.9 and scores[1] > 0.5 and scores[2] == 1

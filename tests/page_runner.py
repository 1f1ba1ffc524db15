"""As a script: runs a page's commands and code blocks in order, with few steps, in this folder."""

import builtins
import functools
import os
import re
import runpy
import shlex
import socket
import subprocess
import sys
import time
from importlib.metadata import metadata
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

# These cannot run inside a test.
ELSEWHERE = {
    "python3 -m venv": ".ci/run runs it",
    "python -m venv": ".ci/windows runs it",
    "mkdocs build": ".ci/run runs it",
    ".ci/platform": "it is a test itself",
    "aistudio submit": "it needs an account",
    "ray ": "it starts a cluster on a network",
}
TRAINING = "--warmup-steps 100 --memory-size 2000 --eval-episodes 1"
SHORTER = {
    "train": TRAINING,
    "aistudio": TRAINING,
    "sweep": f"{TRAINING} --seeds 0 --episodes 1",
    "tune": f"{TRAINING} --trials 2 --episodes 1",
    "play": "--max-steps 5",
    "benchmarks/atari_score.py": "--minutes 0.001 --memory-size 2000",
    "benchmarks/cartpole_seeds.py": "--steps 50 --no-visualdl",
    "benchmarks/cartpole_steps.py": "--rounds 1 --skip peer PARL user td_target Paddle",
    "examples/blind_cliffwalk.py": "--states 4 --seeds 1",
    "examples/run_onnx_export.py": "--episodes 1",
}


def blocks_of(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def shorten_agents():
    import parl_dqn as package
    from parl_dqn import DQNAgent

    fit, evaluate = DQNAgent.fit, DQNAgent.evaluate

    @functools.wraps(fit)
    def short_fit(agent, steps, **options):
        return fit(agent, min(steps, 1100), **options)

    @functools.wraps(evaluate)
    def short_evaluate(agent, env, episodes=10, **options):
        return evaluate(agent, env, min(episodes, 2), **{**options, "max_steps": 20})

    DQNAgent.fit, DQNAgent.evaluate = short_fit, short_evaluate
    for name in ("sweep", "tune"):
        setattr(package, name, functools.partial(short_study, getattr(package, name)))


def short_study(command, *args, **options):
    options |= {"steps": 200, "warmup_steps": 100, "eval_episodes": 1, "episodes": 2}
    return command(*args, **options | ({"seeds": 2} if "seeds" in options else {"trials": 2}))


def parl_dqn(command, *words):
    from parl_dqn.cli import main

    words = [*words, *SHORTER.get(command, "").split()]
    if "--steps" in words:  # a larger number stays larger, for resume
        place = words.index("--steps") + 1
        words[place] = str(200 + int(words[place]) // 1000)
    elif command in ("train", "aistudio", "sweep", "tune"):
        words += ["--steps", "200"]
    assert main([command, *words]) == 0


def python(script, *words):
    if "task/run.py" in (script, *words) and os.name == "nt":  # a task is for Linux
        return
    if script == "-m" or script.startswith("task/"):
        subprocess.run([sys.executable, script, *words], check=True)
        return
    sys.argv = [script, *words, *SHORTER.get(script, "").split()]
    sys.path.insert(0, str(Path(script).parent.absolute()))
    runpy.run_path(script, run_name="__main__")


def pip(_, requirement):
    (extra,) = re.fullmatch(r"\.\[(\w+)\]", requirement).groups()
    assert extra in metadata("parl_dqn").get_all("Provides-Extra")


def visualdl(*words):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    server = subprocess.Popen([Path(sys.executable).with_name("visualdl"), *words, f"-p{port}"])
    try:
        for _ in range(240):
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.5)
        browser = build_opener(ProxyHandler({}))
        browser.addheaders = [("Accept-Language", "en")]  # VisualDL fails without it
        assert b"VisualDL" in browser.open(f"http://127.0.0.1:{port}").read()
    finally:
        server.kill()


def run_command(line):
    print("$", ascii(line), flush=True)
    if "HEAD:6379" in line and line.startswith("parl-dqn"):  # a local Ray stands in for the cluster
        line = re.sub(r"my_file:\S+ --algo \S+ --actors \d+", "CartPole-v1 --actors 1", line)
        line = line.replace("HEAD:6379", "local")
    if not line.startswith(tuple(ELSEWHERE)):
        program, *words = shlex.split(re.sub(r" --seeds( [^-\s]\S*)+", "", line), comments=True)
        {"parl-dqn": parl_dqn, "python": python, "pip": pip, "visualdl": visualdl}[program](*words)


def run_page(page):
    from run_support import InThisProcess

    from parl_dqn.studies import report, sweep

    os.environ["SDL_VIDEODRIVER"], builtins.input = "dummy", lambda prompt: "q"
    sys.path.insert(0, os.getcwd())
    sweep.LocalWorkers = InThisProcess
    shorten_agents()
    report.can_show_chinese = lambda: True  # with or without a font
    names = {"__name__": "__main__"}
    for language, text in blocks_of(page):
        if language == "python":
            exec(compile(text, page.name, "exec"), names)
        elif language == "yaml":
            Path(text.split()[1]).write_text(text)  # its first line is "# NAME"
        elif language != "text":
            for line in filter(None, text.splitlines()):
                run_command(line)


if __name__ == "__main__":
    run_page(Path(sys.argv[1]))

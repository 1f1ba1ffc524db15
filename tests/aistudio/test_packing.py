"""A task holds what it needs of the user's files, and nothing else."""

import sys
import zipfile
from pathlib import Path

import pytest
from run_support import cli

SIM = """
from gymnasium.envs.classic_control import CartPoleEnv
{top}
class Env(CartPoleEnv):
    def __init__(self, **arguments):
        super().__init__()
        self.arguments = arguments

    def step(self, action):
        {step}
        return super().step(action)
"""


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes files into the author's folder, which is the current one."""
    (tmp_path / "author").mkdir()
    monkeypatch.chdir(tmp_path / "author")

    def write(files):
        for name, text in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(text)

    yield write
    for name in [name for name in sys.modules if name.startswith("packed_")]:
        del sys.modules[name]


def pack(env, *flags):
    return cli("aistudio", env, "--backend", "paddle", "--no-visualdl", "--out", "../task", *flags)


def packed():
    with zipfile.ZipFile("../task/files.zip") as archive:
        return sorted(archive.namelist())


def test_of_a_project_only_the_imported_code_is_packed_and_it_is_listed(write, capsys):
    top = (
        "import packed_beside, PIL\n"
        "def later():\n    from .parts import late\n"
        "if __name__ == '__main__':\n    import packed_demo\n"
    )
    code = {"sim.py": SIM.format(top=top, step=""), "packed_beside.py": ""}
    code |= {"parts/__init__.py": "", "parts/late.py": ""}
    private = dict.fromkeys(["credentials.json", "id_rsa", "packed_demo.py", "parts/keys.py"], "")
    write({f"packed_proj/{name}": text for name, text in (code | private).items()})
    assert pack("packed_proj/sim.py:Env") == 0
    assert packed() == sorted(f"packed_proj/{name}" for name in code)
    lines = capsys.readouterr().out.splitlines()
    assert sorted(line.split()[1] for line in lines if line.startswith("packed ")) == packed()
    assert Path("../task/requirements.txt").read_text().split()[-1].lower() == "pillow"


def test_a_link_out_of_an_included_folder_is_followed_only_if_it_is_named(write, tmp_path):
    write({"maps/a.txt": "", "../private.txt": ""})
    try:
        for name in ("stray", "named"):
            Path("maps", name).symlink_to(tmp_path / "private.txt")
    except OSError:
        pytest.skip("this account may make no links")
    if not Path("maps/stray").is_symlink():
        pytest.skip("this system makes no links")
    assert pack("CartPole-v1", "--include", "maps", "maps/named") == 0
    assert packed() == ["maps/a.txt", "maps/named"]


def test_a_task_is_refused_until_the_file_that_it_opens_is_included(write, capsys):
    step = "open(self.arguments['table']).close()"
    write({"packed_sim.py": SIM.format(top="", step=step), "data/train.csv": ""})
    for table, flags in (
        ("data/train.csv", ()),
        (Path("data/train.csv").absolute().as_posix(), ("--include", "data")),
    ):
        assert pack("packed_sim.py:Env", "--env-args", f"table={table}", *flags) == 2
        (line,) = capsys.readouterr().err.splitlines()
        assert "train.csv" in line and "--include" in line and not Path("../task").exists()
    assert pack("packed_sim.py:Env", "--env-args", "table=data/train.csv", "--include", "data") == 0
    assert packed() == ["data/train.csv", "packed_sim.py"]


def test_a_path_that_only_windows_can_follow_is_refused(write, capsys):
    write({"packed_win.py": SIM.format(top="", step=""), r"data\train.csv": ""})
    assert pack("packed_win.py:Env", "--env-args", r"table=data\train.csv") == 2
    assert "table is a Windows path" in capsys.readouterr().err


@pytest.mark.skipif(sys.version_info < (3, 11), reason="it cannot run here either")
def test_code_for_a_newer_python_is_refused(write, capsys):
    write({"packed_new.py": SIM.format(top="try: pass\nexcept* OSError: pass", step="")})
    assert pack("packed_new.py:Env") == 2
    assert "Python 3.10" in capsys.readouterr().err


def test_a_secret_is_not_uploaded_and_its_variable_is_named(write, capsys):
    step = "assert self.arguments['api_key'] == 'hunter' + '2'"
    write({"packed_api.py": SIM.format(top="", step=step)})
    assert pack("packed_api.py:Env", "--env-args", "api_key=hunter2") == 0
    said = "".join(capsys.readouterr())
    assert "PARL_DQN_API_KEY" in said and "hunter2" not in said
    assert not any(b"hunter2" in file.read_bytes() for file in Path("../task").iterdir())

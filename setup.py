import re
import site
from importlib.metadata import distributions
from pathlib import Path

from setuptools import find_packages, setup

HERE = Path(__file__).parent


def paddle_requirement() -> list[str]:
    """The CPU and GPU builds both provide `paddle`, so ours must not land on top of a GPU one."""
    # pip hides the installed packages from sys.path while it builds, but `site` still knows them.
    folders = site.getsitepackages() + [site.getusersitepackages()] * bool(site.ENABLE_USER_SITE)
    has_gpu_build = list(distributions(name="paddlepaddle-gpu", path=folders))
    return [] if has_gpu_build else ["paddlepaddle>=2.6.2"]


setup(
    name="parl_dqn",
    version=re.findall(r'__version__ = "(.+)"', (HERE / "parl_dqn/__init__.py").read_text())[0],
    description="Deep Q-learning on PaddlePaddle, in PARL's style",
    long_description=(HERE / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    packages=find_packages(include=["parl_dqn", "parl_dqn.*"]),
    package_data={"parl_dqn": ["py.typed", "aistudio/templates/run.*"]},
    python_requires=">=3.10,<3.14",
    install_requires=[
        *paddle_requirement(),
        "cloudpickle>=3",
        "filelock>=3.12",
        "gymnasium>=1.1",
        "matplotlib>=3.7",
        "numba>=0.60",
        "numpy>=1.26",
        "pillow>=9.1",
        "psutil>=5.9",
        "pydantic>=2.7",
        "ruamel.yaml>=0.18",
        "scipy>=1.11",
        "setuptools",  # Paddle imports it without declaring it
        "tqdm>=4.60",
    ],
    extras_require={
        "atari": ["ale-py>=0.12", "opencv-python-headless"],
        "box2d": ["gymnasium[box2d]"],  # LunarLander
        "games": ["pettingzoo>=1.28", "mpe2>=1.2", "pygame-ce"],
        "offline": ["minari[hdf5]>=0.5.4"],
        "minatar": ["minatar>=1.0.15"],
        "onnx": ["paddle2onnx>=2.1", "onnxruntime>=1.18"],
        "play": ["gymnasium[classic-control]", "opencv-python-headless"],  # pygame; Atari's frames
        "ray": ["ray>=2.61,<3"],
        "tune": ["optuna>=4"],
        "visualdl": ["visualdl>=2.5.3"],
        "dev": [
            *("pytest", "pytest-xdist", "hypothesis", "ruff", "mypy", "PyYAML"),
            *("nbclient", "ipykernel", "gymnasium[classic-control]"),  # to run the notebook
        ],
        "docs": ["mkdocs<2", "mkdocstrings-python", "pygments"],
        "gym": ["gym==0.26.2"],
        "notebook": ["jupyterlab", "gymnasium[classic-control]"],
        # What PARL imports. PARL itself goes in with --no-deps, since its pins exclude Paddle.
        "parl": [
            *("click", "grpcio", "nvidia-ml-py", "pyzmq", "six"),
            *("setuptools<81", "tensorboardX", "termcolor"),
        ],
        "bench": [
            *("stable-baselines3", "sb3-contrib", "cpprb", "rejax", "gymnax==0.0.9"),
            *("ale-py>=0.12", "opencv-python-headless"),
        ],
    },
    entry_points={"console_scripts": ["parl-dqn = parl_dqn.cli:main"]},
)

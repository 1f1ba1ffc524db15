import re
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from setuptools import find_packages, setup

HERE = Path(__file__).parent


def paddle_requirement() -> list[str]:
    """The CPU and GPU builds both provide `paddle`, so ours must not land on top of a GPU one."""
    try:
        version("paddlepaddle-gpu")
    except PackageNotFoundError:
        return ["paddlepaddle>=2.6.2"]
    return []


setup(
    name="parl_dqn",
    version=re.findall(r'__version__ = "(.+)"', (HERE / "parl_dqn/__init__.py").read_text())[0],
    description="Deep Q-learning on PaddlePaddle, in PARL's style",
    long_description=(HERE / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    packages=find_packages(include=["parl_dqn", "parl_dqn.*"]),
    package_data={"parl_dqn": ["py.typed"]},
    python_requires=">=3.10",
    install_requires=[
        *paddle_requirement(),
        "filelock>=3.12",
        "gymnasium>=1.1",
        "matplotlib>=3.7",
        "numba>=0.60",
        "numpy>=1.26",
        "psutil>=5.9",
        "pydantic>=2.7",
        "PyYAML>=6",
        "setuptools",  # Paddle imports it without declaring it
        "tqdm>=4.60",
    ],
    extras_require={
        "dev": ["pytest", "pytest-xdist", "hypothesis", "ruff", "mypy", "types-PyYAML"],
        "bench": ["stable-baselines3", "cpprb"],
    },
    entry_points={"console_scripts": ["parl-dqn = parl_dqn.cli:main"]},
)

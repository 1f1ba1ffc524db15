"""Draws the README's chart from the first table of benchmarks in docs/speed.md.

python docs/tools/speed_chart.py
"""

import re
from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1]
# The start of a row's work, and its label.
BARS = {
    "CartPole steps/s": "CartPole, against Stable-Baselines3",
    "The same, with a user's model": "The same, with your own Model",
    "Pong steps/s": "Pong, against Stable-Baselines3",
    "A Nature CNN update": "A CNN update, against PyTorch",
    "A PARL program": "An unchanged PARL loop, against PARL",
    "PQN's steps/s": "PQN, against Rejax (all in JAX)",
}

if __name__ == "__main__":
    page = (DOCS / "speed.md").read_text(encoding="utf-8")
    ratios = [re.search(rf"\| {re.escape(work)}.*\| ([\d.]+)× \|", page)[1] for work in BARS]
    figure = Figure(figsize=(7.5, 2.6), dpi=110, layout="constrained")
    ax = figure.subplots()
    bars = ax.barh(list(BARS.values()), list(map(float, ratios)), color="#3b7dd8", height=0.6)
    ax.bar_label(bars, [f"{ratio}×" for ratio in ratios], padding=8, backgroundcolor="white")
    ax.axvline(1, color="black", linewidth=0.8)
    ax.set(xlabel="our speed ÷ the peer's, on two CPU cores (1 is level)", xmargin=0.12)
    ax.invert_yaxis()
    ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "images/speed.png")

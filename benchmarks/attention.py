"""Draws whom the rovers' critics attend to, in runs of MAAC on rover_tower.

python -m benchmarks.attention RUN... --plot docs/plots/attention.png
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import covey

_EPISODES = 100


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("runs", nargs="+", type=Path)
    parser.add_argument("--plot", type=Path, required=True)
    options = parser.parse_args()
    figure = Figure(figsize=(3.6 * len(options.runs), 4.6), layout="constrained")
    (panels,) = figure.subplots(1, len(options.runs), squeeze=False, sharey=True)
    for axes, run in zip(panels, options.runs, strict=True):
        found = covey.attention_weights(run, episodes=_EPISODES)
        shares = _by_pairing(found)
        pairs = len(shares)
        own = np.diagonal(shares[:, :, pairs:], axis1=1, axis2=2).mean(axis=(0, 2))
        print(f"{run}: a rover's mean weight on its own tower, for each head: {own.round(2)}")
        picture = axes.imshow(
            shares.mean(axis=-1).reshape(pairs**2, -1), vmin=0, vmax=1, aspect="auto"
        )
        axes.set_xticks(range(2 * pairs), found.agents, rotation=90)
        rows = [f"rover_{i} with tower_{j}" for i in range(pairs) for j in range(pairs)]
        axes.set_yticks(range(pairs**2), rows)
        axes.set_title(run.name)
    figure.colorbar(picture, ax=panels, label="attention, as a mean over heads and steps")
    figure.savefig(options.plot, dpi=100)


def _by_pairing(found: "covey.attention.AttentionWeights") -> np.ndarray:
    """Returns mean weights, `[rover, its tower, other agent, head]`."""
    pairs = len(found.agents) // 2
    shares = []
    for rover, name in enumerate(found.agents[:pairs]):
        tower = found.observations[name][:, :pairs].argmax(axis=1)
        shares.append([found.weights[tower == j, rover].mean(axis=0) for j in range(pairs)])
    return np.array(shares)


if __name__ == "__main__":
    main()

"""Draws the chart of docs/performance.md: python benchmarks/chart.py RESULTS.json CHART.svg

It needs matplotlib, and the JSON of `corecuda bench --json`.
"""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt

COLOURS = {"C": "#9aa0a6", "bindings": "#1a73e8", "CuPy": "#e8a33d"}
LEFT_OUT = ("crowded", "unsynced")


def share_of_cuda_core(name: str, row: dict) -> float:
    against = row["against"]["bindings"]
    return against["cuda.core"]["share"] / (1 if name == "bindings" else against[name]["share"])


def draw(results: dict, path: str) -> None:
    rows = [
        row
        for key, row in results["rows"].items()
        if {"cuda.core", "bindings"} <= row["ns"].keys() and not key.endswith(LEFT_OUT)
    ]
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "corecuda", "font.size": 9})
    figure, axes = plt.subplots(figsize=(9, 0.42 * len(rows) + 1), layout="constrained")
    for place, (name, colour) in enumerate(COLOURS.items()):
        present = [(index, row) for index, row in enumerate(rows) if name in row["ns"]]
        shares = [share_of_cuda_core(name, row) for _, row in present]
        label = "corecuda" if name == "bindings" else name
        bars = axes.barh(
            [index + 0.28 * (place - 1) for index, _ in present], shares, 0.26, color=colour, label=label
        )
        if name == "bindings":
            axes.bar_label(bars, fmt="%.2f", padding=2, fontsize=8)
    axes.axvline(1, color="black", linewidth=1, label="cuda.core")
    axes.set_yticks(range(len(rows)), [row["title"] for row in rows])
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.set_xlabel(f"Time as a share of cuda.core's, on an {results['machine']['gpu']} (less is better)")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="upper right", frameon=False)
    figure.savefig(path, metadata={"Date": None} if path.endswith(".svg") else None)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    draw(json.loads(Path(sys.argv[1]).read_text()), sys.argv[2])

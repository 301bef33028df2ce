"""Draws the first table of `docs/performance.md` as `docs/speed.png`: python -m benchmarks.chart"""

import itertools
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

DOCS = Path(__file__).parents[1] / "docs"


def first_table() -> list[dict[str, str]]:
    lines = (DOCS / "performance.md").read_text("utf-8").splitlines()
    lines = itertools.dropwhile(lambda line: not line.startswith("| table"), lines)
    header, _, *rows = (
        [cell.strip() for cell in line.strip("|").split("|")]
        for line in itertools.takewhile(bool, lines)
    )
    return [dict(zip(header, row, strict=True)) for row in rows]


def main() -> None:
    rows = first_table()[::-1]

    def column(name: str) -> np.ndarray:
        return np.array([float(row[name] or "nan") for row in rows])

    peers = np.nanmin([column(name) for name in ("xgboost", "lightgbm", "sklearn", "hessboost")], 0)
    panels = {
        "Fit, against XGBoost": column("xgboost"),
        "Fit, against the fastest peer": peers,
        "Batch prediction, against XGBoost": column("predict"),
    }
    figure, axes = plt.subplots(1, 3, figsize=(11, 5), sharey=True, layout="constrained")
    for axis, (title, ratios) in zip(axes, panels.items(), strict=True):
        axis.bar_label(axis.barh([row["table"] for row in rows], ratios), fmt="%.1f", padding=2)
        axis.axvline(1, color="black", linewidth=1)
        axis.set(title=title, xlabel="times faster", xlim=(0, 1.15 * ratios.max()))
        axis.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "speed.png", dpi=90)


if __name__ == "__main__":
    main()

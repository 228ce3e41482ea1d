"""Draws the chart of a benchmark from its JSON file."""

import argparse
import json
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from benchmarks.report import RUSHLIGHT, Report, conditions, fastest_peer, verdict

# The background is transparent, so each colour has to show on both white and near black.
INK, AHEAD, BEHIND = "#767d86", "#d9822b", "#8c959f"
STYLE: dict[Any, Any] = {
    "font.size": 11,
    "font.sans-serif": ["Helvetica", "Arial", "DejaVu Sans"],
    "text.color": INK,
    "xtick.color": INK,
    "ytick.color": INK,
    # Text stays text, and equal results give equal files.
    "svg.fonttype": "none",
    "svg.hashsalt": RUSHLIGHT,
}


def bars(report: Report) -> list[tuple[str, float, str]]:
    """Each model's name, ratio and caption, best first. A failure keeps its row."""
    rows = []
    for model, timings in report["models"].items():
        ratio, peer = report["ratios"].get(model), fastest_peer(timings)
        if ratio and peer:
            rows.append((model, ratio, f"{ratio:.2f}× {peer[1]}"))
        elif RUSHLIGHT in timings and timings[RUSHLIGHT]["error"]:
            rows.append((model, 0.0, "failed"))
    return sorted(rows, key=lambda row: -row[1])


def draw(report: Report, path: Path) -> None:
    if not report["ratios"]:
        raise SystemExit("nothing to draw: no model has a ratio")
    models, ratios, captions = zip(*bars(report), strict=True)
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(8, 1 + 0.3 * len(models)), layout="constrained")
        axes = figure.subplots()
        axes.barh(models, ratios, 0.65, color=[AHEAD if ratio >= 1 else BEHIND for ratio in ratios])
        for row, (ratio, caption) in enumerate(zip(ratios, captions, strict=True)):
            # Never left of the line, which would strike it through.
            axes.text(max(ratio, 1), row, f"\N{NO-BREAK SPACE}{caption}", va="center")
        axes.axvline(1, color=INK, linewidth=1)
        axes.set(xlim=(0, 1.4 * max(1, *ratios)), ylim=(len(models) - 0.5, -0.5), frame_on=False)
        axes.set_xticks([1], ["fastest peer"])
        axes.tick_params(length=0)
        title = f"Speed of rushlight beside the fastest peer on each model\n{conditions(report)}"
        figure.suptitle(f"{title}. {verdict(report)}", fontsize=11)
        figure.savefig(path, transparent=True, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chart", description=__doc__)
    parser.add_argument("results", type=Path, help="a JSON file from `python -m benchmarks`")
    parser.add_argument("chart", type=Path, help="the .svg or .png file to write")
    options = parser.parse_args()
    draw(json.loads(options.results.read_text()), options.chart)


if __name__ == "__main__":
    main()

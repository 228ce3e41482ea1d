"""The results of a benchmark, as JSON and as a Markdown table."""

import statistics
from typing import TypedDict

from benchmarks.peers import PEERS

RUSHLIGHT = "rushlight"
# On these a peer's time is mostly Python's, so a ratio would flatter rushlight.
UNRATED = {"warm": ("tiny_mlp",), "cold": ("tiny_mlp", "lstm")}


class Timing(TypedDict):
    ms: float | None
    samples_ms: list[float]
    error: str | None


class Report(TypedDict):
    mode: str
    threads: int
    # By model, then by runtime.
    models: dict[str, dict[str, Timing]]
    # The fastest peer's time over rushlight's, by model.
    ratios: dict[str, float]
    geomean: float | None


def fastest_peer(timings: dict[str, Timing]) -> tuple[float, str] | None:
    """Its time and its label."""
    times = ((timing["ms"], name) for name, timing in timings.items() if name != RUSHLIGHT)
    return min(((ms, PEERS[name].label) for ms, name in times if ms), default=None)


def summarise(mode: str, threads: int, models: dict[str, dict[str, Timing]]) -> Report:
    ratios = {}
    for model, timings in models.items():
        peer, own = fastest_peer(timings), timings[RUSHLIGHT]["ms"]
        if peer and own and model not in UNRATED[mode]:
            ratios[model] = peer[0] / own
    geomean = statistics.geometric_mean(ratios.values()) if ratios else None
    return Report(mode=mode, threads=threads, models=models, ratios=ratios, geomean=geomean)


def conditions(report: Report) -> str:
    what = "Start to first answer" if report["mode"] == "cold" else "One call"
    return f"{what}, float32, {report['threads']} thread{'s' * (report['threads'] > 1)}"


def verdict(report: Report) -> str:
    if report["geomean"] is None:
        return "No model has a ratio"
    rated = f"{len(report['ratios'])} of {len(report['models'])} models"
    return f"Geometric mean over {rated}: {report['geomean']:.2f}×"


def time_cell(timing: Timing, best: float | None) -> str:
    ms = timing["ms"]
    if ms is None:
        return "wrong" if str(timing["error"]).startswith("wrong answer") else "failed"
    text = f"{ms:.0f}" if ms >= 100 else f"{ms:#.3g}"
    return f"**{text}**" if ms == best else text


def markdown(report: Report) -> str:
    runtimes = list(next(iter(report["models"].values())))
    labels = [PEERS[name].label if name in PEERS else name for name in runtimes]
    rows = [["Model", *labels, "Fastest peer ÷ rushlight"], ["---"] + ["---:"] * (len(labels) + 1)]
    for model, timings in report["models"].items():
        best = min((timing["ms"] for timing in timings.values() if timing["ms"]), default=None)
        ratio = f"{report['ratios'][model]:.2f}" if model in report["ratios"] else ""
        rows.append([model, *(time_cell(timings[name], best) for name in runtimes), ratio])
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return f"{conditions(report)}; median milliseconds.\n\n{table}\n\n{verdict(report)}."

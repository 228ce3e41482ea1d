"""Times rushlight beside other CPU runtimes, in float32 and with checked answers."""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

from benchmarks import chart
from benchmarks.case import Case
from benchmarks.measure import REPOSITORY, Contestant, compete
from benchmarks.peers import PEERS
from benchmarks.report import RUSHLIGHT, markdown, summarise
from benchmarks.suites import SUITES, select

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rushlight/benchmarks"


def absolute(text: str) -> Path:
    return Path(text).resolve()


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--suite", choices=SUITES, default="zoo")
    add("--only", nargs="+", metavar="NAME", help="some of the suite's models")
    add("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    add("--threads", type=int, default=len(os.sched_getaffinity(0)), metavar="N")
    add("--rounds", type=int, default=3, metavar="N", help="turns that each runtime takes")
    add("--cold", action="store_true", help="time from process start to the first answer")
    add("--binary", type=absolute, default=REPOSITORY / "target/release/rushlight")
    add("--cache", type=absolute, default=CACHE, help="where models and conversions are kept")
    add("--json", type=Path, help="default: CACHE/SUITE-warm.json or CACHE/SUITE-cold.json")
    add("--chart", type=Path, help="default: docs/speed.svg for the whole zoo, warm; else none")
    options = parser.parse_args()
    if min(options.threads, options.rounds) < 1:
        parser.error("--threads and --rounds must be at least 1")
    if not (options.binary.is_file() and os.access(options.binary, os.X_OK)):
        parser.error(f"{options.binary} is not a program: run `cargo build --release` first")
    for path in (options.json, options.chart):
        if path and not path.parent.is_dir():
            parser.error(f"there is no folder {path.parent}")
    whole_zoo = options.suite == "zoo" and not options.only and set(options.peers) == set(PEERS)
    if whole_zoo and not options.cold:
        options.chart = options.chart or REPOSITORY / "docs/speed.svg"
    return options


def make_cases(cache: Path, suite: str, names: list[str]) -> dict[str, Case]:
    cases = {name: Case(cache / suite / name) for name in names}
    if not all(case.manifest.exists() for case in cases.values()):
        # In a process of its own, so that this one holds no model while others are timed.
        command = [sys.executable, "-m", "benchmarks.models", str(cache), "--suite", suite]
        if subprocess.run([*command, "--only", *names], cwd=REPOSITORY).returncode != 0:
            raise SystemExit("some models could not be exported; --only can leave them out")
    return cases


def main() -> int:
    options = parse_options()
    cases = make_cases(options.cache, options.suite, select(options.suite, options.only))
    runtimes = [*(peer for peer in PEERS if peer in options.peers), RUSHLIGHT]
    models = {}
    for model, case in cases.items():
        print(f"timing {model}", file=sys.stderr)
        contestants = [Contestant(name, case, options.binary, options.threads) for name in runtimes]
        models[model] = compete(contestants, options.rounds, options.cold)
        for name, timing in models[model].items():
            if timing["error"]:
                print(f"{name} on {model}: {timing['error']}", file=sys.stderr)

    report = summarise("cold" if options.cold else "warm", options.threads, models)
    print(markdown(report))
    results = options.json or options.cache / f"{options.suite}-{report['mode']}.json"
    results.write_text(json.dumps(report, indent=2) + "\n")
    print(f"wrote {results}", file=sys.stderr)
    if options.chart:
        chart.draw(report, options.chart)
        print(f"wrote {options.chart}", file=sys.stderr)
    return int(any(timings[RUSHLIGHT]["error"] for timings in models.values()))


if __name__ == "__main__":
    sys.exit(main())

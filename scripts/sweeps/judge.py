"""Runs a binary over cached cases, and counts the verdicts by sample."""

import argparse
import json
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal

from safetensors.torch import load_file
from torch import Tensor

from scripts.sweeps.answers import Answer, first_difference
from scripts.sweeps.store import Ledger

Outcome = Literal["passed", "refused", "crashed", "wrong"]


@dataclass(frozen=True)
class Verdict:
    folder: Path
    case: dict[str, Any]
    sample: dict[str, Any]
    outcome: Outcome
    detail: str


class NoAnswer(Exception):
    def __init__(self, outcome: Outcome, detail: str) -> None:
        self.outcome, self.detail = outcome, " ".join(detail.split())[:400]


def parser_for(description: str | None, cache: Path, min_pass: float) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--judge", type=Path, metavar="BINARY", help="judge the cached cases; make none")
    add("--cache", type=Path, default=cache, help="default: %(default)s")
    add("--only", action="append", default=[], metavar="GLOB", help="NAME or SUITE/NAME")
    add("--device", default="cpu")
    add("--jobs", type=int, default=1, help="runs at a time")
    add("--timeout", type=float, default=120, metavar="SECONDS", help="for each run")
    add("--min-pass", type=float, default=min_pass, metavar="SHARE", help="default: %(default)s")
    add("--left-out", action="store_true", help="also list what gave no case, and why")
    return parser


def is_chosen(suite: str, name: str, globs: Sequence[str]) -> bool:
    """A glob may match a case's name, or the operator's with which that starts."""
    operator = name.replace("nearest-exact", "nearest_exact").partition("-")[0]
    spellings = [prefix + rest for prefix in ("", f"{suite}/") for rest in (name, operator)]
    return not globs or any(fnmatchcase(text, glob) for text in spellings for glob in globs)


def cached_cases(options: argparse.Namespace) -> list[Path]:
    folders = (path.parent for path in sorted(options.cache.glob("*/*/case.json")))
    return [path for path in folders if is_chosen(path.parent.name, path.name, options.only)]


def run(folder: Path, wrt: Sequence[str], options: argparse.Namespace) -> list[Tensor]:
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "outputs.safetensors")
        command = [
            options.judge.absolute(),
            "grad" if wrt else "run",
            folder / "model.pt2",
            "--json",
        ]
        command += ["--inputs", folder / "inputs.safetensors", "--output", output]
        command += ["--device", options.device, *(f"--wrt={name}" for name in wrt)]
        command += ["--cotangents", folder / "cotangents.safetensors"] if wrt else []
        try:
            done = subprocess.run(command, capture_output=True, text=True, timeout=options.timeout)
        except subprocess.TimeoutExpired:
            raise NoAnswer("crashed", f"no answer in {options.timeout:g} s") from None
        if done.returncode == 1 and done.stderr:
            raise NoAnswer("refused", done.stderr.replace(f"{folder / 'model.pt2'}: ", ""))
        if done.returncode:
            raise NoAnswer("crashed", f"status {done.returncode}: {done.stderr}")
        stored = load_file(output)
        return [stored[entry["name"]].clone() for entry in json.loads(done.stdout)["outputs"]]


def judge_case(folder: Path, options: argparse.Namespace) -> list[Verdict]:
    case = json.loads((folder / "case.json").read_text())
    stored = load_file(folder / "expected.safetensors")
    expected = [stored[str(index)] for index in range(len(stored))]
    try:
        outputs = run(folder, case.get("wrt", ()), options)
        if len(outputs) != len(expected):
            raise NoAnswer("wrong", f"{len(outputs)} outputs, not {len(expected)}")
    except NoAnswer as failure:
        return [Verdict(folder, case, x, failure.outcome, failure.detail) for x in case["samples"]]
    verdicts, end = [], 0
    for sample in case["samples"]:
        start, end = end, end + len(sample["limits"])
        found = first_difference(outputs[start:end], Answer(expected[start:end], sample["limits"]))
        verdicts.append(Verdict(folder, case, sample, "wrong" if found else "passed", found or ""))
    return verdicts


def judge_all(folders: Iterable[Path], options: argparse.Namespace) -> list[Verdict]:
    with ThreadPoolExecutor(options.jobs) as pool:
        judged = pool.map(lambda folder: judge_case(folder, options), folders)
        return [verdict for verdicts in judged for verdict in verdicts]


def tally(verdicts: Sequence[Verdict]) -> str:
    counts = Counter(verdict.outcome for verdict in verdicts)
    share = 1000 * counts["passed"] // max(len(verdicts), 1) / 10
    failed = f"{counts['refused']} refused, {counts['wrong']} wrong, {counts['crashed']} crashed"
    return f"{counts['passed']} of {len(verdicts)} passed ({share}%); {failed}"


def report(verdicts: Sequence[Verdict], options: argparse.Namespace) -> bool:
    """Prints every failure and the totals. Returns whether the sweep passed."""
    for verdict in verdicts:
        if verdict.outcome != "passed":
            name = "/".join(verdict.folder.parts[-2:])
            sample = f"#{verdict.sample['index']} ({verdict.sample['summary']})"
            print(f"{verdict.outcome} {name} {sample}: {verdict.detail}")
    left_out = [
        (f"{work} #{index}", reason)
        for work, reasons in Ledger(options.cache).left_out.items()
        for index, reason in reasons.items()
        if is_chosen(work.partition("/")[0], work.partition("/")[2], options.only)
    ]
    for name, reason in left_out if options.left_out else ():
        print(f"left out {name}: {reason}")
    for suite in sorted({verdict.folder.parent.name for verdict in verdicts}):
        print(f"{suite}: {tally([v for v in verdicts if v.folder.parent.name == suite])}")
    print(f"total: {tally(verdicts)}")
    for kind, count in Counter(reason.partition(":")[0] for _, reason in left_out).items():
        print(f"left out, {kind}: {count}")
    counts = Counter(verdict.outcome for verdict in verdicts)
    enough = counts["passed"] >= max(options.min_pass * len(verdicts), 1)
    return enough and not counts["wrong"] and not counts["crashed"]

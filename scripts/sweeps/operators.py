"""Sweeps OpInfo and ModuleInfo: every float32 sample, and two for each other dtype.

    python -m scripts.sweeps.operators [--decomposed]         # makes the cases; resumes
    python -m scripts.sweeps.operators --judge target/release/rushlight

With `--gradients` both commands take the gradients of the floating-point samples instead.

The suites are `ops` and `modules`, and `core` for both after `run_decompositions()`. A case is
named OPERATOR-DTYPE-N after its first sample. exemptions.py and invariants.py say what is not
compared.
"""

import argparse
import math
import sys
from collections import defaultdict
from pathlib import Path

from scripts.sweeps import gradients
from scripts.sweeps.batches import Exporter
from scripts.sweeps.exemptions import exemption
from scripts.sweeps.judge import Verdict, cached_cases, is_chosen, judge_all, parser_for, report
from scripts.sweeps.samples import Group, groups
from scripts.sweeps.store import CACHE, Ledger, brief, hasten_export, silence_torch

SAMPLES_PER_PROGRAM = {"ops": 16, "modules": 8}


def exporter_for(options: argparse.Namespace, folder: Path, group: Group) -> Exporter:
    kind = gradients.GradientExporter if options.gradients else Exporter
    return kind(folder, group, decomposed=folder.name == "core")


def make_group(
    options: argparse.Namespace, ledger: Ledger, group: Group, suite: str, whole: bool
) -> None:
    """Makes the group's first batch, or all of them."""
    work = f"{suite}/{group.name}"
    if work in ledger or (not whole and f"{work}-batch0" in ledger):
        return
    if reason := exemption(group.name, options.gradients):
        return ledger.finish(work, {"all": f"exempt: {reason}"})
    try:
        calls = group.calls()
    except Exception as error:
        return ledger.finish(work, {"all": f"no samples: {brief(error)}"})
    count = math.ceil(len(calls) / SAMPLES_PER_PROGRAM[group.suite])
    for batch in range(count if whole else min(count, 1)):
        if f"{work}-batch{batch}" not in ledger:
            exporter = exporter_for(options, options.cache / suite, group)
            # Neighbouring samples are alike, so each batch takes from the whole range.
            exporter.write({index: calls[index] for index in sorted(calls)[batch::count]})
            ledger.finish(f"{work}-batch{batch}", exporter.left_out)
    if whole or count <= 1:
        ledger.finish(work, {})


def make(options: argparse.Namespace) -> None:
    """Goes broad before deep, so that an unfinished cache already covers every operator."""
    hasten_export()
    ledger, every = Ledger(options.cache), list(groups())
    every = [group for group in every if group.dtype in gradients.DTYPES or not options.gradients]
    float32 = [group for group in every if group.is_whole]
    passes = [(every, False, False), (float32, True, False)]
    passes += [(every, False, True), (every, True, True)]
    for number, (members, decomposed, whole) in enumerate(passes, 1):
        for group in members if options.decomposed or not decomposed else ():
            suite = "core" if decomposed else group.suite
            if is_chosen(suite, group.name, options.only):
                make_group(options, ledger, group, suite, whole)
        print(f"pass {number} of {len(passes)} is done", flush=True)


def judge_alone(shared: list[Verdict], options: argparse.Namespace) -> list[Verdict]:
    """Exports each sample by itself, to find those that stopped a program of several."""
    if not shared:
        return []
    hasten_export()
    by_name = {group.name: group for group in groups()}
    by_group = defaultdict(list)
    for verdict in shared:
        by_group[verdict.folder.parent.name, verdict.case["group"]].append(verdict)
    verdicts = []
    for (suite, name), members in by_group.items():
        exporter = exporter_for(options, options.cache / "alone" / suite, by_name[name])
        calls = by_name[name].calls()
        for verdict in members:
            index = verdict.sample["index"]
            folder = exporter.folder / f"{name}-{index}"
            if not (folder / "case.json").exists():
                exporter.write({index: calls[index]})
            verdicts += judge_all([folder], options) if folder.exists() else [verdict]
    # A program that fails although all its samples pass alone is still a failure.
    failing = {(v.case["group"], v.sample["index"]) for v in verdicts if v.outcome != "passed"}
    explained = {v.folder for v in shared if (v.case["group"], v.sample["index"]) in failing}
    return [
        alone if together.folder in explained else together
        for alone, together in zip(verdicts, sum(by_group.values(), []), strict=True)
    ]


def judge(options: argparse.Namespace) -> bool:
    own, shared = list[Verdict](), list[Verdict]()
    cases = [
        case
        for case in cached_cases(options)
        if not exemption(case.name.rpartition("-")[0], options.gradients)
    ]
    for verdict in judge_all(cases, options):
        stopped = verdict.outcome in ("refused", "crashed") and len(verdict.case["samples"]) > 1
        (shared if stopped and not options.quick else own).append(verdict)
    return report(own + judge_alone(shared, options), options)


def main() -> int:
    parser = parser_for(__doc__, CACHE / "sweep", min_pass=0.98)
    parser.add_argument("--decomposed", action="store_true", help="also make the `core` suite")
    parser.add_argument(
        "--quick", action="store_true", help="count all samples of a refused program as refused"
    )
    parser.add_argument("--gradients", action="store_true", help="sweep the gradients")
    options = parser.parse_args()
    if options.gradients:
        options.cache = options.cache.with_name(f"{options.cache.name}-gradients")
    silence_torch()
    if options.judge:
        return 0 if judge(options) else 1
    make(options)
    return 0


if __name__ == "__main__":
    sys.exit(main())

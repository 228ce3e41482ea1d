"""Checks and times the CUDA backend on a machine with a GPU. It needs no Rust and no network.

    python -m scripts.cuda.on_gpu BINARY [--only NAME...] [--corpus FOLDER]

Each model is checked against PyTorch on the CPU, with TF32 off and on, and timed beside eager
PyTorch and torch.compile(mode="reduce-overhead"). All three have PyTorch's default switches, and
take their inputs from the host and give their results to it. The status is 1 if any check fails.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch.utils._pytree import tree_map_only

from benchmarks.case import Case
from benchmarks.models import Workload
from benchmarks.models.__main__ import export
from scripts.cuda.models import BUILDERS

# The flags of each precision, and the error that it may have, as a share of the largest value.
PRECISIONS = {
    "TF32 off": (["--no-tf32-convolution"], 2e-4),
    "TF32 on": (["--tf32-matmul"], 2e-2),
}
WARM_UP_RUNS = 5


def rushlight(binary: Path, command: str, case: Case, *flags: object) -> Any:
    words = [
        binary,
        command,
        case.model,
        "--inputs",
        case.inputs,
        "--device",
        "cuda",
        "--json",
        *flags,
    ]
    finished = subprocess.run(list(map(str, words)), capture_output=True, text=True)
    if finished.returncode != 0:
        raise RuntimeError(f"status {finished.returncode}: {finished.stderr.strip()}")
    return json.loads(finished.stdout)


def error_of(binary: Path, case: Case, flags: list[str]) -> float:
    output = case.folder / "output.safetensors"
    rushlight(binary, "run", case, "--output", output, *flags)
    actual, expected = load_file(output), load_file(case.expected)
    shares = [(actual[name] - own).abs().max() / own.abs().max() for name, own in expected.items()]
    return float(torch.stack(shares).max())


@torch.no_grad()
def milliseconds(module: Callable[..., Any], workload: Workload, device: str, runs: int) -> float:
    def call() -> float:
        start = time.perf_counter()
        arguments = tree_map_only(torch.Tensor, lambda own: own.to(device), workload.arguments)
        tree_map_only(torch.Tensor, lambda own: own.cpu(), module(*arguments))
        return 1e3 * (time.perf_counter() - start)

    return statistics.median([call() for _ in range(WARM_UP_RUNS + runs)][WARM_UP_RUNS:])


def measure(name: str, folder: Path, options: argparse.Namespace) -> tuple[bool, list[float]]:
    """Whether the answers are right, and the speed as a multiple of each peer's."""
    torch.manual_seed(0)
    workload, case, is_right = BUILDERS[name](), Case(folder), True
    export(workload, case)
    for label, (flags, limit) in PRECISIONS.items():
        error = error_of(options.binary, case, flags)
        verdict = "within" if error <= limit else "BEYOND"
        print(f"{name}, {label}: the error is {error:.1e}, {verdict} {limit}")
        is_right &= error <= limit
    counts = ("--warmup", WARM_UP_RUNS, "--runs", options.runs)
    own = rushlight(options.binary, "bench", case, *counts)["median_ms"]
    module = workload.module.to(options.torch_device)
    torch.compiler.reset()
    peers = module, torch.compile(module, mode="reduce-overhead")
    eager, compiled = (
        milliseconds(peer, workload, options.torch_device, options.runs) for peer in peers
    )
    print(f"{name}: {own:.3f} ms; eager {eager:.3f} ms; torch.compile {compiled:.3f} ms")
    return is_right, [eager / own, compiled / own]


def check_operators(options: argparse.Namespace) -> bool:
    """The tolerances of operators leave no room for TF32."""
    if options.corpus:
        check = [options.corpus / "check.py", options.binary]
        # Two gradient cases expect zeros where PyTorch has no gradient. Those are refused.
        shares = {"cases": "1", "files": "1", "gradients": "0.998"}
        commands = [
            [
                *check,
                options.corpus / f"{name}.tar.xz",
                "--min-pass",
                share,
                "--",
                "--device",
                "cuda",
            ]
            for name, share in shares.items()
        ]
    else:
        sweep = ["-m", "scripts.sweeps.operators"]
        commands = [sweep, [*sweep, "--judge", options.binary, "--device", "cuda"]]
    environment = os.environ | {"NVIDIA_TF32_OVERRIDE": "0"}
    return not any([subprocess.call([sys.executable, *own], env=environment) for own in commands])


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("binary", type=Path, help="a release build of rushlight")
    parser.add_argument(
        "--only", nargs="+", choices=BUILDERS, help="these models, and no operators"
    )
    parser.add_argument(
        "--corpus", type=Path, help="check.py and its archives, in place of the sweep"
    )
    parser.add_argument("--runs", type=int, default=100, help="timed runs (default 100)")
    parser.add_argument("--torch-device", default="cuda", help="where the peers run (default cuda)")
    options = parser.parse_args()
    options.binary = options.binary.resolve()
    subprocess.run([options.binary, "devices"], check=True)

    is_right, speeds = True, []
    for name in options.only or BUILDERS:
        try:
            with tempfile.TemporaryDirectory() as folder:
                has_passed, own = measure(name, Path(folder), options)
            speeds.append(own)
        except RuntimeError as error:
            print(f"{name} FAILED: {error}")
            has_passed = False
        is_right &= has_passed
    for peer, own_speeds in zip(
        ("eager PyTorch", "torch.compile"), zip(*speeds, strict=True), strict=False
    ):
        print(
            f"geometric mean: {statistics.geometric_mean(own_speeds):.2f} times the speed of {peer}"
        )
    if not options.only:
        is_right &= check_operators(options)
    return int(not is_right)


if __name__ == "__main__":
    sys.exit(main())

"""Checks and times the runtimes. Every turn is a new process, so no idle runtime takes a core."""

import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file

from benchmarks.case import Array, Case
from benchmarks.peers import PEERS, converted
from benchmarks.report import RUSHLIGHT, Timing

REPOSITORY = Path(__file__).resolve().parent.parent
TURN_MS = 1000
FEWEST_RUNS, MOST_RUNS = 3, 10_000
TIMEOUT_SECONDS = 3600
PEER_SETTINGS = {
    # Otherwise PyTorch pays for new pages on every call, as no tuned deployment does.
    "GLIBC_TUNABLES": "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=0x40000000",
    # NumPy's threads would spin beside the runtime's.
    "OPENBLAS_NUM_THREADS": "1",
    "OPENVINO_TELEMETRY_OPTOUT": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    # ExecuTorch's converter runs a program that is installed beside Python.
    "PATH": os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]),
}


class RuntimeFailed(Exception):
    """A runtime gave no answer, or a wrong one."""


def launch(command: list[object], settings: dict[str, str]) -> str:
    """Runs a command to its end, and returns what it printed."""
    try:
        done = subprocess.run(
            [str(word) for word in command],
            cwd=REPOSITORY,
            env=os.environ | settings,
            capture_output=True,
            errors="replace",
            timeout=TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise RuntimeFailed(f"still running after {TIMEOUT_SECONDS} s") from None
    if done.returncode != 0:
        raise RuntimeFailed(f"exit status {done.returncode}: {done.stderr.strip()[-500:]}")
    return done.stdout


def launch_peer(peer: str, verb: str, case: Case, *options: object) -> str:
    command = [sys.executable, "-m", "benchmarks.peers", peer, verb, case.folder, *options]
    return launch(command, PEER_SETTINGS)


def convert(case: Case, peer: str) -> None:
    try:
        cached = converted(case, peer).exists()
    except PackageNotFoundError:
        raise RuntimeFailed(f"{PEERS[peer].package} is not installed") from None
    if PEERS[peer].converts and not cached:
        if source := PEERS[peer].starts_from:
            convert(case, source)
        print(f"converting {case.folder.name} for {PEERS[peer].label}", file=sys.stderr)
        launch_peer(peer, "convert", case)


def check(case: Case, outputs: list[Array]) -> None:
    settings, answers = case.settings(), load_file(case.expected)
    if len(outputs) != len(answers):
        raise RuntimeFailed(f"wrong answer: {len(outputs)} outputs instead of {len(answers)}")
    for index, output in enumerate(outputs):
        expected = answers[str(index)]
        if output.shape != expected.shape:
            raise RuntimeFailed(f"wrong answer: output {index} has shape {output.shape}")
        if not np.allclose(output, expected, settings["rtol"], settings["atol"]):
            worst = np.abs(output - expected).max()
            raise RuntimeFailed(f"wrong answer: output {index} is off by up to {worst:.3g}")


@dataclass
class Contestant:
    """One runtime on one case."""

    name: str
    case: Case
    binary: Path
    threads: int
    runs: int = FEWEST_RUNS

    def call(self, verb: str, *options: object) -> Any:
        """The JSON object that the runtime prints last."""
        options = (*options, "--threads", self.threads)
        if self.name == RUSHLIGHT:
            files = [self.case.model, "--inputs", self.case.inputs]
            printed = launch([self.binary, verb, *files, *options, "--json"], {})
        else:
            printed = launch_peer(self.name, verb, self.case, *options)
        return json.loads(printed.splitlines()[-1])

    def cold_ms(self) -> float:
        """From the start of the process until its answer is written. The answer is checked."""
        with tempfile.TemporaryDirectory() as scratch:
            answers = Path(scratch, "answers.safetensors")
            start = time.perf_counter()
            reply = self.call("run", "--output", answers)
            elapsed = time.perf_counter() - start
            arrays = load_file(answers)
        check(self.case, [arrays[output["name"]] for output in reply["outputs"]])
        return 1000 * elapsed

    def warm_ms(self) -> float:
        reply = self.call("bench", "--warmup", math.ceil(self.runs / 3), "--runs", self.runs)
        return float(reply["median_ms"])

    def enter(self, cold: bool) -> Callable[[], float]:
        """Converts the model, checks the answer, fills the caches, and returns the turn to take."""
        if self.name != RUSHLIGHT:
            convert(self.case, self.name)
        self.cold_ms()
        if cold:
            return self.cold_ms
        self.runs = int(np.clip(TURN_MS / self.warm_ms(), FEWEST_RUNS, MOST_RUNS))
        return self.warm_ms


def compete(contestants: list[Contestant], rounds: int, cold: bool) -> dict[str, Timing]:
    """Takes turns, so that a slow spell of the machine falls on all the runtimes alike."""
    timings = {each.name: Timing(ms=None, samples_ms=[], error=None) for each in contestants}
    turns: dict[str, Callable[[], float]] = {}
    for contestant in contestants:
        try:
            turns[contestant.name] = contestant.enter(cold)
        except RuntimeFailed as failure:
            timings[contestant.name]["error"] = str(failure)
    for _ in range(rounds):
        for name, turn in list(turns.items()):
            try:
                timings[name]["samples_ms"].append(turn())
            except RuntimeFailed as failure:
                timings[name]["error"] = str(failure)
                del turns[name]
        turns = dict(reversed(turns.items()))
    for name in turns:
        timings[name]["ms"] = statistics.median(timings[name]["samples_ms"])
    return timings

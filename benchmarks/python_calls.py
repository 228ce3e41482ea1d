"""What calling from Python costs: against `rushlight bench`, ONNX Runtime and a second thread.

python -m benchmarks.models FOLDER --suite zoo
python -m benchmarks.python_calls FOLDER/zoo/*
"""

import argparse
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from safetensors.numpy import load_file

import rushlight
from benchmarks.case import Case
from benchmarks.measure import PEER_SETTINGS, check, convert, launch
from benchmarks.peers import converted

TURN_SECONDS = 0.5
WARMUP = 3


def caller(case: Case, threads: int) -> Callable[[], Any]:
    """The model with its arguments, of which each is an array or nested lists of them."""
    model, arrays = rushlight.load(case.model, threads=threads), load_file(case.inputs)
    arguments: dict[str, Any] = {}
    for port in model.inputs:
        name, *indices = path = port.name.replace("]", "").split("[")
        arguments[name] = placed(arguments.get(name, []), indices, arrays["_".join(path)])
    check(case, flattened(model(**arguments)))
    return partial(model, **arguments)


def placed(nest: list[Any], indices: list[str], leaf: Any) -> Any:
    """`nest` with one more leaf, which comes after all of its others."""
    if not indices:
        return leaf
    at = int(indices[0])
    return [*nest[:at], placed(nest[at] if at < len(nest) else [], indices[1:], leaf)]


def flattened(result: Any) -> list[Any]:
    if isinstance(result, dict):
        result = list(result.values())
    if isinstance(result, tuple | list):
        return [leaf for item in result for leaf in flattened(item)]
    return [result]


def median_ms(call: Callable[[], Any], runs: int) -> float:
    times = []
    for _ in range(WARMUP + runs):
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return 1e3 * statistics.median(times[WARMUP:])


def runs_in_a_turn(call: Callable[[], Any]) -> int:
    return max(3, round(1e3 * TURN_SECONDS / median_ms(call, 1)))


def bench_ms(case: Case, threads: int, runs: int) -> float:
    flags = ["--inputs", case.inputs, "--threads", threads, "--warmup", WARMUP, "--runs", runs]
    output = launch([sys.executable, "-m", "rushlight", "bench", case.model, *flags, "--json"], {})
    return float(json.loads(output)["median_ms"])


def ort_caller(case: Case, threads: int) -> Callable[[], Any]:
    os.environ.update(PEER_SETTINGS)
    from benchmarks.peers import ort

    convert(case, "ort")
    return ort.load(case, converted(case, "ort"), threads)


def in_turns(rounds: int, *timers: Callable[[], float]) -> list[float]:
    turns = [[timer() for timer in timers] for _ in range(rounds)]
    return [statistics.median(times) for times in zip(*turns, strict=True)]


def against_bench(case: Case, threads: int, rounds: int) -> str:
    call = caller(case, threads)
    runs = runs_in_a_turn(call)
    ours = partial(median_ms, call, runs)
    # One call of this model is nearly all overhead, so the yardstick is another binding.
    if case.folder.name == "tiny_mlp":
        rival, theirs = "ONNX Runtime", partial(median_ms, ort_caller(case, threads), runs)
    else:
        rival, theirs = "bench", partial(bench_ms, case, threads, runs)
    own_ms, rival_ms = in_turns(rounds, ours, theirs)
    return f"{own_ms:.4g} ms, {rival} {rival_ms:.4g} ms, ratio {own_ms / rival_ms:.3f}"


def with_two_callers(case: Case, rounds: int) -> str:
    call = caller(case, 1)
    runs = runs_in_a_turn(call)

    def seconds(callers: int) -> float:
        with ThreadPoolExecutor(callers) as pool:
            started = time.perf_counter()
            list(pool.map(median_ms, [call] * callers, [runs] * callers))
            return time.perf_counter() - started

    one, two = in_turns(rounds, partial(seconds, 1), partial(seconds, 2))
    return f"two threads give {2 * one / two:.2f} times the throughput of one"


def import_ms() -> float:
    script = "import numpy, time; t = time.time(); import rushlight; print(time.time() - t)"
    times = [float(launch([sys.executable, "-c", script], {})) for _ in range(9)]
    return 1e3 * statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.python_calls", description=__doc__)
    parser.add_argument("cases", nargs="*", type=lambda text: Case(Path(text).resolve()))
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=5, help="turns that each side takes")
    parser.add_argument("--callers", action="store_true", help="compare one thread with two")
    flags = parser.parse_args()
    print(f"import rushlight: {import_ms():.1f} ms after NumPy")
    for case in flags.cases:
        if flags.callers:
            result = with_two_callers(case, flags.rounds)
        else:
            result = against_bench(case, flags.threads, flags.rounds)
        print(f"{case.folder.name}: {result}", flush=True)


if __name__ == "__main__":
    main()

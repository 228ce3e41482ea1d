"""One job for one peer, with the `run` and `bench` verbs of rushlight's own command line."""

import argparse
import importlib
import json
import os
import shutil
import statistics
import sys
import timeit
from pathlib import Path
from types import ModuleType

import numpy as np
from safetensors.numpy import save_file

from benchmarks.case import Case
from benchmarks.peers import PEERS, converted


def convert(peer: ModuleType, case: Case, folder: Path) -> None:
    """The folder gets its name only once it is whole."""
    unfinished = folder.with_name(f"{folder.name}.unfinished")
    shutil.rmtree(unfinished, ignore_errors=True)
    unfinished.mkdir(parents=True)
    peer.convert(case, unfinished)
    unfinished.rename(folder)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers", description=__doc__)
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("verb", choices=("convert", "run", "bench"))
    parser.add_argument("case", type=Path)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--output", type=Path)
    parser.add_argument("--warmup", type=int, default=3)
    parser.add_argument("--runs", type=int, default=20)
    options = parser.parse_args()

    peer = importlib.import_module(f"benchmarks.peers.{options.peer}")
    case = Case(options.case)
    folder = converted(case, options.peer)
    if options.verb == "convert":
        convert(peer, case, folder)
        return
    call = peer.load(case, folder, options.threads)
    outputs = call()
    if options.verb == "run":
        arrays = {str(index): np.asarray(value, order="C") for index, value in enumerate(outputs)}
        save_file(arrays, options.output)
        print(json.dumps({"outputs": [{"name": name} for name in arrays]}))
    else:
        seconds = timeit.repeat(call, number=1, repeat=options.warmup + options.runs)
        print(json.dumps({"median_ms": 1000 * statistics.median(seconds[options.warmup :])}))


if __name__ == "__main__":
    main()
    # Tearing a runtime down is no part of the time to its first answer.
    sys.stdout.flush()
    os._exit(0)

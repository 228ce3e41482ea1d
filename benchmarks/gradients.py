"""Times a forward and a backward pass beside eager PyTorch: `python -m benchmarks.gradients`."""

import argparse
import json
import os
import resource
import statistics
import sys
import tempfile
import timeit
from pathlib import Path
from typing import Any

from safetensors.numpy import load_file

from benchmarks.__main__ import CACHE, absolute
from benchmarks.case import Case
from benchmarks.measure import PEER_SETTINGS, REPOSITORY, RuntimeFailed, launch

MODELS = ("resnet18", "minilm", "energy")
WARMUP, RUNS = 5, 20
# Of each gradient's largest element, plus a hundredth of the largest of them all.
TOLERANCE = 2e-3


def export(case: Case) -> None:
    """Forces for the energy model, and otherwise the gradient of every parameter."""
    import torch
    from safetensors.torch import save_file

    from benchmarks.models import Workload, language, vision
    from examples.dynamics.export import Energy, lattice

    def energy() -> Workload:
        atoms = {0: torch.export.Dim("atoms")}
        return Workload(Energy(), (lattice(5) + torch.randn(125, 3) * 0.03,), (atoms,))

    torch.manual_seed(0)
    name = case.folder.name
    makers = {"resnet18": lambda: vision.resnet(name), "minilm": language.minilm, "energy": energy}
    workload = makers[name]()
    module, arguments = workload.module.eval(), workload.arguments
    program = torch.export.export(module, arguments, dynamic_shapes=workload.dynamic_shapes)
    inputs = dict(zip(map(str, program.graph_signature.user_inputs), arguments, strict=True))
    wrt = dict(inputs if name == "energy" else module.named_parameters())
    leaves = [x.requires_grad_() for x in wrt.values()]
    gradients = torch.autograd.grad(module(*arguments).sum(), leaves)

    case.folder.mkdir(parents=True, exist_ok=True)
    torch.export.save(program, case.model)
    save_file({name: x.detach().contiguous() for name, x in inputs.items()}, case.inputs)
    save_file({n: g.contiguous() for n, g in zip(wrt, gradients, strict=True)}, case.expected)
    case.manifest.write_text(json.dumps({"inputs": list(inputs), "wrt": list(wrt)}))


def time_eager(case: Case, threads: int) -> None:
    import torch

    from benchmarks.peers.eager import unpack

    def peak_mb() -> float:
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6

    torch.set_num_threads(threads)
    module, arguments = unpack(torch.export.load(case.model), case)
    named = dict(zip(case.settings()["inputs"], arguments, strict=True))
    named |= dict(module.requires_grad_(False).named_parameters())
    leaves = [named[name].requires_grad_() for name in case.settings()["wrt"]]
    seconds = timeit.repeat(
        lambda: torch.autograd.grad(module(*arguments).sum(), leaves),
        number=1,
        repeat=WARMUP + RUNS,
    )
    median_ms = 1000 * statistics.median(seconds[WARMUP:])
    print(json.dumps({"median_ms": median_ms, "peak_rss_mb": peak_mb()}))


def check(case: Case, binary: Path, flags: list[object]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        launch([binary, "grad", *flags, "--output", Path(scratch, "gradients")], {})
        gradients, expected = load_file(Path(scratch, "gradients")), load_file(case.expected)
    floor = max(abs(own).max() for own in expected.values()) / 100
    for name, own in expected.items():
        if not abs(gradients[name] - own).max() <= TOLERANCE * (abs(own).max() + floor):
            raise RuntimeFailed(f"wrong gradient for {name} of {case.folder.name}")


def row(case: Case, options: argparse.Namespace) -> str:
    itself = [sys.executable, "-m", "benchmarks.gradients", "--threads", options.threads]
    if not case.manifest.exists():
        launch([*itself, "--export", case.folder], {})
    flags: list[object] = [case.model, "--inputs", case.inputs, "--threads", options.threads]
    flags += [f"--wrt={name}" for name in case.settings()["wrt"]]
    check(case, options.binary, flags)
    ours = [options.binary, "bench", *flags, "--warmup", WARMUP, "--runs", RUNS, "--json"]
    turns: list[list[Any]] = [[], []]
    for _ in range(options.rounds):
        turns[0].append(json.loads(launch([*itself, "--eager", case.folder], PEER_SETTINGS)))
        turns[1].append(json.loads(launch(ours, {})))
    times = [statistics.median(turn["median_ms"] for turn in own) for own in turns]
    memory = [max(turn["peak_rss_mb"] for turn in own) for own in turns]
    cells = [case.folder.name, *(f"{ms:.1f}" for ms in times), f"{times[0] / times[1]:.2f}"]
    return f"| {' | '.join(cells + [f'{mb:.0f}' for mb in memory])} |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gradients", description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", choices=MODELS, default=MODELS)
    add("--threads", type=int, default=len(os.sched_getaffinity(0)), metavar="N")
    add("--rounds", type=int, default=3, metavar="N", help="turns that each runtime takes")
    add("--binary", type=absolute, default=REPOSITORY / "target/release/rushlight")
    add("--cache", type=absolute, default=CACHE, help="where the models are kept")
    # Each runs in a process of its own, so that this one holds no model and no threads.
    add("--export", type=Path, help=argparse.SUPPRESS)
    add("--eager", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.export:
        return export(Case(options.export))
    if options.eager:
        return time_eager(Case(options.eager), options.threads)
    print("| Model | PyTorch, ms | rushlight, ms | Ratio | PyTorch, MB | rushlight, MB |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    for name in options.only:
        print(row(Case(options.cache / "gradients" / name), options), flush=True)


if __name__ == "__main__":
    main()

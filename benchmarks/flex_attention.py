"""Times FlexAttention beside torch.compile: `python -m benchmarks.flex_attention`."""

import argparse
import json
import os
import statistics
import sys
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

import rushlight
from benchmarks.__main__ import absolute
from benchmarks.measure import PEER_SETTINGS, REPOSITORY, RuntimeFailed, launch

HEADS, FEATURES, TOKENS, MANY_TOKENS, WINDOW = 4, 64, 4096, 32768, 256
WARMUP, RUNS = 2, 7
Function = Callable[..., Tensor]


def causal(batch: Tensor, head: Tensor, query: Tensor, key: Tensor) -> Tensor:
    return query >= key


def window(batch: Tensor, head: Tensor, query: Tensor, key: Tensor) -> Tensor:
    return (query >= key) & (query - key < WINDOW)


def patterns() -> dict[str, tuple[Function | None, Function | None]]:
    """The score function and the mask function of each."""
    slopes, bias = 2.0 ** -torch.arange(1, HEADS + 1), torch.randn(HEADS, 2 * TOKENS)
    documents = torch.arange(TOKENS) // 700
    return {
        "none": (None, None),
        "causal": (None, causal),
        "window": (None, window),
        "alibi": (lambda score, b, h, q, k: score + slopes[h] * (k - q), causal),
        "soft_cap": (lambda score, b, h, q, k: 20 * torch.tanh(score / 20), None),
        "document": (None, lambda b, h, q, k: documents[q] == documents[k]),
        "prefix": (None, lambda b, h, q, k: (k < 1000) | (q >= k)),
        "relative_bias": (lambda score, b, h, q, k: score + bias[h, q - k + TOKENS], None),
    }


class Prebuilt(nn.Module):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.score, mask = patterns()[name]
        self.mask = mask and create_block_mask(mask, None, None, TOKENS, TOKENS, "cpu")

    def forward(self, query: Tensor, key: Tensor, value: Tensor) -> Any:
        return flex_attention(query, key, value, self.score, self.mask)


class BuiltInGraph(nn.Module):
    def forward(self, query: Tensor, key: Tensor, value: Tensor) -> Any:
        mask = create_block_mask(window, None, None, query.shape[2], key.shape[2], "cpu")
        return flex_attention(query, key, value, block_mask=mask)


def inputs_of(tokens: int) -> dict[str, Tensor]:
    torch.manual_seed(0)
    return {name: torch.randn(1, HEADS, tokens, FEATURES) for name in ("query", "key", "value")}


def time_compiled(name: str, threads: int, saved: Path) -> None:
    """Also holds rushlight's answer against torch's."""
    torch.set_num_threads(threads)
    inputs = inputs_of(TOKENS)
    compiled = torch.compile(Prebuilt(name), fullgraph=True)
    expected = compiled(**inputs)
    seconds = timeit.repeat(lambda: compiled(**inputs), number=1, repeat=WARMUP + RUNS)
    torch.testing.assert_close(rushlight.load(saved)(**inputs), expected, rtol=1e-4, atol=1e-4)
    print(1000 * statistics.median(seconds[WARMUP:]))


def prepare(module: nn.Module, inputs: dict[str, Tensor], folder: Path) -> None:
    rushlight.save(torch.export.export(module, (), inputs), folder / "model.pt2")
    save_file(inputs, folder / "inputs.safetensors")


def bench(folder: Path, options: argparse.Namespace) -> Any:
    command = [options.binary, "bench", folder / "model.pt2", "--threads", options.threads]
    command += ["--inputs", folder / "inputs.safetensors", "--warmup", WARMUP, "--runs", RUNS]
    return json.loads(launch([*command, "--json"], {}))


def row(name: str, folder: Path, options: argparse.Namespace) -> str:
    inputs = inputs_of(TOKENS)
    prepare(Prebuilt(name), inputs, folder)
    peer: list[object] = [sys.executable, "-m", "benchmarks.flex_attention", "--only", name]
    peer += ["--threads", options.threads, "--compiled", folder / "model.pt2"]
    turns = [
        (float(launch(peer, PEER_SETTINGS)), bench(folder, options)["median_ms"])
        for _ in range(options.rounds)
    ]
    theirs, ours = map(statistics.median, zip(*turns, strict=True))
    return f"| {name} | {theirs:.1f} | {ours:.1f} | {theirs / ours:.2f} |"


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.flex_attention", description=__doc__
    )
    add = parser.add_argument
    add("--only", nargs="+", choices=patterns(), default=list(patterns()))
    add("--threads", type=int, default=len(os.sched_getaffinity(0)), metavar="N")
    add("--rounds", type=int, default=3, metavar="N", help="turns that each runtime takes")
    add("--binary", type=absolute, default=REPOSITORY / "target/release/rushlight")
    add("--compiled", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.compiled:
        return time_compiled(options.only[0], options.threads, options.compiled)
    print("| Pattern | torch.compile, ms | rushlight, ms | Ratio |\n| --- | ---: | ---: | ---: |")
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.only:
            try:
                print(row(name, Path(scratch), options), flush=True)
            except RuntimeFailed as failure:
                print(f"{name}: {failure}", file=sys.stderr)
        prepare(BuiltInGraph(), inputs_of(MANY_TOKENS), Path(scratch))
        report = bench(Path(scratch), options)
    print(
        f"\nA window mask built in the graph, at {MANY_TOKENS:,} tokens: "
        f"{report['median_ms']:.0f} ms, {report['arena_bytes'] / 1e6:.0f} MB of arena, "
        f"{report['peak_rss_mb']:.0f} MB at the peak"
    )


if __name__ == "__main__":
    main()

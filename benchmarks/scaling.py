"""Measures how the time and memory to load a graph grow with its length.

python -m benchmarks.scaling [--binary target/release/rushlight] [--nodes 100000] [KIND...]

Each graph is one exported block, repeated. Ten times the nodes may cost twelve times as much. The
two lengths take turns, and each counts by its median.
"""

import argparse
import io
import json
import re
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy
import torch
from torch import Tensor, nn

MOST_GROWTH = 12
ROUNDS = 5


def written(x: Tensor) -> Tensor:
    x[1:3].add_(x[0])
    return x.mul_(0.5)


def branch(x: Tensor) -> Tensor:
    result: Tensor = torch.cond(x.sum() > 0, lambda x: x.sin(), lambda x: x.cos(), (x,))
    return result


BLOCKS: dict[str, Callable[[Tensor], Tensor]] = {
    "elementwise": lambda x: (x * 0.5 + 1).sin(),
    "layers": nn.TransformerEncoderLayer(8, 2, 16).eval(),
    "views": lambda x: x.t().unsqueeze(0).transpose(1, 2).squeeze(0),
    "writes": written,
    "branches": branch,
    "loops": lambda x: torch.while_loop(lambda x: x.sum() > 1, lambda x: (x * 0.5,), (x,))[0],
    "sizes": lambda x: x + x[x > 0].sum(),
    "outputs": lambda x: x.sin().softmax(0),
    "mixed": lambda x: branch(x + x[x > 0].sum()),
}
WITH_MANY_OUTPUTS = {"outputs", "mixed"}


class Block(nn.Module):
    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, x: Tensor) -> Tensor:
        return self.function(x)


def renamed(text: str, names: dict[str, str]) -> str:
    """Renames values, but not the arguments that hold them."""
    pattern = r'"(name|as_name)": "(\w+)"(?!, "arg")'
    return re.sub(pattern, lambda at: f'"{at[1]}": "{names.get(at[2], at[2])}"', text)


def repeat(program: dict[str, Any], nodes: int, keeps_all: bool) -> None:
    """Chains copies of the graph, each with names and data-dependent sizes of its own."""
    module = program["graph_module"]
    graph, tables = module["graph"], ["tensor_values", "sym_int_values", "sym_bool_values"]
    inputs = {own["as_tensor"]["name"] for own in graph["inputs"]}
    made = {name for table in tables for name in graph[table]} - inputs
    for node in graph["nodes"]:
        node["metadata"] = {}
    block = {
        table: {name: graph[table].pop(name) for name in made & set(graph[table])}
        for table in tables
    }
    ranges = program["range_constraints"]
    late = {name: ranges.pop(name) for name in list(ranges) if name.startswith("u")}
    text = json.dumps([graph["nodes"], block, graph["outputs"][0], late])
    copies, previous = nodes // len(graph["nodes"]), "x"
    outputs: list[Any] = []
    graph["nodes"] = []
    for copy in range(copies):
        names = {name: f"{name}_c{copy}" for name in made} | {"x": previous}
        own = renamed(text, names)
        own_nodes, own_tables, output, own_ranges = json.loads(
            re.sub(r"\bu(\d+)\b", rf"u{copy + 1}0\1", own)
        )
        graph["nodes"] += rename_subgraph_tables(own_nodes, names)
        for table in tables:
            graph[table] |= {names[name]: value for name, value in own_tables[table].items()}
        ranges |= own_ranges
        previous = output["as_tensor"]["name"]
        outputs += [output] if keeps_all and copy % 10 == 0 else []
    graph["outputs"] = outputs or [output]
    module["signature"]["output_specs"] = [
        {"user_output": {"arg": own}} for own in graph["outputs"]
    ]
    if keeps_all:
        leaves: list[Any] = [{"type": None, "context": None, "children_spec": []}] * len(outputs)
        tree = {"type": "builtins.tuple", "context": "null", "children_spec": leaves}
        module["module_call_graph"][0]["signature"]["out_spec"] = json.dumps([1, tree])


def rename_subgraph_tables(nodes: list[Any], names: dict[str, str]) -> list[Any]:
    for argument in (own["arg"] for node in nodes for own in node["inputs"]):
        if graph := argument.get("as_graph", {}).get("graph"):
            graph["tensor_values"] = {
                names.get(name, name): own for name, own in graph["tensor_values"].items()
            }
    return nodes


def write(kind: str, nodes: int, path: Path) -> None:
    rows = [{0: torch.export.Dim("rows", min=4)}]
    archive = io.BytesIO()
    torch.export.save(
        torch.export.export(Block(BLOCKS[kind]), (torch.ones(4, 8),), dynamic_shapes=rows), archive
    )
    with zipfile.ZipFile(archive) as old, zipfile.ZipFile(path, "w") as new:
        for name in old.namelist():
            content = old.read(name)
            if name.endswith("models/model.json"):
                repeat(program := json.loads(content), nodes, kind in WITH_MANY_OUTPUTS)
                content = json.dumps(program).encode()
            new.writestr(name, content)


def cost(binary: str, path: Path) -> tuple[float, float]:
    """Milliseconds to the first answer, and peak megabytes."""
    command = [binary, "bench", str(path), "--json", "--runs=1", "--warmup=0", "--threads=1"]
    report = json.loads(subprocess.check_output(command))
    return report["load_ms"] + report["first_run_ms"], report["peak_rss_mb"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", default="target/release/rushlight")
    parser.add_argument("--nodes", type=int, default=100_000)
    parser.add_argument("kinds", nargs="*", default=list(BLOCKS), metavar="KIND")
    arguments, worst = parser.parse_args(), 0.0
    for kind in arguments.kinds:
        with tempfile.TemporaryDirectory() as folder:
            paths = Path(folder, "short.pt2"), Path(folder, "long.pt2")
            write(kind, arguments.nodes // 10, paths[0])
            write(kind, arguments.nodes, paths[1])
            rounds = [[cost(arguments.binary, path) for path in paths] for _ in range(ROUNDS)]
        short, long = numpy.median(rounds, axis=0)
        (time, memory), growth = long, long / short
        print(
            f"{kind:12} {time:7.0f} ms ({growth[0]:4.1f}x) {memory:6.0f} MB ({growth[1]:4.1f}x)",
            flush=True,
        )
        worst = max(worst, *growth)
    return int(worst > MOST_GROWTH)


if __name__ == "__main__":
    sys.exit(main())

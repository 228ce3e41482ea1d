"""Writes the calls that `rushlight conform` tries, crates/conform/data/samples.txt.

python -m scripts.conformance_samples RUSHLIGHT

Arguments are guessed from their names and types, and a call is kept if PyTorch runs it.
`samples.rs` describes the format.
"""

import json
import math
import os
import random
import signal
import subprocess
import sys
import warnings
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import torch

from scripts.portable import REPOSITORY

TABLE = REPOSITORY / "crates/conform/data/samples.txt"

DTYPES = {
    "f32": torch.float32,
    "f64": torch.float64,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "i64": torch.int64,
    "bool": torch.bool,
    "c64": torch.complex64,
}
# The argument whose shape the others follow is one of these, or else the first tensor.
LEADS = ["mat1", "batch1", "mat", "input", "self", "query"]
WORDS = {
    "approximate": "none tanh",
    "rounding_mode": "floor trunc",
    "reduce": "sum prod mean amax amin add multiply",
    "padding": "valid same",
    "mode": "constant reflect replicate reduced",
    "norm": "forward backward ortho",
    "side": "left right",
    "interpolation": "linear lower higher nearest",
    "indexing": "ij xy",
    "UPLO": "L U",
    "equation": "ij,jk->ik bij,bjk->bik ij,ij->i ij->j ...i,...i->...",
}
SIZES = {
    "kernel_size": (1, 3),
    "stride": (1, 2),
    "dilation": (1, 2),
    "padding": (0, 1),
    "output_padding": (0, 0),
}
DEFAULT = object()


@dataclass
class Blank:
    """A tensor without elements. Small ones are fractions, or 0 and 1 for integers."""

    dtype: str
    shape: list[int]
    is_small: bool


class Guess:
    """One call's arguments, built from a few sizes so that they are likely to fit together."""

    def __init__(self, seed: int, dtype: str, names: list[str], lead_name: str | None) -> None:
        self.rng = rng = random.Random(seed)
        self.dtype, self.names, self.lead_name = dtype, names, lead_name
        rank = rng.choice([0, 1, 2, 2, 2, 3, 3, 4, 4, 4, 5])
        self.lead = [
            rng.randint(1, 4) if at < 2 < rank else rng.randint(2, 7) for at in range(rank)
        ]
        oddity = rng.randrange(16) if rank else -1
        if oddity == 0:
            self.lead[0] = 0
        elif oddity in (1, 2):
            self.lead[rng.randrange(rank)] = 1
        elif oddity in (3, 4, 5):
            # A long axis has a kernel's vector loop run as well as its remainder.
            self.lead[-1] = rng.randint(17, 39)
        elif oddity in (6, 7) and rank > 1:
            self.lead[-2] = self.lead[-1]
        self.channels = self.lead[1] if rank > 1 else 1
        self.groups = rng.choice([1, 2]) if self.channels % 2 == 0 else 1
        self.width = self.groups * rng.randint(1, 5)
        self.normalized = self.lead[-rng.randint(1, 2) :]
        self.spatial = max(rank - 2, 1)
        self.is_small, self.items = rng.random() < 0.3, rng.randint(1, 3)

    def argument(self, declared: Any) -> Any:
        if declared.has_default_value() and declared.name != "groups" and self.rng.random() < 0.5:
            return DEFAULT
        return self.value(declared.name, declared.real_type, declared.N)

    def value(self, name: str, kind: Any, length: int | None) -> Any:
        if isinstance(kind, torch.OptionalType):
            is_none = self.rng.random() < 0.25
            return None if is_none else self.value(name, kind.getElementType(), length)
        if not isinstance(kind, torch.ListType):
            return self.single(name, str(kind))
        item = kind.getElementType()
        if str(item) in ("int", "SymInt"):
            return self.sizes(name, length or self.spatial)
        usual = self.spatial if str(item) == "float" else self.items
        return [self.value(name, item, None) for _ in range(length or usual)]

    def single(self, name: str, kind: str) -> Any:
        rng, rank = self.rng, max(len(self.lead), 1)
        match kind:
            case "Tensor":
                return self.tensor(name)
            case "ScalarType":
                return DTYPES[rng.choice([self.dtype, self.dtype, "f32", "f64"])]
            case "str":
                return rng.choice(WORDS.get(name, "fro nuc").split())
            case "bool":
                return name != "pin_memory" and rng.random() < 0.5
            case "int" | "SymInt" if "dim" in name or "axis" in name:
                return rng.randrange(-rank, rank)
            case "int" | "SymInt":
                sizes = {"N": math.prod(self.lead[:1]), "HxW": math.prod(self.lead[2:])}
                sizes |= {"C": self.channels, "groups": self.groups, "reduction": rng.randrange(3)}
                return sizes.get(name, rng.randrange(4))
            case "number" if self.dtype in ("i64", "bool") or rng.random() < 0.25:
                return rng.randrange(4)
            case "float" | "number":
                usual = {"eps": rng.choice([1e-5, 1e-2]), "dropout_p": 0.0, "dropout": 0.0}
                return usual.get(name, rng.randint(1, 8) / 4)
        return None

    def tensor(self, name: str) -> Blank:
        shape = self.lead if name == self.lead_name else self.rng.choice(self.shapes(name))
        if name in ("index", "indices") or (name == "target" and len(shape) < len(self.lead)):
            return Blank("i64", shape, True)
        if name in ("mask", "condition") or self.dtype == "bool":
            return Blank("bool", shape, True)
        is_positive = name in ("running_var", "save_invstd", "rstd")
        return Blank(self.dtype, shape, self.is_small or is_positive)

    def shapes(self, name: str) -> list[list[int]]:
        rng, lead, width, channels = self.rng, self.lead, self.width, self.channels
        factor = [*lead[:-2], *lead[-1:], width]
        thinned = [rng.choice([size, 1]) for size in lead]
        match name:
            case "mat2" | "batch2":
                return [factor]
            case "vec":
                return [lead[-1:]]
            case "running_mean" | "running_var" | "save_mean" | "save_invstd":
                return [[channels]]
            # PyTorch's native batch norms check no sizes, so no wrong one may be guessed.
            case "weight" | "bias" if "momentum" in self.names or "running_mean" in self.names:
                return [[channels]]
            case "weight":
                taps = [rng.randint(1, 3) for _ in range(self.spatial)]
                plain = [width, channels // self.groups, *taps]
                transposed = [channels, width // self.groups, *taps]
                others = [[width, *lead[-1:]], [channels], self.normalized, lead]
                return [plain, plain, transposed, *others]
            case "bias":
                return [[width], [channels], self.normalized]
            case "index" | "indices":
                return [lead, thinned, [3], lead[:-1]]
            case "key" | "value" | "grad_output" | "grad" | "output":
                return [lead]
            case "target":
                return [lead, lead[:-1]]
            case "self":
                return [lead, [width], [*lead[:-1], width], [1]]
        return [lead, lead, lead, lead[rng.randint(0, len(lead)) :], thinned, factor]

    def sizes(self, name: str, count: int) -> list[int]:
        rng, rank = self.rng, len(self.lead)
        if name == "normalized_shape":
            return self.normalized
        if name in ("dim", "dims", "axes"):
            return rng.sample(range(rank), rank)[: rng.randint(1, rank + 1)]
        if name in ("size", "shape", "input_size", "input_sizes") and rng.random() < 0.5:
            return self.lead
        count = {"repeats": rank, "pad": rng.choice([2, 4])}.get(name, count)
        least, most = SIZES.get(name, (0, 2) if name in ("repeats", "pad") else (1, 6))
        return [rng.randint(least, most) for _ in range(count)]


def spelt(value: Any) -> str:
    match value:
        case Blank(dtype, shape, is_small):
            return f"{dtype}{'+' * is_small}:{'x'.join(map(str, shape))}"
        case list():
            return f"({','.join(map(spelt, value))})"
        case str():
            return f"'{value}"
        case torch.dtype():
            return next(name for name, dtype in DTYPES.items() if dtype == value)
    return "_" if value is DEFAULT else repr(value)


def filled(value: Any) -> Any:
    if isinstance(value, list):
        return [filled(item) for item in value]
    if not isinstance(value, Blank):
        return value
    dtype = DTYPES[value.dtype]
    if dtype in (torch.int64, torch.bool):
        return torch.randint(*((0, 2) if value.is_small else (-9, 10)), value.shape).to(dtype)
    return torch.empty(value.shape).uniform_(*((0.1, 0.9) if value.is_small else (-3, 3))).to(dtype)


def samples(operator: Any) -> list[str]:
    declared = operator._schema.arguments
    tensors = [own.name for own in declared if "Tensor" in str(own.type)]
    lead = next((name for name in [*LEADS, *tensors] if name in tensors), None)
    found: dict[str, int] = {}

    def search(dtype: str, seeds: list[int], wanted: int) -> None:
        wanted += len(found)
        for seed in seeds:
            guess = Guess(seed, dtype, [own.name for own in declared], lead)
            values = {own.name: guess.argument(own) for own in declared}
            given = {name: filled(own) for name, own in values.items() if own is not DEFAULT}
            try:
                operator(**given)
            except Exception:
                continue
            found.setdefault(" ".join(map(spelt, values.values())), seed)
            if len(found) == wanted:
                return

    torch.manual_seed(0)
    search("f32", list(range(300)), min(8 + 2 * len(declared), 20))
    if len(declared) > 4 and (found or "conv" in operator.name()):
        search("f32", list(range(300, 3000)), 3 * len(declared) - 8)
    seeds = list(found.values())
    for dtype in list(DTYPES)[1:]:
        search(dtype, seeds or list(range(60)), 1 if seeds else 4)
    return list(found)


def isolated(name: str) -> list[str]:
    """Some of PyTorch's inner operators check nothing, and crash on a bad guess."""
    base, _, overload = name.removeprefix("aten::").partition(".")
    operator = getattr(getattr(torch.ops.aten, base), overload or "default")
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        try:
            signal.alarm(60)
            with open(writer, "w") as pipe:
                pipe.write("\n".join(samples(operator)))
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader) as pipe:
        lines = pipe.read().splitlines()
    return lines if os.waitpid(child, 0)[1] == 0 else []


def main() -> None:
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    listing = subprocess.run([sys.argv[1], "ops", "--json"], capture_output=True, check=True)
    script_only = (REPOSITORY / "crates/stubs/data/script_only.txt").read_text().split()
    blocks: dict[str, list[str]] = defaultdict(list)
    for entry in json.loads(listing.stdout)["operators"]:
        namespace, _, name = entry["name"].partition("::")
        is_native = namespace == "aten" and name not in script_only
        # An out form has the samples of its functional one.
        if is_native and "Tensor" in entry["schema"] and entry["kind"] != "out":
            blocks["".join(f"  {line}\n" for line in isolated(entry["name"]))].append(name)
    without = blocks.pop("", [])
    TABLE.write_text("".join(f"{' '.join(names)}\n{calls}" for calls, names in blocks.items()))
    print(f"{sum(map(len, blocks.values()))} operators have samples, and {len(without)} have none")


if __name__ == "__main__":
    main()

"""The runtimes that rushlight is compared with, one module each.

A module has `load(case, folder, threads)`, which returns a `Call`, and, if the runtime has a
format of its own, `convert(case, folder)`. Converters import PyTorch only when called, so that a
cold start pays for nothing but the runtime.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from benchmarks.case import Case

# Runs the model once, and gives its flattened outputs as things that NumPy can read.
Call = Callable[[], Sequence[Any]]


@dataclass(frozen=True)
class Peer:
    label: str
    package: str
    converts: bool = True
    starts_from: str | None = None


PEERS = {
    "eager": Peer("PyTorch eager", "torch", converts=False),
    "ort": Peer("ONNX Runtime", "onnxruntime"),
    "openvino": Peer("OpenVINO", "openvino", starts_from="ort"),
    "executorch": Peer("ExecuTorch", "executorch"),
    "aoti": Peer("AOTInductor", "torch"),
}


def converted(case: Case, peer: str) -> Path:
    """Where a peer's form of the model is cached. An upgrade converts again."""
    return case.folder / "converted" / f"{peer}-{version(PEERS[peer].package)}"

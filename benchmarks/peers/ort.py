"""ONNX Runtime's CPU provider, on what `torch.onnx.export` writes."""

from functools import partial
from pathlib import Path

import onnxruntime

from benchmarks.case import Case
from benchmarks.peers import Call


def convert(case: Case, folder: Path) -> None:
    import torch

    from benchmarks.peers.eager import static_program

    names = case.settings()["inputs"]
    torch.onnx.export(static_program(case), f=folder / "model.onnx", input_names=names)


def load(case: Case, folder: Path, threads: int) -> Call:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(folder / "model.onnx", options, ["CPUExecutionProvider"])
    return partial(session.run, None, case.arguments())

"""ExecuTorch, with all that XNNPACK can take handed to it."""

import importlib
import os
from functools import partial
from pathlib import Path

from benchmarks.case import Case
from benchmarks.peers import Call


def convert(case: Case, folder: Path) -> None:
    from executorch import exir
    from executorch.backends.xnnpack.partition import xnnpack_partitioner
    from executorch.backends.xnnpack.utils import configs

    from benchmarks.peers.eager import static_program

    edge = exir.to_edge_transform_and_lower(
        static_program(case),
        partitioner=[xnnpack_partitioner.XnnpackPartitioner()],
        compile_config=configs.get_xnnpack_edge_compile_config(),
        transform_passes=configs.get_transform_passes(),
    )
    edge.to_executorch().save(str(folder / "model.pte"))


def load(case: Case, folder: Path, threads: int) -> Call:
    # Read on import: with outputs of its own type, the runtime does not load PyTorch.
    os.environ["EXECUTORCH_PYBINDINGS_TENSOR_OUTPUT"] = "executorch"
    runtime = importlib.import_module("executorch.extension.pybindings.portable_lib")
    runtime._unsafe_reset_threadpool(threads)
    module = runtime._load_for_executorch(str(folder / "model.pte"))
    return partial(module.forward, list(case.arguments().values()), clone_outputs=False)

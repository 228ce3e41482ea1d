"""AOTInductor with frozen weights. Converting needs a C++ compiler."""

import os
from functools import partial
from pathlib import Path

import torch

from benchmarks.case import Case
from benchmarks.peers import Call
from benchmarks.peers.eager import static_program, tensors


def convert(case: Case, folder: Path) -> None:
    from torch._inductor import aoti_compile_and_package

    # Only code compiled with every processor in use lets the loader choose the thread count.
    torch.set_num_threads(os.cpu_count() or 1)
    program, package = static_program(case), str(folder / "model.pt2")
    with torch.no_grad():
        aoti_compile_and_package(program, package_path=package, inductor_configs={"freezing": True})


def load(case: Case, folder: Path, threads: int) -> Call:
    torch.set_num_threads(threads)
    # `aoti_load_package` wraps this, but first spends seconds on importing the compiler.
    loader = torch._C._aoti.AOTIModelPackageLoader(str(folder / "model.pt2"), "model", True, 1, -1)
    return partial(loader.run, tensors(case))

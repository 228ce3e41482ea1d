"""The example's custom operators, and ways to make others."""

import importlib
import subprocess
import sys

import torch
from support import REPOSITORY

EXAMPLE = REPOSITORY / "examples/custom"
sys.path.append(str(REPOSITORY))
detector = importlib.import_module("examples.custom.export")
numpy_operators = importlib.import_module("examples.custom.operators")


def library(namespace, **operators):
    """Defines each from its schema, its kernel and, if that cannot be traced, its fake kernel."""
    for name, (schema, kernel, *fake) in operators.items():
        torch.library.define(f"{namespace}::{name}", schema)
        torch.library.impl(f"{namespace}::{name}", "default", kernel)
        torch.library.register_fake(f"{namespace}::{name}", *fake or [kernel])
    return getattr(torch.ops, namespace)


def plugin(source, folder):
    (folder / "plugin.c").write_text(f'#include "rushlight.h"\n{source}')
    flags = ["-shared", "-fPIC", "-Wall", "-Werror", f"-I{REPOSITORY}/crates/capi/include"]
    subprocess.run(["cc", *flags, "plugin.c", "-o", "plugin.so", "-lm"], cwd=folder, check=True)
    return folder / "plugin.so"

"""Keeps the exporting machine's paths out of saved programs."""

import re
from pathlib import Path, PurePath

import torch
from torch.export import ExportedProgram

REPOSITORY = Path(__file__).resolve().parent.parent


def remove_paths(program: ExportedProgram) -> None:
    """Leaves only file names in the stack traces."""
    for module in program.graph_module.modules():
        for node in module.graph.nodes if isinstance(module, torch.fx.GraphModule) else ():
            node.meta.pop("from_node", None)
            if trace := node.meta.get("stack_trace"):
                node.meta["stack_trace"] = re.sub(r'File "([^"]*)"', portable_frame, trace)


def portable_frame(frame: re.Match[str]) -> str:
    _, inside, rest = frame[1].rpartition("site-packages/")
    return f'File "{rest if inside else PurePath(rest).name}"'


def require_no_paths(saved: bytes) -> None:
    for path in (REPOSITORY, Path(torch.__file__).parent):
        if str(path).encode() in saved:
            raise ValueError(f"the saved program mentions {path}")

"""Keeps the exporting machine's paths out of saved programs."""

import io
import re
import zipfile
from pathlib import Path, PurePath

import torch
from torch.export import ExportedProgram
from torch.export.pt2_archive._package import package_pt2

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


def packaged(programs: dict[str, ExportedProgram]) -> bytes:
    """One archive of the programs, with no path in it."""
    for program in programs.values():
        remove_paths(program)
    archive = io.BytesIO()
    package_pt2(archive, exported_programs=programs)
    require_no_paths(archive.getvalue())
    return archive.getvalue()


def deflated(archive: bytes, level: int = 9) -> bytes:
    smaller = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(archive)) as old, zipfile.ZipFile(smaller, "w") as new:
        for name in old.namelist():
            new.writestr(zipfile.ZipInfo(name), old.read(name), zipfile.ZIP_DEFLATED, level)
    return smaller.getvalue()

"""Saves an `ExportedProgram`: to a file, or to memory for the reader."""

import copy
import dataclasses
import functools
import io
import os
import shutil
import tempfile
from collections import namedtuple
from pathlib import Path
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.utils import _pytree

from rushlight import _encoding, _tensors
from rushlight._errors import Error, FileError, InputError, UnsupportedError


def saved(program: ExportedProgram) -> bytes:
    """Its result is saved as a flat tuple, since torch can save only registered classes."""
    root = program.module_call_graph[0]
    assert root.signature is not None
    flat = _pytree.tree_structure((0,) * root.signature.out_spec.num_leaves)
    program = _with_structure(program, flat, [])
    program._example_inputs = None
    archive = io.BytesIO()
    _write(program, archive)
    return archive.getvalue()


def save(program: ExportedProgram, path: str) -> None:
    root, *submodules = program.module_call_graph
    assert root.signature is not None
    program = _with_structure(program, _with_registered_tuples(root.signature.out_spec), submodules)
    target = Path(os.path.realpath(path))
    try:
        if target.exists() and not target.is_file():
            raise OSError("it is not a regular file")
        with tempfile.TemporaryDirectory(prefix=".rushlight-", dir=target.parent) as folder:
            # torch names the archive's top folder after the file.
            draft = Path(folder) / Path(path).name
            _write(program, draft)
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        raise FileError(f"cannot write {path}: {error.strerror or error}") from error


def _write(program: ExportedProgram, destination: Path | io.BytesIO) -> None:
    try:
        program, extra_files = _encoding.encoded(program)
        torch.export.save(program, destination, extra_files=extra_files or None)
    except (Error, OSError):
        raise
    except Exception as error:
        raise UnsupportedError(f"torch.export.save cannot save the program: {error}") from error


def _with_structure(
    program: ExportedProgram, results: Any, submodules: list[Any]
) -> ExportedProgram:
    """A copy whose results nest as given."""
    root = program.module_call_graph[0]
    assert root.signature is not None
    _refuse_block_masks(root.signature.in_spec)
    arguments = _with_registered_tuples(root.signature.in_spec)
    signature = dataclasses.replace(root.signature, in_spec=arguments, out_spec=results)
    program = copy.copy(program)
    program._module_call_graph = [dataclasses.replace(root, signature=signature), *submodules]
    return program


def _refuse_block_masks(spec: Any) -> None:
    if _tensors.is_block_mask(spec.type):
        raise InputError(f"an input is a BlockMask; {_tensors.BLOCK_MASK_ADVICE}")
    for child in spec.children():
        _refuse_block_masks(child)


def _with_registered_tuples(spec: Any) -> Any:
    if spec.is_leaf():
        return spec
    context = spec.context
    if spec.type is namedtuple and context not in _pytree.SUPPORTED_SERIALIZED_TYPES:
        context = _registered_tuple(context._fields)
    children = [_with_registered_tuples(child) for child in spec.children()]
    return _pytree.TreeSpec(spec.type, context, children)


@functools.cache
def _registered_tuple(fields: tuple[str, ...]) -> Any:
    """A stand-in, so that the caller is still free to register the real class."""
    make: Any = namedtuple
    made = make("Arguments", fields, rename=True)
    _pytree._register_namedtuple(made, serialized_type_name=f"rushlight.{'.'.join(fields)}")
    return made

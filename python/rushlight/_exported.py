"""Saves an `ExportedProgram` to memory, for the reader."""

import copy
import dataclasses
import functools
import io
from collections import namedtuple
from typing import Any

import torch
from torch.utils import _pytree

from rushlight._errors import UnsupportedError


def saved(program: torch.export.ExportedProgram) -> bytes:
    """Its result is saved as a flat tuple, since torch can save only registered classes."""
    root = program.module_call_graph[0]
    assert root.signature is not None
    flat = _pytree.tree_structure((0,) * root.signature.out_spec.num_leaves)
    arguments = _with_registered_tuples(root.signature.in_spec)
    signature = dataclasses.replace(root.signature, in_spec=arguments, out_spec=flat)
    program = copy.copy(program)
    program._module_call_graph = [dataclasses.replace(root, signature=signature)]
    program._example_inputs = None
    archive = io.BytesIO()
    try:
        torch.export.save(program, archive)
    except Exception as error:
        raise UnsupportedError(f"torch.export.save cannot save the program: {error}") from error
    return archive.getvalue()


def _with_registered_tuples(spec: Any) -> Any:
    if spec.is_leaf():
        return spec
    context = spec.context
    if spec.type is namedtuple:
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

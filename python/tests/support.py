"""Exports small models for the tests. Expected values come from running them in PyTorch."""

import io
import re
from pathlib import Path

import numpy
import torch
from torch.utils import _pytree

import rushlight

REPOSITORY = Path(__file__).resolve().parents[2]
FIXTURES = REPOSITORY / "crates/cli/tests/command/fixtures"


def module_of(function):
    """A module whose `forward` has the function's own argument names."""
    if isinstance(function, torch.nn.Module):
        return function
    return type("Module", (torch.nn.Module,), {"forward": staticmethod(function)})()


def exported(function, *args, dynamic_shapes=None, **kwargs):
    return torch.export.export(module_of(function), args, kwargs, dynamic_shapes=dynamic_shapes)


def saved(function, *args, **kwargs):
    archive = io.BytesIO()
    torch.export.save(exported(function, *args, **kwargs), archive)
    return archive.getvalue()


def loaded(function, *args, **kwargs):
    return rushlight.load(saved(function, *args, **kwargs))


def arrays(nested):
    return _pytree.tree_map_only(torch.Tensor, lambda tensor: tensor.detach().numpy(), nested)


def assert_same(actual, expected):
    """Requires the same classes and keys, and close values."""
    (actual, structure), (expected, wanted) = map(_pytree.tree_flatten, (actual, expected))
    assert structure == wanted
    for left, right in zip(actual, expected, strict=True):
        assert type(left) is type(right)
        if isinstance(right, torch.Tensor | numpy.ndarray):
            torch.testing.assert_close(left, right, rtol=1e-4, atol=1e-5)
        else:
            assert left == right


def samples(page, language):
    """The code blocks of a page of the manual."""
    return re.findall(rf"```{language}\n(.*?)```", (REPOSITORY / page).read_text(), re.DOTALL)

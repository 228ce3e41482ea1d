"""Nests a model's flat outputs as the original module did."""

from __future__ import annotations

import functools
import json
from collections import OrderedDict, deque, namedtuple
from collections.abc import Callable, Iterator
from operator import itemgetter
from typing import TYPE_CHECKING, Any, TypeAlias

from rushlight import _native
from rushlight._errors import UnsupportedError

if TYPE_CHECKING:
    from rushlight._native import _Tree

Builder: TypeAlias = Callable[[list[Any]], Any]

DICTS: dict[str, Callable[[Any], Any]] = {
    "builtins.dict": dict,
    "collections.OrderedDict": OrderedDict,
    "collections.defaultdict": dict,
    "torch.fx.immutable_collections.immutable_dict": dict,
}
SEQUENCES: dict[str, Callable[[Any], Any]] = {
    "builtins.tuple": tuple,
    "builtins.list": list,
    "collections.deque": deque,
    "torch.fx.immutable_collections.immutable_list": list,
}
# The file has only the class names of torch's own named tuples.
_TORCH_FIELDS = {
    **dict.fromkeys(
        [
            "cummax",
            "cummin",
            "kthvalue",
            "max",
            "median",
            "min",
            "mode",
            "nanmedian",
            "sort",
            "topk",
        ],
        ("values", "indices"),
    ),
    **dict.fromkeys(["linalg_eig", "linalg_eigh"], ("eigenvalues", "eigenvectors")),
    **dict.fromkeys(["linalg_slogdet", "slogdet"], ("sign", "logabsdet")),
    "aminmax": ("min", "max"),
    "linalg_qr": ("Q", "R"),
    "linalg_svd": ("U", "S", "Vh"),
}


class Record(dict[str, Any]):
    """Stands for a result of a class that the file only names, such as a transformers output.

    A field can be read as `record.logits`, `record["logits"]` or `record[0]`.
    """

    __module__ = "rushlight"

    def __getattribute__(self, name: str) -> Any:
        # A field may be called `values` or `keys`, and then hides the method.
        return self[name] if name in self else super().__getattribute__(name)

    def __getitem__(self, key: str | int | slice) -> Any:
        if isinstance(key, str):
            return super().__getitem__(key)
        return tuple(super().values())[key]

    def __reduce__(self) -> tuple[Any, ...]:
        return Record, (list(super().items()),)

    def __repr__(self) -> str:
        return f"Record({', '.join(f'{name}={value!r}' for name, value in super().items())})"


@functools.cache
def _named_tuple_class(name: str, fields: tuple[str, ...]) -> Any:
    make: Any = namedtuple
    made = make(name if name.isidentifier() else "Result", fields, rename=True)
    # Pickle could not find the class by its name.
    made.__reduce__ = lambda self: (_named_tuple, (name, fields, list(self)))
    return made


def _named_tuple(name: str, fields: tuple[str, ...], items: list[Any]) -> Any:
    return _named_tuple_class(name, fields)(*items)


def _container(saved_class: str, keys: list[Any], count: int, context: str) -> Builder:
    module, _, name = saved_class.rpartition(".")
    if saved_class in SEQUENCES:
        return SEQUENCES[saved_class]
    if saved_class == "collections.namedtuple" and keys:
        name = json.loads(context).rpartition(".")[2]
        return functools.partial(_named_tuple, name, tuple(keys))
    if module == "torch.return_types" and name in _TORCH_FIELDS:
        return functools.partial(_named_tuple, name, _TORCH_FIELDS[name])
    if len(keys) == count:
        mapping = DICTS.get(saved_class, Record)
        return lambda items: mapping(zip(keys, items, strict=True))
    if saved_class in DICTS:
        raise UnsupportedError("the model gives a dict whose keys are not strings or integers")
    return tuple


def _nested(tree: _Tree, leaves: Iterator[Builder]) -> Builder:
    if tree is None:
        return next(leaves)
    saved_class, keys, children, context = tree
    container = _container(saved_class, keys, len(children), context)
    parts = [_nested(child, leaves) for child in children]
    return lambda outputs: container([part(outputs) for part in parts])


def _leaf(kind: str, constant: str | None, position: int) -> Builder:
    if kind == "tensor":
        return itemgetter(position)
    if kind == "scalar":
        return lambda outputs: outputs[position].item()
    return lambda outputs: constant


def builder(model: _native.Model, torch_spec: Any = None) -> Builder:
    """With the tree spec of an `ExportedProgram`, the result has the original classes."""
    tree, kinds = model.output_tree()
    leaves, position = [], 0
    for kind, constant in kinds:
        leaves.append(_leaf(kind, constant, position))
        position += kind != "constant"
    if torch_spec is None:
        return _nested(tree, iter(leaves))
    return lambda outputs: torch_spec.unflatten([leaf(outputs) for leaf in leaves])

"""Flattens a call's arguments into the model's inputs, and refuses any other structure."""

from __future__ import annotations

import dataclasses
import json
import numbers
import re
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy
from numpy import ndarray

from rushlight import _native, _tensors
from rushlight._errors import Error, InputError
from rushlight._results import DICTS, SEQUENCES

if TYPE_CHECKING:
    from rushlight._native import _Leaf, _Port, _Tree


class Inputs(list[object]):
    """Flat inputs, as the native half takes them. `None` leaves one out."""

    has_torch = False


class Leaf:
    def __init__(self, path: str, leaf: _Leaf, port: _Port) -> None:
        self.path = path
        self.kind, self.constant = leaf
        self.graph_name, _, _, self.is_fixed, self.is_written = port
        self.leaves = [self]

    def flatten(self, value: Any, inputs: Inputs) -> None:
        if self.kind == "tensor":
            if type(value) is not ndarray:
                inputs.has_torch |= _tensors.is_torch(value)
                value = _tensors.lend(value, self.path, self.is_written, is_input=True)
            inputs.append(value)
        elif self.kind == "scalar":
            inputs.append(self._scalar(value))
        elif value is self.constant or (isinstance(value, str) and value == self.constant):
            inputs.append(None)
        else:
            given = repr(value) if isinstance(value, str) else _tensors.kind_of(value)
            raise InputError(
                f"`{self.path}` is {given}, but it was fixed at {self.constant!r} "
                "when the model was exported"
            )

    def _scalar(self, value: Any) -> object:
        if isinstance(value, bool | numpy.bool_):
            return bool(value)
        if isinstance(value, numbers.Integral):
            return int(value)
        if isinstance(value, numbers.Real):
            return float(value)
        if isinstance(value, numbers.Complex):
            return numpy.asarray(complex(value))
        raise InputError(f"`{self.path}` is {_tensors.kind_of(value)}, but it must be a number")


class Branch:
    def __init__(self, path: str, tree: _Tree, leaves: Iterator[tuple[_Leaf, _Port]]) -> None:
        assert tree is not None
        self.path = path
        self.saved_class, self.keys, children, self.context = tree
        if not self.keys:
            steps = [f"[{position}]" for position in range(len(children))]
        elif self.saved_class in DICTS:
            steps = [f"[{key!r}]" for key in self.keys]
        else:
            steps = [f".{key}" for key in self.keys]
        self.children = [
            _node(path + step, child, leaves) for step, child in zip(steps, children, strict=True)
        ]
        self.leaves: list[Leaf] = [leaf for child in self.children for leaf in child.leaves]

    def flatten(self, value: Any, inputs: Inputs) -> None:
        for child, item in zip(self.children, self._items(value), strict=True):
            child.flatten(item, inputs)

    def _items(self, value: Any) -> Iterable[Any]:
        is_dict = self.saved_class in DICTS
        if (self.keys or is_dict) and (fields := _fields(value, self.keys)) is not None:
            if len(fields) == len(self.children) == len(self.keys) and all(
                key in fields for key in self.keys
            ):
                return [fields[key] for key in self.keys]
            raise InputError(f"`{self.path}` has {list(fields)}, but it must have {self.keys}")
        if isinstance(value, tuple | list | deque) and not is_dict:
            if len(value) == len(self.children):
                return value
            raise InputError(
                f"`{self.path}` has the length {len(value)}, but it must have {len(self.children)}"
            )
        if not is_dict and self.saved_class not in SEQUENCES and "torch" in sys.modules:
            return self._registered_items(value)
        raise self._wrong_class(value)

    def _registered_items(self, value: Any) -> list[Any]:
        """Takes the value apart with the function that its class has registered with torch."""
        from torch.utils import _pytree

        items, spec = _pytree.tree_flatten(value, is_leaf=lambda item: item is not value)
        _, saved = json.loads(_pytree.treespec_dumps(spec))
        if saved["type"] != self.saved_class:
            raise self._wrong_class(value)
        if len(items) != len(self.children) or saved["context"] != json.loads(self.context):
            raise InputError(f"`{self.path}` differs in structure from the value at export")
        return items

    def _wrong_class(self, value: object) -> InputError:
        wanted = self.saved_class.removeprefix("builtins.")
        holding = f"with {self.keys}" if self.keys else f"of length {len(self.children)}"
        given = _tensors.kind_of(value)
        return InputError(f"`{self.path}` is {given}, but it must be a {wanted} {holding}")


def _fields(value: Any, wanted: Sequence[int | str]) -> Mapping[Any, Any] | None:
    if isinstance(value, Mapping):
        return value
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, value, strict=True))
    if dataclasses.is_dataclass(value):
        # Export leaves out the fields that are None.
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return {name: item for name, item in fields.items() if item is not None or name in wanted}
    return None


def _node(path: str, tree: _Tree, leaves: Iterator[tuple[_Leaf, _Port]]) -> Leaf | Branch:
    return Leaf(path, *next(leaves)) if tree is None else Branch(path, tree, leaves)


class Arguments:
    """The arguments of the call that was exported."""

    def __init__(self, model: _native.Model) -> None:
        tree, kinds = model.input_tree()
        assert tree is not None
        positional, keyword = tree[2]
        assert positional is not None and keyword is not None
        count = len(positional[2])
        names = model.argument_names()[:count]
        names += [f"args[{position}]" for position in range(len(names), count)]
        self.names = [*names, *map(str, keyword[1])]
        leaves = zip(kinds, model.inputs(), strict=True)
        trees = zip(self.names, [*positional[2], *keyword[2]], strict=True)
        self.nodes = [_node(name, tree, leaves) for name, tree in trees]
        self.leaves = [leaf for node in self.nodes for leaf in node.leaves]
        self.exported_by_position = count
        # The file does not say in which order the module takes its keywords.
        self.most_by_position = count if len(self.names) > 1 else len(self.names)

    def flatten(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Inputs:
        if len(args) > self.most_by_position:
            raise self._too_many(len(args))
        inputs, position, by_name = Inputs(), 0, 0
        for node in self.nodes:
            if position < len(args):
                node.flatten(args[position], inputs)
                position += 1
            elif node.path in kwargs:
                node.flatten(kwargs[node.path], inputs)
                by_name += 1
            elif all(leaf.is_fixed for leaf in node.leaves):
                inputs.extend(None for _ in node.leaves)
            else:
                self._refuse_unused(len(args), kwargs)
                raise InputError(f"the argument `{node.path}` is missing; {self._usage()}")
        if by_name != len(kwargs):
            self._refuse_unused(len(args), kwargs)
        return inputs

    def _refuse_unused(self, by_position: int, kwargs: Mapping[str, Any]) -> None:
        for name in kwargs:
            if name in self.names[:by_position]:
                raise InputError(f"the argument `{name}` is given twice")
            if name not in self.names:
                raise InputError(f"there is no argument `{name}`; {self._usage()}")

    def _too_many(self, count: int) -> InputError:
        if count > len(self.names):
            return InputError(f"there are too many arguments; {self._usage()}")
        name = self.names[self.most_by_position]
        return InputError(f"`{name}` was exported as a keyword, so name it; {self._usage()}")

    def _usage(self) -> str:
        return f"the call is model({self})"

    def __str__(self) -> str:
        names = self.names.copy()
        if self.most_by_position < len(names):
            names.insert(self.most_by_position, "*")
        return ", ".join(names)

    def reword(self, error: Error) -> None:
        """Replaces the graph's names for inputs by what the caller wrote."""
        paths = {leaf.graph_name: leaf.path for leaf in self.leaves}

        def reworded(match: re.Match[str]) -> str:
            return f"`{paths.get(match[1], match[1])}`"

        error.args = (re.sub(r"the input `([^`]*)`", reworded, str(error)),)

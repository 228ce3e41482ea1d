"""Schemas from the signatures of Python functions."""

import collections.abc
import inspect
import numbers
import sys
import types
import typing
from collections.abc import Callable
from typing import Any

import numpy

from rushlight._errors import InputError

_KEYWORD_ONLY = inspect.Parameter.KEYWORD_ONLY
_EMPTY = inspect.Parameter.empty
_NUMBERS = {"SymInt", "float", "bool"}
_SINGLES = ["Tensor", "SymInt", "float", "bool", "str", "Scalar", "ScalarType", "Device"]
_PARAMETERS = {
    *_SINGLES,
    *(f"{single}?" for single in _SINGLES),
    *(f"{item}[]" for item in ["Tensor", "SymInt", "float", "bool", "Scalar", "Tensor?"]),
    *(f"{item}[]?" for item in _SINGLES[:4]),
}
_RETURNS = {"Tensor", "Tensor[]", "SymInt", "float", "bool", "Scalar"}


class Prototype:
    """A function that is read, and never called."""

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        namespace, separator, own = name.partition("::")
        if not separator or not (namespace + own).isidentifier():
            raise InputError(f"`{name}` must have the form `namespace::name`, with no overload")
        if not inspect.isfunction(function) or function.__name__ != own:
            raise InputError(f"the prototype of `{name}` must be a function called `{own}`")
        self.name, self.signature = name, inspect.signature(function, eval_str=True)
        self.parameters = list(self.signature.parameters.values())
        self.uses_torch = False
        for parameter in self.parameters:
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, _KEYWORD_ONLY):
                raise self._error(f"`{parameter.name}` is {parameter.kind.description}")

    def _error(self, fault: str) -> InputError:
        return InputError(f"in the prototype `{self.name}{self.signature}`, {fault}")

    def inferred(self) -> str:
        parts = [self._argument(parameter) for parameter in self.parameters]
        kinds = [parameter.kind for parameter in self.parameters]
        if _KEYWORD_ONLY in kinds:
            parts.insert(kinds.index(_KEYWORD_ONLY), "*")
        result = self.signature.return_annotation
        items = typing.get_args(result) if typing.get_origin(result) is tuple else (result,)
        returns = [self._checked("the result", item, _RETURNS) for item in items]
        joined = returns[0] if len(returns) == 1 else f"({', '.join(returns)})"
        return f"{self.name}({', '.join(parts)}) -> {joined}"

    def check_against(self, schema: str, arguments: list[tuple[str, str, bool, bool]]) -> None:
        """For a schema that was written."""
        annotations = [own.annotation for own in self.parameters]
        if any(own is not _EMPTY for own in [*annotations, self.signature.return_annotation]):
            raise self._error(f"there are types, although `{schema}` is given")
        if any(own.default is not _EMPTY for own in self.parameters) or any(
            has_default for *_, has_default in arguments
        ):
            raise self._error(f"or in `{schema}`, there is a default")
        declared = [(name, is_keyword_only) for name, _, is_keyword_only, _ in arguments]
        if declared != [(own.name, own.kind is _KEYWORD_ONLY) for own in self.parameters]:
            raise self._error(f"the parameters are not those of `{schema}`")

    def _argument(self, parameter: inspect.Parameter) -> str:
        name, value = parameter.name, parameter.default
        text = f"{self._checked(f'`{name}`', parameter.annotation, _PARAMETERS)} {name}"
        torch = sys.modules.get("torch")
        if value is _EMPTY:
            return text
        if value is None or isinstance(value, bool | int | float):
            return f"{text}={value!r}"
        if isinstance(value, str) or (torch and isinstance(value, torch.device)):
            escaped = str(value).replace("\\", "\\\\").replace('"', '\\"')
            return f'{text}="{escaped}"'
        if isinstance(value, numpy.dtype) or (torch and isinstance(value, torch.dtype)):
            return f"{text}={str(value).removeprefix('torch.')}"
        raise self._error(f"the default of `{name}` is not None, a number, string, dtype or device")

    def _checked(self, what: str, annotation: Any, allowed: set[str]) -> str:
        if annotation is _EMPTY:
            raise self._error(f"{what} has no type")
        text = self._type(annotation)
        if text not in allowed:
            advice = "; use a list" if "tuple" in text else ""
            raise self._error(f"{what} has the type {annotation}, which no schema can{advice}")
        return text

    def _type(self, annotation: Any) -> str:
        # NumPy's NDArray is an alias, whose value is the class.
        origin, items = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
        if hasattr(origin, "__value__"):
            return self._type(origin.__value__)
        if origin in (typing.Union, types.UnionType):
            kinds = {self._type(item) for item in items if item is not types.NoneType}
            inner = "Scalar" if kinds >= _NUMBERS else kinds.pop() if len(kinds) == 1 else ""
            return inner + "?" * (types.NoneType in items)
        if origin in (list, collections.abc.Sequence) and len(items) == 1:
            return self._type(items[0]) + "[]"
        known: dict[Any, str] = {numpy.ndarray: "Tensor", numpy.dtype: "ScalarType", str: "str"}
        known |= {int: "SymInt", float: "float", bool: "bool", numbers.Number: "Scalar"}
        if torch := sys.modules.get("torch"):
            known |= {torch.Tensor: "Tensor", torch.dtype: "ScalarType", torch.device: "Device"}
            self.uses_torch |= origin is torch.Tensor
        return known.get(origin, "tuple" if origin is tuple else "")

"""Stands between the native half's flat calls and the functions that fill an operator's slots."""

import operator
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy

from rushlight import _tensors
from rushlight._errors import InputError

_MEMORY_FORMATS = ["contiguous_format", "preserve_format", "channels_last", "channels_last_3d"]
_NO_BOUND = 2**63 - 1


class Spec(NamedTuple):
    """A tensor without its data, as an abstract kernel takes and gives it."""

    shape: tuple[Any, ...]
    dtype: Any


@dataclass(frozen=True)
class _NewSize:
    index: int


class AbstractContext:
    """The first argument of an abstract kernel."""

    def __init__(self, refusal: str | None = None) -> None:
        self._ranges: list[tuple[int, int]] = []
        self._scratch, self._refusal = 0, refusal

    def new_size(self, min: int = 0, max: int | None = None) -> object:
        """A size that depends on data, for a `Spec`. Nothing can be computed from it."""
        if self._refusal:
            raise InputError(self._refusal)
        self._ranges.append((min, _NO_BOUND if max is None else max))
        return _NewSize(len(self._ranges) - 1)

    def reserve(self, size: int) -> None:
        """Asks for this many bytes of scratch memory, which an out kernel gets as `scratch`."""
        self._scratch = size


class BackwardContext(NamedTuple):
    """The first argument of a backward function."""

    needs_gradient: dict[str, Any]
    """For each tensor argument, whether its gradient is used. A list has a list."""


def _is_list(kind: str) -> bool:
    return kind.rstrip("?").endswith("]")


@dataclass(frozen=True)
class Convention:
    """How one operator's functions take and give values."""

    name: str
    schema: str
    arguments: list[tuple[str, str, bool, bool]]
    returns: list[str]
    uses_torch: bool

    def dtype(self, name: str) -> Any:
        if self.uses_torch:
            return getattr(sys.modules["torch"], name)
        return numpy.dtype(name) if name in numpy.sctypeDict else name

    def value(self, value: Any, kind: str, written: list[Any]) -> Any:
        if isinstance(value, list):
            return [self.value(item, kind, written) for item in value]
        if isinstance(value, tuple):
            return self._tensor(value, written)
        if value is not None and kind.startswith("ScalarType"):
            return self.dtype(value)
        if self.uses_torch and kind.startswith(("Device", "MemoryFormat", "Layout")):
            torch = sys.modules["torch"]
            if value is None:
                return torch.strided if kind == "Layout" else None
            if kind.startswith("MemoryFormat"):
                return getattr(torch, _MEMORY_FORMATS[value])
            return torch.device("cpu") if isinstance(value, str) else value
        return value

    def _tensor(self, value: tuple[Any, Any], written: list[Any]) -> Any:
        if isinstance(value[0], str):
            return Spec(tuple(value[1]), self.dtype(value[0]))
        is_written = value[1] == "written"
        elements, axes = value[0] if is_written else value
        if self.uses_torch:
            torch = sys.modules["torch"]
            # Tensors that are made for inference do not count their writes.
            with torch.inference_mode(False):
                elements = torch.from_dlpack(elements)
        if is_written:
            written.append(elements)
        elif not self.uses_torch:
            # A write would be lost with the copy.
            elements.flags.writeable = False
        return elements.permute(axes) if self.uses_torch else elements.transpose(axes)

    def inputs(self, values: list[Any], written: list[Any]) -> dict[str, Any]:
        pairs = zip(self.arguments, values, strict=True)
        return {name: self.value(value, kind, written) for (name, kind, *_), value in pairs}

    def call(
        self, function: Callable[..., Any], inputs: dict[str, Any], /, *first: Any, **more: Any
    ) -> Any:
        keywords = {name: inputs[name] for name, _, is_keyword, _ in self.arguments if is_keyword}
        positional = [value for name, value in inputs.items() if name not in keywords]
        return function(*first, *positional, **keywords, **more)

    def refuse_unmarked_writes(self, inputs: dict[str, Any], written: list[Any]) -> None:
        """NumPy arrays are read-only instead."""
        for name, value in inputs.items():
            for tensor in filter(_tensors.is_torch, value if isinstance(value, list) else [value]):
                if tensor._version and not any(tensor._base is own for own in written):
                    raise InputError(
                        f"it wrote to `{name}`, which its schema does not mark with `!`"
                    )

    def by_return(self, groups: list[list[Any]]) -> list[Any]:
        pairs = zip(self.returns, groups, strict=True)
        return [group if _is_list(kind) else group[0] for kind, group in pairs]

    def packed(self, returns: list[Any]) -> Any:
        return returns[0] if len(returns) == 1 else tuple(returns)

    def flattened(self, result: Any, lengths: list[int]) -> list[tuple[str, Any]]:
        """Each result with the type of its return."""
        count = len(self.returns)
        returns = [result] if count == 1 else () if result is None else result
        if not isinstance(returns, tuple | list) or len(returns) != count:
            raise InputError(f"its result does not have the {count} returns of `{self.schema}`")
        flat = []
        for position, (kind, value, length) in enumerate(
            zip(self.returns, returns, lengths, strict=True)
        ):
            items = value if _is_list(kind) and value is not None else [value]
            if not isinstance(items, tuple | list) or len(items) != length:
                raise InputError(
                    f"return {position} is not a list of {length}, as the file records"
                )
            flat += [(kind, item) for item in items]
        return flat


def _lent(value: Any, name: str) -> object:
    return _tensors.lend(value.detach() if _tensors.is_torch(value) else value, name)


@dataclass(frozen=True)
class Slot:
    convention: Convention
    function: Callable[..., Any]


@dataclass(frozen=True)
class Kernel(Slot):
    fills_outputs: bool = False

    def __call__(
        self, values: list[Any], planned: list[list[Any]], scratch: int
    ) -> tuple[list[Any], list[Any]]:
        own, written = self.convention, list[Any]()
        inputs = own.inputs(values, written)
        if self.fills_outputs:
            result = own.packed(
                own.by_return([[self._empty(spec) for spec in group] for group in planned])
            )
            more = {"scratch": self._empty(("uint8", [scratch]))} if scratch else {}
            own.call(self.function, inputs, out=result, **more)
        else:
            result = own.call(self.function, inputs)
        own.refuse_unmarked_writes(inputs, written)
        results = []
        for index, (kind, value) in enumerate(own.flattened(result, list(map(len, planned)))):
            if value is not None and kind.startswith("Tensor"):
                value = _lent(value, f"result {index}")
            elif isinstance(value, numpy.generic):
                value = value.item()
            results.append(value)
        return results, [_lent(tensor, "a written argument") for tensor in written]

    def _empty(self, spec: tuple[str, list[int]] | None) -> Any:
        if spec is None:
            raise InputError("an out kernel cannot give a number, or a size that depends on data")
        dtype = self.convention.dtype(spec[0])
        if self.convention.uses_torch:
            return sys.modules["torch"].empty(spec[1], dtype=dtype)
        widened = numpy.complex64 if dtype == "complex32" else numpy.float32
        return numpy.empty(spec[1], widened if isinstance(dtype, str) else dtype)


class Abstract(Slot):
    def __call__(self, values: list[Any], lengths: list[int]) -> tuple[list[Any], list[Any], int]:
        own, context = self.convention, AbstractContext()
        result = own.call(self.function, own.inputs(values, []), context)
        results = own.flattened(result, lengths)
        declared = [
            _declared(spec) if kind.startswith("Tensor") else None for kind, spec in results
        ]
        return declared, context._ranges, context._scratch


def _declared(spec: Any) -> tuple[str, list[int]] | None:
    if spec is None:
        return None
    if not isinstance(spec, Spec):
        raise InputError(f"a result is {_tensors.kind_of(spec)}, but it must be a rushlight.Spec")
    if any(not isinstance(size, _NewSize) and size < 0 for size in spec.shape):
        raise InputError(f"the shape {spec.shape} has a negative size")
    dtype = numpy.dtype(spec.dtype) if isinstance(spec.dtype, type) else spec.dtype
    sizes = [~own.index if isinstance(own, _NewSize) else operator.index(own) for own in spec.shape]
    return str(dtype).removeprefix("torch."), sizes


class Save(Slot):
    def __call__(self, values: list[Any], results: list[list[Any]]) -> Any:
        own = self.convention
        output = own.packed(own.by_return(own.value(results, "Tensor", [])))
        return self.function(own.inputs(values, []), output)


class Backward(Slot):
    def __call__(
        self, saved: Any, cotangents: list[list[Any]], needs: list[list[bool | None]]
    ) -> list[tuple[int, int, object]]:
        """`needs` has an entry for each item of each argument that is not None."""
        own = self.convention
        tensors = {
            name: (position, _is_list(kind) and not (kind.endswith("?") and not needs[position]))
            for position, (name, kind, *_) in enumerate(own.arguments)
            if kind.startswith("Tensor")
        }
        context = BackwardContext(
            {
                name: list(map(bool, needs[position])) if is_list else any(needs[position])
                for name, (position, is_list) in tensors.items()
            }
        )
        gradients = self.function(
            context, saved, *own.by_return(own.value(cotangents, "Tensor", []))
        )
        if not isinstance(gradients, Mapping):
            raise InputError(f"its result is {_tensors.kind_of(gradients)}, but it must be a dict")
        if gradients.keys() != tensors.keys():
            raise InputError(
                f"it gave gradients for {list(gradients)}, but must for {list(tensors)}"
            )
        flat = []
        for name, (position, is_list) in tensors.items():
            wanted, given = needs[position], gradients[name]
            if is_list and (not isinstance(given, list | tuple) or len(given) != len(wanted)):
                raise InputError(f"`{name}` is a list of {len(wanted)}, but its gradient is not")
            for index, gradient in enumerate(given if is_list else [given]):
                if gradient is not None and (not wanted or wanted[index] is None):
                    raise InputError(f"`{name}` was None, but it is given a gradient")
                if gradient is not None:
                    gradient = _lent(gradient, f"the gradient of {name}")
                if wanted:
                    flat.append((position, index, gradient if wanted[index] else None))
        return flat

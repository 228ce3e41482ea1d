"""Custom operators and plugins."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

from rushlight import _kernels, _native
from rushlight._errors import InputError
from rushlight._kernels import AbstractContext, Convention
from rushlight._prototypes import Prototype

Function = TypeVar("Function", bound=Callable[..., Any])
# A method of the native registry, and its arguments.
Step: TypeAlias = tuple[str, tuple[Any, ...]]


def _source() -> str:
    """The innermost line outside this package."""
    frame: Any = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


def replayed(steps: Sequence[Step]) -> _native.Registry:
    registry = _native.Registry()
    for method, arguments in steps:
        getattr(registry, method)(*arguments)
    return registry


class Registry:
    """Custom operators and backends, for `load`. A model keeps those that it was loaded with."""

    def __init__(self) -> None:
        self._native = _native.Registry()
        # Repeating these is how a model, or a pickle, gets a copy.
        self._steps: list[Step] = []
        self._operators: dict[str, Operator] = {}

    def _change(self, method: str, *arguments: Any) -> Any:
        result = getattr(self._native, method)(*arguments)
        self._steps.append((method, arguments))
        return result

    def _handle(self, description: _native._Description, uses_torch: bool) -> Operator:
        operator = Operator(self, Convention(*description, uses_torch))
        return self._operators.setdefault(description[0], operator)

    def define(self, schema: str, *, row_major: bool = False, torch: bool = False) -> Operator:
        """Defines an operator, or replaces a built-in one outside `aten`.

        Args:
            schema: As `torch.library` writes it: `demo::scale(Tensor x, float by=2.0) -> Tensor`.
            row_major: Whether kernels get row-major tensors, not those in the traced stride order.
            torch: Whether its functions get torch tensors, and not NumPy arrays.
        """
        return self._handle(self._change("define", schema, row_major, _source()), torch)

    def prototype(
        self, name: str, schema: str | None = None
    ) -> Callable[[Callable[..., Any]], Operator]:
        """Decorates a function, which is never run, to define a functional operator.

        Args:
            name: `namespace::name`, where the function has that name.
            schema: What follows the name, such as `(Tensor x) -> Tensor`. Without it, the schema
                is inferred from the function's types.
        """

        def define(function: Callable[..., Any]) -> Operator:
            prototype = Prototype(name, function)
            text = prototype.inferred() if schema is None else name + schema
            if schema is not None:
                prototype.check_against(text, _native.Registry().define_prototype(text, "")[2])
            description = self._change("define_prototype", text, _source())
            return self._handle(description, prototype.uses_torch)

        return define

    def operator(self, name: str, *, adopt: bool = False) -> Operator:
        """An operator of this registry.

        Args:
            adopt: If there is none, take the schema that rushlight or `torch.library` has.
        """
        try:
            return self._handle(self._native.find(name), False)
        except InputError:
            if not adopt:
                raise
        try:
            return self._handle(self._change("adopt", name, _source()), False)
        except InputError:
            if "torch" not in sys.modules:
                raise
        from rushlight._adoption import torch_operator

        return self.define(str(torch_operator(name)._schema))

    def abstract_kernel(self, name: str) -> Callable[..., Any] | None:
        """The Python function in that slot of an operator, if there are both."""
        operator = self._operators.get(name)
        return operator._abstract[0] if operator and operator._abstract else None

    def unregister(self, name: str) -> None:
        """Removes an operator with all its kernels, so that it can be defined again."""
        full_name = self._native.find(name)[0]
        self._change("unregister", name)
        self._operators.pop(full_name, None)

    def load_plugin(self, path: str | os.PathLike[str]) -> None:
        """Adds the operators and backends of a shared library. That runs its code."""
        self._change("load_plugin", os.path.abspath(path))

    def __getstate__(self) -> dict[str, Any]:
        return {"_steps": list(self._steps), "_operators": self._operators}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _native=replayed(state["_steps"]))


class Operator:
    """A custom operator. Its decorators each fill a slot once, and give the function back."""

    def __init__(self, registry: Registry, convention: Convention) -> None:
        self._registry, self._convention = registry, convention
        self._abstract: tuple[Callable[..., Any], str] | None = None

    @property
    def schema(self) -> str:
        """As it was written or inferred."""
        return self._convention.schema

    def _fill(self, method: str, slot: _kernels.Slot, *more: Any) -> None:
        name = self._convention.name
        if self._registry._operators.get(name) is not self:
            raise InputError(f"{name} has been unregistered")
        self._registry._change(method, name, (slot, self._convention.uses_torch), _source(), *more)

    def kernel(self, *devices: str, out: bool = False) -> Callable[[Function], Function]:
        """The kernel for these devices. It takes the arguments and returns the results.

        Args:
            out: Whether it fills the keyword argument `out` instead. If the abstract kernel has
                reserved memory, it also gets that as `scratch`.
        """
        if not all(isinstance(device, str) for device in devices):
            raise InputError('`kernel` takes the names of devices, as in `@operator.kernel("cpu")`')

        def register(function: Function) -> Function:
            self._fill("set_kernel", _kernels.Kernel(self._convention, function, out), devices)
            return function

        return register

    def factory(self, function: Function) -> Function:
        """The kernel for calls without tensors."""
        self._fill("set_factory", _kernels.Kernel(self._convention, function))
        return function

    def abstract(self, function: Function) -> Function:
        """Takes a context and the arguments, and returns the results. Each tensor is a `Spec`."""
        self._fill("set_abstract", _kernels.Abstract(self._convention, function))
        self._abstract = function, _source()
        return function

    def save_for_backward(self, function: Function) -> Function:
        """Takes a dict of the arguments, and the result. It returns what backward needs."""
        self._fill("set_save", _kernels.Save(self._convention, function))
        return function

    def backward(
        self, differentiable: Sequence[bool] | None = None
    ) -> Callable[[Function], Function]:
        """Takes a context, what was saved and a gradient for each return. It returns a dict with
        a gradient or None for each tensor argument.

        Args:
            differentiable: For each return, whether it has a gradient.
        """
        if differentiable is not None and not (
            isinstance(differentiable, list | tuple)
            and all(isinstance(own, bool) for own in differentiable)
        ):
            raise InputError(
                f"the output differentiability of {self._convention.name} must be a list of "
                "bools, or be left out, as in `@operator.backward()`"
            )

        def register(function: Function) -> Function:
            self._fill(
                "set_backward", _kernels.Backward(self._convention, function), differentiable
            )
            return function

        return register

    def meta(self, /, *args: Any, **kwargs: Any) -> Any:
        """Runs the abstract kernel on these arguments, with a `Spec` for each tensor."""
        name = self._convention.name
        if self._abstract is None:
            raise InputError(f"{name} has no kernel for `meta`; register an abstract kernel")
        function, source = self._abstract
        refusal = (
            f"the abstract kernel of {name}, registered at {source}, asks for a size that "
            "depends on data, so it cannot run for `meta`"
        )
        return function(AbstractContext(refusal), *args, **kwargs)

    def __repr__(self) -> str:
        return f"<rushlight.Operator {self.schema}>"

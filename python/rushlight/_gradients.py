"""Gradients of a model, and fine-tuning."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from rushlight import _native, _results, _tensors
from rushlight._arguments import Arguments, Inputs
from rushlight._errors import Error, InputError

if TYPE_CHECKING:
    from numpy.typing import NDArray

Names: TypeAlias = str | Iterable[str]
T = TypeVar("T")


def listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def graph_names(arguments: Arguments, names: list[str]) -> list[str]:
    """An input is named as the caller writes it, and a weight by its dotted name."""
    inputs = {leaf.path: leaf.graph_name for leaf in arguments.leaves}
    return [inputs.get(name, name) for name in names]


def _reworded(arguments: Arguments, call: Callable[[], T]) -> T:
    try:
        return call()
    except Error as error:
        arguments.reword(error)
        raise


def _as_given(results: list[Any], inputs: Inputs) -> list[Any]:
    return _tensors.from_capsules(results) if inputs.has_torch else results


class Tape:
    """A forward pass that keeps what its gradients need, from `Model.tape`."""

    def __init__(
        self,
        tape: _native.Tape,
        arguments: Arguments,
        nest: _results.Builder,
        wrt: list[str],
        outputs: dict[str, str],
    ) -> None:
        self._tape, self._arguments, self._nest, self._wrt = tape, arguments, nest, wrt
        # The graph's name for each output that takes a cotangent.
        self._outputs = outputs

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Takes and gives what the model does, and forgets any earlier call."""
        inputs = self._arguments.flatten(args, kwargs)
        outputs = _reworded(self._arguments, lambda: self._tape.run(inputs, inputs.has_torch))
        return self._nest(_as_given(outputs, inputs))

    def backward(self, cotangents: Mapping[str, Any]) -> dict[str, Any]:
        """The gradients at the last call, from cotangents by output name. It may be repeated."""
        given = Inputs(
            (self._outputs.get(name, name), _tensors.lend(value, name))
            for name, value in cotangents.items()
        )
        given.has_torch = any(map(_tensors.is_torch, cotangents.values()))
        gradients = _as_given(self._tape.backward(given, given.has_torch), given)
        return dict(zip(self._wrt, gradients, strict=True))


class Trainer:
    """Trains a copy of a model's weights, from `Model.trainer`."""

    def __init__(self, trainer: _native.Trainer, arguments: Arguments, has_target: bool) -> None:
        self._trainer, self._arguments, self._has_target = trainer, arguments, has_target

    def step(self, /, *args: Any, **kwargs: Any) -> float:
        """Takes one step on the model's arguments, and gives the loss before it.

        A built-in loss also takes the keyword `target`.
        """
        if self._has_target and "target" not in kwargs:
            raise InputError("the keyword `target` is missing, and the loss needs it")
        target = [_tensors.lend(kwargs.pop("target"), "target")] if self._has_target else []
        inputs = self._arguments.flatten(args, kwargs) + target
        return _reworded(self._arguments, lambda: self._trainer.step(inputs))

    def set_learning_rate(self, learning_rate: float) -> None:
        """Applies from the next step on."""
        self._trainer.set_learning_rate(learning_rate)

    @property
    def loss_scale(self) -> float:
        """What the next step multiplies the loss by."""
        return self._trainer.loss_scale()

    @property
    def updates(self) -> int:
        """The number of steps so far, without those that loss scaling skipped."""
        return self._trainer.updates()

    def weights(self) -> dict[str, NDArray[Any]]:
        """A copy of the state dict as it is now, which `rushlight.load` takes as `weights`."""
        return dict(self._trainer.weights())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the state dict as a safetensors file, whole or not at all."""
        self._trainer.save(os.fsdecode(path))

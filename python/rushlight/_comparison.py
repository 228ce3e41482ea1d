"""The search behind `compare`."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy
import torch
from torch.export.graph_signature import OutputKind
from torch.fx import Node
from torch.utils.dlpack import from_dlpack

from rushlight import _native, _recording, _tensors
from rushlight._compare import Departure, Report
from rushlight._errors import Error, InputError
from rushlight._model import load
from rushlight._recording import Expected, Recording

# Terms that cancel leave only rounding, which no share of the result would allow.
_LEAST_MAGNITUDE = 1e-3


def error_of(actual: torch.Tensor, expected: torch.Tensor) -> float:
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return math.inf
    is_exact = not (expected.is_floating_point() or expected.is_complex())
    if expected.numel() == 0 or (is_exact and torch.equal(actual, expected)):
        return 0.0
    wide = torch.complex128 if expected.is_complex() else torch.float64
    actual, expected = actual.to(wide), expected.to(wide)
    is_same = (actual == expected) | (actual.isnan() & expected.isnan())
    differences = (actual - expected).abs().nan_to_num(math.inf, math.inf).masked_fill(is_same, 0)
    difference = max(differences.max().item(), float(is_exact))
    magnitude = expected.abs().nan_to_num(0, 0).max().item()
    return difference / max(magnitude, _LEAST_MAGNITUDE)


class Comparison:
    def __init__(
        self,
        source: Any,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        tolerance: float | None,
        options: dict[str, Any],
    ) -> None:
        if not isinstance(args, tuple | list):
            raise InputError(f"`args` is {_tensors.kind_of(args)}, but it must be a tuple")
        model = load(source, **options)
        self.model, self.arguments, self.tolerance = model._model, model._arguments, tolerance
        self.program = _recording.read(self.model.archive(), self.model.program_name())
        if not args and not kwargs:
            is_given = isinstance(source, torch.export.ExportedProgram)
            args, kwargs = (source if is_given else self.program).example_inputs or ((), {})
        # Both sides get the same inputs, so here the saved order of keywords is as good as any.
        count, names = self.arguments.exported_by_position, self.arguments.names
        if len(args) <= len(names) and not kwargs:
            args, kwargs = args[:count], dict(zip(names[count:], args[count:], strict=False))
        self.inputs = [_kept(value) for value in self.arguments.flatten(tuple(args), kwargs)]
        self.outputs = self._run(self.model)
        self.recording = Recording(
            self.program, self._copied_inputs(), options.get("weights") or {}
        )

    def _copied_inputs(self) -> list[Any]:
        return [x.clone() if isinstance(x, torch.Tensor) else x for x in self.inputs]

    def _run(self, model: _native.Model) -> list[torch.Tensor]:
        inputs = [
            _tensors.lend(value, leaf.path) if isinstance(value, torch.Tensor) else value
            for value, leaf in zip(self._copied_inputs(), self.arguments.leaves, strict=True)
        ]
        try:
            return _tensors.from_capsules(model.session(None).run(inputs, True))
        except Error as error:
            self.arguments.reword(error)
            raise

    def _departure(self, name: str, actual: torch.Tensor, expected: Expected) -> Departure:
        tolerance = expected.tolerance if self.tolerance is None else self.tolerance
        if not (expected.value.is_floating_point() or expected.value.is_complex()):
            tolerance = 0
        return Departure(name, None, None, None, error_of(actual, expected.value), tolerance)

    def _first_departure(self, nodes: Sequence[Node]) -> Departure | None:
        """Compiles the model again with these nodes as outputs, so that none is fused away."""
        values = self._run(self.model.probing([node.name for node in nodes]))[len(self.outputs) :]
        return _first(
            self._departure(node.name, value, self.recording.values[node])
            for node, value in zip(nodes, values, strict=True)
        )

    def _output_departures(self) -> list[Departure]:
        specs = self.program.graph_signature.output_specs
        is_users = {OutputKind.USER_OUTPUT, OutputKind.LOSS_OUTPUT}
        expected = [
            (spec.arg.name, torch.tensor(numpy.array(value)) if _is_number(value) else value)
            for spec, value in zip(specs, self.recording.outputs, strict=True)
            if spec.kind in is_users and (_is_number(value) or isinstance(value, torch.Tensor))
        ]
        return [
            self._departure(name, actual, Expected(value, self.recording.tolerance))
            for (name, value), actual in zip(expected, self.outputs, strict=True)
        ]

    def _bisect(self, departure: Departure) -> Departure:
        """Finds a fault that shows only when nodes are fused, by bringing out one at a time."""
        by_name = {node.name: node for node in self.program.graph.nodes}
        if departure.node not in by_name:
            return departure
        suspects = _ancestors(by_name[departure.node])
        while ordered := [node for node in self.recording.values if node in suspects]:
            middle = ordered[len(ordered) // 2]
            if found := self._first_departure([middle]):
                departure, suspects = found, suspects & _ancestors(middle)
            else:
                suspects -= {middle, *_ancestors(middle)}
        return departure

    def report(self) -> Report:
        nodes, first_draw = list(self.recording.values), self.recording.first_draw
        departure, output_error = self._first_departure(nodes), None
        if first_draw is None:
            outputs = self._output_departures()
            output_error = max((output.error for output in outputs), default=0.0)
            if departure is None and (output := _first(outputs)):
                departure = self._bisect(output)
        if departure is not None:
            operator, module, source = self.model.origin(departure.node)
            departure = departure._replace(operator=operator, module=module, source=source)
        return Report(departure, output_error, len(nodes), first_draw)


def _kept(value: Any) -> Any:
    """A flat input, as a torch tensor or as the Python value that it is."""
    if isinstance(value, numpy.ndarray):
        return torch.from_numpy(value.copy())
    return value if value is None or _is_number(value) else from_dlpack(value)


def _is_number(value: object) -> bool:
    return isinstance(value, int | float | complex)


def _first(departures: Iterable[Departure]) -> Departure | None:
    return next((found for found in departures if found.error > found.tolerance), None)


def _ancestors(node: Node) -> set[Node]:
    found, waiting = set(), list(node.all_input_nodes)
    while waiting:
        if (earlier := waiting.pop()) not in found:
            found.add(earlier)
            waiting += earlier.all_input_nodes
    return found

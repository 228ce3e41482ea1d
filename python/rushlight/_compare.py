"""Holds rushlight against PyTorch, node by node."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from rushlight._model import Source


class Departure(NamedTuple):
    """A node whose value in rushlight is not its value in PyTorch."""

    node: str
    """Its name in the exported graph."""
    operator: str | None
    module: str | None
    """The dotted path of the innermost module, unless that is the model itself."""
    source: str | None
    """The model's file, line and statement."""
    error: float
    """The largest difference, as a share of PyTorch's largest magnitude. It is infinite if the
    shapes, the dtypes or the places of NaN and infinity differ."""
    tolerance: float

    def __str__(self) -> str:
        lines = [f"`{self.node}` departs by {self.error:.3g}, and {self.tolerance:g} is allowed"]
        if self.operator:
            lines.append(f"  in {self.operator}" + (f", module {self.module}" * bool(self.module)))
        if self.source:
            lines.append(f"  at {self.source}")
        return "\n".join(lines)


class Report(NamedTuple):
    """What `compare` found. It is true if nothing departs, and prints as a few lines."""

    departure: Departure | None
    """The first node that departs."""
    output_error: float | None
    """The largest error among the outputs, or `None` if the model draws random numbers."""
    nodes: int
    """How many nodes there were to compare."""
    first_draw: str | None
    """The first node that draws random numbers. The comparison ends before it."""

    def __bool__(self) -> bool:
        return self.departure is None

    def __str__(self) -> str:
        found = str(self.departure or f"{self.nodes} nodes agree with PyTorch")
        if self.output_error is None:
            return f"{found}\nnothing is compared from `{self.first_draw}` on, which is random"
        return f"{found}\nthe outputs differ by {self.output_error:.3g}"


def compare(
    source: Source,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    tolerance: float | None = None,
    **options: Any,
) -> Report:
    """Runs PyTorch and rushlight on the same inputs, and finds the first node that departs.

    PyTorch loads the file too, and unpickles parts of it, so compare only files that you trust.

    Args:
        source: As for `load`.
        args: The positional arguments. With no arguments at all, those of the export are used.
        kwargs: The keyword arguments.
        tolerance: The error that a floating-point node may have, as a share of its largest
            magnitude. The default suits the coarsest dtype up to that node.
        options: As for `load`.
    """
    from rushlight._comparison import Comparison

    return Comparison(source, args, kwargs or {}, tolerance, options).report()

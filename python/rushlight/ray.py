"""Batch inference on Ray Data. It needs the extra: `pip install "rushlight[ray]"`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy
import ray
from numpy.typing import NDArray

from rushlight._errors import InputError, UnsupportedError
from rushlight._model import Port, load

if TYPE_CHECKING:
    from rushlight._model import Source

__all__ = ["Predictor"]


class Predictor:
    """Adds a model's outputs to each batch as columns. Pass the class to `Dataset.map_batches`.

    Each worker loads the model once, with a thread for each CPU that Ray gave it. The first axis of
    every input and output must count the rows. If export fixed it, batches are cut and padded.

    Args:
        source: As for `rushlight.load`. A path must be readable on every node.
        inputs: The column for each of the model's inputs, flattened. The default is their names.
        outputs: The column for each output, flattened. The default is `output`, or `output_0`,
            `output_1` and so on if there are several.
        cast: Whether to convert columns to the dtypes that the model takes.
        options: As for `rushlight.load`.
    """

    def __init__(
        self,
        source: Source,
        *,
        inputs: Sequence[str] | None = None,
        outputs: Sequence[str] | None = None,
        cast: bool = False,
        **options: Any,
    ) -> None:
        if "threads" not in options:
            share = ray.get_runtime_context().get_assigned_resources().get("CPU", 1)
            options["threads"] = max(1, int(share))
        model = load(source, **options)
        if model.state_names:
            raise UnsupportedError(
                f"the model writes to `{model.state_names[0]}`, so a row's result would depend on "
                "which worker took it"
            )
        self._model, self._cast, self._ports = model, cast, model.inputs
        taken = [port for port in self._ports if not port.is_fixed]
        if not taken or not all(port.shape for port in taken + model.outputs):
            raise UnsupportedError("the model's inputs and outputs must all have an axis of rows")
        count = len(model.outputs)
        defaults = ["output"] if count == 1 else [f"output_{at}" for at in range(count)]
        names = _columns("inputs", inputs, [port.name for port in taken])
        self._inputs = dict(zip(taken, names, strict=True))
        self._outputs = _columns("outputs", outputs, defaults)
        sizes = [port.shape[0] for port in taken if port.shape]
        self._fixed_rows = next((size for size in sizes if isinstance(size, int)), None)

    def __call__(self, batch: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        for name in self._outputs:
            if name in batch:
                raise InputError(f"there is a column `{name}` already; choose other `outputs`")
        columns = {port: self._column(batch, name, port) for port, name in self._inputs.items()}
        rows = len(next(iter(columns.values())))
        step = self._fixed_rows or rows
        parts = []
        for start in range(0, rows, step):
            # Repeats of the last row are padding that any model accepts.
            picked = numpy.arange(start, start + step).clip(max=rows - 1)
            taken = slice(start, start + step) if start + step <= rows else picked
            parts.append(self._run({port: x[taken] for port, x in columns.items()}, step))
        results = zip(self._outputs, zip(*parts, strict=True), strict=True)
        return {**batch, **{name: numpy.concatenate(part)[:rows] for name, part in results}}

    def _column(self, batch: Mapping[str, NDArray[Any]], name: str, port: Port) -> NDArray[Any]:
        if name not in batch:
            raise InputError(f"there is no column `{name}`; there are {list(batch)}")
        column = batch[name]
        # A column of lists arrives as an array of arrays.
        if column.dtype == object:
            if len({numpy.shape(row) for row in column}) > 1:
                raise InputError(f"the rows of the column `{name}` differ in shape")
            column = numpy.stack(list(column))
        return column.astype(port.dtype if self._cast else column.dtype, copy=port.is_written)

    def _run(self, inputs: dict[Port, NDArray[Any]], rows: int) -> list[Any]:
        try:
            results = self._model._session.run([inputs.get(port) for port in self._ports], False)
        except InputError as error:
            self._model._arguments.reword(error)
            raise
        for name, result in zip(self._outputs, results, strict=True):
            if len(result) != rows:
                raise InputError(f"the model gives {len(result)} rows of `{name}` for {rows} rows")
        return results


def _columns(what: str, given: Sequence[str] | None, defaults: list[str]) -> list[str]:
    if given is not None and (isinstance(given, str) or len(given) != len(defaults)):
        raise InputError(f"`{what}` is {given!r}, but it must be a list like {defaults}")
    return defaults if given is None else list(given)

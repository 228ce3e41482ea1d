"""The detector's operators in NumPy.

python examples/custom/operators.py FOLDER
"""

import sys
from pathlib import Path
from typing import Any

import numpy
from numpy.typing import NDArray

import rushlight

Array = NDArray[Any]
registry = rushlight.Registry()


@registry.prototype("demo::soft_clip")
def soft_clip(x: Array, limit: float = 1.0) -> Array:
    raise NotImplementedError


@soft_clip.kernel("cpu")
def clip(x: Array, limit: float) -> Array:
    return limit * numpy.tanh(x / limit)


@soft_clip.save_for_backward
def save_slope(inputs: dict[str, Any], output: Array) -> Array:
    limit: float = inputs["limit"]
    return 1 - numpy.square(output / limit)


@soft_clip.backward()
def clip_backward(context: object, slope: Array, gradient: Array) -> dict[str, Array]:
    return {"x": gradient * slope}


@registry.define("demo::row_median(Tensor x) -> Tensor").kernel("cpu", out=True)
def row_median(x: Array, out: Array) -> None:
    out[:] = numpy.sort(x)[:, (x.shape[1] - 1) // 2]


@registry.define("demo::accumulate(Tensor(a!) total, Tensor x, float decay=0.5) -> ()").kernel(
    "cpu"
)
def accumulate(total: Array, x: Array, decay: float) -> None:
    total[:] = total * decay + x.sum(0)


@registry.define("demo::peaks(Tensor x) -> Tensor").kernel("cpu")
def peaks(x: Array) -> Array:
    return numpy.flatnonzero((x[1:-1] > x[:-2]) & (x[1:-1] > x[2:])) + 1


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    model = rushlight.load(folder / "detector.pt2", registry=registry)
    print("rushlight finds peaks at", model(numpy.load(folder / "x.npy"))[1].tolist())

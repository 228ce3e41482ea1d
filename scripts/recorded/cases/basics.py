"""The commonest operators, and each kind of case."""

import torch
from torch import nn
from torch.export import Dim

from scripts.recorded import Fails, bools, case, floats, ints, tensor

case("add", torch.add, floats(2, 3), ints(3))
case("add_half", torch.add, floats(3, dtype=torch.half), floats(3, dtype=torch.half))
case("add_in_place", lambda x, y: x.add_(y) * 2, floats(3), floats(3))
case("multiply_complex", torch.mul, floats(3, dtype=torch.cdouble), floats(3, dtype=torch.cfloat))
case("where", torch.where, bools(2, 3), floats(3), floats(2, 1))
case("cat", torch.cat, [floats(2, 1), floats(2, 0), floats(2, 2)], 1)
case("no_inputs", lambda: torch.arange(4))
case("linear", nn.Linear(3, 2), floats(4, 3), decomposed=True)
case("layers", nn.Sequential(nn.Linear(3, 4), nn.ReLU(), nn.Linear(4, 2)), floats(2, 3))
case("empty_like", torch.empty_like, floats(2, 3), shape_only=True)
case("sum", lambda x: (x.sum(0), x.shape[0]), floats(4, 2), dynamic=True, then=[(floats(7, 3),)])
case(
    "size_out_of_range",
    lambda x: x.view(4, -1),
    floats(8),
    dynamic=[{0: 4 * Dim("quarter", max=8)}],
    then=[Fails("x_0", floats(7)), (floats(12),)],
)
case("bad_index", nn.Embedding(3, 2), tensor([3]), fails="index", then=[(tensor([2]),)])

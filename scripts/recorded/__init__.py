"""Records PyTorch's answers, for tests that need no Python.

    python -m scripts.recorded [FAMILY...]                    # cases/FAMILY.py -> FAMILY.zip
    RECORDED=FAMILY[/CASE] cargo test -p rushlight-cli --test recorded    # a prefix; optional

A family is a file in scripts/recorded/cases that calls `case` once for each test:

    from scripts.recorded import Fails, case, floats, ints, tensor

    case("add", torch.add, floats(2, 3), ints(3))
    case("flip", torch.flip, floats(2, 3), [0])         # what is not a tensor is a constant
    case("sum", lambda x: x.sum(1, keepdim=True), floats(2, 3, dtype=torch.half))
    case("linear", nn.Linear(3, 2), floats(4, 3), decomposed=True)
    case("rand", torch.rand_like, floats(4), shape_only=True)
    case("cumsum", lambda x: x.cumsum(0), floats(4), dynamic=True, then=[(floats(7),)])
    case("take", torch.take, floats(3), tensor([5]), fails="range")
    case("divide", torch.floor_divide, ints(2), tensor(2), then=[Fails("zero", ints(2), tensor(0))])

The fixtures are in crates/cli/tests/recorded. Each is a zip of `programs.pt2`, which has a program
for each case, `cases.json` and `tensors.bin`. To see a graph:

    unzip FAMILY.zip programs.pt2 && rushlight inspect programs.pt2 --program CASE --stage saved
"""

from torch import tensor

from scripts.recorded.declare import Fails, bools, case, exported_as, floats, ints, uniform

__all__ = ["Fails", "bools", "case", "exported_as", "floats", "ints", "tensor", "uniform"]

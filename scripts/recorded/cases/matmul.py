"""Products of vectors, matrices and tensors."""

import torch
import torch.nn.functional as F
import transformers.integrations.moe  # noqa: F401  (defines grouped_mm_fallback)
from torch import Tensor

from scripts.recorded import case, floats, ints, tensor


def ranks(batch: Tensor, matrix: Tensor, vector: Tensor) -> list[Tensor]:
    return [
        *(batch @ matrix, matrix.mT @ batch.mT, batch @ vector, vector @ matrix, vector @ vector),
        batch[:, None] @ batch.mT,
    ]


case(
    "ranks",
    ranks,
    *(floats(2, 3, 4), floats(4, 5), floats(4)),
    dynamic=True,
    then=[(floats(3, 17, 9), floats(9, 2), floats(9))],
    decomposed=True,
)
for dtype in (torch.bfloat16, torch.double, torch.cfloat):
    operands = floats(2, 3, 4, dtype=dtype), floats(4, 5, dtype=dtype), floats(4, dtype=dtype)
    case(str(dtype).removeprefix("torch."), ranks, *operands)
case("integers", torch.mm, *(ints(3, 3, low=-99, high=99, dtype=torch.int8) for _ in "ab"))
case("int_mm", torch._int_mm, *(ints(8, 8, low=-99, high=99, dtype=torch.int8) for _ in "ab"))
case("empty", lambda a, b: (a @ b, b @ b.mT), floats(2, 0), floats(0, 3))
case("linear", F.linear, floats(2, 3, 4), floats(5, 4), floats(5))
case("bilinear", F.bilinear, floats(2, 3), floats(2, 4), floats(5, 3, 4), floats(5))
case(
    "accumulating",
    lambda c, a, b: (
        torch.addmm(c, a[0], b[0], beta=0.5, alpha=2),
        torch.addmm(c * torch.nan, a[0], b[0], beta=0),
        torch.baddbmm(c, a, b, alpha=-1),
        torch.addbmm(c, a, b, beta=3),
        torch.addmv(c, a[0], b[0, :, 0]),
        torch.addr(c, c, c, alpha=2),
    ),
    *(floats(3), floats(2, 3, 4), floats(2, 4, 3)),
)
case(
    "vectors",
    lambda a, b: (a.vdot(b), a.outer(b), a.inner(b), a.kron(b), torch.linalg.cross(a, b)),
    *(floats(3, dtype=torch.cfloat) for _ in "ab"),
)
case(
    "einsum",
    lambda a, b: [
        torch.einsum("bij,jk->bik", a, b),
        torch.einsum("...ii->...i", a),
        torch.einsum("bij,jk,bli", a, b, a),
        torch.einsum("bii,ik->", a, b),
    ],
    floats(2, 3, 3),
    floats(3, 4),
)
case(
    "contractions",
    lambda a, b: (torch.tensordot(a, b, ([2, 0], [0, 1])), torch.linalg.multi_dot([a[0], b, b.mT])),
    floats(2, 3, 4),
    floats(4, 2),
)
case(
    "experts",
    torch.ops.transformers.grouped_mm_fallback,
    *(floats(6, 4), floats(3, 4, 2), tensor([2, 2, 6], dtype=torch.int32)),
    then=[(floats(6, 4), floats(3, 4, 2), tensor([0, 1, 4], dtype=torch.int32))],
)
case(
    "grouped",
    torch._grouped_mm,
    floats(5, 8, dtype=torch.bfloat16),
    floats(2, 8, 8, dtype=torch.bfloat16),
    tensor([2, 5], dtype=torch.int32),
)

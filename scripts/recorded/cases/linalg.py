"""Linear algebra. Where factors are not unique, the cases compare what is."""

import torch
from torch import Tensor, linalg

from scripts.recorded import Fails, case, floats, tensor

SINGULAR = tensor([[1.0, 2.0], [2.0, 4.0]])


def definite(a: Tensor) -> Tensor:
    return a @ a.mH + torch.eye(a.shape[-1])


def elimination(a: Tensor, b: Tensor) -> list[Tensor]:
    factors = linalg.lu_factor(a)
    return [
        *(linalg.inv(a), linalg.det(a), *linalg.slogdet(a), linalg.solve(a, b), *linalg.lu(b)),
        *(*factors, linalg.lu_solve(*factors, b, adjoint=True), *torch.lu_unpack(*factors)),
        linalg.solve(a, b.mH, left=False),
        linalg.solve_triangular(a, b, upper=False, unitriangular=True),
    ]


def hermitian(a: Tensor, b: Tensor) -> list[Tensor]:
    a = definite(a)
    lower, (values, vectors) = linalg.cholesky(a), linalg.eigh(a)
    return [
        *(lower, linalg.cholesky(a, upper=True), b.cholesky_solve(lower), lower.cholesky_inverse()),
        *(values, vectors.abs(), linalg.eigvalsh(a, "U")),
        linalg.ldl_solve(*linalg.ldl_factor(a, hermitian=True), b, hermitian=True),
    ]


def orthogonal(b: Tensor) -> list[Tensor]:
    (u, values, vh), (reflectors, scales) = linalg.svd(b, full_matrices=False), b.geqrf()
    return [
        *(values, u * values[..., None, :] @ vh, *linalg.qr(b), *linalg.qr(b.mH, "complete")),
        *(reflectors, scales, linalg.householder_product(reflectors, scales)),
        *(reflectors.ormqr(scales, b, transpose=True), linalg.pinv(b), linalg.matrix_rank(b)),
    ]


def spectrum(a: Tensor) -> list[Tensor]:
    values, vectors = linalg.eig(a)
    rebuilt = vectors * values[..., None, :] @ linalg.inv(vectors)
    return [values.abs().sort()[0], rebuilt, linalg.matrix_exp(a), linalg.matrix_power(a, -3)]


for label, dtype in (("real", torch.double), ("complex", torch.cdouble)):
    square, tall = floats(2, 4, 4, dtype=dtype), floats(2, 4, 3, dtype=dtype)
    case(f"elimination_{label}", elimination, square, tall)
    case(f"hermitian_{label}", hermitian, square, tall)
    case(f"orthogonal_{label}", orthogonal, tall)
    case(f"spectrum_{label}", spectrum, square)
case(
    "dynamic",
    lambda a: (linalg.inv(definite(a)), linalg.svdvals(a)),
    floats(3, 3),
    dynamic=True,
    then=[(floats(6, 6),)],
)
case(
    "norms",
    lambda a: (
        *(linalg.matrix_norm(a, order) for order in ("fro", "nuc", 1, -1, 2, -2, torch.inf)),
        *(linalg.vector_norm(a, order, 1) for order in (0, 1, 2.5, -torch.inf)),
        linalg.cond(a),
    ),
    floats(2, 3, 4),
)
case("low_rank", lambda a: (linalg.pinv(a), linalg.matrix_rank(a), linalg.det(a)), SINGULAR)
case("singular", linalg.inv, torch.eye(2), then=[Fails("singular", SINGULAR), (torch.eye(2) * 2,)])
case("indefinite", linalg.cholesky, torch.eye(2), then=[Fails("positive", -torch.eye(2))])
case("reported", lambda a: (linalg.inv_ex(a)[1], linalg.cholesky_ex(-a)[1]), SINGULAR)
case("empty", lambda a: (linalg.det(a), linalg.inv(a), linalg.svdvals(a)), floats(2, 0, 0))

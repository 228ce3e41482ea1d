"""For operators with several right answers: what all of those answers share.

Each function takes the operator's result and then its arguments, and becomes part of the program.
"""

from collections.abc import Callable
from typing import Any

from torch import Tensor


def singular_triples(result: Any, *_: Any, **__: Any) -> Any:
    """Singular vectors are free in sign, and those past the smaller side in direction."""
    left, values, right = result
    count = values.shape[-1]
    product = (left[..., :count] * values.unsqueeze(-2)) @ right[..., :count, :]
    return values, product, left.mH @ left, right @ right.mH


def legacy_singular_triples(result: Any, *_: Any, **__: Any) -> Any:
    return singular_triples((result[0], result[1], result[2].mH))


def hermitian_eigenpairs(result: Any, *_: Any, **__: Any) -> Any:
    values, vectors = result
    return values, (vectors * values.unsqueeze(-2)) @ vectors.mH


def eigenvalues(values: Tensor, *_: Any, **__: Any) -> Any:
    """Their order is free."""
    return [part.sort().values for part in (values.real, values.imag, values.abs())]


def eigenpairs(result: Any, matrix: Tensor) -> Any:
    values, vectors = result
    # The offset keeps a residual of rounding size from being judged against zero.
    residual = matrix.to(vectors.dtype) @ vectors - vectors * values.unsqueeze(-2) + 1
    return eigenvalues(values), residual, vectors.abs().square().sum(-2)


def orthogonal_factors(result: Any, *_: Any, **__: Any) -> Any:
    """The sign of each row of R is free."""
    q, r = result
    return (q, r.abs()) if q.dim() < 2 else (q @ r, q.mH @ q, r.abs())


def selected(x: Tensor, dim: int, indices: Tensor) -> Tensor:
    kept = indices if indices.dim() == x.dim() else indices.unsqueeze(dim)
    return x.gather(dim, kept)


def selection(position: int) -> Callable[..., Any]:
    """Any index of a repeated value is right. `position` is that of `dim` after the input."""

    def invariant(result: Any, x: Tensor, *arguments: Any, dim: int = -1, **_: Any) -> Any:
        if isinstance(result, Tensor):
            return result
        dim = arguments[position] if len(arguments) > position else dim
        return result[0], selected(x, dim, result[1])

    return invariant


def top(
    result: Any, x: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> Any:
    both = result[0], selected(x, dim, result[1])
    return both if sorted else [values.sort(dim).values for values in both]


def ordering(
    result: Any, x: Tensor, dim: int = -1, descending: bool = False, stable: bool = False
) -> Any:
    """Equal elements may come in any order, unless the sort is stable."""
    if stable:
        return result
    *values, indices = [result] if isinstance(result, Tensor) else result
    return *values, selected(x, dim, indices), indices.sort(dim).values


INVARIANTS: dict[str, Callable[..., Any]] = {
    "linalg.svd": singular_triples,
    "svd": legacy_singular_triples,
    "linalg.eigh": hermitian_eigenpairs,
    "linalg.eigvals": eigenvalues,
    "linalg.eig": eigenpairs,
    "linalg.qr": orthogonal_factors,
    "kthvalue": selection(1),
    "median": selection(0),
    "nanmedian": selection(0),
    "mode": selection(0),
    "topk": top,
    "sort": ordering,
    "argsort": ordering,
}

"""The samples whose values the operator sweep does not judge, each with its reason."""

from fnmatch import fnmatchcase

# These make no cases. A pattern matches OPERATOR-DTYPE.
EXEMPT = {
    "jiterator_*": "it compiles CUDA source",
    "sparse.*": "it takes sparse tensors",
    "to_sparse-*": "it gives a sparse tensor",
    "as_strided.partial_views-*": "it reads storage outside its input, which a file cannot carry",
    "matrix_exp-*float16": "PyTorch's answer is garbage in 16 bits, even for the identity matrix",
    "special.bessel_*-float64": "PyTorch's answer is up to 1e-6 away from SciPy's",
}

# PyTorch's gradients of these contradict finite differences.
EXEMPT_GRADIENTS = {
    "as_strided_scatter-*": "PyTorch passes a gradient to elements that were overwritten",
    "cholesky_inverse-*": "PyTorch gives a gradient to the triangle that is not read",
    "cholesky_solve-*": "PyTorch gives a gradient to the triangle that is not read",
}

# Only the dtypes and shapes of these are compared, as for any call that draws random numbers.
UNINITIALISED = ["empty", "empty_*", "new_empty*", "resize_", "resize_as_"]


def exemption(group: str, of_gradients: bool) -> str | None:
    exempt = EXEMPT | EXEMPT_GRADIENTS if of_gradients else EXEMPT
    return next((why for glob, why in exempt.items() if fnmatchcase(group, glob)), None)


def is_defined(operator: str) -> bool:
    return not any(fnmatchcase(operator, glob) for glob in UNINITIALISED)

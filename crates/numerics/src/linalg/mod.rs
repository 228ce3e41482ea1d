//! Dense linear algebra on batches of f64 or complex128 matrices.
//!
//! Matrices are column-major: a tensor `[batch…, columns, rows]` holds them. All operands of a call
//! have one batch. Pivots and failure codes are int64 and count from 1, and factors are packed as
//! in LAPACK, because PyTorch shows that packing to its users.

mod eigen;
mod elimination;
mod exponential;
mod householder;
mod indefinite;
mod matrix;
mod rotation;
mod scalar;
mod schur;
mod singular;

use num_complex::Complex64;
use rushlight_backend::{Binding, Registry};

use self::matrix::for_each_problem;
use crate::routine::{Routine, last_two};

/// A routine that runs the function's real or complex form on each member of the batch.
macro_rules! batched {
    ($module:ident::$function:ident) => {
        Routine::new(|arguments| {
            for_each_problem(arguments, &mut [], batched!(arguments, $module::$function))
        })
    };
    ($module:ident::$function:ident, squares: $squares:literal) => {
        Routine::new(|arguments| {
            let solve = batched!(arguments, $module::$function);
            for_each_problem(arguments, arguments.scratch(0), solve)
        })
        .with_scratch(scratch_bytes::<$squares>)
    };
    ($arguments:ident, $module:ident::$function:ident) => {
        match $arguments.input(0).shape.dtype.is_complex() {
            true => $module::$function::<Complex64>,
            false => $module::$function::<f64>,
        }
    };
}

pub fn register(registry: &mut Registry) {
    let routines = [
        ("lu", "Tensor a, bool pivot", 3, batched!(elimination::lu)),
        ("cholesky", "Tensor a", 2, batched!(elimination::cholesky)),
        (
            "solve_triangular",
            "Tensor a, Tensor b, bool upper, bool unit",
            1,
            batched!(elimination::solve_triangular),
        ),
        ("swap_rows", "Tensor b, Tensor pivots, bool undo", 1, batched!(elimination::swap_rows)),
        ("ldl", "Tensor a, bool hermitian", 3, batched!(indefinite::factor)),
        (
            "ldl_solve",
            "Tensor factors, Tensor pivots, Tensor b, bool hermitian",
            1,
            batched!(indefinite::solve),
        ),
        ("qr", "Tensor a", 2, batched!(householder::qr)),
        ("basis", "Tensor reflectors, Tensor tau", 1, batched!(householder::basis)),
        (
            "reflect",
            "Tensor reflectors, Tensor tau, Tensor b, bool adjoint",
            1,
            batched!(householder::reflect),
        ),
        ("svd", "Tensor a", 3, batched!(singular::decompose, squares: 1)),
        ("eigh", "Tensor a", 2, batched!(eigen::hermitian, squares: 0)),
        ("eig", "Tensor a", 2, batched!(eigen::general, squares: 5)),
        ("exponential", "Tensor a", 1, batched!(exponential::exponential, squares: 1)),
    ];
    for (name, arguments, results, routine) in routines {
        routine.define(registry, name, arguments, results);
    }
}

/// Room for one input matrix, that many squares of its shorter side, and some vectors.
fn scratch_bytes<const SQUARES: usize>(binding: &Binding<'_>) -> usize {
    const VECTORS: usize = 8;
    let (shape, (batch, [a, b])) = (binding.input(0), last_two(binding.input(0)));
    let elements = a * b + SQUARES * a.min(b).pow(2) + VECTORS * a.max(b);
    batch.min(1) * elements * shape.dtype.size()
}

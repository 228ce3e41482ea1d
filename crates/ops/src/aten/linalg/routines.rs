//! Calls of the routines in `rushlight-numerics`.
//!
//! They take any inexact dtype and give double precision, so that a chain of them rounds only once.

use rushlight_ir::{DType, Expr, Message, Size, Type, Var};

use super::matrix::{batch_with, broadcast_batches, columns, order, rows, shorter_side};

/// The type of one result for each member of a batch.
enum Part {
    Matrix(DType, Size, Size),
    Vector(DType, Size),
    /// Zero, or the position at which a factorisation failed.
    Info,
    /// Vectors that nobody wants.
    Omitted,
}

/// How many singular vectors to compute.
#[derive(Clone, Copy)]
pub enum Vectors {
    None,
    Reduced,
    Complete,
}

/// A packed factorisation.
#[derive(Clone, Copy)]
pub struct Factors<'b> {
    pub packed: Var<'b>,
    pub pivots: Var<'b>,
}

pub enum Triangle {
    Upper,
    Lower,
}

impl Triangle {
    pub fn upper_if(condition: bool) -> Triangle {
        if condition { Triangle::Upper } else { Triangle::Lower }
    }
}

fn wide(x: Var<'_>) -> DType {
    x.dtype().category().widest()
}

fn like(x: Var<'_>) -> Part {
    Part::Matrix(wide(x), rows(x), columns(x))
}

fn as_column(x: Var<'_>) -> Var<'_> {
    x.unsqueeze(x.rank())
}

/// Their second input is integers.
const WITH_PIVOTS: [&str; 2] = ["ldl_solve", "swap_rows"];

/// Every input is a batch of matrices.
fn call<'b, const I: usize, const O: usize>(
    name: &str,
    inputs: [Var<'b>; I],
    flags: &[bool],
    parts: [Part; O],
) -> [Var<'b>; O] {
    let (builder, dtype) = (inputs[0].builder, wide(inputs[0]));
    for (position, input) in inputs.into_iter().enumerate() {
        let fits = match position == 1 && WITH_PIVOTS.contains(&name) {
            true => input.dtype().is_integral(),
            false => !input.dtype().is_integral() && wide(input) == dtype,
        };
        if input.rank() < 2 || !fits {
            builder.fail(format!("linear algebra cannot take a tensor of type {}", input.ty()));
        }
    }
    let widest = |x: Var<'b>| x.cast(if x.dtype().is_integral() { DType::I64 } else { dtype });
    let inputs = broadcast_batches(inputs.map(widest)).map(Var::transposed);
    let types = parts.iter().map(|part| {
        let (dtype, sizes) = match part {
            Part::Matrix(dtype, rows, columns) => (*dtype, [columns.clone(), rows.clone()]),
            Part::Vector(dtype, length) => (*dtype, [Size::ONE, length.clone()]),
            Part::Info => (DType::I64, [Size::ONE; 2]),
            Part::Omitted => (dtype, [Size::ZERO; 2]),
        };
        Type::new(dtype, batch_with(inputs[0], &sizes))
    });
    let flags = Vec::from_iter(flags.iter().map(|&flag| Expr::from(flag)));
    let results = builder.kernel(&format!("numerics::{name}"), &inputs, &flags, types.collect());
    std::array::from_fn(|index| match (&parts[index], results[index]) {
        (Part::Vector(..), result) => result.squeeze(result.rank() - 2),
        (Part::Info, result) => result.reshape(&batch_with(result, &[])),
        (_, result) => result.transposed(),
    })
}

/// Stops the run unless every member of the batch succeeded.
pub fn require_success(info: Var<'_>, message: &str) {
    info.equals(0).assert_all(Message::text(message));
}

fn square(x: Var<'_>) -> Var<'_> {
    x.conform(&batch_with(x, &[order(x), rows(x)]))
}

fn with_rows(x: Var<'_>, rows: Size) -> Var<'_> {
    x.conform(&batch_with(x, &[rows, columns(x)]))
}

fn factor<'b>(name: &str, a: Var<'b>, flag: bool) -> (Factors<'b>, Var<'b>) {
    let parts = [like(a), Part::Vector(DType::I64, shorter_side(a)), Part::Info];
    let [packed, pivots, info] = call(name, [a], &[flag], parts);
    (Factors { packed, pivots }, info)
}

pub fn lu(a: Var<'_>, pivot: bool) -> (Factors<'_>, Var<'_>) {
    factor("lu", a, pivot)
}

pub fn ldl(a: Var<'_>, hermitian: bool) -> (Factors<'_>, Var<'_>) {
    factor("ldl", square(a), hermitian)
}

fn pivot_column(pivots: Var<'_>, count: Size) -> Var<'_> {
    if !pivots.dtype().is_integral() {
        pivots.builder.fail("pivots must be integers");
    }
    with_rows(as_column(pivots), count)
}

pub fn ldl_solve<'b>(factors: Factors<'b>, b: Var<'b>, hermitian: bool) -> Var<'b> {
    let (a, b) = (square(factors.packed), with_rows(b, rows(factors.packed)));
    call("ldl_solve", [a, pivot_column(factors.pivots, rows(a)), b], &[hermitian], [like(b)])[0]
}

/// Exchanges rows of `b` as those of an LU factorisation were, or undoes that.
pub fn swap_rows<'b>(factors: Factors<'b>, b: Var<'b>, undo: bool) -> Var<'b> {
    let pivots = pivot_column(factors.pivots, shorter_side(factors.packed));
    call("swap_rows", [with_rows(b, rows(factors.packed)), pivots], &[undo], [like(b)])[0]
}

/// The lower factor, and the failure code.
pub fn cholesky(a: Var<'_>) -> [Var<'_>; 2] {
    call("cholesky", [square(a)], &[], [like(a), Part::Info])
}

pub fn solve_triangular<'b>(a: Var<'b>, b: Var<'b>, triangle: Triangle, unit: bool) -> Var<'b> {
    let (b, upper) = (with_rows(b, rows(a)), matches!(triangle, Triangle::Upper));
    call("solve_triangular", [square(a), b], &[upper, unit], [like(b)])[0]
}

/// R with the reflectors below it, and their factors.
pub fn qr(a: Var<'_>) -> [Var<'_>; 2] {
    call("qr", [a], &[], [like(a), Part::Vector(wide(a), shorter_side(a))])
}

fn reflections<'b>(reflectors: Var<'b>, tau: Var<'b>) -> [Var<'b>; 2] {
    let fits = Expr::at_most(tau.size(tau.last_axis()), shorter_side(reflectors));
    tau.builder.require(fits, "there are more factors than reflectors", &[]);
    [reflectors, as_column(tau.cast(wide(reflectors)))]
}

/// The first `count` columns of the product of reflections.
pub fn basis<'b>(reflectors: Var<'b>, tau: Var<'b>, count: Size) -> Var<'b> {
    let part = Part::Matrix(wide(reflectors), rows(reflectors), count);
    call("basis", reflections(reflectors, tau), &[], [part])[0]
}

/// The product of reflections, or its adjoint, times `b`.
pub fn reflect<'b>(reflectors: Var<'b>, tau: Var<'b>, b: Var<'b>, adjoint: bool) -> Var<'b> {
    let ([reflectors, tau], b) = (reflections(reflectors, tau), with_rows(b, rows(reflectors)));
    call("reflect", [reflectors, tau, b], &[adjoint], [like(b)])[0]
}

/// U, the descending singular values, and V.
pub fn svd(a: Var<'_>, vectors: Vectors) -> [Var<'_>; 3] {
    let side = |length: Size| match vectors {
        Vectors::None => Part::Omitted,
        Vectors::Reduced => Part::Matrix(wide(a), length, shorter_side(a)),
        Vectors::Complete => Part::Matrix(wide(a), length.clone(), length),
    };
    call(
        "svd",
        [a],
        &[],
        [side(rows(a)), Part::Vector(DType::F64, shorter_side(a)), side(columns(a))],
    )
}

/// The ascending eigenvalues of the Hermitian matrix with this lower triangle, and its vectors.
pub fn eigh(a: Var<'_>, with_vectors: bool) -> [Var<'_>; 2] {
    let vectors = if with_vectors { like(a) } else { Part::Omitted };
    call("eigh", [square(a)], &[], [Part::Vector(DType::F64, rows(a)), vectors])
}

pub fn eig(a: Var<'_>, with_vectors: bool) -> [Var<'_>; 2] {
    let size = if with_vectors { rows(a) } else { Size::ZERO };
    let parts = [Part::Vector(DType::C128, rows(a)), Part::Matrix(DType::C128, size.clone(), size)];
    call("eig", [square(a)], &[], parts)
}

pub fn exponential(a: Var<'_>) -> Var<'_> {
    call("exponential", [square(a)], &[], [like(a)])[0]
}

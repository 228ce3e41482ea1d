//! Matrix products.

mod contraction;
mod einsum;
mod grouped;

use rushlight_ir::{DType, Expr, Function, Number, Size, Var};

use super::linalg::matrix::{conjugate, identity, order};
use crate::Result;
use crate::call::{Arg, Call};
use crate::promotion::promote_all;
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    contraction::register(table);
    einsum::register(table);
    grouped::register(table);

    table.op("matmul linalg_matmul mm mm.dtype bmm bmm.dtype mv dot", |c| {
        let [a, b] = factors(c, 0)?;
        Ok(product(a, b).cast(out_dtype_or(c, a.dtype())?))
    });
    table.op("vdot", |c| {
        let [a, b] = factors(c, 0)?;
        Ok(product(conjugate(a), b).cast(a.dtype()))
    });
    table.op("_int_mm torchao::int_matmul", |c| {
        let [a, b] = factors(c, 0)?;
        Ok(a.cast(DType::I32).matmul(b.cast(DType::I32)))
    });
    table.multi("_foreach_mm", |c| {
        let pairs = c.tensors("self")?.into_iter().zip(c.tensors("mat2")?);
        Ok(pairs.map(|(a, b)| a.matmul(b).cast(a.dtype())).collect())
    });
    table.op("linear", |c| {
        Ok(linear(c.input()?, c.tensor("weight")?, c.optional("bias", Call::tensor)?))
    });

    table.op("addmm addmm.dtype addmv baddbmm baddbmm.dtype", |c| {
        let [a, b] = factors(c, 1)?;
        Ok(add_product(c, product(a, b))?.cast(out_dtype_or(c, a.dtype())?))
    });
    table.op("_addmm_activation", |c| {
        let [a, b] = factors(c, 1)?;
        let sum = add_product(c, product(a, b))?.cast(a.dtype());
        Ok(if c.flag("use_gelu")? { sum.unary(Function::Gelu) } else { sum.maximum(0) })
    });
    table.op("addbmm", |c| {
        let [a, b] = factors(c, 1)?;
        let b = b.conform(&[a.size(0), a.size(2), b.size(2)]);
        Ok(add_product(c, a.transpose(0, 1).merge(1..3).matmul(b.merge(0..2)))?.cast(a.dtype()))
    });
    table.op("addr", |c| {
        let dtype = c.common_dtype(3)?;
        let [a, b] = factors(c, 1)?.map(|factor| factor.cast(dtype).widened());
        Ok(add_product(c, a.unsqueeze(1) * b)?.cast(dtype))
    });

    table.op("linalg_multi_dot chain_matmul", |c| {
        let name = if c.has("tensors") { "tensors" } else { "matrices" };
        chain(&c.tensors(name)?)
    });
    table.op("linalg_matrix_power matrix_power", |c| {
        let (x, exponent) = (c.input()?, c.int("n")?);
        let base = if exponent < 0 { c.aten("linalg_inv", &[x.into()])? } else { x };
        Ok(power(base, exponent.unsigned_abs()))
    });

    table.general("linear_backward", linear_backward);
    table.general("matmul_backward", matmul_backward);
}

/// The two tensor arguments from position `first` on.
pub fn factors<'b>(c: &Call<'b>, first: usize) -> Result<[Var<'b>; 2]> {
    let factor = |position| c.arg_at(position).as_tensor().ok_or("a factor must be a tensor");
    Ok([factor(first)?, factor(first + 1)?])
}

/// As [`factors`] from the first argument on, in their common dtype.
pub fn promoted_factors<'b>(c: &Call<'b>) -> Result<[Var<'b>; 2]> {
    let dtype = c.common_dtype(2)?;
    Ok(factors(c, 0)?.map(|factor| factor.cast(dtype)))
}

pub fn out_dtype_or(c: &Call<'_>, fallback: DType) -> Result<DType> {
    Ok(c.optional("out_dtype", Call::dtype)?.unwrap_or(fallback))
}

/// `torch.matmul`, left in the wide dtype.
pub fn product<'b>(a: Var<'b>, b: Var<'b>) -> Var<'b> {
    let result = (if a.rank() == 1 { a.unsqueeze(0) } else { a }).matmul(if b.rank() == 1 {
        b.unsqueeze(1)
    } else {
        b
    });
    let result =
        if a.rank() == 1 { result.squeeze(result.rank().saturating_sub(2)) } else { result };
    if b.rank() == 1 { result.squeeze(result.last_axis()) } else { result }
}

pub fn linear<'b>(x: Var<'b>, weight: Var<'b>, bias: Option<Var<'b>>) -> Var<'b> {
    let result = product(x, weight.transposed());
    bias.map_or(result, |bias| result + bias.cast(result.dtype())).cast(x.dtype())
}

/// `beta * self + alpha * product`, in the product's dtype. A `beta` of zero keeps NaNs in `self` out.
fn add_product<'b>(c: &Call<'b>, product: Var<'b>) -> Result<Var<'b>> {
    let (addend, alpha, beta) = (c.input()?, c.scalar("alpha")?, c.scalar("beta")?);
    let scaled = |term: Var<'b>, by: &Expr| match by.known() {
        Some(Number::Int(1) | Number::Float(1.0)) => term,
        _ => term * by,
    };
    let (result, addend) = (scaled(product, &alpha), addend.cast(product.dtype()));
    Ok(match beta.known().map(Number::is_true) {
        Some(false) => result,
        Some(true) => result + scaled(addend, &beta),
        None => result + (addend * &beta).where_(addend.scalar(&beta).differs(0), 0),
    })
}

/// Multiplies matrices in the order that costs least at the sizes seen during export. The first
/// and the last may be vectors.
fn chain<'b>(tensors: &[Var<'b>]) -> Result<Var<'b>> {
    fn multiply<'b>(tensors: &[Var<'b>], cuts: &[Vec<usize>], from: usize, to: usize) -> Var<'b> {
        if from == to {
            return tensors[from];
        }
        let cut = cuts[from][to];
        let left = multiply(tensors, cuts, from, cut);
        product(left, multiply(tensors, cuts, cut + 1, to)).cast(left.dtype())
    }
    let tensors = promote_all(tensors)?;
    let count = tensors.len();
    let last = *tensors.last().ok_or("there is nothing to multiply")?;
    let outer = |x: Var<'b>, axis| if x.rank() == 1 { Size::ONE } else { x.size(axis) };
    let inner = tensors[1..].iter().map(|x| x.size(0));
    let sizes = [outer(tensors[0], 0)].into_iter().chain(inner).chain([outer(last, 1)]);
    let sizes = Vec::from_iter(sizes.map(|size| size.hint() as f64));

    let (mut costs, mut cuts) = (vec![vec![0.0; count]; count], vec![vec![0; count]; count]);
    for from in (0..count).rev() {
        for to in from + 1..count {
            let cost = |cut: usize| {
                costs[from][cut] + costs[cut + 1][to] + sizes[from] * sizes[cut + 1] * sizes[to + 1]
            };
            let best =
                (from..to).rev().min_by(|&a, &b| cost(a).total_cmp(&cost(b))).unwrap_or(from);
            (costs[from][to], cuts[from][to]) = (cost(best), best);
        }
    }
    Ok(multiply(&tensors, &cuts, 0, count - 1))
}

fn power(base: Var<'_>, exponent: u64) -> Var<'_> {
    match exponent {
        0 => identity(base, &order(base), &order(base)),
        1 => base,
        _ => {
            let even = power(base.matmul(base).cast(base.dtype()), exponent / 2);
            if exponent % 2 == 1 { base.matmul(even).cast(base.dtype()) } else { even }
        }
    }
}

fn linear_backward<'b>(c: &Call<'b>) -> Result<Vec<Arg<'b>>> {
    let (x, gradient, weight) = (c.input()?, c.tensor("grad_output")?, c.tensor("weight")?);
    let [x_rows, rows] = [x, gradient].map(|side| side.merge(0..side.last_axis()));
    let gradients =
        [product(gradient, weight), rows.transposed().matmul(x_rows), rows.widened().sum(&[0])];
    c.wanted("output_mask", gradients.map(|gradient| gradient.cast(x.dtype())))
}

fn matmul_backward<'b>(c: &Call<'b>) -> Result<Vec<Arg<'b>>> {
    let (gradient, [a, b]) = (c.input()?, factors(c, 1)?);
    let (left, right) = (a.with_rank(2), if b.rank() == 1 { b.unsqueeze(1) } else { b });
    let gradient = if b.rank() == 1 { gradient.unsqueeze(gradient.rank()) } else { gradient };
    let gradient = if a.rank() == 1 { gradient.unsqueeze(gradient.last_axis()) } else { gradient };
    let summed_like = |full: Var<'b>, matrix: Var<'b>, original: Var<'b>| {
        let matrix = matrix.with_rank(full.rank());
        let broadcast = Vec::from_iter((0..full.rank()).filter(|&axis| matrix.size(axis).is(1)));
        full.sum(&broadcast).reshape(&original.shape()).cast(original.dtype())
    };
    let gradients = [
        summed_like(gradient.matmul(conjugate(right).transposed()), left, a),
        summed_like(conjugate(left).transposed().matmul(gradient), right, b),
    ];
    c.wanted("mask", gradients)
}

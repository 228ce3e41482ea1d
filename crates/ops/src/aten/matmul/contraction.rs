//! Products of vectors and tensors that are special cases of Einstein summation.

use rushlight_ir::{Size, Var};

use super::einsum::{Label, Term, contract};
use super::{factors, promoted_factors};
use crate::Result;
use crate::aten::linalg::matrix::conjugate;
use crate::call::Call;
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    table.op("outer ger", |c| {
        let [a, b] = promoted_factors(c)?;
        Ok(a.unsqueeze(1) * b)
    });
    table.op("inner", |c| {
        let [a, b] = promoted_factors(c)?;
        if a.rank() == 0 || b.rank() == 0 {
            return Ok(a * b);
        }
        tensordot(a, b, &[a.last_axis()], &[b.last_axis()])
    });
    table.op("tensordot", |c| {
        let [a, b] = promoted_factors(c)?;
        tensordot(a, b, &c.axes("dims_self", a.rank())?, &c.axes("dims_other", b.rank())?)
    });
    table.op("linalg_vecdot", |c| {
        let [a, b] = promoted_factors(c)?;
        let products = conjugate(a) * b;
        let axis = c.axis("dim", products.rank())?;
        Ok(products.with_rank(1).widened().sum(&[axis]).cast(a.dtype()))
    });
    table.op("kron", |c| {
        let [a, b] = promoted_factors(c)?;
        Ok(kronecker(a.with_rank(b.rank()), b.with_rank(a.rank())))
    });
    table.op("cross linalg_cross", cross);
    table.op("bilinear", |c| {
        let ([a, b], weight) = (factors(c, 0)?, c.tensor("weight")?);
        let rows = |x: Var<'_>| x.shape()[..x.last_axis()].to_vec();
        let terms = vec![
            Term { tensor: a.merge(0..a.last_axis()), labels: vec![0, 2] },
            Term { tensor: weight, labels: vec![1, 2, 3] },
            Term { tensor: b.merge(0..b.last_axis()), labels: vec![0, 3] },
        ];
        let result = contract(terms, &[0, 1], &[])?.split_axis(0, &rows(a));
        Ok(c.optional("bias", Call::tensor)?.map_or(result, |bias| result + bias))
    });
    table.op("_trilinear", trilinear);
    table.op("_compute_linear_combination", |c| {
        let [x, coefficients] = factors(c, 0)?;
        tensordot(coefficients.cast(x.dtype()), x, &[1], &[0])
    });
}

fn tensordot<'b>(a: Var<'b>, b: Var<'b>, a_axes: &[usize], b_axes: &[usize]) -> Result<Var<'b>> {
    if a_axes.len() != b_axes.len() {
        return Err("both tensors must have the same number of axes to sum over".into());
    }
    let label = |axis: usize| match b_axes.iter().position(|&summed| summed == axis) {
        Some(pair) => a_axes[pair],
        None => a.rank() + axis,
    };
    let left = Term { tensor: a, labels: (0..a.rank()).collect() };
    let right = Term { tensor: b, labels: (0..b.rank()).map(label).collect() };
    let mut output = [&left.labels[..], &right.labels].concat();
    output.retain(|label| !a_axes.contains(label));
    contract(vec![left, right], &output, &[])
}

/// Both have the same rank.
fn kronecker<'b>(a: Var<'b>, b: Var<'b>) -> Var<'b> {
    let (mut left, mut right, mut shape) = (Vec::new(), Vec::new(), Vec::new());
    for (outer, inner) in a.shape().into_iter().zip(b.shape()) {
        shape.push(&outer * &inner);
        // Leaving out what is 1 on both sides keeps the rank from doubling needlessly.
        for pair in [(outer, Size::ONE), (Size::ONE, inner)] {
            if !pair.0.is(1) || !pair.1.is(1) {
                left.push(pair.0);
                right.push(pair.1);
            }
        }
    }
    (a.reshape(&left) * b.reshape(&right)).reshape(&shape)
}

fn cross<'b>(c: &Call<'b>) -> Result<Var<'b>> {
    let [a, b] = promoted_factors(c)?;
    let axis = match c.optional("dim", |c, name| c.axis(name, a.rank()))? {
        Some(axis) => axis,
        None => a.shape().iter().position(|size| size.is(3)).ok_or("no axis has size 3")?,
    };
    let [left, right] = [a, b].map(|side| side.conform(&side.shape_with(axis, 3)).widened());
    let term = |i: usize, j: usize| left.slice(axis, i, 1, 1) * right.slice(axis, j, 1, 1);
    let parts = [(1, 2), (2, 0), (0, 1)].map(|(i, j)| term(i, j) - term(j, i));
    Ok(c.builder.concat(&parts, axis).cast(a.dtype()))
}

/// Each of three tensors lacks the axes that its `expand` list names.
fn trilinear<'b>(c: &Call<'b>) -> Result<Var<'b>> {
    c.ignore(&["unroll_dim"]);
    let rank = c.input()?.rank() + c.ints("expand1")?.len();
    let all_but = |name: &str| -> Result<Vec<Label>> {
        let absent = c.axes(name, rank)?;
        Ok((0..rank).filter(|axis| !absent.contains(axis)).collect())
    };
    let mut terms = Vec::new();
    for (name, expand) in [("i1", "expand1"), ("i2", "expand2"), ("i3", "expand3")] {
        let (tensor, labels) = (c.tensor(name)?, all_but(expand)?);
        if tensor.rank() != labels.len() {
            return Err(format!("the argument `{expand}` does not fit `{name}`"));
        }
        terms.push(Term { tensor, labels });
    }
    contract(terms, &all_but("sumdim")?, &[])
}

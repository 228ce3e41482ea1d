//! Products of groups of rows, each with a matrix of its own, as in a mixture of experts.
//!
//! A loop visits the groups that are not empty, so an expert that gets no rows costs nothing.

use rushlight_ir::{DType, Message, Size, Var};

use super::{factors, out_dtype_or};
use crate::Result;
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    table.op("_grouped_mm transformers::grouped_mm_fallback", |c| {
        let [a, b] = factors(c, 0)?;
        let dtype = out_dtype_or(c, a.dtype())?;
        grouped_product(a, b, c.arg("offs").as_tensor(), dtype)
    });
    table.multi("transformers::grouped_mm_fallback_backward", |c| {
        let ([x, weight], gradient) = (factors(c, 0)?, c.tensor("grad_output")?);
        let ends = Some(c.tensor("offs")?);
        Ok(vec![
            grouped_product(gradient, weight.transposed(), ends, x.dtype())?,
            grouped_product(x.transposed(), gradient, ends, weight.dtype())?,
        ])
    });
}

/// `ends` divides the rows of a plain matrix on the left, the columns of one on the right, or the
/// summed axis if both are plain. Whatever lies in no group gives zeros.
fn grouped_product<'b>(
    a: Var<'b>,
    b: Var<'b>,
    ends: Option<Var<'b>>,
    dtype: DType,
) -> Result<Var<'b>> {
    let zeros = |shape: &[Size]| a.builder.full(dtype, shape, 0);
    Ok(match (a.rank(), b.rank(), ends) {
        (3, 3, None) => a.matmul(b).cast(dtype),
        (2, 3, Some(ends)) => {
            let (ends, result) = (ends.conform(&[b.size(0)]), zeros(&[a.size(0), b.size(2)]));
            for_each_group(ends, &a.size(0), result, [a, b], |group, result, [a, b]| {
                let rows = a.slice(0, &group.start, &group.length, 1);
                let product = rows.matmul(b.slice(0, &group.index, 1, 1).squeeze(0));
                result.update_slice(0, &group.start, 1, product.cast(dtype))
            })
        }
        (3, 2, Some(_)) => {
            grouped_product(b.transposed(), a.transposed(), ends, dtype)?.transposed()
        }
        (2, 2, Some(ends)) => {
            let b = b.conform(&[a.size(1), b.size(1)]);
            let result = zeros(&[ends.size(0), a.size(0), b.size(1)]);
            for_each_group(ends, &a.size(1), result, [a, b], |group, result, [a, b]| {
                let left = a.slice(1, &group.start, &group.length, 1);
                let product = left.matmul(b.slice(0, &group.start, &group.length, 1));
                result.update_slice(0, &group.index, 1, product.cast(dtype).unsqueeze(0))
            })
        }
        _ => return Err("`offs` must be given exactly when a factor has two axes".into()),
    })
}

struct Group {
    index: Size,
    start: Size,
    length: Size,
}

/// Folds `step` over the groups that `ends` cuts from an axis of size `total`.
fn for_each_group<'b>(
    ends: Var<'b>,
    total: &Size,
    initial: Var<'b>,
    [a, b]: [Var<'b>; 2],
    step: impl for<'n> FnOnce(&Group, Var<'n>, [Var<'n>; 2]) -> Var<'n>,
) -> Var<'b> {
    let (builder, count) = (ends.builder, ends.size(0));
    let ends = ends.cast(DType::I64).minimum(total);
    let starts = ends.pad(0, 1, 0, 0).slice(0, 0, &count, 1);
    starts.le(ends).assert_all(Message::text("group offsets must start from 0 and never decrease"));
    let occupied = starts.lt(ends).nonzero().flatten();
    let groups = [occupied, starts.take(0, occupied), (ends - starts).take(0, occupied)];
    let others = [builder.stack(&groups, 1), a, b];
    builder.repeat(&occupied.size(0), &[initial], &others, |_, trip, result, others| {
        let entry = others[0].slice(0, trip, 1, 1);
        let field = |column: usize, limit: &Size| entry.slice(1, column, 1, 1).item_up_to(limit);
        let group = Group {
            index: field(0, &(&count - 1)),
            start: field(1, total),
            length: field(2, total),
        };
        vec![step(&group, result[0], [others[1], others[2]])]
    })[0]
}

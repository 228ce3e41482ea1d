//! Padding.

use rushlight_ir::{Expr, Reduction, Size, Var};

use crate::Result;
use crate::call::Call;
use crate::table::Table;

#[derive(Clone, Copy)]
enum Mode {
    Reflect,
    Replicate,
    Circular,
    Constant,
}

/// In the order of PyTorch's codes for them.
const MODES: [(&str, Mode); 4] = [
    ("reflect", Mode::Reflect),
    ("replicate", Mode::Replicate),
    ("circular", Mode::Circular),
    ("constant", Mode::Constant),
];

pub fn register(table: &mut Table<'_>) {
    table.op("constant_pad_nd", |c| pad(c, Mode::Constant));
    table.op("_pad_circular", |c| pad(c, Mode::Circular));
    table.op("pad", |c| {
        let name = c.string("mode")?;
        let known = MODES.iter().find(|(own, _)| *own == name);
        pad(c, known.ok_or_else(|| format!("there is no padding mode called `{name}`"))?.1)
    });
    table.op("_pad_enum", |c| {
        pad(c, MODES.get(c.count("mode")?).ok_or("there is no such padding mode")?.1)
    });
    for (name, mode) in [("reflection", Mode::Reflect), ("replication", Mode::Replicate)] {
        for rank in 1..=3 {
            table.op(&format!("{name}_pad{rank}d"), move |c| pad(c, mode));
            table.op(&format!("{name}_pad{rank}d_backward"), move |c| pad_backward(c, mode));
        }
    }
    table.op("pad_sequence", pad_sequence);
}

/// How much one axis grows at each end. Negative amounts cut it.
struct Margins {
    axis: usize,
    before: Size,
    after: Size,
}

/// The axes that change. The amounts come in pairs, from the last axis backwards.
fn margins(c: &Call<'_>, rank: usize) -> Result<Vec<Margins>> {
    let amounts = c.sizes(if c.has("pad") { "pad" } else { "padding" })?;
    let (pairs, []) = amounts.as_chunks() else {
        return Err("padding needs two amounts for each axis".into());
    };
    if pairs.len() > rank {
        return Err(format!("a tensor with {rank} axes cannot be padded on {}", pairs.len()));
    }
    let all = (0..rank).rev().zip(pairs.iter().cloned());
    let all = all.map(|(axis, [before, after])| Margins { axis, before, after });
    Ok(all.filter(|margins| !margins.before.is(0) || !margins.after.is(0)).collect())
}

fn pad<'b>(c: &Call<'b>, mode: Mode) -> Result<Var<'b>> {
    let (x, value) = (c.input()?, c.optional("value", Call::scalar)?.unwrap_or(0.into()));
    Ok(margins(c, x.rank())?.iter().fold(x, |x, margins| match mode {
        Mode::Constant => x.pad(margins.axis, &margins.before, &margins.after, &value),
        _ => x.take(margins.axis, sources(x, margins, mode)),
    }))
}

fn pad_backward<'b>(c: &Call<'b>, mode: Mode) -> Result<Var<'b>> {
    let (gradient, x) = (c.input()?, c.tensor("self")?);
    let folded = margins(c, x.rank())?.iter().fold(gradient.widened(), |gradient, margins| {
        let zeros =
            gradient.scalar(0).expand(&gradient.shape_with(margins.axis, x.size(margins.axis)));
        zeros.put(margins.axis, sources(x, margins, mode), gradient, Some(Reduction::Sum))
    });
    Ok(folded.cast(gradient.dtype()))
}

/// The position in `x` that each position of the padded axis repeats.
fn sources<'b>(x: Var<'b>, Margins { axis, before, after }: &Margins, mode: Mode) -> Var<'b> {
    let size = x.size(*axis);
    let (length, last) = (&size + before + after, &size - 1);
    let require = |condition| {
        let template = "an axis of size {} cannot be padded by {} and {} in this mode";
        x.builder.require(condition, template, &[&size, before, after].map(Expr::from));
    };
    require(Expr::at_most(0, &length));
    let positions = x.builder.iota(length) - before;
    match mode {
        Mode::Reflect => {
            require(Expr::less(before.maximum(after), &size));
            -(positions.abs() - &last).abs() + last
        }
        Mode::Circular => {
            require(Expr::at_most(before.maximum(after), &size));
            // What is cut takes no part in the cycle.
            let (start, kept) =
                (before.minimum(0) * -1, &size + before.minimum(0) + after.minimum(0));
            (positions - &start).remainder(kept.maximum(1)) + start
        }
        Mode::Replicate | Mode::Constant => positions.maximum(0).minimum(last),
    }
}

fn pad_sequence<'b>(c: &Call<'b>) -> Result<Var<'b>> {
    let (sequences, value) = (c.tensors("sequences")?, c.scalar("padding_value")?);
    let dtype = sequences.first().ok_or("there is no sequence to pad")?.dtype();
    let longest = sequences.iter().fold(Size::ZERO, |longest, x| longest.maximum(x.size(0)));
    let on_left = c.string("padding_side")? == "left";
    let padded = sequences.iter().map(|x| {
        let start = if on_left { &longest - x.size(0) } else { Size::ZERO };
        c.builder.full(dtype, &x.shape_with(0, &longest), &value).update_slice(
            0,
            start,
            1,
            x.cast(dtype),
        )
    });
    Ok(c.builder.stack(&Vec::from_iter(padded), usize::from(!c.flag("batch_first")?)))
}

//! Embeddings and scattering.

use rushlight_ir::{Size, Var};
use rushlight_ops::{Arg, Call};

use super::{Backward, Table, all};
use crate::{Result, Shares};

pub fn register(table: &mut Table<'_>) {
    table.rule_if(
        "embedding",
        |c| Ok(c.flag("scale_grad_by_freq")? || !c.size("padding_idx")?.is(-1)),
        |c| {
            let [indices, padding, scales] =
                c.arguments(["indices", "padding_idx", "scale_grad_by_freq"]);
            let arguments =
                [c.cotangent(0).into(), indices, c.input()?.size(0).into(), padding, scales];
            all([c.aten("embedding_dense_backward", &arguments)?])
        },
    );
    table.rule(
        "embedding_bag embedding_bag.padding_idx _embedding_bag _embedding_bag_forward_only",
        embedding_bag,
    );
    // A place that is named twice is filled once.
    table.rule("index_fill.int_Tensor", |c| {
        let (g, [axis, index]) = (c.cotangent(0), c.arguments(["dim", "index"]));
        let kept = c.aten("index_fill.int_Scalar", &[g.into(), axis, index, 0.into()])?;
        Ok(vec![Some(kept), None, None, Some(g - kept)])
    });
    table.rule_if(
        "scatter_reduce.two index_reduce",
        |c| Ok(!c.flag("include_self")? && ["amax", "amin"].contains(&&*c.string("reduce")?)),
        extreme_of_updates,
    );
}

fn embedding_bag<'b>(c: &Backward<'b>) -> Result<Shares<'b>> {
    let (weight, g) = (c.input()?, Arg::from(c.cotangent(0)));
    let padding = Arg::from(match c.optional("padding_idx", Call::size)? {
        Some(row) if c.schema.name() == "embedding_bag" => row.modulo(weight.size(0).maximum(1)),
        row => row.unwrap_or(Size::from(-1)),
    });
    let [indices, offsets, scales, mode, factors, closed] = c.arguments([
        "indices",
        "offsets",
        "scale_grad_by_freq",
        "mode",
        "per_sample_weights",
        "include_last_offset",
    ]);
    let (bags, options) = ([indices, offsets], [scales, mode.clone(), false.into(), factors]);
    let (table, last) = ([weight.into()], [closed, padding.clone()]);
    // The side results that the file records may be cut short.
    let again = c.delegate("_embedding_bag", &[&table[..], &bags, &options, &last].concat())?;
    let (g, rows, padding) = ([g], [weight.size(0).into()], [padding]);
    let arguments = [&g[..], &bags, &again[1..], &rows, &options, &padding].concat();
    let mut shares = vec![None; 7];
    shares[0] = Some(c.aten("_embedding_bag_backward", &arguments)?);
    if c.arg("per_sample_weights").as_tensor().is_some() {
        let arguments = [&g[..], &table, &bags, &again[1..2], &[mode], &padding].concat();
        shares[6] = Some(c.aten("_embedding_bag_per_sample_weights_backward", &arguments)?);
    }
    Ok(shares)
}

/// An old element that equals the result counts as a tie in PyTorch, though it gets no share.
fn extreme_of_updates<'b>(c: &Backward<'b>) -> Result<Shares<'b>> {
    let (is_whole_slices, place) = (c.has("source"), c.arguments(["dim", "index"]));
    let at_index = |name, base: Var<'b>, more: &[Arg<'b>]| {
        c.aten(name, &[&[base.into()], &place[..], more].concat())
    };
    let (read, add, fill) = match is_whole_slices {
        true => ("index_select", "index_add", "index_fill.int_Scalar"),
        false => ("gather", "scatter_add", "scatter.value"),
    };
    let source = c.tensor(if is_whole_slices { "source" } else { "src" })?.widened();
    let (x, y, g) = (c.input()?.widened(), c.result(0), c.cotangent(0));
    let found = at_index(read, y, &[])?;
    let corner = |part: Var<'b>, axis| part.slice(axis, 0, found.size(axis), 1);
    let used = (0..source.rank().min(found.rank())).fold(source, corner);
    let wins = used.equals(found.reshape(&used.shape()));
    let ties = at_index(add, x.equals(y).cast(g.dtype()), &[wins.cast(g.dtype()).into()])?;
    let of_used = at_index(read, g / ties, &[])?.reshape(&used.shape()).where_(wins, 0);
    let padded = |part: Var<'b>, axis| part.pad(axis, 0, source.size(axis) - part.size(axis), 0);
    let of_source = (0..source.rank()).fold(of_used, padded);
    Ok(vec![Some(at_index(fill, g, &[0.into()])?), None, None, Some(of_source)])
}

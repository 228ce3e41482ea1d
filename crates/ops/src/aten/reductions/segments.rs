//! Reductions over runs of an axis.

use rushlight_ir::{DType, Expr, Message, Reduction, Size, Var};

use crate::Result;
use crate::aten::sorting::search;
use crate::call::Call;
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    table.op("segment_reduce", |c| {
        let (data, segments) = (c.tensor("data")?, Segments::new(c)?);
        let mut totals = segments.reduce(data.widened(), segments.reduction, &segments.initial);
        if segments.averages {
            // Without an initial value, the mean of nothing is NaN.
            let least = i64::from(c.optional("initial", Call::scalar)?.is_some());
            totals = totals / segments.lengths.maximum(least).cast(totals.dtype());
        }
        Ok(totals.cast(data.dtype()))
    });
    table.op("_segment_reduce_backward", backward);
}

struct Segments<'b> {
    axis: usize,
    /// Each element's segment, counted from 1, in the data's shape. The elements before and after
    /// all segments have a slot each.
    slots: Var<'b>,
    /// Each segment's length, broadcasting against the result.
    lengths: Var<'b>,
    reduction: Reduction,
    averages: bool,
    initial: Expr,
}

impl<'b> Segments<'b> {
    fn new(c: &Call<'b>) -> Result<Segments<'b>> {
        let data = c.tensor("data")?;
        let axis = c.axis("axis", data.rank())?;
        let (lengths, trusted) = (c.optional("lengths", Call::tensor)?, c.flag("unsafe")?);
        let offsets = match (c.optional("offsets", Call::tensor)?, lengths) {
            (Some(offsets), _) => offsets.cast(DType::I64),
            (None, Some(lengths)) => {
                let lengths = lengths.cast(DType::I64);
                if !trusted && c.has("unsafe") {
                    let fits =
                        lengths.reduce_keeping(Reduction::Sum, &[axis]).equals(data.size(axis));
                    (lengths.ge(0) & fits)
                        .assert_all(Message::text("the segments' lengths must add up to the axis"));
                }
                lengths.scan(Reduction::Sum, axis).pad(axis, 1, 0, 0)
            }
            (None, None) => return Err("segments need lengths or offsets".into()),
        };
        let spread = |x: Var<'b>| {
            x.reshape(&[x.shape(), vec![Size::ONE; data.rank().saturating_sub(x.rank())]].concat())
        };
        let positions =
            c.builder.iota(data.size(axis)).expand(&offsets.shape_with(axis, data.size(axis)));
        let count = offsets.size(axis) - 1;
        let name = c.string("reduce")?;
        let (reduction, identity) = match name.as_str() {
            "sum" | "mean" => (Reduction::Sum, 0.0),
            "prod" => (Reduction::Product, 1.0),
            "max" | "amax" => (Reduction::Max, f64::NEG_INFINITY),
            "min" | "amin" => (Reduction::Min, f64::INFINITY),
            other => return Err(format!("there is no reduction called `{other}`")),
        };
        Ok(Segments {
            axis,
            slots: spread(search(offsets, positions, true)).expand(&data.shape()),
            lengths: spread(offsets.narrow(axis, 1, &count) - offsets.narrow(axis, 0, &count)),
            reduction,
            averages: name == "mean",
            initial: c.optional("initial", Call::scalar)?.unwrap_or(identity.into()),
        })
    }

    fn reduce(&self, values: Var<'b>, reduction: Reduction, initial: &Expr) -> Var<'b> {
        let count = self.lengths.size(self.axis);
        let start = values.scalar(initial).expand(&values.shape_with(self.axis, &count + 2));
        start
            .scatter_along(self.axis, self.slots, values, Some(reduction))
            .slice(self.axis, 1, count, 1)
    }

    /// Gives each element its segment's value, or zero if it is in none.
    fn distribute(&self, totals: Var<'b>) -> Var<'b> {
        totals.pad(self.axis, 1, 1, 0).gather(self.axis, self.slots)
    }

    /// For each element, how many of its segment are `marked`.
    fn count(&self, marked: Var<'b>) -> Var<'b> {
        self.distribute(self.reduce(marked.cast(DType::I64), Reduction::Sum, &0.into()))
    }
}

fn backward<'b>(c: &Call<'b>) -> Result<Var<'b>> {
    let (segments, data) = (Segments::new(c)?, c.tensor("data")?.widened());
    let mut gradient = c.input()?.widened();
    if segments.averages {
        gradient = gradient / segments.lengths.cast(data.dtype());
    }
    let gradient = segments.distribute(gradient);
    let output = segments.distribute(c.tensor("output")?.widened());
    let result = match segments.reduction {
        Reduction::Sum => gradient,
        Reduction::Product => {
            let absorbs = data.equals(0) | data.is_nan();
            let rest =
                segments.reduce(data.replace(absorbs, 1), Reduction::Product, &segments.initial);
            let others =
                segments.distribute(rest).where_(segments.count(absorbs).equals(1), output);
            gradient * others.where_(absorbs, output / data)
        }
        Reduction::Max | Reduction::Min => {
            let wins = data.equals(output) | data.is_nan();
            // PyTorch shares only positive gradients among ties.
            let ties = segments.count(wins).cast(data.dtype()).where_(gradient.gt(0), 1);
            (gradient / ties).where_(wins, 0)
        }
    };
    Ok(result.cast(c.input()?.dtype()))
}

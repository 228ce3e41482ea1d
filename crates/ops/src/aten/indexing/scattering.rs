//! Writing and accumulating along one axis.

use rushlight_ir::{DType, Indexing, Reduction, Var};

use crate::Result;
use crate::call::{Arg, Call};
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    table.op(
        "scatter.src scatter.value scatter.reduce scatter.value_reduce scatter_reduce.two",
        |c| {
            let x = c.input()?;
            let source = c.tensor_as(if c.has("src") { "src" } else { "value" }, x.dtype())?;
            scatter(c, x, source, Merge::named(c)?)
        },
    );
    table.op("scatter_add", |c| scatter(c, c.input()?, c.tensor("src")?, Merge::ADD));
    table.op("gather_backward", |c| {
        c.ignore(&["sparse_grad"]);
        scatter(c, c.tensor("self")?.filled(0), c.input()?, Merge::ADD)
    });

    table.op("index_copy index_reduce", |c| {
        write_slices(c, c.input()?, c.tensor("source")?, Merge::named(c)?)
    });
    table.op("index_add", |c| {
        let (source, alpha) = (c.tensor("source")?, c.scalar("alpha")?);
        let scaled = match alpha == 1.into() {
            true => source,
            false => (source.widened() * alpha).cast(source.dtype()),
        };
        write_slices(c, c.input()?, scaled, Merge::ADD)
    });
    table.op("index_select_backward", |c| {
        write_slices(c, c.zero_gradient("self_sizes")?, c.input()?, Merge::ADD)
    });
    table.op("index_fill.int_Scalar index_fill.int_Tensor", |c| {
        let ((x, axis), index) = (c.input_and_axis()?, c.tensor("index")?.flatten());
        let (indexing, value) = (Indexing { axis, wraps: true }, c.tensor_as("value", x.dtype())?);
        Ok(x.with_rank(1).scatter(indexing, &[index], value, None).reshape(&x.shape()))
    });

    table.op("cummaxmin_backward", |c| {
        let zeros = c.tensor("input")?.filled(0);
        let (axis, indices) = (c.axis("dim", zeros.rank())?, c.tensor("indices")?.with_rank(1));
        let summed =
            zeros.with_rank(1).scatter_along(axis, indices, c.input()?, Some(Reduction::Sum));
        Ok(summed.reshape(&zeros.shape()))
    });
    table.op("value_selecting_reduction_backward", |c| {
        let zeros = c.zero_gradient("sizes")?;
        let (axis, dropped) =
            (c.axis("dim", zeros.rank())?, !c.flag("keepdim")? || zeros.rank() == 0);
        let [gradient, indices] =
            [c.input()?, c.tensor("indices")?].map(|x| if dropped { x.unsqueeze(axis) } else { x });
        Ok(zeros.with_rank(1).scatter_along(axis, indices, gradient, None).reshape(&zeros.shape()))
    });
}

/// How updates meet each other and the element that they land on.
#[derive(Clone, Copy)]
struct Merge {
    combine: Option<Reduction>,
    averages: bool,
    includes_old: bool,
}

impl Merge {
    const ADD: Merge = Merge { combine: Some(Reduction::Sum), averages: false, includes_old: true };

    /// What the arguments `reduce` and `include_self` ask for, where the overload has them.
    fn named(c: &Call<'_>) -> Result<Merge> {
        let name = c.optional("reduce", Call::string)?;
        let combine = match name.as_deref() {
            None => None,
            Some("add" | "sum" | "mean") => Some(Reduction::Sum),
            Some("multiply" | "prod") => Some(Reduction::Product),
            Some("amax" | "max") => Some(Reduction::Max),
            Some("amin" | "min") => Some(Reduction::Min),
            Some(other) => return Err(format!("there is no reduction called `{other}`")),
        };
        let includes_old = *c.arg("include_self") != Arg::from(false);
        Ok(Merge { combine, averages: name.as_deref() == Some("mean"), includes_old })
    }

    fn apply<'b>(self, x: Var<'b>, axis: usize, indices: &[Var<'b>], updates: Var<'b>) -> Var<'b> {
        let write = |base: Var<'b>, updates, combine| {
            base.scatter(Indexing { axis, wraps: false }, indices, updates, combine)
        };
        let base = match self.combine.filter(|_| !self.includes_old) {
            None => x,
            Some(Reduction::Sum) => write(x, x.scalar(0), None),
            Some(Reduction::Product) => write(x, x.scalar(1), None),
            Some(Reduction::Max | Reduction::Min) => write(x, updates, None),
        };
        let merged = write(base, updates, self.combine);
        if !self.averages {
            return merged;
        }
        let counts = x.builder.full(DType::I64, &x.shape(), self.includes_old);
        let counts = write(counts, counts.scalar(1), Some(Reduction::Sum)).maximum(1);
        match x.dtype().is_integral() {
            true => merged.cast(DType::I64).floor_div(counts),
            false => merged.widened() / counts.cast(x.dtype().compute()),
        }
        .cast(x.dtype())
    }
}

/// One update for each element of `index`, from the leading corner of `source`.
fn scatter<'b>(c: &Call<'b>, x: Var<'b>, source: Var<'b>, merge: Merge) -> Result<Var<'b>> {
    let (axis, index) = (c.axis("dim", x.rank())?, c.tensor("index")?.with_rank(1));
    if index.count().is(0) {
        return Ok(x);
    }
    let corner = (0..source.rank()).fold(source, |part, own| part.narrow(own, 0, index.size(own)));
    Ok(merge.apply(x.with_rank(1), 0, &index.as_indices_along(axis), corner).reshape(&x.shape()))
}

/// One slice of `source` for each element of `index`.
fn write_slices<'b>(c: &Call<'b>, x: Var<'b>, source: Var<'b>, merge: Merge) -> Result<Var<'b>> {
    let (axis, index) = (c.axis("dim", x.rank())?, c.tensor("index")?.flatten());
    Ok(merge.apply(x.with_rank(1), axis, &[index], source).reshape(&x.shape()))
}

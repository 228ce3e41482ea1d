//! Operators that give Python scalars, assertions, and printing.

use rushlight_ir::{
    BinaryOperator, DType, Expr, Layout, Message, Reduction, Size, UnaryOperator, Var,
};
use rushlight_pt2::MemoryFormat;

use crate::Result;
use crate::call::{Arg, Call};
use crate::line::Line;
use crate::promotion::promote_all;
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    register_geometry(table);
    register_values(table);
    register_assertions(table);
    table.op("set.source_Tensor", |c| c.input().and(c.tensor("source")));
    table.op("set", |c| Ok(c.builder.full(c.input()?.dtype(), &[Size::ZERO], 0)));
    // Tracing records these questions, but writes their answers into the nodes that use them.
    table.general(
        "promote_types result_type.Tensor result_type.Scalar result_type.Scalar_Tensor \
         result_type.Scalar_Scalar can_cast _has_compatible_shallow_copy_type \
         _has_same_storage_numel _debug_has_internal_overlap is_set_to is_pinned is_conj is_neg \
         is_signed is_non_overlapping_and_dense is_strides_like_format _is_zerotensor \
         _fused_sdp_choice cudnn_is_acceptable",
        |c| {
            c.schema.arguments().iter().for_each(|argument| c.ignore(&[&argument.name]));
            Ok(vec![Arg::None])
        },
    );
    table.multi("_print", |c| {
        let mut line = Line::new(c.builder);
        line.text(&c.string("s")?);
        line.print();
        Ok(Vec::new())
    });
}

/// An operator that gives one scalar.
fn scalar(
    table: &mut Table<'_>,
    names: &str,
    lower: impl for<'b> Fn(&Call<'b>) -> Result<Expr> + Send + Sync + 'static,
) {
    table.general(names, move |c| Ok(vec![lower(c)?.into()]));
}

fn register_geometry(table: &mut Table<'_>) {
    table.general("sym_size.int size.int sym_size size", |c| per_axis(c, c.input()?.shape()));
    scalar(table, "sym_numel numel", |c| Ok(c.input()?.count().into()));
    scalar(table, "dim", |c| Ok(c.input()?.rank().into()));
    scalar(table, "is_same_size", |c| {
        Ok(all_equal(&c.input()?.shape(), &c.tensor("other")?.shape()))
    });
    scalar(table, "is_complex", |c| Ok(c.input()?.dtype().is_complex().into()));
    scalar(table, "is_floating_point", |c| Ok(c.input()?.dtype().is_float().into()));

    table.general("sym_stride.int stride.int sym_stride stride", |c| {
        per_axis(c, traced_layout(c)?.strides)
    });
    scalar(table, "sym_storage_offset storage_offset", |c| Ok(traced_layout(c)?.offset.into()));
    scalar(table, "sym_is_contiguous is_contiguous is_contiguous.memory_format", is_contiguous);
    table.reads_strides(
        "sym_stride.int stride.int sym_stride stride sym_storage_offset storage_offset \
         sym_is_contiguous is_contiguous is_contiguous.memory_format",
    );
}

/// The entry for the argument `dim`, or all of them if there is no such argument.
fn per_axis<'b>(c: &Call<'b>, entries: Vec<Size>) -> Result<Vec<Arg<'b>>> {
    if !c.has("dim") {
        return Ok(entries.into_iter().map(Arg::from).collect());
    }
    let entry = entries.get(c.axis("dim", entries.len())?).ok_or("a 0-d tensor has no axes")?;
    Ok(vec![entry.clone().into()])
}

fn traced_layout(c: &Call<'_>) -> Result<Layout> {
    c.input()?;
    Ok(c.backing.as_ref().ok_or("the file does not give this tensor's strides")?.layout.clone())
}

fn both(a: Expr, b: Expr) -> Expr {
    Expr::select(a, b, false)
}

fn all_equal(a: &[Size], b: &[Size]) -> Expr {
    a.iter().zip(b).map(|(a, b)| Expr::equal(a, b)).fold((a.len() == b.len()).into(), both)
}

fn is_contiguous(c: &Call<'_>) -> Result<Expr> {
    let layout = traced_layout(c)?;
    let mut order = Vec::from_iter(0..layout.shape.len());
    match (c.arg("memory_format"), order.len()) {
        (Arg::MemoryFormat(MemoryFormat::ChannelsLast), 4)
        | (Arg::MemoryFormat(MemoryFormat::ChannelsLast3d), 5) => order[1..].rotate_left(1),
        (Arg::MemoryFormat(MemoryFormat::ChannelsLast | MemoryFormat::ChannelsLast3d), _) => {
            return Ok(false.into());
        }
        _ => {}
    }
    let dense = Layout::dense(&layout.shape, &order);
    let fits = |axis: usize| {
        Expr::select(
            Expr::equal(&layout.shape[axis], 1),
            true,
            Expr::equal(&layout.strides[axis], &dense.strides[axis]),
        )
    };
    Ok(Expr::select(
        Expr::equal(layout.count(), 0),
        true,
        order.into_iter().map(fits).fold(true.into(), both),
    ))
}

fn register_values(table: &mut Table<'_>) {
    scalar(table, "item _local_scalar_dense", |c| Ok(c.input()?.item()));
    scalar(table, "is_nonzero Bool.Tensor", |c| Ok(c.input()?.cast(DType::Bool).item()));
    scalar(table, "Int.Tensor IntImplicit", |c| {
        Ok(Expr::unary(UnaryOperator::Trunc, c.input()?.item()))
    });
    scalar(table, "Float.Tensor FloatImplicit", |c| Ok(c.input()?.cast(DType::F64).item()));
    scalar(table, "equal", equal);
    scalar(table, "allclose", |c| {
        let arguments =
            Vec::from_iter((0..c.schema.arguments().len()).map(|at| c.arg_at(at).clone()));
        Ok(all(c.aten("isclose", &arguments)?))
    });
}

fn all(truths: Var<'_>) -> Expr {
    truths.reduce_all(Reduction::Min).item()
}

fn equal(c: &Call<'_>) -> Result<Expr> {
    let (a, b) = (c.input()?, c.tensor("other")?);
    let same_shape = all_equal(&a.shape(), &b.shape());
    if same_shape.known().is_some_and(|same| !same.is_true()) {
        return Ok(same_shape);
    }
    // Sizes may still differ when the model runs, so only what both have is compared.
    let length = a.count().minimum(b.count());
    let sides = promote_all(&[a, b].map(|side| side.flatten().slice(0, 0, &length, 1)))?;
    Ok(Expr::binary(
        BinaryOperator::And,
        same_shape,
        all(sides[0].widened().equals(sides[1].widened())),
    ))
}

/// The functional forms pass on a token that orders them.
fn assertion(
    table: &mut Table<'_>,
    names: &str,
    check: impl for<'b> Fn(&Call<'b>) -> Result<()> + Send + Sync + 'static,
) {
    table.multi(names, move |c| {
        check(c)?;
        Ok(Vec::from_iter(c.optional("dep_token", Call::tensor)?))
    });
}

fn register_assertions(table: &mut Table<'_>) {
    table.op("_make_dep_token", |c| Ok(c.builder.scalar(c.dtype_or(DType::F32)?, 0)));
    assertion(table, "_assert_scalar _functional_assert_scalar", |c| {
        c.builder.check(c.scalar("self")?, Message::text(c.string("assert_msg")?));
        Ok(())
    });
    assertion(table, "_assert_async _assert_async.msg _functional_assert_async.msg", |c| {
        let text = c.optional("assert_msg", Call::string)?.unwrap_or("an assertion failed".into());
        c.input()?.reshape(&[]).assert_all(Message::text(text));
        Ok(())
    });
    assertion(table, "_assert_tensor_metadata", |c| {
        let x = c.input()?;
        // Values have no strides here.
        c.ignore(&["stride"]);
        c.optional("size", Call::sizes)?.inspect(|shape| _ = x.conform(shape));
        match c.dtype_or(x.dtype())? {
            dtype if dtype == x.dtype() => Ok(()),
            dtype => Err(format!("a tensor is {} where the model asserts {dtype}", x.dtype())),
        }
    });
    assertion(table, "sym_constrain_range _functional_sym_constrain_range", |c| constrain(c, None));
    assertion(
        table,
        "sym_constrain_range_for_size _functional_sym_constrain_range_for_size",
        |c| constrain(c, Some(0.into())),
    );
}

fn constrain(c: &Call<'_>, default_least: Option<Expr>) -> Result<()> {
    let value = c.scalar("size")?;
    if let Some(least) = c.optional("min", Call::scalar)?.or(default_least) {
        let holds = Expr::at_most(&least, &value);
        c.builder.require(holds, "a value is {} and must be at least {}", &[value.clone(), least]);
    }
    if let Some(most) = c.optional("max", Call::scalar)? {
        let holds = Expr::at_most(&value, &most);
        c.builder.require(holds, "a value is {} and must be at most {}", &[value, most]);
    }
    Ok(())
}

//! Checks that graphs are well formed. Kernels rely on what is checked here.

use crate::{DType, Graph, Indexing, MAX_RANK, Op, Reduction, Size, Slice, Type, Window};

type Verdict = Result<(), String>;

fn ensure(holds: bool, fault: &str) -> Verdict {
    if holds { Ok(()) } else { Err(fault.into()) }
}

/// Checks every node, and that each value is defined once and before its uses.
pub fn verify(graph: &Graph) -> Verdict {
    let mut defined = vec![false; graph.value_count()];
    graph.inputs.iter().for_each(|value| defined[value.index()] = true);
    for node in &graph.nodes {
        ensure(
            node.inputs.iter().all(|value| defined[value.index()]),
            "a value is used too early",
        )?;
        let types =
            |values: &[crate::Value]| Vec::from_iter(values.iter().map(|&value| graph.ty(value)));
        verify_node(&node.op, &types(&node.inputs), &types(&node.outputs))?;
        node.op.subgraphs().iter().try_for_each(verify)?;
        for value in &node.outputs {
            ensure(
                !std::mem::replace(&mut defined[value.index()], true),
                "a value is defined twice",
            )?;
        }
    }
    ensure(graph.outputs.iter().all(|value| defined[value.index()]), "an output is never defined")
}

pub(crate) fn verify_node(op: &Op, inputs: &[&Type], outputs: &[&Type]) -> Verdict {
    for ty in outputs {
        if ty.rank() > MAX_RANK {
            return Err(format!("a tensor has {} axes, and the limit is {MAX_RANK}", ty.rank()));
        }
        if ty.shape.iter().any(|size| size.known().is_some_and(|size| size < 0)) {
            return Err(format!("a tensor would have the sizes {:?}", ty.shape));
        }
    }
    if fits(op, inputs, outputs) == Some(true) {
        return Ok(());
    }
    let list = |types: &[&Type]| Vec::from_iter(types.iter().map(|ty| ty.to_string())).join(", ");
    Err(format!("{op} cannot take ({}) and give ({})", list(inputs), list(outputs)))
}

/// `None` counts as false, which lets a missing axis end the check.
fn fits(op: &Op, inputs: &[&Type], outputs: &[&Type]) -> Option<bool> {
    let same_dtype = |types: &[&Type], dtype: DType| types.iter().all(|ty| ty.dtype == dtype);
    Some(match (op, inputs, outputs) {
        (Op::Constant(tensor), [], [result]) => Type::of(tensor) == **result,
        (Op::Scalar(_), [], [result]) => result.rank() == 0,
        (Op::Iota, [], [result]) => result.rank() == 1 && result.dtype == DType::I64,
        (Op::Elementwise(function), _, [result]) => {
            function.result(&Vec::from_iter(inputs.iter().map(|ty| ty.dtype)))? == result.dtype
                && inputs.iter().all(|ty| ty.shape == result.shape)
        }
        (Op::Cast, [x], [result]) => x.shape == result.shape,
        (_, [x], [result]) if op.is_view() => x.dtype == result.dtype && view_fits(op, x, result)?,
        (Op::Concat { axis }, [_, ..], [result]) => {
            let total: Option<Size> = inputs.iter().map(|ty| ty.shape.get(*axis)).sum();
            total? == *result.shape.get(*axis)?
                && same_dtype(inputs, result.dtype)
                && inputs.iter().all(|ty| without(ty, &[*axis]) == without(result, &[*axis]))
        }
        (Op::UpdateSlice(slice), [base, update], [result]) => {
            base == result && base.dtype == update.dtype && slice_fits(slice, base, update)?
        }
        (Op::Index(indexing), [data, indices @ ..], [result]) => {
            indexed(indexing, data, indices)? == **result
        }
        (Op::Scatter { indexing, combine }, [data, updates, indices @ ..], [result]) => {
            data == result
                && indexed(indexing, data, indices)? == **updates
                && combine.is_none_or(|reduction| reduces(reduction, data))
        }
        (Op::Nonzero, [x], [result]) => {
            x.dtype == DType::Bool
                && *result == &Type::new(DType::I64, [result.shape.first()?, &x.rank().into()])
        }
        (Op::Reduce { reduction, axes }, [x], [result]) => {
            axes.is_sorted_by(|a, b| a < b)
                && axes.iter().all(|&axis| axis < x.rank())
                && **result == Type::new(x.dtype, without(x, axes))
                && reduces(*reduction, x)
        }
        (Op::ArgReduce { axis, .. }, [x], [result]) => {
            *axis < x.rank()
                && !x.dtype.is_complex()
                && **result == Type::new(DType::I64, without(x, &[*axis]))
        }
        (Op::Scan { reduction, axis }, [x], [result]) => {
            *axis < x.rank() && x == result && reduces(*reduction, x)
        }
        (Op::ArgSort { axis, .. }, [x], [result]) => {
            *axis < x.rank() && !x.dtype.is_complex() && **result == Type::new(DType::I64, &x.shape)
        }
        (Op::MatMul, [a, b], [result]) => {
            let ((a_batch, [m, k]), (b_batch, [depth, n])) =
                (a.shape.split_last_chunk()?, b.shape.split_last_chunk()?);
            k == depth
                && (b_batch.is_empty() || a_batch == b_batch)
                && a.dtype == b.dtype
                && **result == Type::new(a.dtype, a_batch.iter().chain([m, n]))
        }
        (Op::Convolution { window, groups }, [x, weight], [result]) => {
            window_fits(window, x, result)
                && weight
                    .shape
                    .get(2..)?
                    .iter()
                    .cloned()
                    .eq(window.size.iter().map(|&size| Size::from(size)))
                && x.dtype == weight.dtype
                && *groups > 0
                && x.shape[1] == &weight.shape[1] * *groups
                && weight.shape[0].modulo(*groups).is(0)
                && result.shape[1] == weight.shape[0]
        }
        (Op::Pool { reduction, window }, [x], [result]) => {
            window_fits(window, x, result)
                && x.shape[1] == result.shape[1]
                && reduces(*reduction, x)
        }
        (Op::Softmax { .. }, [x], [result]) => x == result && x.rank() > 0 && x.dtype.is_float(),
        (Op::Normalize { weight, bias, .. }, [x, affine @ ..], [result]) => {
            let row = Type::new(x.dtype, [x.shape.last()?]);
            x == result
                && x.dtype.is_float()
                && affine.len() == usize::from(*weight) + usize::from(*bias)
                && affine.iter().all(|ty| **ty == row)
        }
        (Op::Attention { .. }, [query, key, value, mask @ ..], [result]) => {
            let [batch, heads, queries, features] = &query.shape[..] else { return None };
            let [_, key_heads, keys, value_features] = &value.shape[..] else { return None };
            let shaped = |sizes: [&Size; 4]| Type::new(query.dtype, sizes);
            let mask_fits = |mask: &&Type| {
                mask.shape == shaped([batch, heads, queries, keys]).shape
                    && [DType::Bool, query.dtype].contains(&mask.dtype)
            };
            query.dtype.is_float()
                && (heads == key_heads || heads.modulo(key_heads).is(0))
                && **key == shaped([batch, key_heads, keys, features])
                && **value == shaped([batch, key_heads, keys, value_features])
                && **result == shaped([batch, heads, queries, value_features])
                && mask.len() <= 1
                && mask.iter().all(mask_fits)
        }
        (
            Op::Recurrent { cell, .. },
            [projected, weight, bias, states @ ..],
            [sequence, last @ ..],
        ) => {
            let [steps, batch, hidden] = &sequence.shape[..] else { return None };
            let (dtype, width) = (sequence.dtype, &(hidden * cell.gates()));
            dtype.is_float()
                && **projected == Type::new(dtype, [steps, batch, width])
                && **weight == Type::new(dtype, [width, hidden])
                && **bias == Type::new(dtype, [width])
                && states == last
                && states.len() == if *cell == crate::Cell::Lstm { 2 } else { 1 }
                && states.iter().all(|ty| **ty == Type::new(dtype, [batch, hidden]))
        }
        (Op::FlexAttention(flex), _, _) => flex.fits(inputs, outputs)?,
        (Op::BlockCounts(counts), _, [result]) => counts.fits(inputs, result),
        (Op::Kernel(_) | Op::External(_), _, _) | (Op::Check { .. }, [], []) => true,
        (Op::Item(symbol), [x], []) => x.rank() == 0 && symbol.category().widest() == x.dtype,
        (Op::Cond { branches, defines }, [predicate, operands @ ..], _) => {
            let is_defined =
                |size: &Size| size.as_symbol().is_some_and(|symbol| defines.contains(symbol));
            let gives = |branch: &Graph| {
                let agrees = |(&value, result): (&crate::Value, &&Type)| {
                    let ty = branch.ty(value);
                    (ty.dtype, ty.rank()) == (result.dtype, result.rank())
                        && ty
                            .shape
                            .iter()
                            .zip(&result.shape)
                            .all(|(own, size)| own == size || is_defined(size))
                };
                branch.outputs.len() == outputs.len()
                    && branch.outputs.iter().zip(outputs).all(agrees)
            };
            is_predicate(predicate)
                && branches.iter().all(|branch| takes(branch, operands) && gives(branch))
        }
        (Op::While(graphs), _, _) => {
            let [condition, body] = &**graphs;
            matches!(condition.outputs[..], [value] if is_predicate(condition.ty(value)))
                && graphs.iter().all(|graph| takes(graph, inputs))
                && inputs.starts_with(outputs)
                && body.outputs.iter().map(|&value| body.ty(value)).eq(outputs.iter().copied())
        }
        _ => false,
    })
}

fn view_fits(op: &Op, x: &Type, result: &Type) -> Option<bool> {
    Some(match op {
        // Symbolic counts that differ in form are compared at run time, by a check that comes first.
        Op::Reshape => x.count().known().zip(result.count().known()).is_none_or(|(a, b)| a == b),
        Op::Permute(axes) => {
            axes.len() == x.rank()
                && (0..x.rank()).all(|axis| axes.contains(&axis))
                && axes.iter().map(|&axis| &x.shape[axis]).eq(&result.shape)
        }
        Op::Expand => {
            x.rank() == result.rank()
                && x.shape.iter().zip(&result.shape).all(|(a, b)| a == b || a.is(1))
        }
        Op::Slice(slice) => slice_fits(slice, x, result)?,
        Op::Strided { strides, .. } => strides.len() == result.rank(),
        _ => false,
    })
}

fn slice_fits(slice: &Slice, whole: &Type, part: &Type) -> Option<bool> {
    let (size, length) = (whole.shape.get(slice.axis)?, part.shape.get(slice.axis)?);
    let last = &slice.start + (length - 1) * slice.step;
    let outside = slice.start.bounds().1 < 0
        || length.known() > Some(0)
            && last.known().is_some()
            && size.known().is_some()
            && size.surely_at_most(&last);
    Some(
        slice.step > 0 && !outside && without(whole, &[slice.axis]) == without(part, &[slice.axis]),
    )
}

fn indexed(indexing: &Indexing, data: &Type, indices: &[&Type]) -> Option<Type> {
    let first = Type::new(DType::I64, &indices.first()?.shape);
    let (before, after) =
        (data.shape.get(..indexing.axis)?, data.shape.get(indexing.axis + indices.len()..)?);
    let result = Type::new(data.dtype, before.iter().chain(&first.shape).chain(after));
    indices.iter().all(|ty| **ty == first).then_some(result)
}

fn window_fits(window: &Window, x: &Type, result: &Type) -> bool {
    let positive = [&window.size, &window.stride, &window.dilation];
    positive.iter().all(|list| list.len() == window.padding.len() && !list.contains(&0))
        && x.rank() == window.size.len() + 2
        && (x.rank(), x.dtype) == (result.rank(), result.dtype)
        && x.shape[0] == result.shape[0]
}

fn without<'a>(ty: &'a Type, axes: &[usize]) -> Vec<&'a Size> {
    ty.shape
        .iter()
        .enumerate()
        .filter(|(axis, _)| !axes.contains(axis))
        .map(|(_, size)| size)
        .collect()
}

fn reduces(reduction: Reduction, ty: &Type) -> bool {
    matches!(reduction, Reduction::Sum | Reduction::Product) || !ty.dtype.is_complex()
}

fn is_predicate(ty: &Type) -> bool {
    ty.dtype == DType::Bool && ty.rank() == 0
}

fn takes(graph: &Graph, types: &[&Type]) -> bool {
    graph.inputs.iter().map(|&value| graph.ty(value)).eq(types.iter().copied())
}

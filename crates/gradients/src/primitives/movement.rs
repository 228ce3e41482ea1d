//! Primitives that move elements.

use rushlight_ir::{Indexing, Layout, Reduction, Size, Slice, Var};

use crate::{Shares, Step};

/// Undoes a broadcast from `shape`.
pub fn summed_to<'b>(g: Var<'b>, shape: &[Size]) -> Var<'b> {
    let added = g.rank().saturating_sub(shape.len());
    let repeats =
        |&axis: &usize| (axis < added || shape[axis - added].is(1)) && !g.size(axis).is(1);
    match Vec::from_iter((0..g.rank()).filter(repeats)) {
        axes if axes.is_empty() => g.reshape(shape),
        axes => g.widened().sum(&axes).reshape(shape),
    }
}

pub fn strided<'b>(s: &Step<'_, 'b>, strides: &[Size], offset: &Size) -> Var<'b> {
    let g = s.cotangent(0);
    let layout = Layout { shape: g.shape(), strides: strides.to_vec(), offset: offset.clone() };
    s.inputs[0].filled(0).update_strided(&layout, g, Some(Reduction::Sum))
}

pub fn concat<'b>(s: &Step<'_, 'b>, axis: usize) -> Shares<'b> {
    let mut end = Size::ZERO;
    let part = |input: &Var<'b>| {
        let start = end.clone();
        end = &start + input.size(axis);
        Some(s.cotangent(0).slice(axis, start, input.size(axis), 1))
    };
    s.inputs.iter().map(part).collect()
}

pub fn update_slice<'b>(s: &Step<'_, 'b>, Slice { axis, start, step }: &Slice) -> Shares<'b> {
    let (g, update) = (s.cotangent(0), s.inputs[1]);
    vec![
        Some(g.update_slice(*axis, start, *step, update.filled(0))),
        Some(g.slice(*axis, start, update.size(*axis), *step)),
    ]
}

/// As in PyTorch, each of several updates that replace one element gets its gradient.
pub fn scatter<'b>(s: &Step<'_, 'b>, indexing: Indexing, combine: Option<Reduction>) -> Shares<'b> {
    let (indices, g) = (&s.inputs[2..], s.cotangent(0).widened());
    let [data, updates, result] = [s.inputs[0], s.inputs[1], s.results[0]].map(Var::widened);
    let read = |whole: Var<'b>| whole.index(indexing, indices);
    let merge = |whole: Var<'b>, part, how| whole.scatter(indexing, indices, part, Some(how));
    let count = |whole: Var<'b>, part: Var<'b>| {
        merge(whole.cast(g.dtype()), part.cast(g.dtype()), Reduction::Sum)
    };
    let shares = match combine {
        None => [g.scatter(indexing, indices, g.scalar(0), None), read(g)],
        Some(Reduction::Sum) => [g, read(g)],
        Some(Reduction::Max | Reduction::Min) => {
            let (stays, wins) = (data.equals(result), updates.equals(read(result)));
            let each = g / count(stays, wins);
            [each.where_(stays, 0), read(each).where_(wins, 0)]
        }
        Some(Reduction::Product) => {
            let is_zero = updates.equals(0);
            let factors = updates.replace(is_zero, 1);
            let is_only_zero = read(count(data.filled(0), is_zero)).equals(1);
            let rest = read(merge(data, factors, Reduction::Product)).where_(is_only_zero, 0);
            let others = (read(result) / factors).replace(is_zero, rest);
            let applied = merge(data.filled(1), updates, Reduction::Product);
            [g * applied.conjugate(), read(g) * others.conjugate()]
        }
    };
    shares.map(Some).into_iter().chain(indices.iter().map(|_| None)).collect()
}

//! PyTorch's composites, for a device that has a kernel only for the operator underneath.

use std::sync::Arc;

use rushlight_backend::Registry;
use rushlight_ir::Size;
use rushlight_ops::{Arg, Call, Lowering, full_names};

use crate::Result;

/// `None` leaves a call to its built-in lowering. It is told which operators the device has.
type Composite = for<'b> fn(&Call<'b>, &dyn Fn(&str) -> bool) -> Option<Step<'b>>;

/// The operator to call, its arguments, and the shape for its first result if that is to change.
struct Step<'b>(&'static str, Vec<Arg<'b>>, Option<Vec<Size>>);

const COMPOSITES: [(&str, Composite); 11] = [
    ("conv1d conv2d conv3d", |c, _| convolution(c, false)),
    ("conv_transpose1d conv_transpose2d.input conv_transpose3d.input", |c, _| convolution(c, true)),
    ("linear", linear),
    ("matmul", |c, _| matmul(c)),
    ("layer_norm", |c, _| same(c, "native_layer_norm", 5)),
    ("batch_norm", |c, _| (*c.peek(5) == false.into()).then(|| same(c, "native_batch_norm", 8))?),
    ("_native_batch_norm_legit_no_training", |c, _| {
        let mut step = same(c, "native_batch_norm", 7)?;
        step.1.insert(5, false.into());
        Some(step)
    }),
    ("softmax.int", |c, _| softmax(c, "_softmax")),
    ("log_softmax.int", |c, _| softmax(c, "_log_softmax")),
    ("max_pool2d", |c, _| same(c, "max_pool2d_with_indices", 6)),
    ("adaptive_avg_pool2d", |c, _| same(c, "_adaptive_avg_pool2d", 2)),
];

/// `placed` are the full names of the device's operators.
pub fn install(placed: &[String], registry: &mut Registry) {
    let placed: Arc<[String]> = placed.into();
    for (names, composite) in COMPOSITES {
        for name in full_names(names).filter(|name| !placed.contains(name)) {
            let Some(plain) = registry.find::<Lowering>(&name).cloned() else { continue };
            let (placed, own_name) = (placed.clone(), name.clone());
            let stepped = Lowering(Arc::new(move |call| {
                let has =
                    |name: &str| placed.iter().any(|own| own.strip_prefix("aten::") == Some(name));
                let step =
                    (call.schema.full_name() == own_name).then(|| composite(call, &has)).flatten();
                step.filter(|step| has(step.0))
                    .map_or_else(|| plain.0(call), |step| take(call, step))
            }));
            registry.attach(name, stepped);
        }
    }
}

fn take<'b>(call: &Call<'b>, Step(name, arguments, shape): Step<'b>) -> Result<Vec<Arg<'b>>> {
    (0..call.schema.arguments().len()).for_each(|position| _ = call.arg_at(position));
    let mut results = call.delegate(name, &arguments)?;
    results.truncate(call.schema.returns().len());
    if let (Some(shape), Some(Arg::Tensor(first))) = (shape, results.first_mut()) {
        *first = first.reshape(&shape);
    }
    Ok(results)
}

/// An operator that takes the first arguments as they are.
fn same<'b>(c: &Call<'b>, name: &'static str, count: usize) -> Option<Step<'b>> {
    Some(Step(name, (0..count).map(|position| c.peek(position).clone()).collect(), None))
}

fn softmax<'b>(c: &Call<'b>, name: &'static str) -> Option<Step<'b>> {
    (*c.peek(2) == Arg::None)
        .then(|| Step(name, vec![c.peek(0).clone(), c.peek(1).clone(), false.into()], None))
}

fn convolution<'b>(c: &Call<'b>, is_transposed: bool) -> Option<Step<'b>> {
    let (x, weight) = (c.peek(0).as_tensor()?, c.peek(1).as_tensor()?);
    let axes = weight.rank().checked_sub(2).filter(|_| x.rank() == weight.rank())?;
    let named = |name: &str| {
        c.schema.arguments().iter().position(|own| own.name == name).map(|at| c.peek(at).clone())
    };
    let each = |name: &str| match named(name).unwrap_or(0.into()) {
        Arg::List(items) if items.len() != 1 => Arg::List(items),
        Arg::List(items) => Arg::List(vec![items[0].clone(); axes]),
        single => Arg::List(vec![single; axes]),
    };
    let [stride, padding, dilation, extra] =
        ["stride", "padding", "dilation", "output_padding"].map(each);
    let arguments = vec![
        x.into(),
        weight.into(),
        named("bias")?,
        stride,
        padding,
        dilation,
        is_transposed.into(),
        extra,
        named("groups")?,
    ];
    Some(Step("convolution", arguments, None))
}

fn linear<'b>(c: &Call<'b>, has: &dyn Fn(&str) -> bool) -> Option<Step<'b>> {
    let (x, weight) = (c.peek(0).as_tensor()?, c.peek(1).as_tensor()?);
    (x.rank() >= 1 && weight.rank() == 2 && (has("mm") || has("addmm"))).then_some(())?;
    let (shape, last) = (x.shape(), x.last_axis());
    let rows = x.reshape(&[shape[..last].iter().product(), shape[last].clone()]);
    let (factors, shape) =
        (vec![rows.into(), weight.transposed().into()], Some(x.shape_with(last, weight.size(0))));
    match c.peek(2) {
        Arg::None => Some(Step("mm", factors, shape)),
        Arg::Tensor(bias) if bias.rank() == 1 => {
            Some(Step("addmm", [vec![(*bias).into()], factors].concat(), shape))
        }
        _ => None,
    }
}

fn matmul<'b>(c: &Call<'b>) -> Option<Step<'b>> {
    let (a, b) = (c.peek(0).as_tensor()?, c.peek(1).as_tensor()?);
    (a.rank() >= 2 && b.rank() >= 2).then_some(())?;
    let (batch, shape) = (a.rank() - 2, Some(a.shape_with(a.last_axis(), b.size(b.last_axis()))));
    if b.rank() == 2 {
        return Some(Step("mm", vec![a.merge(0..batch + 1).into(), b.into()], shape));
    }
    let is_paired = a.rank() == b.rank() && a.shape()[..batch] == b.shape()[..batch];
    is_paired.then(|| Step("bmm", vec![a.merge(0..batch).into(), b.merge(0..batch).into()], shape))
}

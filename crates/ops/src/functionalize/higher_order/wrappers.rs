//! Operators that call one graph or one operator in some setting.

use std::ops::RangeBounds;

use rushlight_ir::{Builder, DType, Size, Type, Var};
use rushlight_pt2::Argument;

use super::subgraph::as_tensor;
use super::{MALFORMED, Result, Site};
use crate::call::Arg;
use crate::functionalize::scope::{Context, Named, Scope, flatten, name_of};
use crate::promotion::result_type;

/// Calls the graph at one position on the positional arguments in a range. Keywords are hints.
pub fn inline<'b>(
    site: &Site<'_, 'b>,
    graph: usize,
    operands: impl RangeBounds<usize>,
) -> Result<Vec<Named<'b>>> {
    inline_in(site.scope.context.clone(), site, graph, operands)
}

fn inline_in<'b>(
    context: Context<'b>,
    site: &Site<'_, 'b>,
    graph: usize,
    operands: impl RangeBounds<usize>,
) -> Result<Vec<Named<'b>>> {
    let positions = (0..site.inputs.len())
        .filter(|position| operands.contains(position) && site.inputs[*position].0.is_empty());
    let operands = positions.map(|position| site.values(position)).collect::<Result<Vec<_>>>()?;
    Scope::new(site.scope.builder, context, site.graph(graph)?).run(operands.concat())
}

/// The graph is traced on one rank's shards, which are the whole tensors unless their sizes differ.
pub fn local_map<'b>(site: &Site<'_, 'b>) -> Result<Vec<Named<'b>>> {
    let graph = site.graph(0)?;
    let operands = site.inputs[1..].iter().map(|(_, operand)| operand);
    let outer = operands.chain(site.outputs.iter().copied());
    for (whole, shard) in
        outer.zip(flatten(&graph.inputs).into_iter().chain(flatten(&graph.outputs)))
    {
        let shard = name_of(shard).and_then(|name| graph.tensors.get(name));
        if let Some((whole, shard)) = site.scope.recorded(whole).zip(shard)
            && whole.layout.shape != shard.layout.shape
        {
            return Err(format!(
                "local_map works on a shard {:?} of a tensor {:?}; export the model with \
                 replicated tensors, or on one rank",
                shard.layout.shape, whole.layout.shape
            )
            .into());
        }
    }
    inline(site, 0, 1..)
}

/// The recorded dtypes say which casts took place, so the region's own settings are not needed.
pub fn autocast<'b>(site: &Site<'_, 'b>) -> Result<Vec<Named<'b>>> {
    inline_in(Context { autocasts: true, ..site.scope.context.clone() }, site, 4, 5..)
}

pub fn set_grad_enabled<'b>(site: &Site<'_, 'b>) -> Result<Vec<Named<'b>>> {
    let Argument::Number(is_enabled) = site.at(0)? else { return Err(MALFORMED.into()) };
    let history = site.scope.context.history.enabled(is_enabled.is_true());
    inline_in(Context { history, ..site.scope.context.clone() }, site, 1, 2..)
}

/// Effects keep the order of their nodes, so the tokens carry nothing.
pub fn with_effects<'b>(site: &Site<'_, 'b>) -> Result<Vec<Named<'b>>> {
    let (target, inputs) = site.operator(1)?;
    let mut results = site.scope.call(target, inputs, site.later_outputs())?;
    if results.is_empty() {
        results.resize(site.later_outputs().len(), Named::Nothing);
    }
    results.insert(0, Named::Nothing);
    Ok(results)
}

pub fn out_dtype<'b>(site: &Site<'_, 'b>) -> Result<Vec<Named<'b>>> {
    let (scope, (target, inputs)) = (site.scope, site.operator(0)?);
    let Some(((_, Argument::DType(dtype)), inputs)) = inputs.split_first() else {
        return Err(MALFORMED.into());
    };
    let schema = scope.schema_of(target)?;
    let mut operands = scope.bind(&schema, inputs)?;
    let mut values =
        Vec::from_iter(operands.iter_mut().flatten().map(|operand| &mut operand.value));
    values.retain(|value| matches!(value, Arg::Tensor(_) | Arg::Scalar(_)));
    let wanted = Arg::Tensor(scope.builder.full(*dtype, &[Size::ONE], 0));
    let common = result_type(values.iter().map(|value| &**value).chain([&wanted]))?.compute();
    for value in values {
        if let Arg::Tensor(tensor) = value {
            *tensor = tensor.cast(common);
        }
    }
    let results = scope.apply(schema, operands, &[])?;
    let result = as_tensor(scope.builder, results.first().ok_or(MALFORMED)?)?.ok_or(MALFORMED)?;
    Ok(vec![Named::fresh(result.cast(*dtype))])
}

/// Where the session's random sequence stands, as bytes.
pub fn random_state(builder: &Builder) -> Var<'_> {
    builder.effect(
        "reference::random_state",
        &[],
        &[],
        vec![Type::new(DType::U8, [size_of::<u64>()])],
    )[0]
}

pub fn set_random_state(state: Var<'_>) {
    let nothing = Type::new(DType::U8, [0]);
    state.builder.effect(
        "reference::set_random_state",
        &[state.cast(DType::U8)],
        &[],
        vec![nothing],
    );
}

pub fn run_and_save_random_state<'b>(site: &Site<'_, 'b>) -> Result<Vec<Named<'b>>> {
    let (target, inputs) = site.operator(0)?;
    let recorded = site.outputs.first().and_then(|output| site.scope.recorded(output));
    let length = recorded.ok_or(MALFORMED)?.layout.count();
    let state = random_state(site.scope.builder);
    let state = Named::fresh(state.pad(0, 0, length - state.count(), 0));
    Ok([vec![state], site.scope.call(target, inputs, site.later_outputs())?].concat())
}

pub fn run_with_random_state<'b>(site: &Site<'_, 'b>) -> Result<Vec<Named<'b>>> {
    let (target, inputs) = site.operator(1)?;
    let before = random_state(site.scope.builder);
    set_random_state(site.scope.evaluate(site.at(0)?)?.as_tensor().ok_or(MALFORMED)?);
    let results = site.scope.call(target, inputs, site.outputs)?;
    set_random_state(before);
    Ok(results)
}

//! Hands calls of built-in operators to the device that has kernels for them.
//!
//! The built-in lowering still runs, on the side. It gives the results' types and the checks, and
//! stays with the node as its body, which is its default gradient.

use std::collections::BTreeMap;
use std::sync::Arc;

use rushlight_backend::Registry;
use rushlight_gradients::HasBackward;
use rushlight_ir::{Builder, Category, Graph, Op, Type, Var};
use rushlight_ops::{Arg, Call, Lowering, lowering_of};
use rushlight_schema::{Kind, Schema};

use crate::definition::Implementation;
use crate::lower::{Draft, Target, Work};
use crate::{Derivative, Library, Outcome, Place, Result, Template};

/// The kernel that runs an operator's calls, which may be that of another of its forms.
#[derive(Clone)]
struct Route {
    schema: Arc<Schema>,
    implementation: Implementation,
}

/// Gives the full names of the operators that now go to the device.
pub fn install(library: &Library, target: &Target, registry: &mut Registry) -> Vec<String> {
    let routes = routes(library, target);
    for (name, route) in routes.clone() {
        let Some(schema) = library.base.schema(&name) else { continue };
        let Some(mut plain) = lowering_of(library.base, &schema).cloned() else { continue };
        let functional = library.base.catalog().functional_variant(&schema);
        if let Some(functional) =
            functional.filter(|_| library.base.find::<Lowering>(&name).is_none())
        {
            // Looked up for each call, since differentiation wraps it in its own rule.
            plain = Lowering(Arc::new(move |call| {
                lowering_of(call.registry, &functional).ok_or("a lowering has gone")?.0(call)
            }));
        }
        if route.implementation.backward.is_some() {
            registry.attach(name.clone(), HasBackward);
        }
        let (target, own_name) = (target.clone(), name.clone());
        let placed = Lowering(Arc::new(move |call| {
            // Forms without a lowering of their own come here too.
            let is_listed = call.schema.full_name() == own_name;
            let results = if is_listed { place(call, &plain, &route, &target)? } else { None };
            results.map_or_else(|| plain.0(call), Ok)
        }));
        registry.attach(name, placed);
    }
    routes.into_keys().collect()
}

fn routes(library: &Library, target: &Target) -> BTreeMap<String, Route> {
    let all = library.definitions().filter(|own| own.is_built_in).filter_map(|own| {
        Some(Route { schema: own.schema.clone(), implementation: own.on(&target.name)?.clone() })
    });
    let (derived, listed): (Vec<_>, Vec<_>) = all.partition(|own| own.implementation.is_derived);
    let functional = |route: &Route| {
        Some(library.base.catalog().functional_variant(&route.schema)?.full_name().to_owned())
    };
    let mut routes = BTreeMap::from_iter(
        listed.iter().map(|own| (own.schema.full_name().to_owned(), own.clone())),
    );
    for route in listed.iter().filter(|own| own.schema.kind() == Kind::Out) {
        functional(route)
            .into_iter()
            .for_each(|name| _ = routes.entry(name).or_insert(route.clone()));
    }
    for form in derived {
        let route = functional(&form).and_then(|name| routes.get(&name).cloned());
        routes.extend(route.map(|route| (form.schema.full_name().to_owned(), route)));
    }
    routes
}

/// `None` if the call stays on the host.
fn place<'b>(
    call: &Call<'b>,
    plain: &Lowering,
    route: &Route,
    target: &Target,
) -> Result<Option<Vec<Arg<'b>>>> {
    let is_view = call
        .schema
        .returns()
        .iter()
        .any(|own| own.alias.as_ref().is_some_and(|alias| !alias.written));
    let drafted = if is_view || call.backing.is_some() { None } else { draft(call, &route.schema) };
    let Some(mut draft) = drafted else { return Ok(None) };
    let Some((body, present)) = body(call, plain, &draft) else { return Ok(None) };
    if !add_results(&mut draft, &body, &present) || !draft.is_taken_by(target)? {
        return Ok(None);
    }
    for check in body.nodes.iter().filter(|node| matches!(node.op, Op::Check { .. })) {
        call.builder.node(check.op.clone(), &[], Vec::new());
    }
    (0..call.schema.arguments().len()).for_each(|position| _ = call.arg_at(position));
    let Implementation { kernel, backward, .. } = route.implementation.clone();
    let work = Work {
        device: Some(target.name.clone()),
        kernel,
        slot: format!("{} kernel", target.name),
        shapes: None,
        derivative: backward.map_or(Derivative::OfBody, Derivative::OnDevice),
        body: Some(body),
        has_effect: false,
    };
    let mut values = draft.finish(call.builder, work).0.into_iter();
    Ok(Some(
        present
            .iter()
            .map(|is_present| is_present.then(|| values.next()).flatten().into())
            .collect(),
    ))
}

/// The call's arguments, as `schema` takes them. Out arguments are left for later.
fn draft<'b>(call: &Call<'b>, schema: &Arc<Schema>) -> Option<Draft<'b>> {
    let mut draft = Draft::new(schema);
    for (position, declared) in
        schema.arguments().iter().enumerate().filter(|(_, own)| !own.is_out())
    {
        let own = call.schema.arguments().iter().position(|own| own.name == declared.name);
        let value = own.or((position == 0).then_some(0)).map_or(&Arg::None, |own| call.peek(own));
        let value = match value {
            Arg::Scalar(number) if declared.ty.without_optional().is_tensor() => {
                // Only these floats round a number as the built-in kernels would.
                let first = draft.operands.tensors.first().map(|own| own.dtype());
                let first = first.filter(|own| {
                    own.is_float() && own.size() >= 4 && number.category() != Category::Complex
                });
                &call.builder.scalar(first.unwrap_or(number.category().widest()), number).into()
            }
            other => other,
        };
        draft.add(value).ok()?;
    }
    Some(draft)
}

/// The built-in lowering as a graph of the draft's tensors, and which of its results are not none.
/// `None` unless it is pure work on tensors whose sizes are known beforehand.
fn body<'b>(call: &Call<'b>, plain: &Lowering, draft: &Draft<'b>) -> Option<(Graph, Vec<bool>)> {
    fn moved<'n, 'b>(
        value: &Arg<'b>,
        nested: &'n Builder,
        own: &dyn Fn(Var<'b>) -> Option<Var<'n>>,
    ) -> Arg<'n> {
        match value {
            Arg::None => Arg::None,
            // Only an out argument is not among the tensors, and only its type is read.
            &Arg::Tensor(tensor) => own(tensor)
                .unwrap_or_else(|| nested.full(tensor.dtype(), &tensor.shape(), 0))
                .into(),
            Arg::Scalar(number) => Arg::Scalar(number.clone()),
            Arg::String(text) => Arg::String(text.clone()),
            Arg::List(items) => Arg::list(items.iter().map(|item| moved(item, nested, own))),
            &Arg::DType(dtype) => Arg::DType(dtype),
            &Arg::MemoryFormat(format) => Arg::MemoryFormat(format),
        }
    }
    let (nested, tensors) = (&call.builder.nested(), &draft.operands.tensors);
    let inputs = Vec::from_iter(tensors.iter().map(|tensor| nested.input(tensor.ty())));
    let own = |tensor| Some(inputs[tensors.iter().position(|own| *own == tensor)?]);
    let given =
        (0..call.schema.arguments().len()).map(|at| Some(moved(call.peek(at), nested, &own)));
    let mut inner = Call::new(nested, call.registry, call.schema.clone(), given.collect()).ok()?;
    inner.recorded_shapes.clone_from(&call.recorded_shapes);
    inner.recorded_dtypes.clone_from(&call.recorded_dtypes);
    let lowered = inner.lower_by(plain).ok()?;
    let mut outputs = Vec::from_iter(lowered.results.iter().filter_map(Arg::as_tensor));
    if let (Some(&written), [result]) = (draft.written.first(), &mut outputs[..]) {
        *result = result.cast(inputs[written].dtype());
    }
    let body = nested.finish(&outputs);
    let is_plain =
        |op: &Op| matches!(op, Op::Check { .. }) || !op.has_effect() && op.defines().is_empty();
    let works = |op: &Op| !op.is_view() && !matches!(op, Op::Check { .. });
    let is_whole = lowered.updates.is_empty()
        && lowered.results.iter().all(|own| matches!(own, Arg::Tensor(_) | Arg::None))
        && body.nodes.iter().all(|node| is_plain(&node.op))
        && body.nodes.iter().any(|node| works(&node.op));
    is_whole.then(|| (body, lowered.results.iter().map(|own| *own != Arg::None).collect()))
}

/// Says whether the kernel's schema has room for the body's results.
fn add_results(draft: &mut Draft<'_>, body: &Graph, present: &[bool]) -> bool {
    let (schema, types): (_, Vec<Type>) = (draft.site.schema.clone(), body.types(&body.outputs));
    let is_in_place = !draft.written.is_empty();
    if is_in_place
        && (draft.written.len(), &types[..])
            != (1, &[draft.operands.tensors[draft.written[0]].ty()])
    {
        return false;
    }
    draft.types = if is_in_place { Vec::new() } else { types };
    let mut places = (0..).map(Place::Output);
    let mut outcome = |&is_present: &bool| match is_present.then(|| places.next()).flatten() {
        Some(place) if is_in_place || schema.kind() == Kind::Out => Outcome::Argument(place),
        place => place.map_or(Outcome::None, Outcome::Tensor),
    };
    draft.site.results = present.iter().map(&mut outcome).collect();
    draft.site.returns = match schema.returns().len() {
        count if count == present.len() => (0..count).map(|at| at..at + 1).collect(),
        _ => std::iter::once(0..present.len()).collect(),
    };
    if draft.place_tensors().is_err() {
        return false;
    }
    let Draft { site, types, .. } = draft;
    let mut outputs = (0..types.len()).map(|index| {
        site.places.push(Place::Output(index));
        Template::Tensor(site.places.len() - 1)
    });
    let outs: Option<Vec<_>> = match schema.out_arguments() {
        [] => return true,
        [list] if !list.ty.is_tensor() => Some(vec![Template::List(outputs.collect())]),
        outs if outs.len() == types.len() => outs.iter().map(|_| outputs.next()).collect(),
        _ => None,
    };
    outs.map(|outs| site.arguments.extend(outs)).is_some()
}

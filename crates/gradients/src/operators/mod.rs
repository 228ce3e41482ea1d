//! ATen operators whose gradient is not that of their lowering: at ties, at zero, or by definition.
//!
//! Each lowering is wrapped so that a marker follows it, which names the call's saved arguments.
//! The rule runs only if a gradient reaches that marker.

mod indexing;
mod linalg;
mod pointwise;
mod reductions;

use std::ops::Deref;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rushlight_backend::Registry;
use rushlight_ir::{DType, Expr, Op, Var};
use rushlight_ops::{Arg, Call, IsOpaque, Lowering, Refusal, full_names};
use rushlight_pt2::MemoryFormat;
use rushlight_schema::Schema;

use crate::markers::OPERATOR;
use crate::primitives::summed_to;
use crate::{Result, Rule, Shares, Step};

/// Gives the gradients of the leading arguments. They may be broadcast and in a wider dtype.
type Pullback = for<'b> fn(&Backward<'b>) -> Result<Shares<'b>>;

/// Marks an operator for whose calls a backend has a gradient of its own.
pub struct HasBackward;

/// A call, with its results and their cotangents.
pub struct Backward<'b> {
    call: Call<'b>,
    results: Vec<Var<'b>>,
    cotangents: Vec<Option<Var<'b>>>,
}

impl<'b> Deref for Backward<'b> {
    type Target = Call<'b>;

    fn deref(&self) -> &Call<'b> {
        &self.call
    }
}

impl<'b> Backward<'b> {
    /// Widened, as is [`Backward::cotangent`].
    fn result(&self, position: usize) -> Var<'b> {
        self.results[position].widened()
    }

    fn cotangent(&self, position: usize) -> Var<'b> {
        self.cotangents[position].unwrap_or_else(|| self.results[position].filled(0)).widened()
    }

    /// The first arguments, as the first result was computed from them.
    fn promoted<const N: usize>(&self) -> Result<[Var<'b>; N]> {
        self.operands(self.results[0].dtype())
    }

    fn arguments<const N: usize>(&self, names: [&str; N]) -> [Arg<'b>; N] {
        names.map(|name| self.arg(name).clone())
    }
}

fn all<const N: usize>(gradients: [Var<'_>; N]) -> Result<Shares<'_>> {
    Ok(gradients.map(Some).into())
}

struct Table<'r> {
    registry: &'r mut Registry,
    calls: Calls,
}

pub fn register(registry: &mut Registry) {
    let calls = Calls::default();
    let table = &mut Table { registry, calls: calls.clone() };
    indexing::register(table);
    linalg::register(table);
    pointwise::register(table);
    reductions::register(table);
    registry.attach(OPERATOR, Rule::new(move |s| calls.shares(s)));
}

impl Table<'_> {
    fn rule(&mut self, names: &str, pullback: Pullback) {
        self.rule_if(names, |_| Ok(true), pullback);
    }

    /// Other calls keep the gradient of their lowering.
    fn rule_if(&mut self, names: &str, applies: fn(&Call<'_>) -> Result<bool>, pullback: Pullback) {
        for name in full_names(names) {
            let Some(plain) = self.registry.find::<Lowering>(&name).cloned() else {
                assert!(self.registry.find::<Refusal>(&name).is_some(), "{name} has no lowering");
                continue;
            };
            let calls = self.calls.clone();
            let marked = Lowering(Arc::new(move |call| {
                let results = plain.0(call)?;
                Ok(if !brings_gradient(call, &results) && applies(call)? {
                    calls.mark(call, results, pullback)
                } else {
                    results
                })
            }));
            self.registry.attach(name, marked);
        }
    }
}

/// Whether a user's kernel took the call, and also answers for its gradient.
fn brings_gradient(call: &Call<'_>, results: &[Arg<'_>]) -> bool {
    let (registry, name) = (call.registry, call.schema.full_name());
    let maker = || results.first()?.as_tensor()?.producer();
    registry.find::<IsOpaque>(name).is_some()
        || registry.find::<HasBackward>(name).is_some()
            && matches!(maker(), Some((Op::External(_), _)))
}

/// The calls that markers name, by position.
#[derive(Clone, Default)]
struct Calls(Arc<Mutex<Vec<Arc<SavedCall>>>>);

struct SavedCall {
    schema: Arc<Schema>,
    arguments: Vec<Saved>,
    pullback: Pullback,
}

/// An argument apart from any graph.
enum Saved {
    None,
    /// The marker's input at this position.
    Tensor(usize),
    Scalar(Expr),
    String(String),
    List(Vec<Saved>),
    DType(DType),
    MemoryFormat(MemoryFormat),
}

impl Calls {
    fn lock(&self) -> MutexGuard<'_, Vec<Arc<SavedCall>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn mark<'b>(&self, call: &Call<'b>, results: Vec<Arg<'b>>, pullback: Pullback) -> Vec<Arg<'b>> {
        let mut inputs = Vec::new();
        let positions = 0..call.schema.arguments().len();
        let arguments = positions.map(|at| Saved::of(call.arg_at(at), &mut inputs)).collect();
        let mut calls = self.lock();
        calls.push(SavedCall { schema: call.schema.clone(), arguments, pullback }.into());
        let tensors = Vec::from_iter(results.iter().filter_map(Arg::as_tensor));
        let types = tensors.iter().map(|tensor| tensor.ty()).collect();
        inputs.extend(tensors);
        let elementwise = call.registry.find::<pointwise::IsElementwise>(call.schema.full_name());
        let scalars = [(calls.len() - 1).into(), elementwise.is_some().into()];
        let marked = call.builder.kernel(OPERATOR, &inputs, &scalars, types);
        let mut marked = marked.into_iter();
        let replaced =
            |own: Arg<'b>| own.as_tensor().and_then(|_| marked.next()).map_or(own, Arg::from);
        results.into_iter().map(replaced).collect()
    }

    fn shares<'b>(&self, s: &Step<'_, 'b>) -> Result<Shares<'b>> {
        let position = s.scalars()[0].as_size().and_then(|position| position.known_usize());
        let saved = self.lock()[position.expect("a marker holds a position")].clone();
        let given = saved.arguments.iter().map(|own| Some(own.restored(&s.inputs))).collect();
        let call = Call::new(s.builder, s.registry, saved.schema.clone(), given)?;
        let (results, cotangents) = (s.results.clone(), s.cotangents.clone());
        let gradients = (saved.pullback)(&Backward { call, results, cotangents })?;
        let mut shares = vec![None; s.inputs.len()];
        for (position, argument) in saved.arguments.iter().enumerate() {
            let &Saved::Tensor(input) = argument else { continue };
            if s.needed[input] {
                let name = &saved.schema.arguments()[position].name;
                let missing = || format!("the argument `{name}` has no gradient");
                let gradient = gradients.get(position).ok_or_else(missing)?;
                shares[input] = gradient.map(|own| summed_to(own, &s.inputs[input].shape()));
            }
        }
        Ok(shares)
    }
}

impl Saved {
    fn of<'b>(argument: &Arg<'b>, tensors: &mut Vec<Var<'b>>) -> Saved {
        match argument {
            Arg::None => Saved::None,
            Arg::Tensor(tensor) => {
                tensors.push(*tensor);
                Saved::Tensor(tensors.len() - 1)
            }
            Arg::Scalar(value) => Saved::Scalar(value.clone()),
            Arg::String(text) => Saved::String(text.clone()),
            Arg::List(items) => {
                Saved::List(items.iter().map(|own| Saved::of(own, tensors)).collect())
            }
            Arg::DType(dtype) => Saved::DType(*dtype),
            Arg::MemoryFormat(format) => Saved::MemoryFormat(*format),
        }
    }

    fn restored<'b>(&self, tensors: &[Var<'b>]) -> Arg<'b> {
        match self {
            Saved::None => Arg::None,
            Saved::Tensor(position) => Arg::Tensor(tensors[*position]),
            Saved::Scalar(value) => Arg::Scalar(value.clone()),
            Saved::String(text) => Arg::String(text.clone()),
            Saved::List(items) => Arg::list(items.iter().map(|own| own.restored(tensors))),
            Saved::DType(dtype) => Arg::DType(*dtype),
            Saved::MemoryFormat(format) => Arg::MemoryFormat(*format),
        }
    }
}

//! One node on the way back, as its rule sees it.

use std::sync::Arc;

use rushlight_backend::Registry;
use rushlight_ir::{Builder, Expr, Op, Var};
use rushlight_ops::{Arg, Call};

use crate::Result;
use crate::sweep::Sweep;

/// What a node adds to the cotangent of each input. `None` is zero.
pub type Shares<'b> = Vec<Option<Var<'b>>>;

/// The gradient of an opaque kernel, attached in the registry under the name that calls use.
#[derive(Clone)]
pub struct Rule(pub(crate) Arc<RuleFunction>);
type RuleFunction = dyn for<'b> Fn(&Step<'_, 'b>) -> Result<Shares<'b>> + Send + Sync;

impl Rule {
    /// `rule` gives a share of the right shape for each input. It may be in a wider dtype.
    pub fn new(
        rule: impl for<'b> Fn(&Step<'_, 'b>) -> Result<Shares<'b>> + Send + Sync + 'static,
    ) -> Rule {
        Rule(Arc::new(rule))
    }
}

/// A node of which some result has a cotangent, and some input needs one.
pub struct Step<'g, 'b> {
    pub builder: &'b Builder,
    pub registry: &'b Registry,
    pub op: &'g Op,
    pub inputs: Vec<Var<'b>>,
    pub results: Vec<Var<'b>>,
    /// One for each result. `None` is zero.
    pub cotangents: Vec<Option<Var<'b>>>,
    /// For each input, whether its share is used.
    pub needed: Vec<bool>,
}

impl<'b> Step<'_, 'b> {
    pub fn cotangent(&self, position: usize) -> Var<'b> {
        self.cotangents[position].unwrap_or_else(|| self.results[position].filled(0))
    }

    /// The scalars of a kernel's call.
    pub fn scalars(&self) -> &[Expr] {
        if let Op::Kernel(call) = self.op { &call.scalars } else { &[] }
    }

    /// Asks `share` about each input that needs one.
    pub fn each(
        &self,
        mut share: impl FnMut(usize) -> Result<Option<Var<'b>>>,
    ) -> Result<Shares<'b>> {
        let needed = self.needed.iter().enumerate();
        needed.map(|(at, &is_needed)| if is_needed { share(at) } else { Ok(None) }).collect()
    }

    /// Lowers an ATen operator, and keeps its first result.
    pub fn aten(&self, name: &str, arguments: &[Arg<'b>]) -> Result<Var<'b>> {
        let results = Call::lower_named(self.builder, self.registry, name, arguments)?;
        results.first().and_then(Arg::as_tensor).ok_or_else(|| format!("{name} gave no tensor"))
    }

    /// The shares that follow from `formula`, which computes the results in another way.
    pub fn through(
        &self,
        formula: impl for<'n> FnOnce(&'n Builder, &[Var<'n>]) -> Vec<Var<'n>>,
    ) -> Result<Shares<'b>> {
        let graph = self.builder.subgraph(&self.inputs, formula);
        let sweep = Sweep::forward(self.builder, self.registry, &graph, &self.inputs, &self.needed);
        sweep.backward(&self.cotangents, &[])
    }

    pub fn no_gradient<T>(&self) -> Result<T> {
        Err(match self.op {
            Op::Kernel(call) => format!("{} has no gradient", call.operator),
            op => format!("{op} has no gradient for an argument that needs one"),
        })
    }
}

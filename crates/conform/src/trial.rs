//! Runs one case both ways.

use std::sync::Arc;

use fastrand::Rng;
use rushlight_gradients::{Differentiable, Seed};
use rushlight_ir::{Module, Op, Tensor};
use rushlight_pt2::Program;
use rushlight_schema::Schema;

use crate::case::Case;
use crate::compare::{self, Difference};
use crate::route::Route;
use crate::{Findings, Result, Tally, values};

pub struct Trials {
    pub device: Route,
    pub reference: Route,
    pub seed: u64,
    pub tolerance: Option<f64>,
}

/// An operator whose calls can go to the device.
#[derive(Clone)]
pub struct Subject {
    pub schema: Arc<Schema>,
    /// The operator that the backend registered for them.
    pub owner: String,
    pub has_backward: bool,
}

type Inputs = Vec<(String, Tensor)>;

/// Any elements are right for `empty` and its kin.
fn is_uninitialised(schema: &Schema) -> bool {
    schema.name().split('_').any(|word| word == "empty")
}

impl Trials {
    pub fn compare(&self, got: &[Tensor], expected: &[Tensor]) -> Result<Difference> {
        compare::compare(&self.reference.registry, got, expected, self.tolerance)
    }

    /// A case that the reference evaluator refuses counts for nothing.
    pub fn try_case(&self, subject: &Subject, case: &Case, findings: &mut Findings) {
        let (program, inputs) = case.program();
        let Ok(expected) = self.reference.run_program(&program, &inputs) else { return };
        let module = self.device.lower(&program);
        if module.as_ref().is_ok_and(|module| !self.is_placed(&subject.schema, module)) {
            findings.forward.declined += 1;
            findings.backward.iter_mut().for_each(|tally| tally.declined += 1);
            return;
        }
        let got = module.and_then(|module| self.device.run(module, &inputs));
        let outcome = got.and_then(|got| match is_uninitialised(&subject.schema) {
            true => Ok(Difference::default()),
            false => self.compare(&got, &expected),
        });
        findings.forward.add(outcome, || case.to_string());
        if let Some(tally) = findings.backward.as_mut().filter(|_| subject.has_backward) {
            let results = &expected[..expected.len() - inputs.len()];
            self.try_gradients(case, &program, inputs, results, tally);
        }
    }

    /// A call that is declined may still be lowered to others that the device takes.
    fn is_placed(&self, schema: &Arc<Schema>, module: &Module) -> bool {
        let registry = &self.device.registry;
        let functional =
            |own: Arc<Schema>| registry.catalog().functional_variant(&own).unwrap_or(own);
        let wanted = Some(functional(schema.clone()));
        module.graph.nodes.iter().any(|node| match &node.op {
            Op::External(call) => {
                call.device.is_some() && registry.schema(&call.name).map(functional) == wanted
            }
            _ => false,
        })
    }

    /// Asks for every gradient together, and for each alone, since a kernel may skip the others.
    fn try_gradients(
        &self,
        case: &Case,
        program: &Program,
        mut inputs: Inputs,
        results: &[Tensor],
        tally: &mut Tally,
    ) {
        let is_inexact = |tensor: &Tensor| !tensor.dtype().is_integral();
        let varied = inputs.iter().filter(|(_, tensor)| is_inexact(tensor));
        let varied = Vec::from_iter(varied.map(|(name, _)| name.clone()));
        let (mut seeds, mut rng) = (Vec::new(), Rng::with_seed(self.seed));
        for (result, tensor) in results.iter().enumerate().filter(|(_, own)| is_inexact(own)) {
            let (registry, name) = (&self.reference.registry, format!("cotangent{result}"));
            let drawn =
                values::random(registry, &mut rng, tensor.dtype(), tensor.shape(), [-2., 2.]);
            let Ok(cotangent) = drawn else { return };
            inputs.push((name.clone(), cotangent));
            seeds.push(Seed { result, input: Some(name) });
        }
        let varied = Vec::from_iter(varied.iter().map(String::as_str));
        let alone = varied.chunks(1).filter(|_| varied.len() > 1);
        for wrt in [&varied[..]].into_iter().chain(alone) {
            let gradients = |route: &Route| {
                let mut graph = Differentiable::lower(program, &route.registry, &[])?;
                let flows = graph.differentiate(wrt, &seeds, false)?.contains(&true);
                Ok((flows, route.run(graph.finish(), &inputs)?))
            };
            let Ok((true, expected)): Result<_> = gradients(&self.reference) else { continue };
            let outcome =
                gradients(&self.device).and_then(|(_, got)| self.compare(&got, &expected));
            tally.add(outcome, || format!("the gradients of {case} for {}", wrt.join(", ")));
        }
    }
}

//! Compares a plugin's backend with the reference evaluator.
//!
//! A case is one call with its data, which is a sample or was seen while a model ran. It becomes
//! a program of one node, and takes the road of any model: once to the device, and once not.

#![forbid(unsafe_code)]

mod case;
mod compare;
mod route;
mod samples;
mod tally;
mod trial;
mod values;
mod watch;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use rushlight_custom::Library;
use rushlight_ir::Tensor;
use rushlight_pt2::Program;
use rushlight_schema::Kind;

use route::Route;
pub use tally::{Failure, Tally, Verdict};
use trial::{Subject, Trials};

/// A refusal, in words.
pub type Result<T> = std::result::Result<T, String>;

/// The findings for one of the backend's operators.
#[derive(Clone, Debug, Default)]
pub struct Findings {
    pub forward: Tally,
    /// Present if the backend has a backward kernel for it.
    pub backward: Option<Tally>,
}

pub struct Suite {
    trials: Arc<Trials>,
    /// By the name that a model calls. An out form also serves its functional one.
    subjects: BTreeMap<String, Subject>,
    /// By the name under which the backend registered it.
    findings: Arc<Mutex<BTreeMap<String, Findings>>>,
}

impl Suite {
    /// A `tolerance` replaces that of each dtype.
    pub fn new(
        library: &Library,
        device: &str,
        seed: u64,
        tolerance: Option<f64>,
    ) -> Result<Suite> {
        let Some(backend) = library.device(device) else {
            let names = Vec::from_iter(library.devices().iter().map(|own| own.name()));
            return Err(match &names[..] {
                [] => "the plugins hold no backend".into(),
                _ => format!("no plugin has a backend `{device}`; they have {}", names.join(", ")),
            });
        };
        let trials = Trials {
            device: Route::to_device(library, backend.clone()),
            reference: Route::to_reference(library),
            seed,
            tolerance,
        };
        let (mut subjects, mut findings) = (BTreeMap::new(), BTreeMap::new());
        for definition in library.definitions() {
            let Some(implementation) = definition.on(device) else { continue };
            let (schema, owner) = (definition.schema.clone(), definition.name().to_owned());
            let has_backward = implementation.backward.is_some();
            let backward = has_backward.then(Tally::default);
            findings.insert(owner.clone(), Findings { backward, ..Findings::default() });
            let subject = Subject { schema: schema.clone(), owner: owner.clone(), has_backward };
            let serves = schema.kind() == Kind::Out && !implementation.is_derived;
            let functional = trials.reference.registry.catalog().functional_variant(&schema);
            if let Some(schema) = functional.filter(|_| serves) {
                let name = schema.full_name().to_owned();
                subjects.entry(name).or_insert(Subject { schema, ..subject.clone() });
            }
            subjects.insert(owner, subject);
        }
        Ok(Suite { trials: trials.into(), subjects, findings: Arc::new(findings.into()) })
    }

    /// The full names of the backend's operators, sorted.
    pub fn operators(&self) -> Vec<String> {
        self.findings.lock().unwrap_or_else(PoisonError::into_inner).keys().cloned().collect()
    }

    /// Runs a model without the device, and tries each call that the device could have had. Then
    /// compares the whole, which also covers transfers, views and longer subgraphs.
    pub fn try_model(&self, program: &Program, inputs: &[(String, Tensor)]) -> Result<Tally> {
        let expected = watch::route(self).run_program(program, inputs)?;
        let mut tally = Tally::default();
        let got = self.trials.device.run_program(program, inputs);
        let outcome = got.and_then(|got| self.trials.compare(&got, &expected));
        tally.add(outcome, || "its outputs".into());
        Ok(tally)
    }

    /// Tries an operator on samples, and gives all that has been found about it.
    pub fn try_samples(&self, operator: &str) -> Findings {
        let mut all = self.findings.lock().unwrap_or_else(PoisonError::into_inner);
        let findings = all.entry(operator.into()).or_default();
        for subject in self.subjects.values().filter(|subject| subject.owner == operator) {
            let Trials { reference, seed, .. } = &*self.trials;
            for case in samples::of(&reference.registry, &subject.schema, *seed) {
                self.trials.try_case(subject, &case, findings);
            }
        }
        findings.clone()
    }
}

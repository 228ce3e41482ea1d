//! What a series of calls came to.

use crate::Result;
use crate::compare::Difference;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Passed,
    Failed,
    /// Every call stayed on the CPU.
    Declined,
    WithoutSample,
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub call: String,
    pub cause: String,
}

#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub passed: usize,
    pub failed: usize,
    pub declined: usize,
    /// The greatest relative error. It is infinite if a call gave no comparable answer.
    pub worst_error: f64,
    /// The failure with the greatest error.
    pub failure: Option<Failure>,
    failure_error: f64,
}

impl Tally {
    pub fn verdict(&self) -> Verdict {
        match self {
            Tally { failed: 1.., .. } => Verdict::Failed,
            Tally { passed: 1.., .. } => Verdict::Passed,
            Tally { declined: 1.., .. } => Verdict::Declined,
            _ => Verdict::WithoutSample,
        }
    }

    pub(crate) fn add(&mut self, outcome: Result<Difference>, call: impl FnOnce() -> String) {
        let Difference { error, fault } =
            outcome.unwrap_or_else(|cause| Difference { error: f64::INFINITY, fault: Some(cause) });
        self.worst_error = self.worst_error.max(error);
        let Some(cause) = fault else { return self.passed += 1 };
        self.failed += 1;
        if self.failure.is_none() || error > self.failure_error {
            (self.failure, self.failure_error) = (Some(Failure { call: call(), cause }), error);
        }
    }
}

//! Calls of kernels that someone else wrote.

use std::any::Any;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use crate::Expr;

/// A call of a custom operator, or of a backend's kernel. Two are equal if they are one call of the
/// saved program. None is ever computed at load.
#[derive(Clone)]
pub struct ExternalCall {
    /// The operator as users know it.
    pub name: Arc<str>,
    /// The functional schema in the registry whose kernel takes `attributes`.
    pub kernel: &'static str,
    pub attributes: Arc<dyn Any + Send + Sync>,
    /// The backend that must run it, unless that is the host.
    pub device: Option<Arc<str>>,
    pub scalars: Vec<Expr>,
    /// For each input, how its axes must nest in memory, outermost first.
    pub orders: Vec<Vec<usize>>,
    /// The inputs that the kernel changes, ascending. Their new values are the last results.
    pub written: Vec<usize>,
    pub has_effect: bool,
}

impl ExternalCall {
    fn identity(&self) -> (usize, &[Expr]) {
        (Arc::as_ptr(&self.attributes).addr(), &self.scalars)
    }
}

impl PartialEq for ExternalCall {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for ExternalCall {}

impl Hash for ExternalCall {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

impl fmt::Debug for ExternalCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}<{}>", self.name, self.device.as_deref().unwrap_or("cpu"))
    }
}

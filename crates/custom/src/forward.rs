//! The steps that run a user's kernel.

use std::sync::Arc;

use rushlight_backend::{Arguments, Binding, Kernel, KernelError, Registry};
use rushlight_ir::Graph;

use crate::call::Role;
use crate::results::Staged;
use crate::{Call, Function, Outcome, Site};

pub const CALL: &str = "custom::call";
pub const COLLECT: &str = "custom::collect";

pub fn register(registry: &mut Registry) {
    registry.define_variadic::<Forward>(CALL);
    registry.define_variadic::<Collect>(COLLECT);
}

/// One call. If its results are late, its first output gets their sizes.
pub struct Forward {
    pub site: Site,
    /// Without one, the call belongs in a backend's subgraph.
    pub kernel: Option<Function>,
    /// As messages name the kernel.
    pub slot: String,
    pub shapes: Option<Function>,
    pub derivative: Derivative,
    /// What the built-in lowering makes of the call's tensors, if there is one.
    pub body: Option<Graph>,
}

/// How a call is differentiated.
pub enum Derivative {
    /// As its body is, and without one not at all.
    OfBody,
    OnHost {
        save: Function,
        backward: Function,
        differentiable: Option<Vec<bool>>,
    },
    OnDevice(Function),
}

impl Forward {
    fn is_late(&self) -> bool {
        self.site.results.iter().any(|own| matches!(own, Outcome::Late { .. }))
    }

    /// Has the abstract kernel, if there is one, look at a call.
    fn check_shapes(&self, call: &Call<'_>) -> crate::Result<()> {
        let Some(shapes) = &self.shapes else { return Ok(()) };
        shapes.call("abstract kernel", call, || call.check_declared())
    }

    #[cold]
    fn hand_over(&self, call: &Call<'_>, arguments: &Arguments<'_>) -> Result<(), KernelError> {
        let check = Call::new(&self.site, call.binding, None, Role::Abstract);
        check.notes().staged = std::mem::take(&mut call.notes().staged);
        self.check_shapes(&check)?;
        let staged = std::mem::take(&mut check.notes().staged);
        let staged = Vec::from_iter(staged.into_iter().flatten());
        let sizes = staged.iter().flat_map(|result| &result.shape);
        let words = arguments.output(0).dense::<i64>();
        words.iter_mut().zip(sizes).for_each(|(word, &size)| *word = size as i64);
        arguments.handover().set(Some(Box::new(staged)));
        Ok(())
    }
}

impl Kernel for Forward {
    fn try_scratch_bytes(&self, binding: &Binding<'_>, _: usize) -> Result<usize, KernelError> {
        let call = Call::new(&self.site, *binding, None, Role::Abstract);
        self.check_shapes(&call)?;
        Ok(call.scratch_bytes.get())
    }

    fn run(&self, arguments: &Arguments<'_>) -> Result<(), KernelError> {
        let call = Call::running(&self.site, arguments);
        let kernel =
            self.kernel.as_ref().ok_or("a call without a kernel lies outside a subgraph")?;
        kernel.call(&self.slot, &call, || call.check_delivered())?;
        if self.is_late() { self.hand_over(&call, arguments) } else { Ok(()) }
    }
}

/// Copies late results into their places. Its inputs are the call's tensors, which only its
/// gradient reads, and then the sizes.
pub struct Collect(pub Arc<Forward>);

impl Kernel for Collect {
    fn run(&self, arguments: &Arguments<'_>) -> Result<(), KernelError> {
        let staged = arguments.handover().take().and_then(|own| own.downcast::<Vec<Staged>>().ok());
        for (index, result) in staged.ok_or("a kernel's results were lost")?.iter().enumerate() {
            let bytes = result.bytes.as_ref();
            arguments.output(index).bytes[..bytes.len()].copy_from_slice(bytes);
        }
        Ok(())
    }
}

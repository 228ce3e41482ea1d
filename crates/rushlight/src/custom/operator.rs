//! The slots of one operator.

use std::any::type_name;
use std::fmt;

use rushlight_custom::{self as custom, Definition, Library, Order};

use super::{Call, KernelResult, source};
use crate::{Error, Result};

/// An operator in a [`Registry`](super::Registry). Each slot is filled once, and remembers the file
/// and line that filled it. Functions run on the thread that runs the model.
pub struct Operator<'r> {
    pub(super) library: &'r mut Library,
    pub(super) name: String,
}

#[track_caller]
fn erased(
    function: impl Fn(&Call<'_>) -> KernelResult + Send + Sync + 'static,
) -> custom::Function {
    custom::Function::new(&source(), move |call| {
        function(&Call(call)).map_err(|error| error.to_string())
    })
}

impl Operator<'_> {
    fn change(self, change: impl FnOnce(&mut Definition) -> custom::Result<()>) -> Result<Self> {
        self.library.find(&self.name).and_then(change).map_err(Error::input)?;
        Ok(self)
    }

    /// The schema, as it was written or inferred.
    pub fn schema(&self) -> String {
        let mut definitions = self.library.definitions();
        definitions
            .find(|own| own.name() == self.name)
            .map(|own| own.schema.to_string())
            .unwrap_or_default()
    }

    /// Has its kernels get every tensor in row-major order.
    pub fn row_major(self) -> Self {
        self.library.find(&self.name).into_iter().for_each(|own| own.order = Order::RowMajor);
        self
    }

    /// Sets the kernel for each of these devices: `cpu`, `cuda`, or a plugin's. It fills each
    /// [`Call::output`], or calls [`Call::set_results`].
    #[track_caller]
    pub fn kernel<D: AsRef<str>>(
        self,
        devices: impl IntoIterator<Item = D>,
        kernel: impl Fn(&Call<'_>) -> KernelResult + Send + Sync + 'static,
    ) -> Result<Self> {
        let devices = Vec::from_iter(devices);
        let devices = Vec::from_iter(devices.iter().map(D::as_ref));
        self.library.set_kernel(&self.name, &devices, erased(kernel)).map_err(Error::input)?;
        Ok(self)
    }

    /// Sets the kernel for calls without tensors.
    #[track_caller]
    pub fn factory(
        self,
        kernel: impl Fn(&Call<'_>) -> KernelResult + Send + Sync + 'static,
    ) -> Result<Self> {
        let kernel = erased(kernel);
        self.change(|own| own.set_factory(kernel))
    }

    /// Sets the function that runs, without data, whenever sizes change. It must [`Call::declare`]
    /// each tensor result, and may [`Call::reserve`] scratch memory.
    #[track_caller]
    pub fn abstract_kernel(
        self,
        kernel: impl Fn(&Call<'_>) -> KernelResult + Send + Sync + 'static,
    ) -> Result<Self> {
        let kernel = erased(kernel);
        self.change(|own| own.set_abstract(kernel))
    }

    /// Sets the function that sees the arguments and each [`Call::result`], and gives whatever
    /// backward needs besides those.
    #[track_caller]
    pub fn save_for_backward<Saved: 'static>(
        self,
        save: impl Fn(&Call<'_>) -> KernelResult<Saved> + Send + Sync + 'static,
    ) -> Result<Self> {
        let save = erased(move |call| Ok(call.0.keep(Box::new(save(call)?))?));
        self.change(|own| own.set_save(save))
    }

    /// Sets the function that reads each [`Call::cotangent`], and gives every tensor argument a
    /// gradient or none. `differentiable` may say, for each return, whether it has a gradient.
    #[track_caller]
    pub fn backward<Saved: 'static>(
        self,
        differentiable: Option<&[bool]>,
        backward: impl Fn(&Call<'_>, Saved) -> KernelResult + Send + Sync + 'static,
    ) -> Result<Self> {
        let backward = erased(move |call| {
            let saved = call.0.kept().and_then(|saved| saved.downcast().ok());
            backward(
                call,
                *saved.ok_or_else(|| {
                    format!("save-for-backward gave no `{}`", type_name::<Saved>())
                })?,
            )
        });
        self.change(|own| own.set_backward(backward, differentiable))
    }
}

impl fmt::Debug for Operator<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Operator").field(&self.schema()).finish()
    }
}

//! A set of custom operators and backends.

use std::fmt;
use std::path::Path;

use rushlight_custom::{Library, Order};

use super::{Function, Operator, source};
use crate::{Error, ErrorKind, Result, load};

/// Operators and backends for [`Options::registry`](crate::Options::registry). A clone is independent.
#[derive(Clone)]
pub struct Registry(pub(crate) Library);

impl Default for Registry {
    fn default() -> Registry {
        Registry(Library::new(load::built_in()))
    }
}

impl Registry {
    /// One that holds nothing.
    pub fn new() -> Registry {
        Registry::default()
    }

    /// Defines an operator by a schema as `torch.library` writes it, such as
    /// `demo::scale(Tensor x, float factor=2.0) -> Tensor`. It may write to its arguments, and
    /// replaces any built-in operator of its name outside `aten`.
    ///
    /// Its kernels get tensors in the stride order that they were traced with, unless
    /// [`Operator::row_major`] is called.
    #[track_caller]
    pub fn define(&mut self, schema: &str) -> Result<Operator<'_>> {
        let definition = self.0.define(schema, Order::Traced, &source()).map_err(Error::input)?;
        let name = definition.name().into();
        Ok(Operator { library: &mut self.0, name })
    }

    /// Defines a functional operator whose schema follows from a function's signature. The function
    /// is its CPU kernel, or its factory if it takes no tensor, and gets row-major tensors.
    ///
    /// `arguments` are the names that the model calls them by. Each may have a default, as in
    /// `"factor=2.0"`.
    #[track_caller]
    pub fn define_function<Parameters, const N: usize>(
        &mut self,
        name: &str,
        arguments: [&str; N],
        function: impl Function<Parameters, N>,
    ) -> Result<Operator<'_>> {
        let (types, returns) = function.types();
        let is_argument =
            |text: &&str| text.split('=').next().is_some_and(|name| !name.contains([' ', ',']));
        if name.contains('(') || !arguments.iter().all(is_argument) {
            return Err(Error::input(format!("{name:?} or one of {arguments:?} is not a name")));
        }
        let takes_tensor = types.iter().any(|ty| ty.starts_with("Tensor"));
        let arguments =
            Vec::from_iter(types.iter().zip(arguments).map(|(ty, name)| format!("{ty} {name}")));
        let schema = format!("{name}({}) -> {returns}", arguments.join(", "));
        let name = self.0.define_prototype(&schema, &source()).map_err(Error::input)?.name().into();
        let operator = Operator { library: &mut self.0, name };
        match takes_tensor {
            true => operator.kernel(["cpu"], move |call| function.run(call)),
            false => operator.factory(move |call| function.run(call)),
        }
    }

    /// An operator that was defined or adopted here, by a name such as `demo::scale` or
    /// `demo::scale.overload`.
    pub fn operator(&mut self, name: &str) -> Result<Operator<'_>> {
        let name = self.0.find(name).map_err(Error::input)?.name().into();
        Ok(Operator { library: &mut self.0, name })
    }

    /// As [`Registry::operator`], but an operator whose schema is built in will do.
    #[track_caller]
    pub fn adopt(&mut self, name: &str) -> Result<Operator<'_>> {
        self.0.adopt(name, &source()).map_err(Error::input)?;
        self.operator(name)
    }

    /// Removes an operator with all its kernels, so that it can be defined again. Models that are
    /// loaded keep them.
    pub fn unregister(&mut self, name: &str) -> Result<()> {
        self.0.unregister(name).map_err(Error::input)
    }

    /// Adds the operators and backends of a shared library, or on an error none of them. This runs
    /// the library's code, so load only what you trust. It stays loaded until the process ends.
    pub fn load_plugin(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let outcome = rushlight_plugin::load(path.as_ref(), &mut self.0);
        outcome.map_err(|fault| Error::new(ErrorKind::File, fault).in_file(path.as_ref()))
    }
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.definitions().map(|own| own.name())).finish()
    }
}

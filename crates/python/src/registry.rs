//! Custom operators. `_registry.py` checks prototypes, and gives this its functions.

use std::path::PathBuf;

use pyo3::prelude::*;
use rushlight::unstable;
use rushlight_custom::{Definition, Function, Library, Order};

use crate::errors::{InputError, raised};
use crate::kernels::Callback;

#[pyclass(module = "rushlight._native")]
#[derive(Default)]
pub struct Registry(pub rushlight::custom::Registry);

/// The full name, the schema, each argument's name, type and whether it is keyword-only and has a
/// default, and each return's type.
type Description = (String, String, Vec<(String, String, bool, bool)>, Vec<String>);

fn described(definition: &mut Definition) -> Description {
    let schema = &definition.schema;
    let arguments = schema.arguments().iter();
    let arguments = arguments
        .map(|own| (own.name.clone(), own.ty.to_string(), own.keyword_only, own.default.is_some()));
    let returns = schema.returns().iter().map(|own| own.ty.to_string());
    (schema.full_name().into(), schema.to_string(), arguments.collect(), returns.collect())
}

impl Registry {
    fn with<T>(&mut self, work: impl FnOnce(&mut Library) -> Result<T, String>) -> PyResult<T> {
        work(unstable::library(&mut self.0)).map_err(InputError::new_err)
    }
}

#[pymethods]
impl Registry {
    #[new]
    fn new() -> Registry {
        Registry::default()
    }

    fn define(&mut self, schema: &str, row_major: bool, source: &str) -> PyResult<Description> {
        let order = if row_major { Order::RowMajor } else { Order::Traced };
        self.with(|library| library.define(schema, order, source).map(described))
    }

    fn define_prototype(&mut self, schema: &str, source: &str) -> PyResult<Description> {
        self.with(|library| library.define_prototype(schema, source).map(described))
    }

    fn find(&mut self, name: &str) -> PyResult<Description> {
        self.with(|library| library.find(name).map(described))
    }

    fn adopt(&mut self, name: &str, source: &str) -> PyResult<Description> {
        self.with(|library| library.adopt(name, source).map(described))
    }

    fn unregister(&mut self, name: &str) -> PyResult<()> {
        self.with(|library| library.unregister(name))
    }

    fn load_plugin(&mut self, path: PathBuf) -> PyResult<()> {
        self.0.load_plugin(path).map_err(raised)
    }

    fn set_kernel(
        &mut self,
        name: &str,
        callback: Callback,
        source: &str,
        devices: Vec<String>,
    ) -> PyResult<()> {
        let devices = Vec::from_iter(devices.iter().map(String::as_str));
        let kernel = Function::new(source, move |call| callback.kernel(call));
        self.with(|library| library.set_kernel(name, &devices, kernel))
    }

    fn set_factory(&mut self, name: &str, callback: Callback, source: &str) -> PyResult<()> {
        let kernel = Function::new(source, move |call| callback.kernel(call));
        self.with(|library| library.find(name)?.set_factory(kernel))
    }

    fn set_abstract(&mut self, name: &str, callback: Callback, source: &str) -> PyResult<()> {
        let kernel = Function::new(source, move |call| callback.shapes(call));
        self.with(|library| library.find(name)?.set_abstract(kernel))
    }

    fn set_save(&mut self, name: &str, callback: Callback, source: &str) -> PyResult<()> {
        let save = Function::new(source, move |call| callback.save(call));
        self.with(|library| library.find(name)?.set_save(save))
    }

    fn set_backward(
        &mut self,
        name: &str,
        callback: Callback,
        source: &str,
        differentiable: Option<Vec<bool>>,
    ) -> PyResult<()> {
        let backward = Function::new(source, move |call| callback.backward(call));
        self.with(|library| library.find(name)?.set_backward(backward, differentiable.as_deref()))
    }
}

//! Loads a model, and describes its call.

use std::path::PathBuf;
use std::time::Duration;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use rushlight::unstable::{self, Key, Leaf, Origin, Tree};
use rushlight::{Dimension, Gradient, Port};

use crate::errors::{InputError, detached, raised};
use crate::registry::Registry;
use crate::session::Session;
use crate::values;

#[pyclass(frozen, module = "rushlight._native")]
pub struct Options(rushlight::Options);

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Choices<'py> {
    threads: usize,
    device: String,
    program: Option<String>,
    winograd: bool,
    tf32: (bool, bool),
    weights: Vec<(String, Bound<'py, PyAny>)>,
    registry: PyRef<'py, Registry>,
    limits: Vec<(String, usize)>,
    timeout: Option<f64>,
    verify: bool,
}

#[pymethods]
impl Options {
    #[new]
    fn new(choices: Choices<'_>) -> PyResult<Options> {
        let mut options = rushlight::Options::new()
            .threads(choices.threads)
            .device(&choices.device)
            .winograd(choices.winograd)
            .tf32_matmul(choices.tf32.0)
            .tf32_convolution(choices.tf32.1)
            .verify(choices.verify)
            .registry(&choices.registry.0);
        if let Some(program) = &choices.program {
            options = options.program(program);
        }
        if let Some(seconds) = choices.timeout {
            let refusal = |_| InputError::new_err(format!("`timeout` cannot be {seconds} seconds"));
            options = options.timeout(Duration::try_from_secs_f64(seconds).map_err(refusal)?);
        }
        for (name, most) in &choices.limits {
            options = options.limit(name.parse().map_err(raised)?, *most);
        }
        for (name, value) in &choices.weights {
            options = options.weight(name, values::copied(name, value)?);
        }
        Ok(Options(options))
    }
}

#[pyclass(frozen, module = "rushlight._native")]
pub struct Model(pub rushlight::Model);

#[pymethods]
impl Model {
    #[staticmethod]
    fn from_path(py: Python<'_>, path: PathBuf, options: &Options) -> PyResult<Model> {
        detached(py, || rushlight::Model::load_with(path, options.0.clone())).map(Model)
    }

    #[staticmethod]
    fn from_bytes(py: Python<'_>, bytes: &[u8], options: &Options) -> PyResult<Model> {
        detached(py, || rushlight::Model::from_bytes(bytes, options.0.clone())).map(Model)
    }

    /// The full names of the operators that keep a file, or its bytes, from loading.
    #[staticmethod]
    fn unsupported(
        py: Python<'_>,
        source: &Bound<'_, PyAny>,
        options: &Options,
    ) -> PyResult<Vec<String>> {
        let found = match source.extract::<&[u8]>() {
            Ok(bytes) => detached(py, || unstable::unsupported_in_bytes(bytes, &options.0)),
            Err(_) => {
                let path = source.extract::<PathBuf>()?;
                detached(py, || unstable::unsupported(&path, &options.0))
            }
        };
        Ok(found?.into_iter().map(|own| own.operator).collect())
    }

    /// The same model, with these values of the saved graph as further outputs.
    fn probing(&self, py: Python<'_>, names: Vec<String>) -> PyResult<Model> {
        detached(py, || unstable::probing(&self.0, names)).map(Model)
    }

    /// The operator, module and source line of the node that gives this tensor.
    fn origin(&self, py: Python<'_>, name: &str) -> PyResult<(Text, Text, Text)> {
        let Origin { operator, module, source } = detached(py, || unstable::origin(&self.0, name))?;
        let [operator, module] = [operator, module].map(|text| text.as_deref().map(String::from));
        Ok((operator, module, source.map(|source| source.to_string())))
    }

    fn differentiate(&self, py: Python<'_>, wrt: Vec<String>) -> PyResult<Model> {
        detached(py, || self.0.differentiate(&Gradient::new(wrt))).map(Model)
    }

    fn parameter_names(&self) -> Vec<&str> {
        self.0.parameter_names().collect()
    }

    fn session(&self, py: Python<'_>, sharing: Option<&Session>) -> PyResult<Session> {
        detached(py, || Session::new(&self.0, sharing))
    }

    /// The bytes of the file.
    fn archive<'py>(&self, py: Python<'py>) -> Bound<'py, PyBytes> {
        PyBytes::new(py, unstable::archive_bytes(&self.0))
    }

    fn program_name(&self) -> &str {
        unstable::program_name(&self.0)
    }

    fn state_names(&self) -> Vec<&str> {
        self.0.state_names().collect()
    }

    fn inputs(&self, py: Python<'_>) -> PyResult<Vec<Py<PyAny>>> {
        self.0.inputs().iter().map(|port| described(py, port)).collect()
    }

    fn outputs(&self, py: Python<'_>) -> PyResult<Vec<Py<PyAny>>> {
        self.0.outputs().iter().map(|port| described(py, port)).collect()
    }

    fn argument_names(&self) -> Vec<String> {
        unstable::call(&self.0).signature.argument_names.clone()
    }

    /// The tree of `(args, kwargs)`, and its leaves.
    fn input_tree(&self, py: Python<'_>) -> PyResult<(Py<PyAny>, Leaves<'_>)> {
        let call = unstable::call(&self.0);
        Ok((nested(py, &call.signature.inputs)?, leaves(&call.inputs)))
    }

    fn output_tree(&self, py: Python<'_>) -> PyResult<(Py<PyAny>, Leaves<'_>)> {
        let call = unstable::call(&self.0);
        Ok((nested(py, &call.signature.outputs)?, leaves(&call.outputs)))
    }
}

type Text = Option<String>;

/// Each leaf's kind, and its value if it is a constant.
type Leaves<'a> = Vec<(&'static str, Option<&'a str>)>;

fn leaves(leaves: &[Leaf]) -> Leaves<'_> {
    let kinds = leaves.iter().map(|leaf| match leaf {
        Leaf::Tensor => ("tensor", None),
        Leaf::Scalar => ("scalar", None),
        Leaf::Text(text) => ("constant", Some(&**text)),
        Leaf::None => ("constant", None),
    });
    kinds.collect()
}

/// `None` for a leaf, and `(class, keys, children, context)` for a branch.
fn nested(py: Python<'_>, tree: &Tree) -> PyResult<Py<PyAny>> {
    let Tree::Branch { class, keys, children, context } = tree else { return Ok(py.None()) };
    let keys = keys.iter().map(|key| match key {
        Key::Int(number) => number.into_py_any(py),
        Key::Name(name) => name.into_py_any(py),
    });
    let children = children.iter().map(|child| nested(py, child));
    let children = children.collect::<PyResult<Vec<_>>>()?;
    (class, keys.collect::<PyResult<Vec<_>>>()?, children, context).into_py_any(py)
}

/// `(name, dtype, shape, is_fixed, is_written)`
fn described(py: Python<'_>, port: &Port) -> PyResult<Py<PyAny>> {
    let size = |size: &Dimension| match size.fixed() {
        Some(size) => size.into_py_any(py),
        None => size.to_string().into_py_any(py),
    };
    let shape = port.shape().map(|shape| shape.iter().map(size).collect::<PyResult<Vec<_>>>());
    let dtype = port.dtype().map(|dtype| dtype.to_string());
    (port.name(), dtype, shape.transpose()?, port.is_fixed(), port.is_written()).into_py_any(py)
}

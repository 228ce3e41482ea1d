//! Calls a Python function that fills a slot. `_kernels.py` is the other side.
//!
//! Tensors are copied both ways. Python can keep an array for ever, in a traceback if nowhere else,
//! so it is never lent a session's memory.

use std::cmp::Reverse;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyComplex, PyFloat, PyInt};
use rushlight::{Tensor, unstable};
use rushlight_custom::{Call, Operand, Place, Template, Value};
use rushlight_foreign::dlpack;
use rushlight_ir::{DType, Number, layout};

use crate::errors::{InputError, keep_cause, raised};
use crate::{arrays, capsules, values};

/// A function, and whether its tensors come as DLPack capsules.
#[derive(FromPyObject)]
pub struct Callback(Py<PyAny>, bool);

/// Why a slot failed.
enum Fault {
    Raised(PyErr),
    Found(String),
}

impl From<PyErr> for Fault {
    fn from(error: PyErr) -> Fault {
        Fault::Raised(error)
    }
}

impl From<String> for Fault {
    fn from(message: String) -> Fault {
        Fault::Found(message)
    }
}

type Object<'py> = Bound<'py, PyAny>;

/// A dtype, and sizes in which `-1 - k` stands for the `k`th new one.
type Declared = Option<(String, Vec<i64>)>;

/// The tensors that a kernel may write, each with its memory.
type Written<'a> = Vec<(DType, &'a mut [u8])>;

fn attached(work: impl for<'py> FnOnce(Python<'py>) -> Result<(), Fault>) -> Result<(), String> {
    Python::attach(|py| {
        work(py).map_err(|fault| match fault {
            Fault::Found(message) => message,
            Fault::Raised(error) if error.is_instance_of::<InputError>(py) => {
                error.value(py).to_string()
            }
            Fault::Raised(error) => keep_cause(error),
        })
    })
}

impl Callback {
    /// A tensor is `(elements, axes)`, where permuting the first by the second gives it. Without data
    /// it is `(dtype, shape)`.
    fn object<'a, 'py>(
        &self,
        py: Python<'py>,
        call: &Call<'a>,
        value: Value<'a>,
        written: &mut Written<'a>,
    ) -> Result<Object<'py>, Fault> {
        Ok(match value {
            Value::None | Value::Unknown => py.None().into_bound(py),
            Value::Tensor(own) if !call.has_data() => {
                (own.shape.dtype.name(), own.shape.sizes).into_bound_py_any(py)?
            }
            Value::Tensor(own @ Operand { place: Place::Input(_), .. }) => {
                self.tensor(py, &own, call.read(&own)?)?
            }
            Value::Tensor(own) => {
                let bytes = call.write(&own)?;
                let tensor = self.tensor(py, &own, bytes)?;
                written.push((own.shape.dtype, bytes));
                (tensor, "written").into_bound_py_any(py)?
            }
            Value::Number(Number::Bool(value)) => value.into_bound_py_any(py)?,
            Value::Number(Number::Int(value)) => value.into_bound_py_any(py)?,
            Value::Number(Number::Float(value)) => value.into_bound_py_any(py)?,
            Value::Number(Number::Complex(real, imaginary)) => {
                PyComplex::from_doubles(py, real, imaginary).into_any()
            }
            Value::Text(text) => text.to_string_lossy().into_bound_py_any(py)?,
            Value::DType(dtype) => dtype.name().into_bound_py_any(py)?,
            Value::List(items) => self.list(py, call, items, written)?,
        })
    }

    fn list<'a, 'py>(
        &self,
        py: Python<'py>,
        call: &Call<'a>,
        items: &'a [Template],
        written: &mut Written<'a>,
    ) -> Result<Object<'py>, Fault> {
        let items = items.iter().map(|item| self.object(py, call, call.value(item), written));
        Ok(items.collect::<Result<Vec<_>, _>>()?.into_bound_py_any(py)?)
    }

    fn tensor<'py>(
        &self,
        py: Python<'py>,
        operand: &Operand<'_>,
        bytes: &[u8],
    ) -> PyResult<Object<'py>> {
        let shape = operand.shape;
        let mut order = Vec::from_iter(0..shape.sizes.len());
        order.sort_by_key(|&axis| (Reverse(shape.strides[axis]), shape.sizes[axis] == 1));
        let sizes = Vec::from_iter(order.iter().map(|&axis| shape.sizes[axis]));
        let copy = Tensor::from_bytes(unstable::outer_dtype(shape.dtype), bytes, sizes)
            .map_err(raised)?
            .into();
        let elements = if self.1 { capsules::owning(py, copy) } else { arrays::owning(py, copy) }?;
        (elements, layout::inverse(&order)).into_bound_py_any(py)
    }

    /// What the function gave, in `dtype` if it had only been widened to that for NumPy.
    fn received(&self, name: &str, value: &Object<'_>, dtype: Option<DType>) -> PyResult<Tensor> {
        let tensor = values::copied(name, value)?;
        match dtype
            .map(unstable::outer_dtype)
            .filter(|&own| !self.1 && arrays::widened(own) == Some(tensor.dtype()))
        {
            Some(dtype) => tensor.cast(dtype).map_err(raised),
            None => Ok(tensor),
        }
    }

    /// The results by return, so each is a list.
    fn by_return<'a, 'py>(
        &self,
        py: Python<'py>,
        call: &Call<'a>,
        value: impl Fn(usize) -> Result<Value<'a>, String>,
    ) -> Result<Vec<Vec<Object<'py>>>, Fault> {
        let one = |index| self.object(py, call, value(index)?, &mut Vec::new());
        call.site.returns.iter().map(|positions| positions.clone().map(one).collect()).collect()
    }

    pub fn kernel(&self, call: &Call<'_>) -> Result<(), String> {
        attached(|py| {
            let mut written = Vec::new();
            let arguments = self.list(py, call, &call.site.arguments, &mut written)?;
            let planned = |index| match call.result(index) {
                Ok(Value::Tensor(own)) => Some((own.shape.dtype.name(), own.shape.sizes)),
                _ => None,
            };
            let returns = call
                .site
                .returns
                .iter()
                .map(|positions| Vec::from_iter(positions.clone().map(planned)));
            let given = self.0.bind(py).call1((
                arguments,
                Vec::from_iter(returns),
                call.scratch()?.len(),
            ))?;
            let (results, updates): (Vec<Object<'_>>, Vec<Object<'_>>) = given.extract()?;
            for ((dtype, bytes), update) in written.into_iter().zip(&updates) {
                let update = self.received("a written argument", update, Some(dtype))?;
                if update.as_bytes().len() != bytes.len() {
                    return Err(Fault::Found("it resized an argument".into()));
                }
                bytes.copy_from_slice(update.as_bytes());
            }
            results
                .iter()
                .enumerate()
                .try_for_each(|(index, result)| self.give(call, index, result))
        })
    }

    fn give(&self, call: &Call<'_>, index: usize, result: &Object<'_>) -> Result<(), Fault> {
        let number = if call.is_argument(index) {
            return Ok(());
        } else if result.is_none() {
            return Ok(call.give_none(index)?);
        } else if let Ok(truth) = result.cast::<PyBool>() {
            Number::Bool(truth.is_true())
        } else if result.is_instance_of::<PyInt>() {
            Number::Int(result.extract()?)
        } else if let Ok(real) = result.cast::<PyFloat>() {
            Number::Float(real.value())
        } else if let Ok(complex) = result.cast::<PyComplex>() {
            Number::Complex(complex.real(), complex.imag())
        } else {
            let tensor =
                self.received(&format!("result {index}"), result, call.result_dtype(index))?;
            let fill = |bytes: &mut [u8]| bytes.copy_from_slice(tensor.as_bytes());
            return Ok(call.give(
                index,
                unstable::inner_dtype(tensor.dtype()),
                tensor.shape(),
                fill,
            )?);
        };
        Ok(call.give_number(index, number)?)
    }

    pub fn shapes(&self, call: &Call<'_>) -> Result<(), String> {
        attached(|py| {
            let arguments = self.list(py, call, &call.site.arguments, &mut Vec::new())?;
            let lengths = Vec::from_iter(call.site.returns.iter().map(|positions| positions.len()));
            let given = self.0.bind(py).call1((arguments, lengths))?;
            let (results, ranges, scratch): (Vec<Declared>, Vec<(i64, i64)>, usize) =
                given.extract()?;
            let new_sizes = ranges.into_iter().map(|(least, most)| call.new_size(least, most));
            let new_sizes = new_sizes.collect::<Result<Vec<_>, _>>()?;
            for (index, result) in results.into_iter().enumerate() {
                let Some((name, sizes)) = result else { continue };
                let dtype =
                    dlpack::dtype_named(&name).ok_or_else(|| format!("`{name}` is no dtype"))?;
                let size = |&size: &i64| {
                    usize::try_from(size).ok().or_else(|| new_sizes.get(!size as usize).copied())
                };
                let shape = sizes.iter().map(size).collect::<Option<Vec<_>>>();
                call.declare(
                    index,
                    unstable::inner_dtype(dtype),
                    &shape.ok_or("a size is negative".to_owned())?,
                )?;
            }
            Ok(call.reserve(scratch)?)
        })
    }

    pub fn save(&self, call: &Call<'_>) -> Result<(), String> {
        attached(|py| {
            let arguments = self.list(py, call, &call.site.arguments, &mut Vec::new())?;
            let results = self.by_return(py, call, |index| call.result(index))?;
            Ok(call.keep(Box::new(self.0.call1(py, (arguments, results))?))?)
        })
    }

    pub fn backward(&self, call: &Call<'_>) -> Result<(), String> {
        attached(|py| {
            let saved = call.kept().and_then(|saved| saved.downcast::<Py<PyAny>>().ok());
            let saved =
                saved.ok_or("its save-for-backward function is not in Python".to_owned())?;
            let need = |position, (index, item): (usize, &Template)| {
                matches!(item, Template::Tensor(_))
                    .then(|| call.needs_gradient(position, index) == Ok(true))
            };
            let needs = call.site.arguments.iter().enumerate().map(|(position, own)| match own {
                Template::None => Vec::new(),
                Template::List(items) => {
                    items.iter().enumerate().map(|item| need(position, item)).collect()
                }
                single => vec![need(position, (0, single))],
            });
            let cotangents = self.by_return(py, call, |index| call.cotangent(index))?;
            let given = self.0.bind(py).call1((*saved, cotangents, Vec::from_iter(needs)))?;
            for (position, index, gradient) in
                given.extract::<Vec<(usize, usize, Option<Object<'_>>)>>()?
            {
                let Some(gradient) = gradient else {
                    call.no_gradient(position, index)?;
                    continue;
                };
                let tensor =
                    self.received("a gradient", &gradient, call.argument_dtype(position, index))?;
                let target = call.typed_gradient(
                    position,
                    index,
                    unstable::inner_dtype(tensor.dtype()),
                    tensor.shape(),
                )?;
                target.copy_from_slice(tensor.as_bytes());
            }
            Ok(())
        })
    }
}

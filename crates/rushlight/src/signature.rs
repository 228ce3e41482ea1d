//! What a model takes and gives.

use std::fmt;
use std::ops::RangeInclusive;

use rushlight_ir::{Module, ParameterKind, Size, Type};

use crate::DType;

/// An input or an output. It prints as its type.
#[derive(Clone, Debug)]
pub struct Port {
    name: String,
    dtype: Option<DType>,
    /// `None` unless it is a tensor.
    shape: Option<Vec<Dimension>>,
    fixed: Option<String>,
    is_written: bool,
}

/// The size of one axis. It prints as a number, or as a formula in the model's symbols.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dimension(Size);

impl Port {
    fn tensor(name: &str, ty: &Type, is_written: bool) -> Port {
        let shape = Some(ty.shape.iter().cloned().map(Dimension).collect());
        Port { name: name.into(), dtype: Some(DType::of(ty.dtype)), shape, fixed: None, is_written }
    }

    pub(crate) fn inputs(module: &Module) -> Vec<Port> {
        let port = |name: &str, kind: &ParameterKind| {
            let (dtype, fixed) = match kind {
                ParameterKind::Tensor(position) => {
                    let ty = module.graph.ty(module.graph.inputs[*position]);
                    return Port::tensor(name, ty, module.written.contains(position));
                }
                ParameterKind::Scalar(value) => (
                    Some(DType::of(value.category().widest())),
                    value.known().map(|value| value.to_string()),
                ),
                ParameterKind::Fixed(text) => (None, Some(text.clone())),
            };
            Port { name: name.into(), dtype, shape: None, fixed, is_written: false }
        };
        module.parameters.iter().map(|parameter| port(&parameter.name, &parameter.kind)).collect()
    }

    pub(crate) fn outputs(module: &Module) -> Vec<Port> {
        let results = module.graph.outputs[..module.result_count].iter().enumerate();
        results
            .map(|(at, &value)| Port::tensor(&at.to_string(), module.graph.ty(value), false))
            .collect()
    }

    pub(crate) fn rename(&mut self, name: &str) {
        self.name = name.into();
    }

    /// An input's name in the exported graph, or an output's position: `"0"`, `"1"` and so on.
    /// [`Model::differentiate`](crate::Model::differentiate) names those that it adds.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The type of a tensor's elements or of a scalar. A string or `None` has none.
    pub fn dtype(&self) -> Option<DType> {
        self.dtype
    }

    /// The axes, if it is a tensor.
    pub fn shape(&self) -> Option<&[Dimension]> {
        self.shape.as_deref()
    }

    /// Whether its value was fixed at export, so that it may be left out.
    pub fn is_fixed(&self) -> bool {
        self.fixed.is_some()
    }

    /// Whether the model writes to it, so that it must be passed as mutable.
    pub fn is_written(&self) -> bool {
        self.is_written
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dtype = self.dtype.map(|dtype| dtype.to_string()).unwrap_or_default();
        match (&self.fixed, &self.shape) {
            (Some(value), _) => write!(f, "fixed to {value}"),
            (_, None) => write!(f, "{dtype} scalar"),
            (_, Some(shape)) => {
                write!(f, "{dtype}{:?}", Vec::from_iter(shape.iter().map(|size| &size.0)))
            }
        }
    }
}

impl Dimension {
    /// The size, if it is the same on every run.
    pub fn fixed(&self) -> Option<usize> {
        self.0.known_usize()
    }

    /// Bounds on the size. Without an upper one, the range ends at `usize::MAX`.
    pub fn range(&self) -> RangeInclusive<usize> {
        let (least, most) = self.0.bounds();
        let bounded =
            |bound: i128| if bound >= i64::MAX.into() { usize::MAX } else { bound.max(0) as usize };
        bounded(least)..=bounded(most)
    }
}

impl fmt::Display for Dimension {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

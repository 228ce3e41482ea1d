//! Gathers the inputs named on the command line into the model's order.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use rushlight::{DType, Input, Model, Port, Tensor, unstable};

use crate::arguments::InputFlags;
use crate::tensor_files;

/// One entry for each input of the model: `None` where an input that export fixed is left out.
pub struct Inputs(Vec<Option<Tensor>>);

impl Inputs {
    pub fn gather(flags: &InputFlags, model: &Model) -> Result<Inputs> {
        let ports = model.inputs();
        let mut given = match &flags.inputs {
            Some(path) => name_positional(tensor_files::read_named(path)?, ports)?,
            None if !flags.input.is_empty() || ports.iter().all(Port::is_fixed) => Vec::new(),
            None => unstable::sample_inputs(model)?.with_context(|| {
                format!("no sample was saved with the model; pass --inputs with {}", listed(ports))
            })?,
        };
        for (name, text) in &flags.input {
            let dtype = ports.iter().find(|port| port.name() == name).and_then(Port::dtype);
            given.push((
                name.clone(),
                parse_value(text, dtype).with_context(|| format!("input `{name}`"))?,
            ));
        }

        let mut tensors = vec![None; ports.len()];
        for (name, tensor) in given {
            let position = ports.iter().position(|port| port.name() == name);
            let position = position
                .with_context(|| format!("`{name}` is not an input; it takes {}", listed(ports)))?;
            ensure!(tensors[position].is_none(), "input `{name}` is given twice");
            tensors[position] = Some(with_dtype_of(&ports[position], tensor, flags.cast)?);
        }
        for (port, tensor) in ports.iter().zip(&tensors) {
            ensure!(
                tensor.is_some() || port.is_fixed(),
                "input `{}` is missing: expected {port}",
                port.name()
            );
        }
        Ok(Inputs(tensors))
    }

    pub fn by_position(&mut self) -> impl Iterator<Item = Input<'_>> {
        self.0.iter_mut().map(|tensor| tensor.as_mut().map_or_else(Input::fixed, Input::from))
    }
}

fn listed(ports: &[Port]) -> String {
    let described: Vec<String> =
        ports.iter().map(|port| format!("`{}` ({port})", port.name())).collect();
    if described.is_empty() { "no inputs".to_owned() } else { described.join(", ") }
}

/// `numpy.savez(file, a, b)` names its arrays `arr_0` and `arr_1`.
fn name_positional(
    mut given: Vec<(String, Tensor)>,
    ports: &[Port],
) -> Result<Vec<(String, Tensor)>> {
    let open: Vec<&Port> = ports.iter().filter(|port| !port.is_fixed()).collect();
    for (name, _) in &mut given {
        let Some(position) =
            name.strip_prefix("arr_").and_then(|digits| digits.parse::<usize>().ok())
        else {
            continue;
        };
        if ports.iter().all(|port| port.name() != name) {
            let port = open
                .get(position)
                .with_context(|| format!("`{name}` is one too many: {}", listed(ports)))?;
            *name = port.name().to_owned();
        }
    }
    Ok(given)
}

/// A number takes the input's own dtype when that holds it, so `x=3` suits a float.
fn parse_value(text: &str, dtype: Option<DType>) -> Result<Tensor> {
    let written = if let Ok(truth) = text.to_ascii_lowercase().parse::<bool>() {
        Tensor::new(&[truth], [])?
    } else if let Ok(whole) = text.parse::<i64>() {
        Tensor::new(&[whole], [])?
    } else if let Ok(real) = text.parse::<f64>() {
        Tensor::new(&[real], [])?
    } else {
        return tensor_files::read_array(Path::new(text));
    };
    let Some(dtype) = dtype else { return Ok(written) };
    let converted = written.cast(dtype)?;
    let is_float = matches!(dtype, DType::F16 | DType::BF16 | DType::F32 | DType::F64);
    if !is_float && converted.cast(written.dtype())?.as_bytes() != written.as_bytes() {
        bail!("{dtype} cannot hold {text}");
    }
    Ok(converted)
}

pub fn with_dtype_of(port: &Port, tensor: Tensor, cast: bool) -> Result<Tensor> {
    match port.dtype() {
        Some(dtype) if dtype != tensor.dtype() && cast => Ok(tensor.cast(dtype)?),
        Some(dtype) if dtype != tensor.dtype() && port.shape().is_some() => {
            bail!(
                "input `{}` is {}, expected {dtype}; pass --cast to convert it",
                port.name(),
                tensor.dtype()
            )
        }
        _ => Ok(tensor),
    }
}

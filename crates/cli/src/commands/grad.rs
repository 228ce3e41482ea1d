//! `rushlight grad`.

use std::io::Write;

use anyhow::Result;
use rushlight::{Gradient, Input, Outputs};

use super::run::report;
use crate::arguments::Grad;
use crate::inputs::{Inputs, with_dtype_of};
use crate::tensor_files;

pub fn grad(flags: &Grad, json: bool, out: &mut impl Write) -> Result<()> {
    let model = flags.run.model.load()?;
    let mut inputs = Inputs::gather(&flags.run.inputs, &model)?;
    let (mut gradient, mut given) = (Gradient::new(&flags.wrt).without_outputs(), Vec::new());
    if let Some(path) = &flags.cotangents {
        given = tensor_files::read_named(path)?;
        gradient = gradient.cotangents(given.iter().map(|(name, _)| name));
    }
    let derived = model.differentiate(&gradient)?;
    let cotangents = derived.inputs()[model.inputs().len()..].iter().zip(given);
    let cotangents = cotangents
        .map(|(port, (_, tensor))| with_dtype_of(port, tensor, flags.run.inputs.cast))
        .collect::<Result<Vec<_>>>()?;

    let (mut session, mut outputs) = (flags.run.model.session(&derived)?, Outputs::new());
    session
        .run_into(inputs.by_position().chain(cotangents.iter().map(Input::from)), &mut outputs)?;
    let named = flags.wrt.iter().zip(outputs.iter()).map(|(name, (_, tensor))| (&**name, tensor));
    report(&Vec::from_iter(named), flags.run.output.as_deref(), json, out)
}

//! Recurrent layers.

use rushlight_ir::{Cell, Var};

use super::matmul::linear;
use crate::Result;
use crate::call::Call;
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    for (name, cell) in [
        ("lstm.input", Cell::Lstm),
        ("gru.input", Cell::Gru),
        ("rnn_tanh.input", Cell::Tanh),
        ("rnn_relu.input", Cell::Relu),
    ] {
        table.multi(name, move |c| layers(c, cell));
    }
}

fn layers<'b>(c: &Call<'b>, cell: Cell) -> Result<Vec<Var<'b>>> {
    let (layers, dropout) = (c.count("num_layers")?, c.float("dropout")?);
    if c.flag("train")? && dropout != 0.0 && layers > 1 {
        return Err("dropout between layers in training mode is not supported; call eval() before exporting".into());
    }
    let (input, initial, parameters) = (c.input()?, c.tensors("hx")?, c.tensors("params")?);
    let directions = if c.flag("bidirectional")? { 2 } else { 1 };
    let per_direction = if c.flag("has_biases")? { 4 } else { 2 };
    if Some(parameters.len()) != layers.checked_mul(directions * per_direction) {
        return Err("recurrent layers with projections are not supported".into());
    }
    let time_axis = usize::from(c.flag("batch_first")?);
    let mut sequence = input.widened().transpose(0, time_axis);
    let mut last_states = vec![Vec::new(); initial.len()];
    for layer in 0..layers {
        let mut outputs = Vec::new();
        for direction in 0..directions {
            let index = layer * directions + direction;
            let own = Vec::from_iter(
                parameters[index * per_direction..][..per_direction]
                    .iter()
                    .map(|weight| weight.widened()),
            );
            let bias =
                own.get(3).copied().unwrap_or_else(|| sequence.scalar(0).expand(&[own[1].size(0)]));
            let states =
                Vec::from_iter(initial.iter().map(|state| state.widened().select(0, index)));
            let results = linear(sequence, own[0], own.get(2).copied()).recurrent(
                cell,
                direction == 1,
                own[1],
                bias,
                &states,
            );
            outputs.push(results[0]);
            last_states.iter_mut().zip(&results[1..]).for_each(|(all, &state)| all.push(state));
        }
        sequence = c.builder.concat(&outputs, 2);
    }
    let results = [sequence.transpose(0, time_axis)]
        .into_iter()
        .chain(last_states.iter().map(|all| c.builder.stack(all, 0)));
    Ok(results.map(|result| result.cast(input.dtype())).collect())
}

//! Recurrent layers.

mod backward;
mod cells;

use rushlight_ir::{Cell, DType, Var};

use super::dropout::{dropped, rate_in};
use super::matmul::linear;
use crate::Result;
use crate::call::Call;
use crate::table::Table;

/// In the order in which GPU libraries number them.
const CELLS: [(&str, Cell); 4] =
    [("rnn_relu", Cell::Relu), ("rnn_tanh", Cell::Tanh), ("lstm", Cell::Lstm), ("gru", Cell::Gru)];

pub fn register(table: &mut Table<'_>) {
    for (name, cell) in CELLS {
        table.multi(&format!("{name}.input"), move |c| {
            layers(c, cell, &c.tensors("hx")?, &c.tensors("params")?, c.flag("has_biases")?)
        });
    }
    table.multi("_cudnn_rnn miopen_rnn", library_layers);
    table.multi("mkldnn_rnn_layer", |c| {
        let input = c.input()?;
        let layer = mkldnn_layer(c, ["weight0", "weight1", "weight2", "weight3"])?;
        let initial = [c.tensor("hx_")?, c.tensor("cx_")?];
        let states = initial.map(|state| state.widened().merge(0..state.last_axis()));
        let results = layer.run(input.widened(), &states, c.flag("reverse")?);
        let last = results[1..].iter().zip(initial).map(|(new, old)| new.reshape(&old.shape()));
        let results = [results[0]].into_iter().chain(last).map(|result| result.cast(input.dtype()));
        Ok(results.chain([c.placeholder(3, DType::U8)]).collect())
    });
    table.multi("mkldnn_rnn_layer_backward", backward::lstm_layer);
    cells::register(table);
}

/// One direction of one layer, with wide weights.
struct Layer<'b> {
    cell: Cell,
    /// Of the input, and of the hidden state.
    weights: [Var<'b>; 2],
    biases: [Option<Var<'b>>; 2],
    /// Narrows an LSTM's hidden state.
    projection: Option<Var<'b>>,
}

impl<'b> Layer<'b> {
    /// From both weights, then both biases or neither, then the projection if there is one.
    fn new(cell: Cell, parameters: &[Var<'b>]) -> Layer<'b> {
        let mut wide = Vec::from_iter(parameters.iter().map(|parameter| parameter.widened()));
        let projection = if wide.len() % 2 == 1 { wide.pop() } else { None };
        let biases = [2, 3].map(|position| wide.get(position).copied());
        Layer { cell, weights: [wide[0], wide[1]], biases, projection }
    }

    /// Every step's hidden state, then the last states.
    fn run(&self, sequence: Var<'b>, states: &[Var<'b>], reverse: bool) -> Vec<Var<'b>> {
        let (projected, weight) =
            (linear(sequence, self.weights[0], self.biases[0]), self.weights[1]);
        let bias = self.biases[1].unwrap_or_else(|| weight.scalar(0).expand(&[weight.size(0)]));
        let (Some(projection), &[hidden, memory]) = (self.projection, states) else {
            return projected.recurrent(self.cell, reverse, weight, bias, states);
        };
        let steps = sequence.size(0);
        sequence.builder.repeat(
            &steps,
            &[hidden.scalar(0).expand(&sequence.shape_with(2, hidden.size(1))), hidden, memory],
            &[projected, weight, bias, projection],
            |_, trip, carried, fixed| {
                let step = if reverse { &steps - trip - 1 } else { trip.clone() };
                let from_input = fixed[0].slice(0, &step, 1, 1).squeeze(0);
                let gates = from_input + linear(carried[1], fixed[1], Some(fixed[2]));
                let [wide, memory] = cells::lstm_step(gates, carried[2]);
                let hidden = linear(wide, fixed[3], None);
                vec![carried[0].update_slice(0, step, 1, hidden.unsqueeze(0)), hidden, memory]
            },
        )
    }
}

/// The last layer's output, then the last states of every layer and direction.
fn layers<'b>(
    c: &Call<'b>,
    cell: Cell,
    initial: &[Var<'b>],
    parameters: &[Var<'b>],
    has_biases: bool,
) -> Result<Vec<Var<'b>>> {
    let (input, layers, dropout) = (c.input()?, c.count("num_layers")?, rate_in(c, "dropout")?);
    let dropout = if c.flag("train")? { dropout } else { 0.0 };
    let directions = if c.flag("bidirectional")? { 2 } else { 1 };
    let projects = matches!(initial, [hidden, memory] if hidden.size(2) != memory.size(2));
    let per_direction = if has_biases { 4 } else { 2 } + usize::from(projects);
    if Some(parameters.len()) != layers.checked_mul(directions * per_direction)
        || initial.len() != if cell == Cell::Lstm { 2 } else { 1 }
    {
        return Err("the weights or the states do not match the layers".into());
    }
    let time_axis = usize::from(c.flag("batch_first")?);
    let mut sequence = input.widened().transpose(0, time_axis);
    let mut last_states = vec![Vec::new(); initial.len()];
    for (layer, parameters) in parameters.chunks(directions * per_direction).enumerate() {
        if layer > 0 && dropout > 0.0 {
            sequence = dropped(sequence, dropout);
        }
        let mut outputs = Vec::new();
        for (direction, own) in parameters.chunks(per_direction).enumerate() {
            let index = layer * directions + direction;
            let states =
                Vec::from_iter(initial.iter().map(|state| state.widened().select(0, index)));
            let results = Layer::new(cell, own).run(sequence, &states, direction == 1);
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

/// The cell that a library's kernel names by number.
fn library_cell(c: &Call<'_>) -> Result<Cell> {
    // The weights' shapes say the same.
    c.ignore(&["hidden_size", "proj_size"]);
    if !c.sizes("batch_sizes")?.is_empty() {
        return Err("packed sequences are not supported; pad them".into());
    }
    Ok(CELLS.get(c.count("mode")?).ok_or("the mode names no recurrent cell")?.1)
}

/// The layer with these weights and biases. One without biases is handed zeros of other shapes.
fn mkldnn_layer<'b>(c: &Call<'b>, names: [&str; 4]) -> Result<Layer<'b>> {
    // These describe the whole stack. Its caller has already put time first.
    c.ignore(&["num_layers", "bidirectional", "batch_first", "train"]);
    let parameters = names.iter().map(|name| c.tensor(name)).collect::<Result<Vec<_>>>()?;
    Ok(Layer::new(library_cell(c)?, &parameters[..if c.flag("has_biases")? { 4 } else { 2 }]))
}

/// A GPU library's whole stack, which also gives its working memory and its packed weights.
fn library_layers<'b>(c: &Call<'b>) -> Result<Vec<Var<'b>>> {
    // Another copy of the weights, and the state of the library's generator.
    c.ignore(&["weight_buf", "dropout_state"]);
    let initial = Vec::from_iter(["hx", "cx"].iter().filter_map(|name| c.arg(name).as_tensor()));
    let has_biases = c.count("weight_stride0")? >= 4;
    let mut results = layers(c, library_cell(c)?, &initial, &c.tensors("weight")?, has_biases)?;
    results.extend((results.len()..5).map(|position| c.placeholder(position, DType::U8)));
    Ok(results)
}

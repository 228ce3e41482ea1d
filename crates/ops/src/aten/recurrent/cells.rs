//! One step of a recurrent layer.

use rushlight_ir::{Size, Var};

use super::{CELLS, Layer};
use crate::Result;
use crate::call::Call;
use crate::table::Table;

pub fn register(table: &mut Table<'_>) {
    for (name, cell) in CELLS {
        table.multi(&format!("{name}_cell"), move |c| {
            let mut layer = Layer::new(cell, &[c.tensor("w_ih")?, c.tensor("w_hh")?]);
            layer.biases = ["b_ih", "b_hh"].map(|name| c.arg(name).as_tensor().map(Var::widened));
            let (input, states) = (c.input()?, c.tensors("hx")?);
            let wide = Vec::from_iter(states.iter().map(|state| state.widened()));
            let results = layer.run(input.widened().unsqueeze(0), &wide, false);
            Ok(results[1..].iter().map(|state| state.cast(input.dtype())).collect())
        });
    }
    // On a GPU, a cell is two products and one of these.
    table.multi("_thnn_fused_lstm_cell", |c| {
        let [from_input, from_state] = biased_gates(c)?;
        let states = lstm_step(from_input + from_state, c.tensor("cx")?.widened());
        with_workspace(c, &states)
    });
    table.multi("_thnn_fused_gru_cell", |c| {
        let [own, other] = biased_gates(c)?.map(gates::<3>);
        let [reset, update] = [0, 1].map(|gate| (own[gate] + other[gate]).sigmoid());
        let new = (own[2] + reset * other[2]).tanh();
        with_workspace(c, &[(c.tensor("hx")?.widened() - new) * update + new])
    });
}

fn biased_gates<'b>(c: &Call<'b>) -> Result<[Var<'b>; 2]> {
    let biased = |gates: &str, bias: &str| -> Result<Var<'b>> {
        let gates = c.tensor(gates)?.widened();
        Ok(c.arg(bias).as_tensor().map_or(gates, |bias| gates + bias.widened()))
    };
    Ok([biased("input_gates", "input_bias")?, biased("hidden_gates", "hidden_bias")?])
}

fn with_workspace<'b>(c: &Call<'b>, states: &[Var<'b>]) -> Result<Vec<Var<'b>>> {
    let dtype = c.input()?.dtype();
    let states = states.iter().map(|state| state.cast(dtype));
    Ok(states.clone().chain([c.placeholder(states.len(), dtype)]).collect())
}

/// The gates that lie side by side in each row.
pub fn gates<const N: usize>(rows: Var<'_>) -> [Var<'_>; N] {
    let apart = rows.split_axis(1, &[Size::from(N), rows.size(1).floor_div(N)]);
    std::array::from_fn(|gate| apart.select(1, gate))
}

/// The new hidden state and memory.
pub fn lstm_step<'b>(sums: Var<'b>, memory: Var<'b>) -> [Var<'b>; 2] {
    let [input, forget, candidate, output] = gates(sums);
    let memory = forget.sigmoid() * memory + input.sigmoid() * candidate.tanh();
    [output.sigmoid() * memory.tanh(), memory]
}

//! The gradient operator of the CPU's LSTM layer.

use rushlight_ir::{Cell, Var};

use super::cells::{gates, lstm_step};
use super::{Layer, mkldnn_layer};
use crate::Result;
use crate::aten::matmul::linear;
use crate::call::Call;

/// The gradients of the input, both weights, both biases and both initial states.
pub fn lstm_layer<'b>(c: &Call<'b>) -> Result<Vec<Var<'b>>> {
    // The gates and memories are computed again.
    c.ignore(&["hy_", "cy_", "workspace"]);
    let names = ["weight1", "weight2", "weight3", "weight4"];
    let Layer { cell: Cell::Lstm, weights, biases, .. } = mkldnn_layer(c, names)? else {
        return Err("only an LSTM layer has this gradient".into());
    };
    let reverse = c.flag("reverse")?;
    let in_order = |x: Var<'b>| if reverse { x.flip(0) } else { x };
    let (input, output) = (in_order(c.input()?.widened()), in_order(c.tensor("output")?.widened()));
    let (steps, state_shape) = (input.size(0), [output.size(1), output.size(2)]);
    let state = |name| match c.arg(name).as_tensor() {
        Some(given) => given.widened().reshape(&state_shape),
        None => input.scalar(0).expand(&state_shape),
    };
    let from_outputs = c.arg("grad_output").as_tensor().map_or(output.filled(0), Var::widened);

    let before = c.builder.concat(&[state("hx_").unsqueeze(0), output], 0).slice(0, 0, &steps, 1);
    let sums = linear(input, weights[0], biases[0]) + linear(before, weights[1], biases[1]);
    let memories = memories(sums, state("cx_tmp"));
    let last = c.builder.repeat(
        &steps,
        &[sums.filled(0), state("grad_hy"), state("grad_cy")],
        &[sums, memories, in_order(from_outputs), weights[1]],
        |_, trip, carried, fixed| {
            let step = &steps - trip - 1;
            let [sums, memory, from_output] =
                [0, 1, 2].map(|own| fixed[own].slice(0, &step, 1, 1).squeeze(0));
            let [of_sums, of_memory] =
                step_back(sums, memory, carried[1] + from_output, carried[2]);
            let all = carried[0].update_slice(0, step, 1, of_sums.unsqueeze(0));
            vec![all, of_sums.matmul(fixed[3]), of_memory]
        },
    );

    let (of_sums, dtype) = (last[0].merge(0..2), c.input()?.dtype());
    let of_bias = match biases[0] {
        Some(_) => of_sums.sum(&[0]),
        None => c.placeholder(3, dtype),
    };
    let gradients = [
        in_order(last[0].matmul(weights[0])),
        of_sums.transposed().matmul(input.merge(0..2)),
        of_sums.transposed().matmul(before.merge(0..2)),
        of_bias,
        if biases[1].is_some() { of_bias } else { c.placeholder(4, dtype) },
        last[1].reshape(&c.tensor("hx_")?.shape()),
        last[2].reshape(&c.tensor("cx_tmp")?.shape()),
    ];
    Ok(gradients.map(|gradient| gradient.cast(dtype)).into())
}

/// The memory that each step starts with.
fn memories<'b>(sums: Var<'b>, initial: Var<'b>) -> Var<'b> {
    let all = initial.scalar(0).expand(&sums.shape_with(2, initial.size(1)));
    sums.builder.repeat(&sums.size(0), &[all, initial], &[sums], |_, step, carried, fixed| {
        let [_, memory] = lstm_step(fixed[0].slice(0, step, 1, 1).squeeze(0), carried[1]);
        vec![carried[0].update_slice(0, step, 1, carried[1].unsqueeze(0)), memory]
    })[0]
}

/// The gradients of a step's gate sums and of its old memory, from those of its new states.
fn step_back<'b>(
    sums: Var<'b>,
    memory: Var<'b>,
    of_hidden: Var<'b>,
    of_memory: Var<'b>,
) -> [Var<'b>; 2] {
    let ([input, forget, _, output], candidate) =
        (gates(sums.sigmoid()), gates::<4>(sums)[2].tanh());
    let squashed = lstm_step(sums, memory)[1].tanh();
    let of_memory = of_memory + of_hidden * output * (-squashed.square() + 1);
    let slope = |gate: Var<'b>| gate * (-gate + 1);
    let parts = [
        of_memory * candidate * slope(input),
        of_memory * memory * slope(forget),
        of_memory * input * (-candidate.square() + 1),
        of_hidden * squashed * slope(output),
    ];
    [sums.builder.concat(&parts, 1), of_memory * forget]
}

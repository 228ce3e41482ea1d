use rushlight_kernels::*;

use crate::support::*;

fn check(random: &mut Random, kind: Cell, [steps, batch, size]: [usize; 3]) {
    let rows = kind.gates() * size;
    let weights: Vec<f32> =
        random.values(rows * size).iter().map(|weight| weight / (size as f32).sqrt()).collect();
    let (bias, reverse) = (random.coin().then(|| random.values(rows)), random.coin());
    let (projected, first_hidden) =
        (random.values(steps * batch * rows), random.values(batch * size));
    let first_cell = random.values(if kind == Cell::Lstm { batch * size } else { 0 });

    let widen = |values: &[f32]| values.iter().map(|&value| f64::from(value)).collect::<Vec<f64>>();
    let (mut hidden, mut cell) = (widen(&first_hidden), widen(&first_cell));
    let mut expected = vec![0.0; steps * batch * size];
    for time in (0..steps).map(|count| if reverse { steps - 1 - count } else { count }) {
        let previous: Vec<f32> = hidden.iter().map(|&value| value as f32).collect();
        for (at, [row, unit]) in indices([batch, size]).enumerate() {
            let from_input = |gate: usize| {
                f64::from(projected[(time * batch + row) * rows + gate * size + unit])
            };
            let from_state = |gate: usize| {
                let bias = bias.as_ref().map_or(0.0, |bias| bias[gate * size + unit]);
                dot(size, (&previous, row * size, 1), (&weights, (gate * size + unit) * size, 1))
                    + f64::from(bias)
            };
            let sum = |gate| from_input(gate) + from_state(gate);
            hidden[at] = match kind {
                Cell::Lstm => {
                    cell[at] = sigmoid(sum(1)) * cell[at] + sigmoid(sum(0)) * sum(2).tanh();
                    sigmoid(sum(3)) * cell[at].tanh()
                }
                Cell::Gru => {
                    let (candidate, update) =
                        ((from_input(2) + sigmoid(sum(0)) * from_state(2)).tanh(), sigmoid(sum(1)));
                    (1.0 - update) * candidate + update * hidden[at]
                }
                Cell::Tanh => sum(0).tanh(),
                Cell::Relu => sum(0).max(0.0),
            };
            expected[time * batch * size + at] = hidden[at];
        }
    }
    for cpu in &cpus() {
        let packed =
            PackedRecurrence::new(cpu, kind, Matrix::dense(&weights, rows, size), bias.as_deref());
        let (mut last_hidden, mut last_cell) = (first_hidden.clone(), first_cell.clone());
        let (mut out, mut scratch) =
            (garbage(expected.len()), garbage(recur_scratch(cpu, &packed, batch)));
        recur(
            cpu,
            &packed,
            steps,
            batch,
            &projected,
            reverse,
            &mut last_hidden,
            &mut last_cell,
            &mut out,
            &mut scratch,
        );
        for (actual, expected) in [(&out, &expected), (&last_hidden, &hidden), (&last_cell, &cell)]
        {
            assert_close(actual, expected, 1e-5, (cpu, kind, [steps, batch, size], reverse));
        }
    }
}

#[test]
fn every_cell_in_both_directions() {
    let random = &mut Random(30);
    for kind in [Cell::Lstm, Cell::Gru, Cell::Tanh, Cell::Relu] {
        for _ in 0..20 {
            let sizes = [
                random.pick(&[0, 1, 2, 5]),
                random.pick(&[0, 1, 1, 3]),
                random.pick(&[0, 1, 7, 16, 50]),
            ];
            check(random, kind, sizes);
        }
        check(random, kind, [4, 1, 210]);
        check(random, kind, [3, 9, 100]);
    }
}

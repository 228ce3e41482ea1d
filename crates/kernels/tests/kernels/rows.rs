//! Normalisation, softmax, reduction and transposition.

use rushlight_kernels::*;

use crate::support::*;

const SHAPES: [[usize; 2]; 9] =
    [[0, 4], [3, 0], [1, 1], [2, 3], [5, 16], [7, 33], [9, 100], [70, 384], [2, 9001]];

fn row_of(input: Rows, row: usize, columns: usize) -> Vec<f64> {
    input.data[row * input.stride..][..columns].iter().map(|&value| value.into()).collect()
}

#[test]
fn normalisation_survives_a_large_mean() {
    let random = &mut Random(50);
    for [rows, columns] in SHAPES {
        for (norm, shift, tolerance) in
            [(Norm::Layer, 0.0, 2e-6), (Norm::Rms, 0.5, 2e-6), (Norm::Layer, 1000.0, 1e-3)]
        {
            let data: Vec<f32> =
                random.values(rows * (columns + 1)).iter().map(|value| value + shift).collect();
            let input = Rows { data: &data, stride: columns + random.below(2) };
            let [weight, bias] = [(); 2].map(|_| random.coin().then(|| random.values(columns)));
            let mut expected = Vec::new();
            for row in (0..rows).map(|row| row_of(input, row, columns)) {
                let mean = if norm == Norm::Layer {
                    row.iter().sum::<f64>() / columns as f64
                } else {
                    0.0
                };
                let variance = row.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / columns as f64;
                expected.extend(row.iter().enumerate().map(|(column, x)| {
                    let get = |values: &Option<Vec<f32>>, default| {
                        values.as_ref().map_or(default, |values| values[column].into())
                    };
                    (x - mean) / (variance + 1e-5).sqrt() * get(&weight, 1.0) + get(&bias, 0.0)
                }));
            }
            for cpu in &cpus() {
                let mut out = garbage(rows * columns);
                normalize(
                    cpu,
                    norm,
                    rows,
                    columns,
                    input,
                    1e-5,
                    weight.as_deref(),
                    bias.as_deref(),
                    &mut out,
                );
                assert_close(&out, &expected, tolerance, (cpu, norm, rows, columns));
            }
        }
    }
}

#[test]
fn softmax_with_large_and_special_values() {
    let random = &mut Random(51);
    for [rows, columns] in SHAPES {
        let mut data: Vec<f32> =
            random.values(rows * columns).iter().map(|value| 500.0 + 20.0 * value).collect();
        if rows > 4 {
            data[..columns + 2].fill(f32::NEG_INFINITY);
            (data[2 * columns + 1], data[3 * columns]) = (f32::NAN, f32::INFINITY);
        }
        let input = Rows { data: &data, stride: columns };
        for log in [false, true] {
            let mut expected = Vec::new();
            for row in (0..rows).map(|row| row_of(input, row, columns)) {
                let peak = row.iter().copied().fold(f64::NEG_INFINITY, f64::max);
                let shift = peak + row.iter().map(|x| (x - peak).exp()).sum::<f64>().ln();
                expected
                    .extend(row.iter().map(|x| if log { x - shift } else { (x - shift).exp() }));
            }
            for cpu in &cpus() {
                let mut out = vec![7.0; rows * columns];
                softmax(cpu, log, rows, columns, input, &mut out);
                assert_close(&out, &expected, 1e-6, (cpu, log, rows, columns));
            }
        }
    }
}

#[test]
fn reductions_along_any_axis() {
    let random = &mut Random(52);
    let shapes = [
        [0, 3, 2],
        [2, 0, 3],
        [2, 3, 0],
        [1, 1, 1],
        [40, 7, 1],
        [9, 5000, 1],
        [2, 140_001, 1],
        [3, 49, 333],
        [2, 700, 19],
    ];
    for shape @ [outer, reduced, inner] in shapes {
        let mut input = random.values(outer * reduced * inner);
        if input.len() > 1 {
            input[1] = f32::NAN;
        }
        for reduction in [Reduction::Sum, Reduction::Max, Reduction::Min] {
            let element = |[index, column]: [usize; 2]| {
                let values = (0..reduced)
                    .map(|row| f64::from(input[(index * reduced + row) * inner + column]));
                match reduction {
                    Reduction::Sum => values.sum(),
                    Reduction::Max => values
                        .fold(f64::NEG_INFINITY, |a, b| if b > a || b.is_nan() { b } else { a }),
                    Reduction::Min => {
                        values.fold(f64::INFINITY, |a, b| if b < a || b.is_nan() { b } else { a })
                    }
                }
            };
            let expected: Vec<f64> = indices([outer, inner]).map(element).collect();
            for cpu in &cpus() {
                let mut out = vec![7.0; outer * inner];
                reduce(cpu, reduction, shape, &input, &mut out);
                assert_close(&out, &expected, 2e-5, (cpu, reduction, shape));
            }
        }
    }
}

#[test]
fn sums_of_millions_stay_accurate() {
    let input = vec![0.1; 1 << 22];
    for cpu in &cpus() {
        for inner in [1, 2] {
            let (reduced, mut out) = (input.len() / inner, garbage(inner));
            reduce(cpu, Reduction::Sum, [1, reduced, inner], &input, &mut out);
            assert_close(&out, &vec![reduced as f64 * f64::from(0.1f32); inner], 3e-6, cpu);
        }
    }
}

#[test]
fn transposition_keeps_every_bit() {
    let random = &mut Random(53);
    let sizes = [0, 1, 2, 3, 4, 5, 16, 37, 200];
    let small = indices([9, 9]).map(|[rows, columns]| [1 + rows % 3, sizes[rows], sizes[columns]]);
    for [batch, rows, columns] in small.chain([[1, 3, 9000], [1, 9000, 3], [0, 2, 2]]) {
        let input: Vec<u32> = (0..batch * rows * columns).map(|_| random.bits()).collect();
        let element =
            |[index, column, row]: [usize; 3]| input[(index * rows + row) * columns + column];
        let expected: Vec<u32> = indices([batch, columns, rows]).map(element).collect();
        for cpu in &cpus() {
            let mut out = vec![0; input.len()];
            transpose(cpu, batch, rows, columns, &input, &mut out);
            assert!(out == expected, "{batch} x {rows} x {columns} with {cpu:?}");
        }
    }
}

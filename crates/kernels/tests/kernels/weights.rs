use half::{bf16, f16};
use rushlight_kernels::*;

use crate::support::*;

/// Random values that `element` holds, and their bytes in words, which keeps them aligned.
fn stored(random: &mut Random, element: Element, count: usize) -> (Vec<f32>, Vec<u32>) {
    let (mut values, mut bytes) = (random.values(count), Vec::new());
    for value in &mut values {
        match element {
            Element::Bf16 => {
                *value = bf16::from_f32(*value).into();
                bytes.extend(bf16::from_f32(*value).to_ne_bytes());
            }
            Element::F16 => {
                *value = f16::from_f32(*value).into();
                bytes.extend(f16::from_f32(*value).to_ne_bytes());
            }
            Element::I8 => {
                *value = (random.bits() as i8).into();
                bytes.push(*value as i8 as u8);
            }
            _ => bytes.extend(value.to_ne_bytes()),
        }
    }
    (values, bytemuck::pod_collect_to_vec(&bytes))
}

fn multiply(cpu: &Cpu, a: &[f32], packed: &PackedMatrix) -> Vec<f32> {
    let (rows, stride) = (a.len() / packed.depth(), packed.columns());
    let (mut data, mut scratch) =
        (garbage(rows * stride), garbage(matmul_packed_scratch(cpu, rows, packed)));
    let (a, out) = (Rows { data: a, stride: packed.depth() }, RowsMut { data: &mut data, stride });
    matmul_packed(cpu, rows, a, packed, Epilogue::default(), out, &mut scratch);
    data
}

#[test]
fn joined_and_scaled_weights_of_any_width_multiply_as_their_values() {
    let random = &mut Random(5);
    for case in 0..24 {
        let element = [Element::F32, Element::Bf16, Element::F16, Element::I8][case % 4];
        let (rows, depth) = ([1, 5, 30][case % 3], random.pick(&[200, 401]));
        let counts = [random.pick(&[1, 37]), 170];
        let by_column = random.coin();
        let parts = counts.map(|count| stored(random, element, depth * count));
        let strides = |count| if by_column { [1, depth] } else { [count, 1] };
        let unit = if element == Element::I8 { 1.0 / 128.0 } else { 1.0 };
        let factors = Vec::from_iter(random.values(counts[0] + 170).iter().map(|by| by * unit));
        let a = random.values(rows * depth);
        let expected = indices([rows, factors.len()]).map(|[row, column]| {
            let (part, own) = column.checked_sub(counts[0]).map_or((0, column), |own| (1, own));
            let [down, across] = strides(counts[part]);
            dot(depth, (&a, row * depth, 1), (&parts[part].0, own * across, down))
                * f64::from(factors[column])
        });
        let expected = Vec::from_iter(expected);
        let columns = parts.iter().zip(counts).map(|((_, words), count)| Columns {
            bytes: bytemuck::cast_slice(words),
            element,
            count,
            strides: strides(count),
        });
        let weights = Weights { depth, parts: columns.collect(), factors: &factors };
        for cpu in cpus() {
            let cpu = &cpu.with_spare_adders(case >= 12);
            let packed = PackedMatrix::with_winograd(cpu, weights.clone(), 100);
            assert_eq!(packed.uses_winograd(), case >= 12);
            let is_narrow = packed.bytes() < 3 * depth * factors.len();
            assert_eq!(is_narrow, element != Element::F32 && cpu.isa() != Isa::Portable);
            assert_close(&multiply(cpu, &a, &packed), &expected, 1e-4, (cpu, case));
        }
    }
}

#[test]
fn paired_steps_keep_an_infinity() {
    let (random, side) = (&mut Random(6), 100);
    let (mut a, b) = (random.values(side * side), random.values(side * side));
    a[7 * side + 3] = f32::INFINITY;
    let product = |[row, column]: [usize; 2]| dot(side, (&a, row * side, 1), (&b, column, side));
    let expected = Vec::from_iter(indices([side, side]).map(product));
    for cpu in cpus() {
        let cpu = &cpu.with_spare_adders(true);
        let packed = PackedMatrix::with_winograd(cpu, Matrix::dense(&b, side, side), side);
        assert!(packed.uses_winograd());
        assert_close(&multiply(cpu, &a, &packed), &expected, 1e-4, cpu);
    }
}

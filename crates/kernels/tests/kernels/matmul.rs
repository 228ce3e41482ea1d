use rushlight_kernels::*;

use crate::support::*;

const SIZES: [usize; 14] = [0, 1, 1, 2, 3, 5, 8, 13, 16, 17, 31, 48, 65, 100];

fn random_strides(random: &mut Random, rows: usize, columns: usize) -> [usize; 2] {
    random.pick(&[
        [columns, 1],
        [columns + 5, 1],
        [1, rows],
        [1, rows + 2],
        [2 * columns, 2],
        [0, 1],
        [1, 0],
    ])
}

fn to_bf16(value: f32) -> f32 {
    half::bf16::from_f32(value).to_f32()
}

fn to_f16(value: f32) -> f32 {
    half::f16::from_f32(value).to_f32()
}

fn check_packed(random: &mut Random, [m, n, k]: [usize; 3], round: fn(f32) -> f32) {
    let [row_stride, column_stride] = random_strides(random, k, n);
    let (a_stride, out_stride) = (random.pick(&[k, k + 1, 0]), random.pick(&[n, n + 2]));
    let a = random.values(extent(&[m, k], &[a_stride, 1]));
    let b: Vec<f32> = random
        .values(extent(&[k, n], &[row_stride, column_stride]))
        .into_iter()
        .map(round)
        .collect();
    let epilogue = OwnedEpilogue::random(random, m, n);
    let mut expected = vec![f64::NAN; m * out_stride];
    for [row, column] in indices([m, n]) {
        let product = dot(k, (&a, row * a_stride, 1), (&b, column * column_stride, row_stride));
        expected[row * out_stride + column] = epilogue.apply(product, row, column);
    }
    for cpu in &cpus() {
        let packed = PackedMatrix::new(
            cpu,
            Matrix { data: &b, rows: k, columns: n, row_stride, column_stride },
        );
        assert_eq!((packed.depth(), packed.columns()), (k, n));
        let (mut out, mut scratch) =
            (garbage(m * out_stride), garbage(matmul_packed_scratch(cpu, m, &packed)));
        let rows = RowsMut { data: &mut out, stride: out_stride };
        matmul_packed(
            cpu,
            m,
            Rows { data: &a, stride: a_stride },
            &packed,
            epilogue.borrow(),
            rows,
            &mut scratch,
        );
        assert_close(&out, &expected, 5e-5, (cpu, [m, n, k]));
    }
}

#[test]
fn packed_products_of_any_small_size() {
    let random = &mut Random(1);
    for _ in 0..300 {
        let sizes = [(); 3].map(|_| random.pick(&SIZES));
        check_packed(random, sizes, |value| value);
    }
}

#[test]
fn packed_products_that_span_blocks_in_every_format() {
    let random = &mut Random(2);
    for round in [|value| value, to_bf16, to_f16] {
        for sizes in [
            [1, 333, 401],
            [1, 70, 1031],
            [7, 150, 803],
            [29, 41, 1100],
            [270, 9, 400],
            [50, 600, 57],
        ] {
            check_packed(random, sizes, round);
        }
    }
}

#[test]
fn weights_are_narrowed_only_when_nothing_is_lost() {
    let cpu = &Cpu::new(None, 2);
    let values = Random(3).values(256 * 256);
    let bytes = |values: &[f32]| PackedMatrix::new(cpu, Matrix::dense(values, 256, 256)).bytes();
    let narrow_bytes = if cpu.isa() == Isa::Portable { 4 } else { 2 } * values.len();
    for round in [to_bf16, to_f16] {
        let mut rounded: Vec<f32> = values.iter().copied().map(round).collect();
        rounded[9] = 3.0 / (1 << 24) as f32;
        assert_eq!(bytes(&rounded), narrow_bytes);
        for inexact in [0.1, 257.0 / (1u64 << 40) as f32, 257.0 * 256.0] {
            rounded[256 * 256 - 1] = inexact;
            assert_eq!(bytes(&rounded), 4 * values.len());
        }
    }
}

#[test]
fn relu_passes_nan_on() {
    for cpu in &cpus() {
        let packed = PackedMatrix::new(cpu, Matrix::dense(&[1.0, -1.0], 1, 2));
        let (a, mut out) = (Rows { data: &[f32::NAN, f32::INFINITY], stride: 1 }, [7.0; 4]);
        let epilogue = Epilogue { activation: RELU, ..Epilogue::default() };
        matmul_packed(cpu, 2, a, &packed, epilogue, RowsMut { data: &mut out, stride: 2 }, &mut []);
        assert_close(&out, &[f64::NAN, f64::NAN, f64::INFINITY, 0.0], 0.0, cpu);
    }
}

#[test]
#[should_panic(expected = "the left operand has 5 elements")]
fn a_short_operand_is_refused() {
    let cpu = &Cpu::new(None, 1);
    let packed = PackedMatrix::new(cpu, Matrix::dense(&[0.0; 3], 3, 1));
    let out = RowsMut { data: &mut [0.0; 2], stride: 1 };
    matmul_packed(
        cpu,
        2,
        Rows { data: &[0.0; 5], stride: 3 },
        &packed,
        Epilogue::default(),
        out,
        &mut [],
    );
}

fn check_batched(random: &mut Random, batch: [usize; 2], [m, n, k]: [usize; 3]) {
    let mut operand = |rows: usize, columns: usize| {
        let [row, column] = random_strides(random, rows, columns);
        let len = extent(&[rows, columns], &[row, column]) + 1;
        let strides = [random.pick(&[0, batch[1] * len]), random.pick(&[0, len]), row, column];
        (random.values(extent(&[batch[0], batch[1], rows, columns], &strides)), strides)
    };
    let ((a, a_strides), (b, b_strides)) = (operand(m, k), operand(k, n));
    let epilogue = OwnedEpilogue::random(random, batch[0] * batch[1] * m, n);
    let element = |[outer, inner, row, column]: [usize; 4]| {
        let a_start = outer * a_strides[0] + inner * a_strides[1] + row * a_strides[2];
        let b_start = outer * b_strides[0] + inner * b_strides[1] + column * b_strides[3];
        let product = dot(k, (&a, a_start, a_strides[3]), (&b, b_start, b_strides[2]));
        epilogue.apply(product, (outer * batch[1] + inner) * m + row, column)
    };
    let expected: Vec<f64> = indices([batch[0], batch[1], m, n]).map(element).collect();
    let view = |data, rows, columns, [outer, inner, row_stride, column_stride]: [usize; 4]| Batch {
        first: Matrix { data, rows, columns, row_stride, column_stride },
        strides: [outer, inner],
    };
    for cpu in &cpus() {
        let (mut out, mut scratch) =
            (garbage(expected.len()), garbage(matmul_scratch(cpu, batch, m, n, k)));
        matmul(
            cpu,
            batch,
            view(&a, m, k, a_strides),
            view(&b, k, n, b_strides),
            epilogue.borrow(),
            &mut out,
            &mut scratch,
        );
        assert_close(&out, &expected, 5e-5, (cpu, batch, [m, n, k], a_strides, b_strides));
    }
}

#[test]
fn batched_products_with_any_strides() {
    let random = &mut Random(4);
    for _ in 0..400 {
        let (batch, sizes) = (
            [random.pick(&[0, 1, 1, 1, 2]), random.pick(&[1, 1, 3])],
            [(); 3].map(|_| random.pick(&SIZES)),
        );
        check_batched(random, batch, sizes);
    }
    for _ in 0..4 {
        for sizes in [[1, 500, 450], [130, 20, 900], [300, 70, 30], [5, 300, 200]] {
            check_batched(random, [1, 1], sizes);
        }
    }
}

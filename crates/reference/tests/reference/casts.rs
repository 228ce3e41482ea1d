use rushlight_ir::DType::{self, *};
use rushlight_ir::{Number, Tensor};

use crate::support::*;

#[test]
fn float8_rounds_and_overflows_as_pytorch() {
    let tiny = 2f64.powi(-10);
    let inputs = [-0.0, 1.49, 1.5, -3.0, 247.0, 248.0, 465.0, 61439.0, 61440.0, -INF, NAN, tiny];
    let recorded: [(DType, [u8; 12]); 5] = [
        (F8E4M3Fn, [128, 60, 60, 196, 119, 120, 126, 126, 126, 254, 127, 0]),
        (F8E5M2, [128, 62, 62, 194, 92, 92, 95, 123, 124, 252, 127, 20]),
        (F8E4M3Fnuz, [0, 68, 68, 204, 127, 128, 128, 128, 128, 128, 128, 1]),
        (F8E5M2Fnuz, [0, 66, 66, 198, 96, 96, 99, 127, 128, 128, 128, 24]),
        (F8E8M0Fnu, [0, 127, 128, 129, 135, 135, 136, 143, 143, 255, 255, 117]),
    ];
    for (dtype, codes) in recorded {
        assert_eq!(values::<u8>(&cast(&vector(F64, &inputs), dtype)), codes, "{dtype}");
    }
}

#[test]
fn every_float8_number_survives_a_round_trip() {
    let codes = Vec::from_iter(0..=u8::MAX);
    for (dtype, nans) in
        [(F8E4M3Fn, 2), (F8E5M2, 6), (F8E4M3Fnuz, 1), (F8E5M2Fnuz, 1), (F8E8M0Fnu, 1)]
    {
        let wide = cast(&vector(dtype, &codes), F32);
        let (numbers, back) = (values::<f32>(&wide), values::<u8>(&cast(&wide, dtype)));
        assert_eq!(numbers.iter().filter(|number| number.is_nan()).count(), nans, "{dtype}");
        assert!((0..256).all(|code| numbers[code].is_nan() || back[code] == codes[code]));
    }
}

#[test]
fn small_numbers_pass_between_all_dtypes() {
    let numbers = vector(I64, &[1i64, 2, 4, 64]);
    for from in &DTYPES[1..] {
        for to in &DTYPES[1..] {
            assert_eq!(integers(&cast(&cast(&numbers, *from), *to)), [1, 2, 4, 64], "{from} {to}");
        }
    }
}

#[test]
fn floats_truncate_and_then_wrap() {
    let floats = vector(F64, &[NAN, 1e19, -1.5, 300.7]);
    assert_eq!(values::<i64>(&cast(&floats, I64)), [i64::MIN, i64::MIN, -1, 300]);
    assert_eq!(values::<u64>(&cast(&floats, U64)), [1 << 63, 10u64.pow(19), u64::MAX, 300]);
    assert_eq!(values::<i32>(&cast(&floats, I32)), [i32::MIN, i32::MIN, -1, 300]);
    assert_eq!(values::<u8>(&cast(&floats, U8)), [0, 0, 255, 44]);
}

#[test]
fn rounding_happens_where_pytorch_rounds() {
    let above_a_tie = vector(I64, &[(1i64 << 60) + (1 << 36) + 1]);
    assert_reals(&cast(&above_a_tie, F32), &[((1i64 << 60) + (1 << 37)) as f64]);
    let tie_in_f32 = vector(F64, &[1.0 + 2f64.powi(-11) + 2f64.powi(-40)]);
    assert_reals(&cast(&tie_in_f32, F16), &[1.0]);
    assert_reals(&vector(U64, &[u64::MAX]), &[2f64.powi(64)]);
}

#[test]
fn anything_but_zero_is_true() {
    assert_eq!(integers(&vector(Bool, &[0u8, 1, 2, 255])), [0, 1, 1, 1]);
    assert_eq!(values::<u8>(&cast(&vector(F64, &[-0.0, NAN, 1e-300]), Bool)), [0, 1, 1]);
    assert_eq!(values::<u8>(&cast(&vector(C64, &[0f32, 0.0, 0.0, 2.0]), Bool)), [0, 1]);
}

#[test]
fn a_copy_keeps_every_bit() {
    let signalling = [0x7f80_0001u32, 0xff80_0002];
    assert_eq!(values::<u32>(&cast(&vector(F32, &signalling), F32)), signalling);
}

#[test]
fn scalars_convert_as_casts_do() {
    let scalar = |dtype: DType, number: Number| -> Tensor {
        run(&[&vector(dtype, &[0u8; 0])], |x| x[0].builder.scalar(dtype, number))
    };
    assert_eq!(values::<i8>(&scalar(I8, Number::Int(200))), [-56]);
    assert_eq!(values::<f32>(&scalar(C64, Number::Complex(1.0, -2.0))), [1.0, -2.0]);
    assert_reals(&scalar(BF16, Number::Bool(true)), &[1.0]);
    assert_reals(&scalar(F16, Number::Float(1e9)), &[INF]);
}

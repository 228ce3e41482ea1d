use proptest::prelude::*;
use rushlight_ir::DType::{self, *};
use rushlight_ir::Function::{self, *};
use rushlight_ir::Tensor;
use rushlight_reference::scalar;

use crate::support::*;

fn apply(function: Function, inputs: &[&Tensor]) -> Result<Tensor, String> {
    try_run(inputs, |x| x[0].builder.elementwise(function, x))
}

fn argument_dtypes(function: Function, dtype: DType) -> Vec<DType> {
    if function == Select { vec![Bool, dtype, dtype] } else { vec![dtype; function.arity()] }
}

#[test]
fn every_function_takes_its_dtypes_with_any_strides() {
    for (seed, &function) in (0..).step_by(3).zip(Function::ALL) {
        for dtype in DTYPES {
            let dtypes = argument_dtypes(function, dtype);
            let Some(result) = function.result(&dtypes) else { continue };
            let inputs = (seed..).zip(dtypes).map(|(seed, dtype)| random(dtype, &[3, 4], seed));
            let strided = Vec::from_iter(inputs);
            let dense = Vec::from_iter(strided.iter().map(|input| input.to_contiguous().unwrap()));
            let [strided, dense] = [strided, dense].map(|inputs| {
                apply(function, &Vec::from_iter(&inputs)).map(|result| values::<u8>(&result))
            });
            assert_eq!(strided, dense, "{function:?} of {dtype}");
            assert!(dense.err().is_none_or(|error| error == "integer division by zero"));
            if dtype == F64 {
                assert_eq!(scalar::real(function).is_some(), function != Select && result != C128);
            }
        }
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn elements_meet_their_partners(shape in shapes(0..5), seed: u32, dtype in 0..4usize) {
        let [a, b] = [0, 1].map(|n| random(I64, &shape, u64::from(seed) + n));
        let dtype = [I8, I64, F16, F64][dtype];
        let [x, y] = [0, 1].map(|n| random(dtype, &shape, u64::from(seed) + n));
        let result = run(&[&x, &y], |x| {
            let below = x[0].builder.elementwise(Lt, x);
            x[0].builder.elementwise(Select, &[below, x[0] - x[1], x[1]])
        });
        let expected = positions(&shape).into_iter().map(|position| {
            let (a, b) = (at(&a, &position), at(&b, &position));
            if a < b { a - b } else { b }
        });
        prop_assert_eq!(integers(&result), Vec::from_iter(expected));
    }
}

#[test]
fn real_edge_cases_follow_pytorch() {
    let cases = [
        (Sign, NAN, 0.0, 0.0),
        (Sign, -0.0, 0.0, 0.0),
        (Round, 2.5, 0.0, 2.0),
        (Round, -0.5, 0.0, -0.0),
        (Rsqrt, -0.0, 0.0, -INF),
        (Acosh, -1e300, 0.0, NAN),
        (Gelu, -INF, 0.0, NAN),
        (GeluTanh, INF, 0.0, INF),
        (Silu, -INF, 0.0, NAN),
        (HardSwish, -4.0, 0.0, -0.0),
        (HardSigmoid, NAN, 0.0, NAN),
        (Lgamma, -1.0, 0.0, INF),
        (SignBit, -0.0, 0.0, 1.0),
        (FloorDiv, 1.0, 0.1, 9.0),
        (FloorDiv, -1.0, INF, -1.0),
        (FloorDiv, -0.0, 3.0, -0.0),
        (FloorDiv, 1.0, -0.0, -INF),
        (FloorDiv, INF, 2.0, NAN),
        (Remainder, -1.0, 3.0, 2.0),
        (Remainder, -1.0, INF, INF),
        (Fmod, -1.0, 3.0, -1.0),
        (Pow, 0.0, 0.0, 1.0),
        (Max, NAN, 1.0, NAN),
        (Min, 1.0, NAN, NAN),
        (Ne, NAN, NAN, 1.0),
    ];
    for (function, x, y, expected) in cases {
        let inputs = [&vector(F64, &[x]), &vector(F64, &[y])];
        assert_reals(&apply(function, &inputs[..function.arity()]).unwrap(), &[expected]);
    }
}

#[test]
fn integer_edge_cases_follow_pytorch() {
    let cases = [
        (Add, I8, 100, 100, -56),
        (Abs, I8, -128, 0, -128),
        (Neg, U8, 1, 0, 255),
        (Add, Bool, 1, 1, 1),
        (Not, Bool, 1, 0, 0),
        (Not, U8, 1, 0, 254),
        (Div, I32, -7, 2, -3),
        (FloorDiv, I32, -7, 2, -4),
        (FloorDiv, I64, i64::MIN, -1, i64::MIN),
        (Remainder, I32, 7, -2, -1),
        (Remainder, I64, i64::MIN, -1, 0),
        (Fmod, I32, -7, 2, -1),
        (Pow, I64, 0, 0, 1),
        (Pow, I64, -1, -3, -1),
        (Pow, I64, 2, -1, 0),
        (Pow, I8, 3, 5, -13),
        (ShiftLeft, I32, 1, 32, 0),
        (ShiftLeft, I64, 1, -1, 0),
        (ShiftRight, I16, -5, 70, -1),
        (ShiftRight, U8, 200, -1, 0),
        (ShiftRight, U64, -1, 63, 1),
        (Lt, U64, 1, -1, 1),
        (Max, U64, 1, -1, -1),
        (Div, U64, -1, 2, i64::MAX),
    ];
    for (function, dtype, x, y, expected) in cases {
        let [x, y] = [x, y].map(|value| cast(&vector(I64, &[value]), dtype));
        let result = apply(function, &[&x, &y][..function.arity()]).unwrap();
        assert_eq!(integers(&result), [expected], "{function:?} of {dtype}");
    }
}

#[test]
fn integer_division_by_zero_is_an_error() {
    for function in [Div, FloorDiv, Remainder, Fmod] {
        let result = apply(function, &[&vector(I32, &[1, 1]), &vector(I32, &[1, 0])]);
        assert_eq!(result.unwrap_err(), "integer division by zero");
    }
}

#[track_caller]
fn assert_complex(function: Function, inputs: &[[f64; 2]], expected: [f64; 2]) {
    let tensors = Vec::from_iter(inputs.iter().map(|parts| vector(C128, parts)));
    let result = values::<f64>(&apply(function, &Vec::from_iter(&tensors)).unwrap());
    let close = |(&a, b): (&f64, f64)| a == b || (a / b - 1.0).abs() < 1e-14;
    assert!(result.iter().zip(expected).all(close), "{function:?}{inputs:?} gave {result:?}");
}

#[test]
#[allow(clippy::approx_constant)]
fn complex_branch_cuts_and_extremes_follow_pytorch() {
    let recorded = [
        (Sqrt, [-4.0, -0.0], [0.0, -2.0]),
        (Sqrt, [1e308, 1e308], [1.09868411346781e154, 4.5508986056222734e153]),
        (Sqrt, [-INF, 1.0], [0.0, INF]),
        (Exp, [710.0, 0.8], [1.556439142231316e308, 1.6025697525437584e308]),
        (Exp, [INF, 0.0], [INF, 0.0]),
        (Expm1, [1e-10, 1e-10], [1e-10, 1.0000000001000001e-10]),
        (Log, [-1.0, -0.0], [0.0, -3.141592653589793]),
        (Log, [1.0, 1e-10], [5.0000000000000005e-21, 1e-10]),
        (Log, [1.7e308, 1.7e308], [710.0734104835082, 0.7853981633974483]),
        (Log1p, [1e-10, 1e-10], [9.999999999999999e-11, 9.999999998999998e-11]),
        (Log2, [3.0, 4.0], [2.321928094887362, 1.3378042124509761]),
        (Log10, [3.0, -4.0], [0.6989700043360187, -0.4027191962733731]),
        (Sin, [1.0, -2.0], [3.165778513216168, -1.9596010414216063]),
        (Sin, [0.0, 800.0], [0.0, INF]),
        (Cos, [1.0, -2.0], [2.0327230070196656, 3.0518977991518]),
        (Tan, [1.0, -2.0], [0.03381282607989669, -1.0147936161466335]),
        (Tan, [1.0, 800.0], [0.0, 1.0]),
        (Sinh, [-1.0, 2.0], [0.4890562590412937, 1.4031192506220405]),
        (Sinh, [-705.0, 2.0], [3.132033104148543e305, 6.843617185619283e305]),
        (Cosh, [-1.0, 2.0], [-0.64214812471552, -1.0686074213827783]),
        (Cosh, [-705.0, 2.0], [-3.132033104148543e305, -6.843617185619283e305]),
        (Tanh, [1000.0, 1.0], [1.0, 0.0]),
        (Asin, [2.0, 0.0], [1.5707963267948966, 1.3169578969248166]),
        (Asin, [2.0, -0.0], [1.5707963267948966, -1.3169578969248166]),
        (Asin, [-1e200, 1e200], [-0.7853981633974483, 461.55673936964905]),
        (Acos, [-2.0, 0.0], [3.141592653589793, -1.3169578969248166]),
        (Acos, [2.0, -0.0], [0.0, 1.3169578969248166]),
        (Acos, [0.5, 0.25], [1.0691874735193958, -0.28139605624529274]),
        (Atan, [0.0, 2.0], [1.5707963267948966, 0.5493061443340549]),
        (Atan, [-0.0, 2.0], [-1.5707963267948966, 0.5493061443340549]),
        (Asinh, [-0.0, 2.0], [-1.3169578969248166, 1.5707963267948966]),
        (Asinh, [-3.0, 1.0], [-1.8641615441578825, 0.30760364953071123]),
        (Acosh, [-2.0, 0.0], [1.3169578969248166, 3.141592653589793]),
        (Acosh, [-2.0, -0.0], [1.3169578969248166, -3.141592653589793]),
        (Acosh, [0.5, 0.0], [0.0, 1.0471975511965976]),
        (Atanh, [2.0, -0.0], [0.5493061443340549, -1.5707963267948966]),
        (Atanh, [1.0, 0.0], [INF, 0.0]),
        (Atanh, [-0.9, 0.1], [-1.2996242578164565, 0.41899061250419506]),
        (Rsqrt, [1.0, 1.0], [0.7768869870150186, -0.3217971264527913]),
        (Sigmoid, [1.0, 1.0], [0.7820415706337492, 0.2019482276580129]),
    ];
    for (function, z, expected) in recorded {
        assert_complex(function, &[z], expected);
    }
}

#[test]
fn complex_arithmetic_does_not_overflow_on_the_way() {
    assert_complex(Div, &[[1e300, 1e300], [0.0, 2e300]], [0.5, -0.5]);
    assert_complex(Div, &[[1.0, -1.0], [0.0, 0.0]], [INF, -INF]);
    assert_complex(Abs, &[[3e300, 4e300]], [5e300, 0.0]);
    assert_complex(Pow, &[[1.0, 2.0], [2.0, 0.0]], [-3.0, 4.0]);
    assert_complex(Pow, &[[0.0, 0.0], [2.0, 0.0]], [0.0, 0.0]);
    let joined = apply(Complex, &[&vector(F32, &[1f32]), &vector(F32, &[-2f32])]).unwrap();
    assert_eq!(values::<f32>(&joined), [1.0, -2.0]);
}

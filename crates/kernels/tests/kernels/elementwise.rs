use rushlight_kernels::*;

use crate::support::*;

const SPECIAL: [f32; 13] = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    1e-45,
    1e-40,
    -1e-40,
    f32::MIN_POSITIVE,
    88.7,
    -103.5,
    f32::INFINITY,
    f32::NEG_INFINITY,
    f32::NAN,
];

/// Special values, any bit patterns, and the ranges where the functions bend.
fn inputs() -> Vec<f32> {
    let random = &mut Random(40);
    let mut inputs = SPECIAL.to_vec();
    inputs.extend((0..20_000).map(|_| f32::from_bits(random.bits())));
    for reach in [1.5, 7.0, 110.0] {
        inputs.extend(random.values(20_000).iter().map(|value| value * reach));
    }
    inputs
}

/// Allows `ulps` units in the last place, and an absolute error of `floor`.
fn check(op: Unary, ulps: f64, floor: f64, reference: impl Fn(f64) -> f64) {
    let inputs = inputs();
    for isa in Isa::available() {
        let mut out = garbage(inputs.len());
        unary(&Cpu::new(Some(isa), 1), op, &inputs, &mut out);
        for (&x, &actual) in inputs.iter().zip(&out) {
            let expected = reference(x.into());
            let rounded = expected as f32;
            let ulp = f64::from(rounded.abs().next_up() - rounded.abs());
            let same = actual == rounded || actual.is_nan() && expected.is_nan();
            let close = (f64::from(actual) - expected).abs() <= ulps * ulp + floor;
            assert!(same || close, "{op:?}({x:e}) is {actual:e}, not {expected:e}, with {isa}");
        }
    }
}

#[test]
fn functions_are_within_a_few_ulps() {
    check(Unary::Neg, 0.0, 0.0, |x| -x);
    check(Unary::Abs, 0.0, 0.0, f64::abs);
    check(Unary::Sqrt, 0.5, 0.0, f64::sqrt);
    check(Unary::Rsqrt, 1.5, 0.0, |x| x.sqrt().recip());
    check(Unary::Reciprocal, 0.5, 0.0, f64::recip);
    check(Unary::Exp, 1.5, 0.0, f64::exp);
    check(Unary::Log, 1.5, 0.0, f64::ln);
    check(Unary::Erf, 2.0, 0.0, libm::erf);
}

#[test]
fn activations_are_within_a_few_ulps() {
    for activation in ACTIVATIONS {
        let floor = match activation {
            Activation::Gelu | Activation::GeluTanh => 2e-7,
            Activation::Silu => 1e-42,
            _ => 0.0,
        };
        check(Unary::Activation(activation), 4.0, floor, |x| activate(activation, x));
    }
}

#[test]
fn odd_functions_keep_the_sign_of_zero() {
    for cpu in &cpus() {
        for (op, x) in
            [(Unary::Neg, 0.0), (Unary::Erf, -0.0), (Unary::Activation(Activation::Tanh), -0.0)]
        {
            let mut out = [1.0];
            unary(cpu, op, &[x], &mut out);
            assert_eq!(out[0].to_bits(), (-0f32).to_bits(), "{op:?} with {cpu:?}");
        }
    }
}

#[test]
fn binary_operations_on_special_values_at_any_length() {
    let reference = |op, a: f32, b: f32| match op {
        Binary::Add => a + b,
        Binary::Sub => a - b,
        Binary::Mul => a * b,
        Binary::Div => a / b,
        Binary::Equal => f32::from(a == b),
        Binary::NotEqual => f32::from(a != b),
        Binary::Less => f32::from(a < b),
        Binary::AtMost => f32::from(a <= b),
        _ if a.is_nan() || b.is_nan() => f32::NAN,
        Binary::Max => a.max(b),
        Binary::Min => a.min(b),
    };
    let random = &mut Random(41);
    use Binary::*;
    for op in [Add, Sub, Mul, Div, Max, Min, Equal, NotEqual, Less, AtMost] {
        for len in (0..40).chain([500; 8]) {
            let values =
                [(); 2].map(|_| (0..=len).map(|_| random.pick(&SPECIAL)).collect::<Vec<f32>>());
            let [a, b] = [0, 1].map(|side| {
                if random.coin() {
                    Lanes::Each(&values[side][..len])
                } else {
                    Lanes::All(values[side][0])
                }
            });
            let at = |lanes, index: usize| match lanes {
                Lanes::Each(values) => values[index],
                Lanes::All(value) => value,
            };
            let expected: Vec<f64> =
                (0..len).map(|index| reference(op, at(a, index), at(b, index)).into()).collect();
            for cpu in &cpus() {
                let mut out = vec![5.0; len + 1];
                binary(cpu, op, a, b, &mut out[..len]);
                assert_eq!(out.pop(), Some(5.0));
                assert_close(&out, &expected, 0.0, (cpu, op));
            }
        }
    }
}

#[test]
fn instruction_sets_parse_and_cap() {
    for isa in Isa::available() {
        assert_eq!(isa.name().parse(), Ok(isa));
        assert_eq!(Cpu::new(Some(isa), 1).isa(), isa);
    }
    assert_eq!(Cpu::new(Some(Isa::Avx512), 1).isa(), Isa::best());
    let four_lanes = if cfg!(target_arch = "aarch64") { Isa::Neon } else { Isa::Portable };
    assert_eq!(Cpu::new("neon".parse().ok(), 1).isa(), four_lanes);
    assert!("sse".parse::<Isa>().is_err());
}

#[test]
fn a_large_uniform_array_is_filled_to_its_ends_and_no_further() {
    let (cpu, columns) = (&Cpu::new(None, 2), (2 << 20) + 3);
    let copy = Expression::new(&[Instruction::Load(0, Element::F32)], Element::F32);
    for (value, gap) in [(0f32, 0), (0.0, 1), (-0.0, 0)] {
        let source = Strided { bytes: bytemuck::bytes_of(&value), strides: &[0, 0] };
        let mut out = vec![7f32; 2 * columns + gap + 2];
        let scratch = &mut vec![0.0; map_scratch(cpu, &copy, 2 * columns)];
        let bytes = bytemuck::cast_slice_mut(&mut out[1..]);
        map(cpu, &copy, &[2, columns], &[source], bytes, &[columns + gap, 1], scratch);
        let row = vec![value; columns];
        let expected = [&[7.0][..], &row, &vec![7.0; gap], &row, &[7.0]].concat();
        assert!(bytemuck::cast_slice::<_, u8>(&out) == bytemuck::cast_slice::<_, u8>(&expected));
    }
}

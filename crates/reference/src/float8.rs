//! The five 8-bit float formats, with PyTorch's rounding and overflow rules.

use rushlight_ir::DType;

const SIGN: u8 = 0x80;

/// A signed format. The codes here leave out the sign.
struct Format {
    mantissa_bits: i32,
    bias: i32,
    largest: u8,
    /// What a magnitude beyond the largest becomes.
    overflow: u8,
    /// If it is [`SIGN`], it takes the place of negative zero.
    nan: u8,
}

/// `None` stands for the format that is all exponent.
fn format(dtype: DType) -> Option<Format> {
    let (mantissa_bits, bias, largest, overflow, nan) = match dtype {
        DType::F8E4M3Fn => (3, 7, 0x7e, 0x7e, 0x7f),
        DType::F8E5M2 => (2, 15, 0x7b, 0x7c, 0x7f),
        DType::F8E4M3Fnuz => (3, 8, 0x7f, SIGN, SIGN),
        DType::F8E5M2Fnuz => (2, 16, 0x7f, SIGN, SIGN),
        _ => return None,
    };
    Some(Format { mantissa_bits, bias, largest, overflow, nan })
}

fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

pub fn decode(dtype: DType, code: u8) -> f64 {
    let Some(format) = format(dtype) else {
        return if code == u8::MAX { f64::NAN } else { power_of_two(i32::from(code) - 127) };
    };
    let unsigned = code & !SIGN;
    let magnitude = if code == format.nan {
        return f64::NAN;
    } else if unsigned <= format.largest {
        let exponent = (i32::from(unsigned) >> format.mantissa_bits).max(1);
        let steps = i32::from(unsigned) - ((exponent - 1) << format.mantissa_bits);
        f64::from(steps) * power_of_two(exponent - format.bias - format.mantissa_bits)
    } else if unsigned == format.overflow {
        f64::INFINITY
    } else {
        f64::NAN
    };
    if code & SIGN == 0 { magnitude } else { -magnitude }
}

/// Rounds to the nearest code, and ties to the even one.
pub fn encode(dtype: DType, value: f32) -> u8 {
    let Some(format) = format(dtype) else { return encode_exponent(value) };
    let sign = if value.is_sign_negative() { SIGN } else { 0 };
    if value.is_nan() {
        return format.nan | sign;
    }
    let exponent = ((value.abs().to_bits() >> 23) as i32 - 127 + format.bias).max(1);
    let scale = power_of_two(format.bias + format.mantissa_bits - exponent);
    let steps = (f64::from(value.abs()) * scale).round_ties_even();
    let code = f64::from((exponent - 1) << format.mantissa_bits) + steps;
    if code > f64::from(format.largest) {
        format.overflow | sign
    } else if code == 0.0 && format.nan == SIGN {
        0
    } else {
        code as u8 | sign
    }
}

/// The sign is dropped. Ties go up, except among subnormals, whose leading digit is an even 0.
fn encode_exponent(value: f32) -> u8 {
    const HALF: u32 = 1 << 22;
    let (exponent, fraction) = ((value.to_bits() >> 23) as u8, value.to_bits() % (2 * HALF));
    exponent.saturating_add(u8::from(fraction > HALF || fraction == HALF && exponent > 0))
}

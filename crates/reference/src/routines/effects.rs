//! Printing, and the state of the random sequence. A routine that has nothing to give gives an
//! empty tensor.

use std::fmt::{self, Write as _};
use std::io::Write;

use rushlight_backend::{Arguments, Kernel, KernelError, KernelSignature, Registry, View};
use rushlight_ir::Number;

/// A tensor with more elements is shown only near the ends of each axis, as in PyTorch.
const MOST_ELEMENTS: usize = 1000;
const SHOWN_AT_EACH_END: usize = 3;
const TENSOR_DIGITS: usize = 4;
const TENSOR_INDENT: usize = "tensor(".len();

pub fn register(registry: &mut Registry) {
    let signature =
        |name, arguments| KernelSignature { name, arguments, results: 1, scratch_buffers: 0 };
    registry
        .define_routine(signature("reference::print", "Tensor[] parts, int[] notations"), Print);
    registry.define_routine(signature("reference::random_state", ""), RandomState);
    registry
        .define_routine(signature("reference::set_random_state", "Tensor state"), SetRandomState);
}

struct RandomState;

impl Kernel for RandomState {
    fn run(&self, arguments: &Arguments<'_>) -> Result<(), KernelError> {
        let state = arguments.random_state().get().to_le_bytes();
        arguments.output(0).dense().copy_from_slice(&state);
        Ok(())
    }
}

/// Takes any number of bytes, all of which count. Trailing zeros change nothing.
struct SetRandomState;

impl Kernel for SetRandomState {
    fn run(&self, arguments: &Arguments<'_>) -> Result<(), KernelError> {
        let bytes = arguments.input(0).dense::<u8>();
        let word = |bytes: &[u8]| bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
        let state =
            bytes.chunks(8).rfold(0u64, |state, bytes| state.wrapping_mul(31) ^ word(bytes));
        arguments.random_state().set(state);
        Ok(())
    }
}

/// Takes text and values in turn. Each value has its category's widest dtype, and two scalars: `f`,
/// `e` or zero for its notation, and the digits after its point.
struct Print;

impl Kernel for Print {
    fn run(&self, arguments: &Arguments<'_>) -> Result<(), KernelError> {
        let mut stderr = std::io::stderr().lock();
        for position in 0..arguments.input_count() {
            let part = arguments.input(position);
            // A closed standard error is no reason to stop the model.
            _ = match position % 2 {
                0 => stderr.write_all(part.dense()),
                _ => {
                    let [notation, digits] = [position - 1, position]
                        .map(|index| arguments.scalar(index).as_int().unwrap_or(0) as u8);
                    write!(stderr, "{}", Shown { tensor: part, notation, digits: digits.into() })
                }
            };
        }
        Ok(())
    }
}

struct Shown<'a> {
    tensor: View<'a>,
    notation: u8,
    digits: usize,
}

impl fmt::Display for Shown<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.tensor.shape.sizes, self.notation) {
            ([], b'f') => write!(f, "{:.*}", self.digits, self.element(0).to_f64()),
            ([], b'e') => scientific(f, self.element(0).to_f64(), self.digits),
            ([], _) => write!(f, "{}", self.element(0)),
            _ => self.axis(f, 0, 0),
        }
    }
}

impl Shown<'_> {
    fn element(&self, offset: usize) -> Number {
        let dtype = self.tensor.shape.dtype;
        Number::read(dtype.category(), &self.tensor.bytes[offset * dtype.size()..])
    }

    fn axis(&self, f: &mut fmt::Formatter<'_>, axis: usize, offset: usize) -> fmt::Result {
        let shape = self.tensor.shape;
        let Some(&size) = shape.sizes.get(axis) else { return in_tensor(f, self.element(offset)) };
        let is_cut = shape.count() > MOST_ELEMENTS && size > 2 * SHOWN_AT_EACH_END;
        let hidden = if is_cut { SHOWN_AT_EACH_END..size - SHOWN_AT_EACH_END } else { size..size };
        let line_breaks = shape.sizes.len() - 1 - axis;
        f.write_char('[')?;
        for position in
            (0..=hidden.start).chain(hidden.end..size).filter(|&position| position < size)
        {
            if position > 0 {
                let indent = if line_breaks == 0 { 1 } else { TENSOR_INDENT + axis + 1 };
                write!(f, ",{:\n<line_breaks$}{:indent$}", "", "")?;
            }
            match hidden.contains(&position) {
                true => f.write_str("...")?,
                false => self.axis(f, axis + 1, offset + position * shape.strides[axis])?,
            }
        }
        f.write_char(']')
    }
}

fn in_tensor(f: &mut fmt::Formatter<'_>, element: Number) -> fmt::Result {
    match element {
        Number::Float(x) if x == 0.0 || (1e-4..1e8).contains(&x.abs()) => {
            write!(f, "{x:.TENSOR_DIGITS$}")
        }
        Number::Float(x) => scientific(f, x, TENSOR_DIGITS),
        Number::Complex(real, imaginary) => {
            write!(f, "{real:.TENSOR_DIGITS$}{imaginary:+.TENSOR_DIGITS$}j")
        }
        _ => write!(f, "{element}"),
    }
}

/// Python gives an exponent a sign and two digits, where Rust does not.
fn scientific(f: &mut fmt::Formatter<'_>, x: f64, digits: usize) -> fmt::Result {
    let mut buffer = [0; 272];
    let mut rest = &mut buffer[..];
    _ = write!(rest, "{x:.digits$e}");
    let unused = rest.len();
    let text = str::from_utf8(&buffer[..buffer.len() - unused]).unwrap_or_default();
    match text.split_once('e') {
        Some((mantissa, exponent)) => write!(f, "{mantissa}e{:+03}", exponent.parse().unwrap_or(0)),
        None => f.write_str(text),
    }
}

//! One scalar function, applied to every element.

use num_complex::Complex64;
use rushlight_backend::{Arguments, Kernel, KernelError};
use rushlight_ir::{Category, Function};

use crate::element::{Load, by_width, store};
use crate::scalar::{self, complex::complex, integer};
use crate::walk::{BLOCK, Walk};

pub struct Elementwise(pub Function);

impl Kernel for Elementwise {
    fn run(&self, arguments: &Arguments<'_>) -> Result<(), KernelError> {
        let (function, dtype) = (self.0, arguments.binding().input(0).dtype);
        let refusal = || format!("{function:?} does not take {dtype}");
        match (function, dtype.category()) {
            (Function::Select, _) => {
                by_width!(arguments.binding().output(0).dtype, select(arguments));
                Ok(())
            }
            (Function::Complex, _) => {
                join(arguments);
                Ok(())
            }
            (_, Category::Bool | Category::Integer) => {
                map_blocks(arguments, |xs, ys| integer::apply(function, dtype, xs, ys))
            }
            (_, Category::Float) => map(arguments, scalar::real(function).ok_or_else(refusal)?),
            (_, Category::Complex) => map(arguments, complex(function).ok_or_else(refusal)?),
        }
    }
}

/// Walks the inputs and then the result. The last input stands in for any that are missing.
fn walk<const N: usize>(arguments: &Arguments<'_>) -> Walk<N> {
    let (binding, last) = (arguments.binding(), arguments.input_count() - 1);
    let shape = |n: usize| if n + 1 < N { binding.input(n.min(last)) } else { binding.output(0) };
    let mut walk = Walk::new(binding.output(0).sizes, std::array::from_fn(|n| shape(n).strides));
    walk.prefer_long_rows();
    walk
}

fn map<T: Load>(arguments: &Arguments<'_>, function: fn(T, T) -> T) -> Result<(), KernelError> {
    map_blocks(arguments, |xs: &mut [T], ys| {
        xs.iter_mut().zip(ys).for_each(|(x, &y)| *x = function(*x, y));
        Ok(())
    })
}

/// `apply` leaves its results in place of the first argument.
fn map_blocks<T: Load>(
    arguments: &Arguments<'_>,
    apply: impl Fn(&mut [T], &[T]) -> Result<(), KernelError>,
) -> Result<(), KernelError> {
    let (first, mut result) = (arguments.input(0), arguments.output(0));
    let second = (arguments.input_count() > 1).then(|| arguments.input(1));
    let (mut xs, mut ys) = ([T::ZERO; BLOCK], [T::ZERO; BLOCK]);
    for ([x, y, to], count) in walk(arguments).blocks() {
        let (xs, ys) = (&mut xs[..count], &mut ys[..count]);
        T::load(&first, x, xs);
        if let Some(second) = &second {
            T::load(second, y, ys);
        }
        apply(xs, ys)?;
        store(xs, &mut result, to);
    }
    Ok(())
}

fn join(arguments: &Arguments<'_>) {
    let (real, imaginary) = (arguments.input(0), arguments.input(1));
    let mut result = arguments.output(0);
    let (mut xs, mut ys, mut joined) = ([0.0; BLOCK], [0.0; BLOCK], [Complex64::ZERO; BLOCK]);
    for ([x, y, to], count) in walk(arguments).blocks() {
        f64::load(&real, x, &mut xs[..count]);
        f64::load(&imaginary, y, &mut ys[..count]);
        (0..count).for_each(|index| joined[index] = Complex64::new(xs[index], ys[index]));
        store(&joined[..count], &mut result, to);
    }
}

fn select<const WIDTH: usize>(arguments: &Arguments<'_>) {
    let conditions = arguments.input(0).bytes;
    let [thens, otherwises] = [1, 2].map(|n| arguments.input(n).bytes.as_chunks::<WIDTH>().0);
    let result = arguments.output(0).bytes.as_chunks_mut().0;
    let walk = walk(arguments);
    for [condition, then, otherwise, to] in walk.rows() {
        for index in 0..walk.row_length() {
            let (then, otherwise) = (&thens[then.at(index)], &otherwises[otherwise.at(index)]);
            let holds = conditions[condition.at(index)] != 0;
            result[to.at(index)] = *std::hint::select_unpredictable(holds, then, otherwise);
        }
    }
}

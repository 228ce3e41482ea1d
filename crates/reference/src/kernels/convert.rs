//! Copies and casts.

use rushlight_backend::{Arguments, Kernel, KernelError, View, ViewMut};

use crate::element::{Load, by_width, copy_run, store};
use crate::walk::{BLOCK, Walk};
use crate::wide::with_wide;

/// Copies bit for bit if the dtypes are the same, and else casts.
pub struct Convert;

impl Kernel for Convert {
    fn run(&self, arguments: &Arguments<'_>) -> Result<(), KernelError> {
        let (source, mut target) = (arguments.input(0), arguments.output(0));
        let mut walk = Walk::new(target.shape.sizes, [source.shape.strides, target.shape.strides]);
        walk.prefer_long_rows();
        if source.shape.dtype == target.shape.dtype {
            by_width!(source.shape.dtype, copy(&walk, source.bytes, target.bytes));
        } else {
            with_wide!(source.shape.dtype, T => cast::<T>(&walk, &source, &mut target));
        }
        Ok(())
    }
}

fn copy<const WIDTH: usize>(walk: &Walk<2>, source: &[u8], target: &mut [u8]) {
    let (source, target) = (source.as_chunks::<WIDTH>().0, target.as_chunks_mut().0);
    for [from, to] in walk.rows() {
        copy_run(source, from, target, to, walk.row_length());
    }
}

fn cast<T: Load>(walk: &Walk<2>, source: &View<'_>, target: &mut ViewMut<'_>) {
    let mut values = [T::ZERO; BLOCK];
    for ([from, to], count) in walk.blocks() {
        T::load(source, from, &mut values[..count]);
        store(&values[..count], target, to);
    }
}

//! Every kernel against plain f64 loops, under each instruction set of this machine.

mod attention;
mod convolution;
mod elementwise;
mod matmul;
mod recurrence;
mod rows;
mod support;
mod weights;

//! Every kernel against plain f64 loops, under each instruction set of this machine.

mod attention;
mod convolution;
mod elementwise;
#[cfg(target_os = "linux")]
mod guard_pages;
mod matmul;
mod recurrence;
mod rows;
mod support;
mod weights;

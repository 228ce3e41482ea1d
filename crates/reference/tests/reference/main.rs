//! The reference kernels against recorded PyTorch 2.15 results and against their definitions.

mod casts;
mod elementwise;
mod movement;
mod products;
mod reductions;
mod schedules;
mod support;

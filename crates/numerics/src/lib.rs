//! Linear algebra and Fourier transforms, in a crate of their own so that they rarely rebuild.

#![forbid(unsafe_code)]

mod distances;
mod fourier;
mod linalg;
mod routine;
mod rows;

use rushlight_backend::Registry;

pub fn register(registry: &mut Registry) {
    distances::register(registry);
    fourier::register(registry);
    linalg::register(registry);
}

//! Linear algebra and Fourier transforms, in a crate of their own so that they rarely rebuild.

#![forbid(unsafe_code)]

use rushlight_backend::Registry;

pub fn register(_registry: &mut Registry) {}

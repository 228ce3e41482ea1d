//! The public API, on the models that `scripts/library_fixtures.py` writes.

mod calls;
mod custom;
mod custom_refusals;
mod decoding;
mod encodings;
mod gradients;
mod limits;
mod loading;
mod refusals;
mod state;
mod support;
mod tensors;
mod training;

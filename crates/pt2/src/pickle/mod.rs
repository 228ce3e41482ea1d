//! The output of `torch.save`, read as data.

mod machine;
mod tensors;

pub(crate) use machine::{Id, Object, Pickle};
pub(crate) use tensors::Saved;

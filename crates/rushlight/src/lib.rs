//! Runs PyTorch models exactly as `torch.export.save` wrote them, with no Python and no libtorch.
//!
//! ```no_run
//! use rushlight::{Model, TensorView};
//!
//! let model = Model::load("encoder.pt2")?;
//! let mut session = model.session()?;
//! let ids: Vec<i64> = vec![101, 7592, 102];
//! let outputs = session.run([("input_ids", TensorView::new(&ids, [1, ids.len()])?)])?;
//! let embedding: &[f32] = outputs.get(0)?.as_slice()?;
//! # Ok::<(), rushlight::Error>(())
//! ```

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod call;
mod cancel;
pub mod custom;
mod device;
mod dtype;
mod element;
mod error;
mod geometry;
mod gpu;
mod gradient;
mod input;
mod limits;
mod load;
mod model;
mod options;
mod outputs;
mod probe;
mod session;
mod signature;
mod state;
mod tape;
mod tensor;
mod tensor_file;
pub mod testing;
mod toolchain;
mod training;
#[doc(hidden)]
pub mod unstable;
mod view;
mod weights;

pub use cancel::Cancel;
pub use device::Device;
pub use dtype::DType;
pub use element::{BF16, Complex, Element, F16};
pub use error::{Error, ErrorKind, Result};
pub use gradient::Gradient;
pub use input::Input;
pub use limits::Limit;
pub use model::Model;
pub use options::Options;
pub use outputs::Outputs;
pub use session::Session;
pub use signature::{Dimension, Port};
pub use tape::Tape;
pub use tensor::Tensor;
pub use training::{Loss, Trainer, Training};
pub use view::{TensorView, TensorViewMut};

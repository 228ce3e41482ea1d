//! Operators that you write. The manual's page on custom operators works through an example.
//!
//! ```no_run
//! use rushlight::custom::{KernelResult, Registry};
//! use rushlight::{Model, Options, Tensor, TensorView};
//!
//! fn scale(x: TensorView<'_>, factor: f64) -> KernelResult<Tensor> {
//!     let scaled = Vec::from_iter(x.as_slice::<f32>()?.iter().map(|x| x * factor as f32));
//!     Ok(Tensor::new(&scaled, x.shape())?)
//! }
//!
//! let mut registry = Registry::new();
//! registry.define_function("demo::scale", ["x", "factor=2.0"], scale)?;
//! let model = Model::load_with("model.pt2", Options::new().registry(&registry))?;
//! # Ok::<(), rushlight::Error>(())
//! ```

mod call;
mod function;
mod operator;
mod registry;
mod values;

pub use call::Call;
pub use function::Function;
pub use operator::Operator;
pub use registry::Registry;
pub use values::{Device, Number, Parameter, Results};

/// What your functions return. The error's text becomes part of the run's.
pub type KernelResult<T = ()> = Result<T, Box<dyn std::error::Error>>;

/// The file and line of the user's code that led here.
#[track_caller]
fn source() -> String {
    let location = std::panic::Location::caller();
    format!("{}:{}", location.file(), location.line())
}

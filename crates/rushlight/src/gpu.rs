//! Turns the name of an NVIDIA GPU into its backend.

use std::sync::Arc;

use rushlight_backend::Backend;
use rushlight_cuda::{CudaBackend, Precision};

use crate::{Error, Options, Result};

/// The number in `cuda` or `cuda:N`, and `None` for any other kind of device.
pub fn number(device: &str) -> Option<Result<usize>> {
    let digits = if device == "cuda" { "0" } else { device.strip_prefix("cuda:")? };
    let number = digits.parse().ok().filter(|_| digits.bytes().all(|own| own.is_ascii_digit()));
    Some(
        number.ok_or_else(|| {
            Error::input(format!("`{device}` is no device: write `cuda` or `cuda:N`"))
        }),
    )
}

pub fn backend(options: &Options) -> Option<Result<Arc<dyn Backend>>> {
    let open = |number| CudaBackend::new(number, Precision::default()).map_err(Error::input);
    Some(number(&options.device)?.and_then(open).map(|backend| Arc::new(backend) as _))
}

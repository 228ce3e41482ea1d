//! The backend for an NVIDIA GPU's name, and calls whose tensors stay on it.

use std::sync::Arc;

use rushlight_backend::{Allocation, Backend, Location, Remote};
use rushlight_cuda::CudaBackend;

use crate::geometry::Geometry;
use crate::{DType, Error, ErrorKind, Input, Options, Outputs, Result, Session, Tensor, unstable};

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
    let open = |number| CudaBackend::new(number, options.precision).map_err(Error::input);
    Some(number(&options.device)?.and_then(open).map(|backend| Arc::new(backend) as _))
}

/// A tensor on a GPU as an argument. It is mutable if its bytes are.
pub fn remote_input<'a>(
    bytes: Remote<'a>,
    dtype: DType,
    shape: &[usize],
    strides: &[usize],
) -> Result<Input<'a>> {
    let geometry = Geometry::over(bytes.length(), dtype, shape, Some(strides))?;
    let geometry = if bytes.is_writable() { geometry.without_overlap()? } else { geometry };
    Ok(Input::remote(geometry, bytes))
}

/// A row-major result that owns its memory on a GPU.
#[doc(hidden)]
pub struct RemoteTensor {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub location: Location,
    bytes: Allocation,
}

impl RemoteTensor {
    pub fn address(&self) -> usize {
        self.bytes.address()
    }

    pub fn downloaded(mut self) -> Result<Tensor> {
        let (mut tensor, memory) =
            (unstable::zeros(self.dtype, &self.shape)?, self.bytes.memory().clone());
        let outcome = self.bytes.lend().download(&*memory, tensor.0.bytes.as_mut());
        outcome.map(|()| tensor).map_err(|message| Error::new(ErrorKind::Run, message))
    }
}

/// As [`Session::run_into`], with results that stay on the model's GPU. All work is done by then.
pub fn run_on_gpu<'a>(
    session: &mut Session,
    inputs: impl IntoIterator<Item = Input<'a>>,
) -> Result<Vec<RemoteTensor>> {
    let mut outputs = Outputs::new();
    session.machine.keep_results_on_device();
    let outcome = session.run_into(inputs, &mut outputs);
    let results = session.machine.take_device_results();
    outcome?;
    let results = results.ok_or_else(|| Error::input("the model was not loaded for a GPU"))?;
    let remote = |(bytes, tensor): (Allocation, &Tensor)| RemoteTensor {
        dtype: tensor.dtype(),
        shape: tensor.shape().to_vec(),
        location: bytes.memory().location().expect("results stay only in such memory"),
        bytes,
    };
    Ok(results.into_iter().zip(&outputs.tensors).map(remote).collect())
}

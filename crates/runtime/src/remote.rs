//! A machine's queues, and the inputs, results and state that stay on a device.
//!
//! Kernels on the host cannot reach such a tensor, so one that they touch is moved for them.

use std::sync::Arc;

use rushlight_backend::{Allocation, KernelError, Memory, Place, Remote};
use rushlight_ir::{AlignedBytes, DType, layout};

use crate::{Fault, Machine, Program, Run};

pub struct Devices {
    /// For each backend. There is none at all if no backend has memory of its own.
    queues: Vec<Option<Arc<dyn Memory>>>,
    /// Present while results are to stay on the device.
    results: Option<Vec<Allocation>>,
}

/// An input that the model writes to on the host: its region, its sizes and strides, a copy of all
/// that it spans, and its memory.
pub type RemoteWriteBack<'a> = (usize, [Vec<usize>; 2], AlignedBytes, Remote<'a>);

impl Devices {
    pub fn new(program: &Program) -> Devices {
        let queue = |memory: &Arc<dyn Memory>| memory.queue().unwrap_or_else(|| memory.clone());
        let memories = Some(&program.device_memories).filter(|own| own.iter().any(Option::is_some));
        let queues = memories.into_iter().flatten().map(|memory| memory.as_ref().map(queue));
        Devices { queues: queues.collect(), results: None }
    }

    #[inline]
    pub fn is_any(&self) -> bool {
        !self.queues.is_empty()
    }

    pub fn queue(&self, backend: usize) -> &Arc<dyn Memory> {
        self.queues[backend].as_ref().expect("the backend has memory of its own")
    }

    pub fn in_turn(
        &self,
        backend: usize,
        kernel: &mut dyn FnMut() -> Result<(), KernelError>,
    ) -> Result<(), KernelError> {
        match self.queues.get(backend) {
            Some(Some(queue)) => queue.in_turn(kernel),
            _ => kernel(),
        }
    }

    pub fn finish(&self) -> Result<(), Fault> {
        let outcomes = self.queues.iter().flatten().map(|queue| queue.finish());
        outcomes.fold(Ok(()), Result::and).map_err(Fault::of_device)
    }
}

impl Machine {
    /// Has runs leave their results on the device, if there is one, until
    /// [`Machine::take_device_results`]. The caller's tensors get only dtypes and shapes.
    pub fn keep_results_on_device(&mut self) {
        self.devices.results = self.program.device().map(|_| Vec::new());
    }

    pub fn take_device_results(&mut self) -> Option<Vec<Allocation>> {
        self.devices.results.take()
    }
}

impl<'a> Run<'a> {
    /// Where the state that is the graph input at `position` should be, unless on the host.
    #[inline]
    pub fn device_for_state(&self, position: usize) -> Option<&'a Arc<dyn Memory>> {
        self.program.device().filter(|_| self.program.is_only_copied[position])
    }

    /// As [`Run::give_state`], in that memory.
    pub fn give_remote_state(&mut self, position: usize, bytes: Remote<'a>) {
        self.frame.lend_remote(position, self.devices.queue(0).clone(), bytes);
    }

    pub(crate) fn lend_remote(
        &mut self,
        region: usize,
        dtype: DType,
        [shape, strides]: [&[usize]; 2],
        bytes: Remote<'a>,
    ) -> Result<(), Fault> {
        let queue = self.devices.queue(0).clone();
        // The caller's work on the tensor is waited for as another's kernel would be.
        queue.in_turn(&mut || Ok(())).map_err(|error| Fault::of_device(error.0))?;
        if self.program.is_only_copied[region] && layout::is_contiguous(shape, strides) {
            self.frame.lend_remote(region, queue, bytes);
            return Ok(());
        }
        let length = |count: usize| count.saturating_mul(dtype.size());
        let span = length(layout::span(shape, strides).unwrap_or(usize::MAX));
        let lacking = || Fault::Memory(format!("{span} bytes of memory are not available"));
        let mut copy = AlignedBytes::zeroed(span).ok_or_else(lacking)?;
        bytes.download(&*queue, copy.as_mut()).map_err(Fault::of_device)?;
        let count = shape.iter().fold(1, |count: usize, &size| count.saturating_mul(size));
        self.frame.resize(region, length(count)).map_err(Fault::memory)?;
        let own = self.frame.bytes_mut(Place::whole(region));
        layout::gather(copy.as_ref(), dtype.size(), shape, strides, own);
        if self.program.parameters.written[region] {
            self.remote_write_backs.push((region, [shape.to_vec(), strides.to_vec()], copy, bytes));
        }
        Ok(())
    }

    /// Nothing is left running on any device, even after a fault.
    pub(crate) fn execute_with_devices(&mut self) -> Result<(), Fault> {
        let program = self.program;
        let device = program.device().filter(|_| self.devices.results.is_some());
        let results = program.parameters.input_count()..program.is_only_copied.len();
        for region in results.clone().filter(|&own| device.is_some() && program.is_only_copied[own])
        {
            self.frame.move_to(region, self.devices.queue(0).clone());
        }
        let outcome = self.execute();
        // A fault that a device has not reported yet came first.
        self.devices.finish().and(outcome)?;

        for (region, [shape, strides], mut copy, mut bytes) in self.remote_write_backs.drain(..) {
            let (own, dtype) =
                (self.frame.bytes(Place::whole(region)), program.parameters.types[region].dtype);
            layout::scatter(own, dtype.size(), &shape, &strides, copy.as_mut());
            bytes.upload(&**self.devices.queue(0), copy.as_ref()).map_err(Fault::of_device)?;
        }
        if let Some(device) = device {
            let result = |region| match self.frame.take_remote(region, device.clone()) {
                Some(allocation) => Ok(allocation),
                None => Allocation::of(device.clone(), self.frame.bytes(Place::whole(region))),
            };
            self.devices.results =
                Some(results.map(result).collect::<Result<_, _>>().map_err(Fault::Memory)?);
        }
        Ok(())
    }
}

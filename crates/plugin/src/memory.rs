//! A plugin's memory, and its one kernel that is no operator.

use std::ffi::{c_char, c_void};
use std::ptr;
use std::sync::Arc;

use rushlight_backend::{Arguments, Kernel, KernelError, Memory};
use rushlight_custom::Result;

use crate::abi::{RushlightBackend, RushlightTransfer};
use crate::calls::tensor_at;
use crate::{Shared, text};

/// A backend's functions. Those for memory are not null.
pub struct Functions {
    pub name: String,
    pub(crate) table: Shared<RushlightBackend>,
}

fn at(address: usize) -> *mut c_void {
    ptr::with_exposed_provenance_mut(address)
}

impl Functions {
    /// # Safety
    ///
    /// `fault` must be null or lead to a string.
    unsafe fn check(&self, what: impl FnOnce() -> String, fault: *const c_char) -> Result<()> {
        // SAFETY: the caller vouches for it.
        let fault = unsafe { text(fault) };
        fault.map_or(Ok(()), |fault| {
            Err(format!("the device `{}` could not {}: {fault}", self.name, what()))
        })
    }

    /// # Safety
    ///
    /// Both places must have that many bytes, in the memories that `transfer` expects.
    unsafe fn transfer(
        &self,
        what: &str,
        transfer: RushlightTransfer,
        to: *mut c_void,
        from: *const c_void,
        bytes: usize,
    ) -> Result<()> {
        let transfer = transfer.ok_or("a transfer is null")?;
        // SAFETY: the caller vouches for the places, and the ABI for the rest.
        unsafe {
            self.check(
                || format!("{what} {bytes} bytes"),
                transfer(self.table.0.context, to, from, bytes),
            )
        }
    }
}

impl Memory for Functions {
    fn allocate(&self, bytes: usize) -> Result<usize> {
        let (allocate, mut address) =
            (self.table.0.allocate.ok_or("`allocate` is null")?, ptr::null_mut());
        // SAFETY: the plugin's function stores one address, and gives a string or null.
        unsafe {
            self.check(
                || format!("allocate {bytes} bytes"),
                allocate(self.table.0.context, bytes, &mut address),
            )
        }?;
        Ok(address.expose_provenance())
    }

    unsafe fn release(&self, address: usize) {
        // SAFETY: the caller vouches for the address.
        self.table
            .0
            .release
            .into_iter()
            .for_each(|release| unsafe { release(self.table.0.context, at(address)) });
    }

    unsafe fn upload(&self, to: usize, from: &[u8]) -> Result<()> {
        // SAFETY: the caller vouches for the address.
        unsafe {
            self.transfer("upload", self.table.0.upload, at(to), from.as_ptr().cast(), from.len())
        }
    }

    unsafe fn download(&self, to: &mut [u8], from: usize) -> Result<()> {
        // SAFETY: the caller vouches for the address.
        unsafe {
            self.transfer(
                "download",
                self.table.0.download,
                to.as_mut_ptr().cast(),
                at(from),
                to.len(),
            )
        }
    }

    unsafe fn copy(&self, to: usize, from: usize, bytes: usize) -> Result<()> {
        // SAFETY: the caller vouches for the addresses.
        unsafe { self.transfer("copy", self.table.0.copy, at(to), at(from), bytes) }
    }
}

/// Copies a view to a row-major buffer.
pub struct Gather(pub Arc<Functions>);

impl Kernel for Gather {
    fn run(&self, arguments: &Arguments<'_>) -> std::result::Result<(), KernelError> {
        let (binding, table) = (arguments.binding(), &self.0.table.0);
        let (shape, result) = (binding.input(0), binding.output(0));
        let addresses =
            arguments.address(&binding.inputs[0]).zip(arguments.address(&binding.outputs[0]));
        let (from, to) = addresses.ok_or("a device's operand is on the host")?;
        if shape.count() == 0 {
            return Ok(());
        }
        // SAFETY: the plan gave both operands their room on this device.
        Ok(unsafe {
            match table.gather.filter(|_| !shape.is_contiguous()) {
                Some(gather) => {
                    let (to, from) =
                        (tensor_at(at(to), result, true), tensor_at(at(from), shape, true));
                    self.0.check(|| "gather a view".into(), gather(table.context, &to, &from))
                }
                None if shape.is_contiguous() => {
                    self.0.copy(to, from, shape.count() * shape.dtype.size())
                }
                None => Err("`gather` is null".into()),
            }
        }?)
    }
}

//! The order in which layers read their weights, so that one layer can prefetch the start of the next.

use std::sync::{Arc, OnceLock};

use super::PackedMatrix;
use super::prefetch::Upcoming;
use crate::{Cpu, PackedConvolution};

/// About one block of one panel, which is what a layer would otherwise wait for.
const OPENING_BYTES: usize = 96 << 10;

/// Where a matrix's panels lie. They are only prefetched, so the matrix may be gone.
#[derive(Clone, Copy)]
struct Opening {
    address: usize,
    panels: usize,
    panel_bytes: usize,
}

/// The weights that are read after those of a matrix, once they are known.
#[derive(Clone, Default)]
pub(super) struct Successor(Arc<OnceLock<Opening>>);

/// Links weights in the order of their use. It affects only speed.
#[derive(Default)]
pub struct Sequence(Option<Successor>);

impl Sequence {
    pub fn push_matrix(&mut self, matrix: &PackedMatrix) {
        if let Some(previous) = self.0.replace(matrix.successor.clone()) {
            previous.0.get_or_init(|| Opening {
                address: matrix.start().addr(),
                panels: matrix.panels.count(),
                panel_bytes: matrix.panels.width * matrix.depth() * matrix.format.bytes(),
            });
        }
    }

    pub fn push_convolution(&mut self, convolution: &PackedConvolution) {
        match convolution.only_matrix() {
            Some(matrix) => self.push_matrix(matrix),
            None => self.0 = None,
        }
    }
}

impl PackedMatrix {
    /// If `task` is the last of a thread's share, what that thread most likely reads first in the next layer.
    #[inline]
    pub(crate) fn upcoming_after(&self, cpu: &Cpu, task: usize, tasks: usize) -> Option<Upcoming> {
        let Opening { address, panels, panel_bytes } = *self.successor.0.get()?;
        let threads = cpu.threads().min(tasks);
        let seat = task * threads / tasks;
        ((task + 1) * threads / tasks != seat).then(|| {
            let start = address + seat * panels / threads * panel_bytes;
            Upcoming::bytes(std::ptr::without_provenance(start), panel_bytes.min(OPENING_BYTES))
        })
    }
}

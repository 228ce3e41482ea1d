//! Hands results to Python, and takes their memory back when Python has done with it.
//!
//! New memory costs a page fault for each page, which for a language model's logits is a good part
//! of a run.

use std::sync::{Arc, Mutex, Weak};

use rushlight::{Outputs, Tensor, unstable};

/// A result of fewer bytes is copied, which costs less than getting its memory back.
const SMALL: usize = 4096;

/// A tensor, with the most bytes that it has held.
type Spare = Mutex<Option<(Tensor, usize)>>;

/// A result that Python owns.
pub struct Handed {
    tensor: Option<Tensor>,
    room: usize,
    home: Weak<Spare>,
}

impl Handed {
    pub fn tensor(&mut self) -> &mut Tensor {
        self.tensor.as_mut().expect("only dropping takes it")
    }
}

impl From<Tensor> for Handed {
    fn from(tensor: Tensor) -> Handed {
        Handed { tensor: Some(tensor), room: 0, home: Weak::new() }
    }
}

impl Drop for Handed {
    fn drop(&mut self) {
        if let Some(home) = self.home.upgrade()
            && let Ok(mut spare) = home.try_lock()
        {
            *spare = self.tensor.take().map(|tensor| (tensor, self.room));
        }
    }
}

/// A session's outputs.
#[derive(Default)]
pub struct Results {
    outputs: Outputs,
    slots: Vec<Slot>,
}

#[derive(Default)]
struct Slot {
    /// The most bytes that the output's memory has held, or 0 if that was handed over.
    room: usize,
    spare: Arc<Spare>,
}

impl Results {
    /// Outputs to run into, in memory that has come back.
    #[inline]
    pub fn refilled(&mut self) -> &mut Outputs {
        for (output, slot) in
            unstable::tensors_mut(&mut self.outputs).iter_mut().zip(&mut self.slots)
        {
            if slot.room == 0
                && let Some(spare) = slot.spare.try_lock().ok().and_then(|mut spare| spare.take())
            {
                (*output, slot.room) = spare;
            }
        }
        &mut self.outputs
    }

    #[inline]
    pub fn hand_over(&mut self) -> Vec<Handed> {
        self.slots.resize_with(self.outputs.len(), Slot::default);
        let hand_over = |(output, slot): (&mut Tensor, &mut Slot)| {
            let length = output.as_bytes().len();
            slot.room = slot.room.max(length);
            // A result that is kept must not hold on to much more memory than it needs.
            if length < SMALL.max(slot.room / 2) {
                return output.clone().into();
            }
            let (tensor, room) = (unstable::take(output), std::mem::take(&mut slot.room));
            Handed { tensor: Some(tensor), room, home: Arc::downgrade(&slot.spare) }
        };
        let outputs = unstable::tensors_mut(&mut self.outputs);
        outputs.iter_mut().zip(&mut self.slots).map(hand_over).collect()
    }
}

//! Dynamic loss scaling.

use crate::{Error, Result};

#[derive(Clone, Copy, Debug)]
pub struct Scaling {
    /// A float32, as in PyTorch, so that it stops growing where that would overflow.
    pub scale: f32,
    growth_interval: u32,
    clean_steps: u32,
}

impl Scaling {
    pub fn new(scale: f64, growth_interval: u32) -> Scaling {
        Scaling { scale: scale as f32, growth_interval, clean_steps: 0 }
    }

    pub fn check(&self) -> Result<()> {
        match self.scale.is_normal() && self.scale > 0.0 && self.growth_interval > 0 {
            true => Ok(()),
            false => Err(Error::input(format!(
                "the loss's scale is {} and its growth interval {}, but both must be positive and finite",
                self.scale, self.growth_interval
            ))),
        }
    }

    pub fn observe(&mut self, is_finite: bool) {
        self.clean_steps =
            if is_finite { (self.clean_steps + 1) % self.growth_interval } else { 0 };
        let next = self.scale * if is_finite { 2.0 } else { 0.5 };
        if self.clean_steps == 0 && next.is_normal() {
            self.scale = next;
        }
    }
}

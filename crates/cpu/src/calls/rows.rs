//! Kernels that work along one axis.

use rushlight_backend::{Arguments, Kernel, KernelError};
use rushlight_kernels::{Cpu, Norm, Reduction, normalize, reduce, softmax};

use super::rows_of;

/// Removes the middle axis of a dense `[outer, reduced, inner]` input.
pub struct Reduce {
    pub cpu: Cpu,
    pub reduction: Reduction,
}

impl Kernel for Reduce {
    fn run(&self, arguments: &Arguments<'_>) -> Result<(), KernelError> {
        let input = arguments.input(0);
        let shape = std::array::from_fn(|axis| input.shape.sizes[axis]);
        reduce(&self.cpu, self.reduction, shape, input.dense(), arguments.output(0).dense());
        Ok(())
    }
}

pub struct Softmax {
    pub cpu: Cpu,
    pub log: bool,
}

impl Kernel for Softmax {
    fn run(&self, arguments: &Arguments<'_>) -> Result<(), KernelError> {
        let input = arguments.input(0);
        let (rows, columns) = (input.shape.sizes[0], input.shape.sizes[1]);
        softmax(&self.cpu, self.log, rows, columns, rows_of(input), arguments.output(0).dense());
        Ok(())
    }
}

pub struct Normalize {
    pub cpu: Cpu,
    pub norm: Norm,
    pub has_weight: bool,
    pub has_bias: bool,
}

impl Kernel for Normalize {
    fn run(&self, arguments: &Arguments<'_>) -> Result<(), KernelError> {
        let input = arguments.input(0);
        let (rows, columns) = (input.shape.sizes[0], input.shape.sizes[1]);
        let weight = self.has_weight.then(|| arguments.input(1).dense());
        let bias = self.has_bias.then(|| arguments.input(arguments.input_count() - 1).dense());
        let (epsilon, out) = (arguments.scalar(0).to_f64() as f32, arguments.output(0).dense());
        normalize(&self.cpu, self.norm, rows, columns, rows_of(input), epsilon, weight, bias, out);
        Ok(())
    }
}

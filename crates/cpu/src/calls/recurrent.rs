//! Recurrent layers.

use rushlight_backend::{Arguments, Binding, Kernel, KernelError};
use rushlight_kernels::{Cell, Cpu, Matrix, PackedRecurrence, recur, recur_scratch};

use super::float_bytes;

/// All operands are dense. A layer without a cell state has an empty one.
pub struct Recurrent {
    pub cpu: Cpu,
    pub cell: Cell,
    pub reverse: bool,
    /// Weights that are not constant are the last two inputs. Packing them allocates on each run.
    pub weights: Option<PackedRecurrence>,
}

impl Recurrent {
    pub fn pack(
        cpu: &Cpu,
        cell: Cell,
        hidden: usize,
        weight: &[f32],
        bias: &[f32],
    ) -> PackedRecurrence {
        PackedRecurrence::new(cpu, cell, Matrix::dense(weight, bias.len(), hidden), Some(bias))
    }
}

impl Kernel for Recurrent {
    fn scratch_bytes(&self, binding: &Binding<'_>, _: usize) -> usize {
        let batch = binding.input(0).sizes[1];
        self.weights
            .as_ref()
            .map_or(0, |weights| float_bytes(recur_scratch(&self.cpu, weights, batch)))
    }

    fn run(&self, arguments: &Arguments<'_>) -> Result<(), KernelError> {
        let (projected, size) = (arguments.input(0), arguments.input(1).shape.sizes[1]);
        let (steps, batch) = (projected.shape.sizes[0], projected.shape.sizes[1]);
        let [out, hidden, cell] =
            std::array::from_fn(|position| arguments.output(position).dense());
        hidden.copy_from_slice(arguments.input(1).dense());
        cell.copy_from_slice(arguments.input(2).dense());
        let mut run = |weights: &PackedRecurrence, scratch: &mut [f32]| {
            recur(
                &self.cpu,
                weights,
                steps,
                batch,
                projected.dense(),
                self.reverse,
                hidden,
                cell,
                out,
                scratch,
            );
        };
        match &self.weights {
            Some(weights) => run(weights, arguments.scratch(0)),
            None => {
                let (weight, bias) = (arguments.input(3).dense(), arguments.input(4).dense());
                let weights = Recurrent::pack(&self.cpu, self.cell, size, weight, bias);
                run(&weights, &mut vec![0.0; recur_scratch(&self.cpu, &weights, batch)]);
            }
        }
        Ok(())
    }
}

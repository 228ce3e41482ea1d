//! Matrix products.

use std::sync::Arc;

use rushlight_backend::{Arguments, Binding, Kernel, KernelError, View};
use rushlight_kernels::{
    Activation, Batch, Cpu, Epilogue, Matrix, PackedMatrix, RowsMut, matmul, matmul_packed,
    matmul_packed_scratch, matmul_scratch,
};

use super::{float_bytes, rows_of};

/// The constant part of an epilogue. A residual is the call's last input, `[rows, columns]`.
#[derive(Clone, Default)]
pub struct Finish {
    pub bias: Option<Vec<f32>>,
    pub has_residual: bool,
    pub activation: Activation,
}

impl Finish {
    #[inline]
    pub(super) fn epilogue<'a>(&'a self, arguments: &Arguments<'a>) -> Epilogue<'a> {
        let residual =
            self.has_residual.then(|| rows_of(arguments.input(arguments.input_count() - 1)));
        Epilogue { bias: self.bias.as_deref(), residual, activation: self.activation }
    }
}

/// `[rows, depth]` times constant weights.
pub struct PackedProduct {
    pub cpu: Cpu,
    pub weights: Arc<PackedMatrix>,
    pub finish: Finish,
}

impl Kernel for PackedProduct {
    fn scratch_bytes(&self, binding: &Binding<'_>, _: usize) -> usize {
        float_bytes(matmul_packed_scratch(&self.cpu, binding.input(0).sizes[0], &self.weights))
    }

    fn run(&self, arguments: &Arguments<'_>) -> Result<(), KernelError> {
        let (left, out) = (arguments.input(0), arguments.output(0));
        let out = RowsMut { stride: out.shape.strides[0], data: out.elements() };
        let (rows, epilogue) = (left.shape.sizes[0], self.finish.epilogue(arguments));
        matmul_packed(
            &self.cpu,
            rows,
            rows_of(left),
            &self.weights,
            epilogue,
            out,
            arguments.scratch(0),
        );
        Ok(())
    }
}

/// `[a, b, m, k]` times `[a, b, k, n]`, with any strides.
pub struct BatchedProduct {
    pub cpu: Cpu,
    pub finish: Finish,
}

impl Kernel for BatchedProduct {
    fn scratch_bytes(&self, binding: &Binding<'_>, _: usize) -> usize {
        let (left, right) = (binding.input(0).sizes, binding.input(1).sizes);
        float_bytes(matmul_scratch(&self.cpu, [left[0], left[1]], left[2], right[3], left[3]))
    }

    fn run(&self, arguments: &Arguments<'_>) -> Result<(), KernelError> {
        let (left, right) = (arguments.input(0), arguments.input(1));
        let (batch, epilogue) =
            ([left.shape.sizes[0], left.shape.sizes[1]], self.finish.epilogue(arguments));
        let out = arguments.output(0).dense();
        matmul(
            &self.cpu,
            batch,
            batch_of(left),
            batch_of(right),
            epilogue,
            out,
            arguments.scratch(0),
        );
        Ok(())
    }
}

fn batch_of(view: View<'_>) -> Batch<'_> {
    let (sizes, strides) = (view.shape.sizes, view.shape.strides);
    let first = Matrix {
        data: view.elements(),
        rows: sizes[2],
        columns: sizes[3],
        row_stride: strides[2],
        column_stride: strides[3],
    };
    Batch { first, strides: [strides[0], strides[1]] }
}

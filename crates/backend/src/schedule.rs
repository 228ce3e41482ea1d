//! What a backend makes of a graph: calls over strided views of buffers that have no address yet.

use std::sync::Arc;

use rushlight_ir::{DType, Expr, ExternalCall, Graph, Layout, Origin, Size, Storage, Tensor, Type};

use crate::Attributes;

/// A position in [`Schedule::buffers`].
pub type BufferId = usize;

#[derive(Clone, Debug)]
pub enum Buffer {
    /// The graph's input at this buffer's position, in row-major order. It is never written.
    Input {
        bytes: Size,
    },
    Constant(Storage),
    Temporary {
        bytes: Size,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Operand {
    pub buffer: BufferId,
    pub dtype: DType,
    pub layout: Layout,
}

/// A call of a functional operator, with the places where its results are to go. No result shares
/// a buffer with another operand. A result may be a part of a buffer that other steps also write.
#[derive(Clone)]
pub struct Call {
    pub operator: String,
    pub attributes: Attributes,
    pub inputs: Vec<Operand>,
    pub scalars: Vec<Expr>,
    pub results: Vec<Operand>,
    pub origin: Origin,
    /// Each saved operator whose work the call does, for reports. It may be empty.
    pub fused: Vec<Origin>,
    /// Floating-point operations, for profiles.
    pub flops: Size,
    /// Bytes read from the attributes, for profiles.
    pub attribute_bytes: usize,
    /// Whether someone else wrote the kernel.
    pub is_external: bool,
}

#[derive(Clone)]
pub enum Step {
    Call(Call),
    /// Copies a whole input or temporary. The runtime drops the copy if one buffer can be both.
    Copy {
        from: BufferId,
        to: BufferId,
    },
}

#[derive(Clone, Default)]
pub struct Schedule {
    pub buffers: Vec<Buffer>,
    pub steps: Vec<Step>,
    /// For each of the graph's outputs, an input or temporary that holds just it, row-major.
    pub outputs: Vec<BufferId>,
}

impl Operand {
    pub fn shape(&self) -> &[Size] {
        &self.layout.shape
    }

    pub fn ty(&self) -> Type {
        Type::new(self.dtype, self.shape())
    }

    /// Another view of the same buffer.
    pub fn with_layout(&self, layout: Layout) -> Operand {
        Operand { buffer: self.buffer, dtype: self.dtype, layout }
    }
}

impl Step {
    pub fn read(&self) -> Vec<BufferId> {
        match self {
            Step::Call(call) => call.inputs.iter().map(|input| input.buffer).collect(),
            Step::Copy { from, .. } => vec![*from],
        }
    }

    pub fn written(&self) -> Vec<BufferId> {
        match self {
            Step::Call(call) => call.results.iter().map(|result| result.buffer).collect(),
            Step::Copy { to, .. } => vec![*to],
        }
    }
}

impl Call {
    pub fn new(
        operator: &str,
        attributes: impl std::any::Any + Send + Sync,
        inputs: Vec<Operand>,
        results: Vec<Operand>,
        origin: &Origin,
    ) -> Call {
        Call {
            operator: operator.into(),
            attributes: Arc::new(attributes),
            inputs,
            scalars: Vec::new(),
            results,
            origin: origin.clone(),
            fused: Vec::new(),
            flops: Size::ZERO,
            attribute_bytes: 0,
            is_external: false,
        }
    }

    pub fn external(
        call: &ExternalCall,
        inputs: Vec<Operand>,
        results: Vec<Operand>,
        origin: &Origin,
    ) -> Call {
        let (attributes, scalars) = (call.attributes.clone(), call.scalars.clone());
        let plain = Call::new(call.kernel, (), inputs, results, origin);
        Call { attributes, scalars, is_external: true, ..plain }
    }
}

impl Schedule {
    /// An empty schedule, and an operand for each of the graph's inputs.
    pub fn for_graph(graph: &Graph) -> (Schedule, Vec<Operand>) {
        let mut schedule = Schedule::default();
        let inputs = graph.inputs.iter().map(|&value| {
            let ty = graph.ty(value);
            schedule.add(
                Buffer::Input { bytes: ty.bytes() },
                ty.dtype,
                Layout::contiguous(&ty.shape),
            )
        });
        let inputs = inputs.collect();
        (schedule, inputs)
    }

    pub fn constant(&mut self, tensor: &Tensor) -> Operand {
        self.add(Buffer::Constant(tensor.storage().clone()), tensor.dtype(), tensor.layout())
    }

    /// A new row-major buffer.
    pub fn temporary(&mut self, ty: &Type) -> Operand {
        self.temporary_in_order(ty, &Vec::from_iter(0..ty.rank()))
    }

    /// A new buffer whose axes nest in `order`, outermost first.
    pub fn temporary_in_order(&mut self, ty: &Type, order: &[usize]) -> Operand {
        self.add(Buffer::Temporary { bytes: ty.bytes() }, ty.dtype, Layout::dense(&ty.shape, order))
    }

    /// Whether the operand covers all of an input or temporary, each element once.
    pub fn fills_buffer(&self, operand: &Operand) -> bool {
        let (Buffer::Input { bytes } | Buffer::Temporary { bytes }) = &self.buffers[operand.buffer]
        else {
            return false;
        };
        operand.layout.offset.is(0) && *bytes == operand.ty().bytes() && operand.layout.is_dense()
    }

    /// The value of an operand that views a constant with known sizes.
    pub fn constant_value(&self, operand: &Operand) -> Option<Tensor> {
        let Buffer::Constant(storage) = &self.buffers[operand.buffer] else { return None };
        Tensor::contiguous(operand.dtype, vec![0], storage.clone())?.with_layout(&operand.layout)
    }

    fn add(&mut self, buffer: Buffer, dtype: DType, layout: Layout) -> Operand {
        self.buffers.push(buffer);
        Operand { buffer: self.buffers.len() - 1, dtype, layout }
    }
}

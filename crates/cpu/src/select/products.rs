//! Float32 matrix products and convolutions.

use rushlight_backend::{Call, Operand};
use rushlight_ir::{Layout, Node, Op, Origin, Size, Tensor, Value, Window};
use rushlight_kernels::{self as kernels, ConvolutionSpec};

use super::epilogue::Tail;
use super::layers::{as_image, as_rows, channels_last, planar, reshaped_in_memory};
use super::store::row_major_order;
use super::{Held, Selector};
use crate::calls::{
    BatchedProduct, Convolution, Finish, Operator, PackedProduct, UnpackedConvolution,
};

const LONG_ROW: i64 = 512;

/// A product that fills one dense buffer.
pub struct Product {
    kind: Kind,
    inputs: Vec<Operand>,
    /// As the kernel takes it: with the columns last.
    result: Operand,
    depth: Size,
    origin: Origin,
    pub tail: Tail,
}

enum Kind {
    Packed(Vec<Tensor>),
    Batched,
    Convolution(Tensor, ConvolutionSpec),
    UnpackedConvolution(kernels::Window, usize),
}

impl Product {
    pub fn rows_and_columns(&self) -> [Size; 2] {
        let (columns, leading) = self.result.shape().split_last().expect("a product has columns");
        [leading.iter().product(), columns.clone()]
    }

    pub fn has_constant_weights(&self) -> bool {
        matches!(self.kind, Kind::Packed(_) | Kind::Convolution(..))
    }
}

impl Selector<'_> {
    /// Opens a product, and gives the place of its result.
    pub(super) fn product(&mut self, node: &Node) -> Option<Operand> {
        match &node.op {
            Op::MatMul => {
                Some(self.packed_product(node).unwrap_or_else(|| self.batched_product(node)))
            }
            Op::Convolution { window, groups } => self.convolution(node, window, *groups),
            _ => None,
        }
    }

    fn open(&mut self, kind: Kind, inputs: Vec<Operand>, result: Operand, depth: Size) {
        let product = Product {
            kind,
            inputs,
            result,
            depth,
            origin: self.origin.clone(),
            tail: Tail::default(),
        };
        self.open.insert(product.result.buffer, product);
    }

    /// The matrix that a constant right operand has for every batch.
    fn constant_matrix(&self, value: Value) -> Option<Tensor> {
        let Held::Stored(right) = self.held(value) else { return None };
        let Layout { shape, strides, offset } = &right.layout;
        let batch_axes = shape.len() - 2;
        if !(0..batch_axes).all(|axis| shape[axis].is(1) || strides[axis].is(0)) {
            return None;
        }
        let (shape, strides) = (shape[batch_axes..].to_vec(), strides[batch_axes..].to_vec());
        let matrix = Layout { shape, strides, offset: offset.clone() };
        self.schedule.constant_value(&right.with_layout(matrix))
    }

    fn packed_product(&mut self, node: &Node) -> Option<Operand> {
        let parts = self.unmade_weights.get(&node.inputs[1]).cloned();
        let parts = parts.or_else(|| Some(vec![self.constant_matrix(node.inputs[1])?]))?;
        let ((left, order), ty) = (self.rows(node.inputs[0]), self.graph.ty(node.outputs[0]));
        let result = self.schedule.temporary_in_order(ty, &order);
        let size = [left.shape()[0].clone(), ty.shape[ty.rank() - 1].clone()];
        let depth = left.shape()[1].clone();
        self.open(Kind::Packed(parts), vec![left], reshaped_in_memory(&result, &size), depth);
        Some(result)
    }

    fn batched_product(&mut self, node: &Node) -> Operand {
        let (&[left, right], ty) = (&node.inputs[..], self.graph.ty(node.outputs[0])) else {
            unreachable!()
        };
        let mut leading = self.graph.ty(left).shape.clone();
        let depth = leading.pop().expect("a matrix has columns");
        let (batch, rows) = match self.graph.ty(right).rank() {
            2 => ([Size::ONE, Size::ONE], leading.iter().product()),
            _ => {
                let rows = leading.pop().expect("a matrix has rows");
                let inner = leading.pop().unwrap_or(Size::ONE);
                ([leading.iter().product(), inner], rows)
            }
        };
        let columns = &ty.shape[ty.rank() - 1];
        let shape =
            |rows: &Size, columns: &Size| [&batch[..], &[rows.clone(), columns.clone()]].concat();
        // The kernel copies rows that are not contiguous, and of long ones too few to share a panel.
        if depth.hint() > LONG_ROW
            && self.order(left).last() != Some(&(self.graph.ty(left).rank() - 1))
        {
            self.row_major(left);
        }
        let inputs = vec![
            self.reshaped(left, &shape(&rows, &depth)),
            self.reshaped(right, &shape(&depth, columns)),
        ];
        let result = self.schedule.temporary(ty);
        self.open(
            Kind::Batched,
            inputs,
            reshaped_in_memory(&result, &shape(&rows, columns)),
            depth,
        );
        result
    }

    fn reshaped(&mut self, value: Value, shape: &[Size]) -> Operand {
        let (own, ty) = (self.order(value), self.graph.ty(value));
        let fits = |layout: &Layout| layout.reshaped(shape).is_some();
        let order =
            if fits(&Layout::dense(&ty.shape, &own)) { own } else { row_major_order(ty.rank()) };
        let operand = self.stored_if(value, &order, fits);
        operand.with_layout(operand.layout.reshaped(shape).expect("its layout was chosen to fit"))
    }

    fn convolution(&mut self, node: &Node, window: &Window, groups: usize) -> Option<Operand> {
        let (window, ty) = (planar(window)?, self.graph.ty(node.outputs[0]));
        let filter = &self.graph.ty(node.inputs[1]).shape[1..];
        let depth = Some(filter.iter().product::<Size>()).filter(|depth| depth.bounds().0 > 0)?;
        let order = channels_last(ty.rank());
        let input = as_image(&self.dense(node.inputs[0], &order));
        let result = self.schedule.temporary_in_order(ty, &order);
        let image = as_image(&result);
        let Some(weights) = self.constant(node.inputs[1]).filter(|weights| weights.count() > 0)
        else {
            let by_tap = Vec::from_iter((2..ty.rank()).chain([1, 0]));
            let weights = self.dense(node.inputs[1], &by_tap);
            let inputs = vec![input, reshaped_in_memory(&weights, &[weights.layout.count()])];
            self.open(Kind::UnpackedConvolution(window, groups), inputs, image, depth);
            return Some(result);
        };
        let spec = ConvolutionSpec {
            window,
            groups,
            in_channels: weights.shape()[1] * groups,
            out_channels: weights.shape()[0],
            expected_output: [1, 2].map(|axis| expected(&image.shape()[axis])),
            winograd: self.packer.winograd,
        };
        self.open(Kind::Convolution(weights, spec), vec![input], image, depth);
        Some(result)
    }

    /// Schedules the product that the value views, if it is still open.
    pub(super) fn close(&mut self, value: Value) {
        let Some(Held::Stored(operand)) = &self.values[value.index()] else { return };
        if let Some(product) = self.open.remove(&operand.buffer) {
            self.call_product(product);
        }
    }

    /// Schedules an open product that gives the value, if it can write straight into `place`.
    pub(super) fn close_into(&mut self, value: Value, place: &Operand) -> Option<()> {
        let Held::Stored(own) = self.held(value) else { return None };
        let product =
            self.open.get(&own.buffer).filter(|product| product.has_constant_weights())?;
        self.schedule.fills_buffer(own).then_some(())?;
        let rows = as_rows(&place.layout, &own.layout.order(), &product.rows_and_columns())?;
        let shape = product.result.shape();
        let (mut strides, mut stride) = (vec![Size::ONE; shape.len()], rows.strides[0].clone());
        for axis in (0..shape.len() - 1).rev() {
            strides[axis] = stride.clone();
            stride = stride * &shape[axis];
        }
        let result =
            place.with_layout(Layout { shape: shape.to_vec(), strides, offset: rows.offset });
        let product = self.open.remove(&own.buffer.clone())?;
        self.call_product(Product { result, ..product });
        Some(())
    }

    fn call_product(&mut self, product: Product) {
        let Product { kind, mut inputs, result, depth, origin, tail } = product;
        let Tail { factors, bias, residual, activation, origins } = tail;
        let mut fused = [vec![origin.clone()], origins].concat();
        fused.dedup();
        let finish = Finish { bias, has_residual: residual.is_some(), activation };
        inputs.extend(residual);
        let (cpu, flops) = (self.packer.cpu.clone(), result.layout.count() * depth * 2);
        let (attribute_bytes, call) = match kind {
            Kind::Packed(weights) => {
                let weights = self.packer.matrix(&weights, &factors, expected(&result.shape()[0]));
                (
                    weights.bytes(),
                    PackedProduct { cpu, weights, finish }.call(inputs, vec![result], &origin),
                )
            }
            Kind::Batched => {
                (0, BatchedProduct { cpu, finish }.call(inputs, vec![result], &origin))
            }
            Kind::UnpackedConvolution(window, groups) => {
                let kernel = UnpackedConvolution { cpu, window, groups, finish };
                (0, kernel.call(inputs, vec![result], &origin))
            }
            Kind::Convolution(weights, spec) => {
                let weights = self.packer.convolution(&weights, &factors, spec);
                (
                    weights.bytes(),
                    Convolution { cpu, weights, finish }.call(inputs, vec![result], &origin),
                )
            }
        };
        self.push(Call { fused, flops, attribute_bytes, ..call });
    }
}

fn expected(size: &Size) -> usize {
    size.hint().max(1) as usize
}

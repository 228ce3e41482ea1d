//! Float32 reductions, norms, pools, attention and recurrent layers.

use rushlight_backend::{Call, Operand};
use rushlight_ir::{self as ir, DType, Expr, Layout, Node, Op, Size, Type, Value};
use rushlight_kernels::{Cell, Norm, Pooling, Reduction, Window};

use super::Selector;
use super::store::row_major_order;
use crate::calls::{Attention, Normalize, Operator, Pool, Recurrent, Reduce, Softmax};
use crate::packing::floats;

/// The layout as `[rows, columns]` with adjacent columns, when its axes are taken in `order`.
pub fn as_rows(layout: &Layout, order: &[usize], rows_and_columns: &[Size; 2]) -> Option<Layout> {
    let rows = layout.permuted(order).reshaped(rows_and_columns)?;
    (rows.strides[1].is(1) || rows.shape[1].is(1)).then_some(rows)
}

/// A window of one or two axes as one of two.
pub fn planar(window: &ir::Window) -> Option<Window> {
    let pair = |values: &[usize], filler| match *values {
        [width] => Some([filler, width]),
        [height, width] => Some([height, width]),
        _ => None,
    };
    Some(Window {
        size: pair(&window.size, 1)?,
        stride: pair(&window.stride, 1)?,
        dilation: pair(&window.dilation, 1)?,
        padding: pair(&window.padding, 0)?,
    })
}

pub fn channels_last(rank: usize) -> Vec<usize> {
    [0].into_iter().chain(2..rank).chain([1]).collect()
}

/// A dense channels-last operand of one or two spatial axes, as `[batch, height, width, channels]`.
pub fn as_image(operand: &Operand) -> Operand {
    let mut shape = operand.layout.permuted(&channels_last(operand.shape().len())).shape;
    if shape.len() == 3 {
        shape.insert(1, Size::ONE);
    }
    reshaped_in_memory(operand, &shape)
}

/// The memory of a dense operand under a row-major shape.
pub fn reshaped_in_memory(operand: &Operand, shape: &[Size]) -> Operand {
    operand
        .with_layout(Layout { offset: operand.layout.offset.clone(), ..Layout::contiguous(shape) })
}

impl Selector<'_> {
    pub(super) fn layer(&mut self, node: &Node) -> Option<Vec<Operand>> {
        let (cpu, &input, ty) =
            (self.packer.cpu.clone(), node.inputs.first()?, self.graph.ty(node.outputs[0]));
        let (call, result) = match &node.op {
            Op::Reduce { reduction, axes } => self.reduce(input, *reduction, axes, ty)?,
            Op::Pool { reduction, window } => {
                let pooling = match reduction {
                    ir::Reduction::Max => Pooling::Max,
                    ir::Reduction::Sum => Pooling::Sum,
                    _ => return None,
                };
                let (kernel, order) =
                    (Pool { cpu, pooling, window: planar(window)? }, channels_last(ty.rank()));
                let (image, result) =
                    (self.dense(input, &order), self.schedule.temporary_in_order(ty, &order));
                (kernel.call(vec![as_image(&image)], vec![as_image(&result)], &node.origin), result)
            }
            &Op::Softmax { log } => {
                let (rows, order) = self.rows(input);
                let result = self.schedule.temporary_in_order(ty, &order);
                (Softmax { cpu, log }.call(vec![rows], vec![result.clone()], &node.origin), result)
            }
            Op::Normalize { centered, epsilon, weight, bias } => {
                let (rows, order) = self.rows(input);
                let affine = node.inputs[1..].iter().map(|&values| self.row_major(values));
                let inputs = [rows].into_iter().chain(affine).collect();
                let result = self.schedule.temporary_in_order(ty, &order);
                let norm = if *centered { Norm::Layer } else { Norm::Rms };
                let kernel = Normalize { cpu, norm, has_weight: *weight, has_bias: *bias };
                let call = kernel.call(inputs, vec![result.clone()], &node.origin);
                (Call { scalars: vec![epsilon.clone()], ..call }, result)
            }
            Op::Attention { causal, scale } => self.attention(node, *causal, scale),
            &Op::Recurrent { cell, reverse } => return Some(self.recurrent(node, cell, reverse)),
            _ => return None,
        };
        self.push(call);
        Some(vec![result])
    }

    /// The value as `[rows, last axis]`, and the order in which its axes then nest.
    pub(super) fn rows(&mut self, value: Value) -> (Operand, Vec<usize>) {
        let ty = self.graph.ty(value);
        let size = match ty.shape.split_last() {
            Some((columns, leading)) => [leading.iter().product(), columns.clone()],
            None => [Size::ONE, Size::ONE],
        };
        let mut order = self.order(value);
        order.sort_by_key(|&axis| axis + 1 == ty.rank());
        let operand =
            self.stored_if(value, &order, |layout| as_rows(layout, &order, &size).is_some());
        let rows = as_rows(&operand.layout, &order, &size).expect("a dense layout has rows");
        (operand.with_layout(rows), order)
    }

    fn reduce(
        &mut self,
        input: Value,
        reduction: ir::Reduction,
        axes: &[usize],
        ty: &Type,
    ) -> Option<(Call, Operand)> {
        let reduction = match reduction {
            ir::Reduction::Sum => Reduction::Sum,
            ir::Reduction::Max => Reduction::Max,
            ir::Reduction::Min => Reduction::Min,
            ir::Reduction::Product => return None,
        };
        // The reduced axes gather at the innermost of them.
        let (own, shape) = (self.order(input), &self.graph.ty(input).shape);
        let end = own
            .iter()
            .rposition(|axis| axes.contains(axis) && !shape[*axis].is(1))
            .map_or(0, |last| last + 1);
        let kept = |part: &[usize]| {
            Vec::from_iter(part.iter().copied().filter(|axis| !axes.contains(axis)))
        };
        let reduced = Vec::from_iter(own.iter().copied().filter(|axis| axes.contains(axis)));
        let groups = [kept(&own[..end]), reduced, kept(&own[end..])];
        let sizes = groups.each_ref().map(|group| group.iter().map(|&axis| &shape[axis]).product());
        let input = reshaped_in_memory(&self.dense(input, &groups.concat()), &sizes);
        let renumbered =
            |axis: usize| axis - axes.iter().filter(|&&removed| removed < axis).count();
        let result = self
            .schedule
            .temporary_in_order(ty, &Vec::from_iter(kept(&own).into_iter().map(renumbered)));
        let kernel = Reduce { cpu: self.packer.cpu.clone(), reduction };
        Some((kernel.call(vec![input], vec![result.clone()], &self.origin), result))
    }

    /// A query, key and value with adjacent features, and then other operands with any strides.
    pub(super) fn attended(&mut self, inputs: &[Value]) -> Vec<Operand> {
        let has_adjacent_features =
            |layout: &Layout| layout.strides[3].is(1) || layout.shape[3].is(1);
        let inputs = inputs.iter().enumerate().map(|(position, &input)| {
            let mut order = self.order(input);
            order.sort_by_key(|&axis| axis == 3);
            self.stored_if(input, &order, |layout| position >= 3 || has_adjacent_features(layout))
        });
        inputs.collect()
    }

    fn attention(&mut self, node: &Node, causal: bool, scale: &Expr) -> (Call, Operand) {
        let inputs = self.attended(&node.inputs);
        let result =
            self.schedule.temporary_in_order(self.graph.ty(node.outputs[0]), &[0, 2, 1, 3]);
        let flops = (inputs[0].layout.count() + result.layout.count()) * &inputs[1].shape()[2] * 2;
        let call = Attention { cpu: self.packer.cpu.clone(), causal }.call(
            inputs,
            vec![result.clone()],
            &node.origin,
        );
        (Call { scalars: vec![scale.clone()], flops, ..call }, result)
    }

    fn recurrent(&mut self, node: &Node, cell: ir::Cell, reverse: bool) -> Vec<Operand> {
        let cell = match cell {
            ir::Cell::Lstm => Cell::Lstm,
            ir::Cell::Gru => Cell::Gru,
            ir::Cell::Tanh => Cell::Tanh,
            ir::Cell::Relu => Cell::Relu,
        };
        let (cpu, (weight, bias)) = (self.packer.cpu.clone(), (node.inputs[1], node.inputs[2]));
        let weights = self.constant(weight).zip(self.constant(bias)).map(|(weight, bias)| {
            Recurrent::pack(&cpu, cell, weight.shape()[1], &floats(&weight), &floats(&bias))
        });
        let mut inputs = Vec::from_iter(
            [0].into_iter().chain(3..node.inputs.len()).map(|at| self.row_major(node.inputs[at])),
        );
        let results = Vec::from_iter(
            node.outputs.iter().map(|&output| self.schedule.temporary(self.graph.ty(output))),
        );
        let mut places = results.clone();
        if cell != Cell::Lstm {
            inputs.push(reshaped_in_memory(&inputs[1], &[Size::ZERO]));
            places.push(
                self.schedule.temporary_in_order(&Type::new(DType::F32, [0]), &row_major_order(1)),
            );
        }
        if weights.is_none() {
            inputs.extend([weight, bias].map(|value| self.row_major(value)));
        }
        let flops = inputs[0].layout.count() * &inputs[1].shape()[1] * 2;
        let attribute_bytes = weights.as_ref().map_or(0, |weights| weights.bytes());
        let call = Recurrent { cpu, cell, reverse, weights }.call(inputs, places, &node.origin);
        self.push(Call { flops, attribute_bytes, ..call });
        results
    }
}

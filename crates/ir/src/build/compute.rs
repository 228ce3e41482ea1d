//! Reductions, products and the primitives that stay whole.

use super::{Builder, Var};
use crate::{Cell, DType, Expr, KernelCall, Op, Reduction, Size, Type, Window};

impl Builder {
    /// Calls a kernel of the registry, named by its functional schema.
    pub fn kernel(
        &self,
        operator: &str,
        inputs: &[Var<'_>],
        scalars: &[Expr],
        results: Vec<Type>,
    ) -> Vec<Var<'_>> {
        let call =
            KernelCall { operator: operator.into(), scalars: scalars.to_vec(), has_effect: false };
        self.node(Op::Kernel(call), inputs, results)
    }

    /// As [`Builder::kernel`], for a call that must run exactly where it stands.
    pub fn effect(
        &self,
        operator: &str,
        inputs: &[Var<'_>],
        scalars: &[Expr],
        results: Vec<Type>,
    ) -> Vec<Var<'_>> {
        let call =
            KernelCall { operator: operator.into(), scalars: scalars.to_vec(), has_effect: true };
        self.node(Op::Kernel(call), inputs, results)
    }
}

impl<'b> Var<'b> {
    /// Removes `axes`, given in any order.
    pub fn reduce(self, reduction: Reduction, axes: &[usize]) -> Var<'b> {
        if axes.is_empty() {
            return self;
        }
        let mut axes = axes.to_vec();
        axes.sort_unstable();
        let shape = self.shape_without(&axes);
        self.apply(Op::Reduce { reduction, axes }, shape)
    }

    /// Leaves `axes` with size 1.
    pub fn reduce_keeping(self, reduction: Reduction, axes: &[usize]) -> Var<'b> {
        self.reduce(reduction, axes).reshape(&self.shape_keeping(axes))
    }

    pub fn reduce_all(self, reduction: Reduction) -> Var<'b> {
        self.reduce(reduction, &Vec::from_iter(0..self.rank()))
    }

    /// The shape with size 1 on `axes`.
    pub fn shape_keeping(self, axes: &[usize]) -> Vec<Size> {
        (0..self.rank())
            .map(|axis| if axes.contains(&axis) { Size::ONE } else { self.size(axis) })
            .collect()
    }

    /// The number of elements that a reduction over `axes` combines.
    pub fn count_over(self, axes: &[usize]) -> Size {
        axes.iter().map(|&axis| self.size(axis)).product()
    }

    pub fn sum(self, axes: &[usize]) -> Var<'b> {
        self.reduce(Reduction::Sum, axes)
    }

    pub fn mean_keeping(self, axes: &[usize]) -> Var<'b> {
        self.reduce_keeping(Reduction::Sum, axes) / self.count_over(axes)
    }

    pub fn arg_reduce(self, largest: bool, axis: usize) -> Var<'b> {
        self.builder.require(
            Expr::less(0, self.size(axis)),
            "an empty axis has no largest or smallest element",
            &[],
        );
        let result = Type { dtype: DType::I64, shape: self.shape_without(&[axis]) };
        self.builder.op(Op::ArgReduce { largest, axis }, &[self], result)
    }

    pub fn scan(self, reduction: Reduction, axis: usize) -> Var<'b> {
        self.apply(Op::Scan { reduction, axis }, self.shape())
    }

    pub fn arg_sort(self, descending: bool, axis: usize) -> Var<'b> {
        self.builder.op(
            Op::ArgSort { descending, axis },
            &[self],
            Type::new(DType::I64, self.shape()),
        )
    }

    /// The coordinates of the elements that are not zero, as `[count, rank]`.
    pub fn nonzero(self) -> Var<'b> {
        let mask = self.cast(DType::Bool);
        let count = mask.cast(DType::I64).reduce_all(Reduction::Sum).item_up_to(&self.count());
        self.builder.op(Op::Nonzero, &[mask], Type::new(DType::I64, [count, self.rank().into()]))
    }

    /// The product of matrices in the last two axes. The other axes broadcast. Narrow floats are
    /// widened, and the result is left wide.
    pub fn matmul(self, other: Var<'b>) -> Var<'b> {
        if self.rank() < 2 || other.rank() < 2 {
            self.builder.fail("a matrix product needs two axes on each side");
            return self;
        }
        let (mut a, mut b) = (self.widened(), other.widened());
        b = b.conform(&b.shape_with(b.rank() - 2, a.size(a.last_axis())));
        if b.rank() > 2 {
            let batches = [a, b].map(|side| side.shape()[..side.rank() - 2].to_vec());
            let batch = self.builder.broadcast_shapes(&batches);
            [a, b] = [a, b]
                .map(|side| side.expand(&[&batch, &side.shape()[side.rank() - 2..]].concat()));
        }
        let shape = a.shape_with(a.last_axis(), b.size(b.last_axis()));
        self.builder.op(Op::MatMul, &[a, b], Type { dtype: a.dtype(), shape })
    }

    /// `spatial` gives the result's spatial sizes.
    pub fn convolution(
        self,
        weight: Var<'b>,
        window: Window,
        groups: usize,
        spatial: &[Size],
    ) -> Var<'b> {
        let input = self.conform(&self.shape_with(1, weight.size(1) * groups));
        let shape = [&[self.size(0), weight.size(0)], spatial].concat();
        self.builder.op(
            Op::Convolution { window, groups },
            &[input, weight],
            Type { dtype: self.dtype(), shape },
        )
    }

    /// `spatial` gives the result's spatial sizes.
    pub fn pool(self, reduction: Reduction, window: Window, spatial: &[Size]) -> Var<'b> {
        self.apply(
            Op::Pool { reduction, window },
            [&[self.size(0), self.size(1)], spatial].concat(),
        )
    }

    pub fn softmax(self, log: bool, axis: usize) -> Var<'b> {
        let rows = self.move_axis(axis, self.last_axis());
        rows.apply(Op::Softmax { log }, rows.shape()).move_axis(self.last_axis(), axis)
    }

    /// Layer norm if `centered` and else RMS norm, over the last axis.
    pub fn normalize(
        self,
        centered: bool,
        epsilon: Expr,
        weight: Option<Var<'b>>,
        bias: Option<Var<'b>>,
    ) -> Var<'b> {
        let row = [self.size(self.last_axis())];
        let affine = weight.into_iter().chain(bias).map(|values| values.conform(&row));
        let op =
            Op::Normalize { centered, epsilon, weight: weight.is_some(), bias: bias.is_some() };
        self.builder.op(op, &Vec::from_iter([self].into_iter().chain(affine)), self.ty())
    }

    /// This is the query. All have four axes, but the mask may broadcast.
    pub fn attention(
        self,
        key: Var<'b>,
        value: Var<'b>,
        mask: Option<Var<'b>>,
        causal: bool,
        scale: Expr,
    ) -> Var<'b> {
        let key = key.conform(&[self.size(0), key.size(1), key.size(2), self.size(3)]);
        let value = value.conform(&key.shape_with(3, value.size(3)));
        let mut inputs = vec![self, key, value];
        inputs.extend(mask.map(|mask| mask.expand(&self.shape_with(3, key.size(2)))));
        let result = Type { dtype: self.dtype(), shape: self.shape_with(3, value.size(3)) };
        self.builder.op(Op::Attention { causal, scale }, &inputs, result)
    }

    /// This is the projected input. Gives every step's hidden state, then the last states.
    pub fn recurrent(
        self,
        cell: Cell,
        reverse: bool,
        weight: Var<'b>,
        bias: Var<'b>,
        states: &[Var<'b>],
    ) -> Vec<Var<'b>> {
        let state = Type::new(self.dtype(), [self.size(1), weight.size(1)]);
        let mut inputs = vec![self, weight, bias];
        inputs.extend(states.iter().map(|initial| initial.conform(&state.shape)));
        let mut results = vec![Type::new(self.dtype(), self.shape_with(2, weight.size(1)))];
        results.resize(1 + states.len(), state);
        self.builder.node(Op::Recurrent { cell, reverse }, &inputs, results)
    }
}

//! Grows formulas from elementwise nodes and casts.

use rushlight_backend::Operand;
use rushlight_ir::{DType, Layout, Node, Op, Size, Tensor, Value};

use super::formula::{Formula, can_apply, element, is_computed};
use super::{Held, Selector};

impl Selector<'_> {
    pub(super) fn elementwise(&mut self, node: &Node) -> Option<Formula> {
        let (from, to) =
            (self.graph.ty(*node.inputs.last()?).dtype, self.graph.ty(*node.outputs.first()?));
        let build = |selector: &Self| {
            let mut operands =
                Vec::from_iter(node.inputs.iter().map(|&input| selector.formula(input)));
            match node.op {
                Op::Elementwise(function) => Formula::apply(function, &operands, to, &node.origin),
                _ => operands.remove(0).cast(to.dtype),
            }
        };
        let is_covered = match node.op {
            Op::Elementwise(function) => can_apply(function, from),
            Op::Cast => element(from).is_some(),
            _ => false,
        };
        (is_covered && is_computed(to.dtype)).then(|| {
            build(self).unwrap_or_else(|| {
                node.inputs.iter().for_each(|&input| _ = self.stored(input));
                build(self).expect("one function of stored operands fits the kernel")
            })
        })
    }

    fn formula(&self, value: Value) -> Formula {
        match self.held(value) {
            Held::Pending(formula) => formula.clone(),
            Held::Stored(operand) => match self.uniform(operand) {
                Some(constant) => Formula::constant(constant, operand.ty(), &self.origin),
                None => Formula::load(operand, &self.origin),
            },
        }
    }

    pub(super) fn constant(&self, value: Value) -> Option<Tensor> {
        let Held::Stored(operand) = self.held(value) else { return None };
        self.schedule.constant_value(operand)
    }

    /// The one number that a float32 constant repeats, whether or not its sizes are known.
    pub(super) fn uniform(&self, operand: &Operand) -> Option<f32> {
        let Layout { shape, strides, offset } = &operand.layout;
        let stays = |(size, stride): (&Size, &Size)| size.is(1) || stride.is(0);
        if operand.dtype != DType::F32 || !shape.iter().zip(strides).all(stays) {
            return None;
        }
        let first =
            operand.with_layout(Layout { offset: offset.clone(), ..Layout::contiguous(&[]) });
        Some(self.schedule.constant_value(&first)?.elements()[0])
    }
}

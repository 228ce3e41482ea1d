//! Folds elementwise nodes into the product before them.

use rushlight_backend::Operand;
use rushlight_ir::{DType, Function, Layout, Node, Op, Origin, Size};
use rushlight_kernels::Activation;

use super::formula::activation;
use super::layers::as_rows;
use super::{Held, Selector};
use crate::packing::floats;

/// `activation(product * factors + bias + residual)`, where factors and bias go by column.
#[derive(Default)]
pub struct Tail {
    /// Empty if there are none. They are folded into the weights.
    pub factors: Vec<f32>,
    pub bias: Option<Vec<f32>>,
    pub residual: Option<Operand>,
    pub activation: Activation,
    /// Those of the nodes that it took.
    pub origins: Vec<Origin>,
}

/// The other operand of a binary node, seen as the product's `[rows, columns]`.
enum Other {
    Uniform(f32),
    Columns(Vec<f32>),
    Rows(Operand),
}

/// An epilogue holds a value for each column, so a wider product gets no uniform one.
const MOST_COLUMNS: usize = 1 << 22;

impl Selector<'_> {
    /// The node's result, if an open product among its inputs can compute it too.
    pub(super) fn extend_epilogue(&mut self, node: &Node) -> Option<Operand> {
        let Op::Elementwise(function) = node.op else { return None };
        let commutes =
            matches!(function, Function::Add | Function::Mul | Function::Max | Function::Min);
        let mut candidates =
            Vec::from_iter((0..1 + usize::from(commutes)).filter_map(|position| {
                let Held::Stored(operand) = self.held(node.inputs[position]) else { return None };
                let is_all_of_it =
                    self.open.contains_key(&operand.buffer) && self.schedule.fills_buffer(operand);
                is_all_of_it.then(|| (position, operand.clone()))
            }));
        // The later product goes first, so that the earlier one need not wait for it.
        candidates.sort_by_key(|(_, operand)| std::cmp::Reverse(operand.buffer));
        let fits = |(position, operand): &(usize, Operand)| {
            self.extend(node, function, *position, operand).is_some()
        };
        let (_, operand) = candidates.into_iter().find(fits)?;
        self.open.get_mut(&operand.buffer)?.tail.origins.push(node.origin.clone());
        Some(operand)
    }

    fn extend(
        &mut self,
        node: &Node,
        function: Function,
        position: usize,
        own: &Operand,
    ) -> Option<()> {
        let product = &self.open[&own.buffer];
        let (size, can_scale) = (product.rows_and_columns(), product.has_constant_weights());
        let other = match node.inputs.len() {
            1 => None,
            2 => Some(self.other(
                self.held(node.inputs[1 - position]),
                &own.layout.order(),
                &size,
            )?),
            _ => return None,
        };
        let tail = &mut self.open.get_mut(&own.buffer)?.tail;
        match (function, other) {
            (Function::Max, Some(Other::Uniform(floor))) => tail.clamp(floor, f32::INFINITY),
            (Function::Min, Some(Other::Uniform(ceiling))) => {
                tail.clamp(f32::NEG_INFINITY, ceiling)
            }
            _ if tail.activation != Activation::None => None,
            (_, None) => activation(function).map(|activation| tail.activation = activation),
            (Function::Add, Some(Other::Rows(rows))) if tail.residual.is_none() => {
                tail.residual = Some(rows);
                self.close(node.inputs[1 - position]);
                Some(())
            }
            (_, Some(Other::Uniform(value))) => {
                let columns = size[1].known_usize().filter(|&own| own <= MOST_COLUMNS)?;
                tail.by_column(function, vec![value; columns], can_scale)
            }
            (_, Some(Other::Columns(values))) => tail.by_column(function, values, can_scale),
            (_, Some(Other::Rows(_))) => None,
        }
    }

    fn other(&self, held: &Held, order: &[usize], size: &[Size; 2]) -> Option<Other> {
        let Held::Stored(operand) = held else { return None };
        if let Some(value) = self.uniform(operand) {
            return Some(Other::Uniform(value));
        }
        let rows = as_rows(&operand.layout, order, size).filter(|_| operand.dtype == DType::F32)?;
        let first_row = Layout { offset: rows.offset.clone(), ..Layout::contiguous(&size[1..]) };
        let constant = self.schedule.constant_value(&operand.with_layout(first_row));
        Some(match constant.filter(|_| rows.strides[0].is(0) || size[0].is(1)) {
            Some(row) => Other::Columns(floats(&row).into_owned()),
            None => Other::Rows(operand.with_layout(rows)),
        })
    }
}

impl Tail {
    fn clamp(&mut self, floor: f32, ceiling: f32) -> Option<()> {
        let (min, max) = match self.activation {
            _ if floor.is_nan() || ceiling.is_nan() => return None,
            Activation::None => (f32::NEG_INFINITY, f32::INFINITY),
            Activation::Clamp { min, max } => (min, max),
            _ => return None,
        };
        let [min, max] = [min, max].map(|bound| bound.max(floor).min(ceiling));
        self.activation = Activation::Clamp { min, max };
        Some(())
    }

    fn by_column(
        &mut self,
        function: Function,
        mut values: Vec<f32>,
        can_scale: bool,
    ) -> Option<()> {
        match function {
            Function::Sub => values.iter_mut().for_each(|value| *value = -*value),
            Function::Div => values.iter_mut().for_each(|value| *value = value.recip()),
            _ => {}
        }
        // Far from 1, a factor could overflow or flush the weights where it would not the result.
        let is_tame = |factor: &f32| {
            *factor == 0.0 && function == Function::Mul || (1e-20..1e12).contains(&factor.abs())
        };
        match function {
            Function::Add | Function::Sub if self.residual.is_none() => match &mut self.bias {
                Some(bias) => bias.iter_mut().zip(values).for_each(|(own, value)| *own += value),
                None => self.bias = Some(values),
            },
            Function::Mul | Function::Div
                if can_scale && self.residual.is_none() && values.iter().all(is_tame) =>
            {
                self.factors.resize(values.len(), 1.0);
                for own in [&mut self.factors].into_iter().chain(&mut self.bias) {
                    own.iter_mut().zip(&values).for_each(|(own, factor)| *own *= factor);
                }
            }
            _ => return None,
        }
        Some(())
    }
}

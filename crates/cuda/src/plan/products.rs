//! Picks a kernel for each matrix product and convolution.

use rushlight_backend::Operand;
use rushlight_ir::{DType, Function, Layout, Op, Reduction, Size, Type};

use super::library::{LibraryProduct, is_matrix};
use super::{Formula, Planner, Work};

/// With no more rows than this, a product is bound by reading its weights.
const FEW_ROWS: usize = 4;

/// With fewer output channels in a group, most of a tile would be padding.
const FEWEST_TILED_CHANNELS: usize = 8;

impl Planner<'_> {
    pub(super) fn matmul(&mut self, inputs: &[Formula], ty: &Type) -> Result<Formula, String> {
        let [left, right] = [&inputs[0], &inputs[1]].map(|input| self.plain(input));
        let depth = &left.shape[ty.rank() - 1];
        let (result, flops) = (self.schedule.temporary(ty), ty.count() * depth * 2);
        let batch_axes = right.shape.len() - 2;
        let rows = ty.shape[batch_axes..ty.rank() - 1].iter().product::<Size>();
        let reads_runs = right.loads().all(|own| own.layout.strides[batch_axes].is(1));
        let targets = std::slice::from_ref(&result);
        if reads_runs && rows.known_usize().is_some_and(|rows| rows <= FEW_ROWS) {
            let sum = Op::Reduce { reduction: Reduction::Sum, axes: vec![ty.rank()] };
            self.task(
                Work::Primitive(sum),
                vec![terms_of_product(&left, &right, ty)],
                targets,
                flops,
            );
            return Ok(Formula::load(&result));
        }
        let halves = self.as_halves(&left, &right);
        if ty.dtype.is_float() && !ty.count().is(0) && !depth.is(0) {
            let batch = ty.shape[..batch_axes].iter().product::<Size>();
            let columns = &ty.shape[ty.rank() - 1];
            let shapes = [[&rows, depth], [depth, columns], [&rows, columns]];
            let shapes = shapes.map(|[down, along]| [batch.clone(), down.clone(), along.clone()]);
            let factors = match &halves {
                Some(halves) => halves.each_ref().map(Formula::before_widening),
                None => [left.clone(), right.clone()],
            };
            let planned = self.planned.len();
            let product = LibraryProduct {
                left: self.matrices(&factors[0], &shapes[0]),
                right: self.matrices(&factors[1], &shapes[1]),
                result: result.with_layout(Layout::contiguous(&shapes[2])),
                residual: None,
                bias: None,
            };
            if (self.abilities.library_takes)(&product)? {
                let inputs = [&product.left, &product.right].map(Formula::load).to_vec();
                let target = [product.result.clone()];
                self.task(Work::Library(product.into()), inputs, &target, flops);
                return Ok(Formula::load(&result));
            }
            self.planned.truncate(planned);
        }
        let tensor_cores =
            self.uses_tensor_cores(ty, halves.is_some() || self.abilities.tf32_matmul);
        let inputs = halves.unwrap_or([left, right]).to_vec();
        self.task(Work::Tiled { op: Op::MatMul, tensor_cores }, inputs, targets, flops);
        Ok(Formula::load(&result))
    }

    /// Results are channels-last, and weights have their channels innermost to match.
    pub(super) fn convolution(&mut self, op: &Op, inputs: &[Formula], ty: &Type) -> Formula {
        let Op::Convolution { groups, .. } = op else { unreachable!("{op} is no convolution") };
        let [x, weight] = [&inputs[0], &inputs[1]].map(|input| self.plain(input));
        let halves = self.as_halves(&x, &weight);
        let tensor_cores =
            self.uses_tensor_cores(ty, halves.is_some() || self.abilities.tf32_convolution);
        let [x, weight] = halves.unwrap_or([x, weight]);
        let channels_last = Vec::from_iter([0].into_iter().chain(2..ty.rank()).chain([1]));
        let (work, order) = match ty.shape[1].hint() as usize / groups >= FEWEST_TILED_CHANNELS {
            true => (Work::Tiled { op: op.clone(), tensor_cores }, channels_last.clone()),
            false => (Work::Primitive(op.clone()), (2..ty.rank()).chain([1, 0]).collect()),
        };
        let weight = self.packed(std::slice::from_ref(&weight), &order).unwrap_or(weight);
        let flops = ty.count() * weight.shape[1..].iter().product::<Size>() * 2;
        let result = self.schedule.temporary_in_order(ty, &channels_last);
        self.task(work, vec![x, weight], std::slice::from_ref(&result), flops);
        Formula::load(&result)
    }

    fn uses_tensor_cores(&self, ty: &Type, may_round: bool) -> bool {
        self.abilities.has_tensor_cores && ty.dtype == DType::F32 && may_round
    }

    /// Both factors, if they widen one kind of 16-bit float. TF32 holds those exactly.
    fn as_halves(&mut self, a: &Formula, b: &Formula) -> Option<[Formula; 2]> {
        let narrow = [a, b].map(|factor| factor.before_widening().dtype());
        let narrow = narrow.into_iter().find(|dtype| matches!(dtype, DType::F16 | DType::BF16))?;
        (a.dtype() == DType::F32).then_some(())?;
        Some([self.as_widened(a, narrow)?, self.as_widened(b, narrow)?])
    }

    /// A factor as `[batch, rows, columns]` in a layout that the library reads.
    fn matrices(&mut self, factor: &Formula, shape: &[Size; 3]) -> Operand {
        let viewed =
            |own: &Operand| Some(own.with_layout(own.layout.reshaped(shape).filter(is_matrix)?));
        let stored = factor.as_load().and_then(viewed);
        stored.unwrap_or_else(|| self.row_major_copy(factor).with_layout(Layout::contiguous(shape)))
    }
}

/// What a product sums, as `[…, rows, columns, depth]`.
fn terms_of_product(left: &Formula, right: &Formula, ty: &Type) -> Formula {
    let (rank, batch_axes) = (ty.rank(), right.shape.len() - 2);
    let shape = [&ty.shape[..], &left.shape[rank - 1..]].concat();
    let with = |layout: &Layout, strides| {
        Some(Layout { shape: shape.clone(), strides, offset: layout.offset.clone() })
    };
    let left = left.viewed(&shape, |layout| {
        let (rows, depth) = layout.strides.split_at(rank - 1);
        with(layout, [rows, &[Size::ZERO], depth].concat())
    });
    let right = right.viewed(&shape, |layout| {
        let (batch, matrix) = layout.strides.split_at(batch_axes);
        let rows = vec![Size::ZERO; rank - 1 - batch_axes];
        with(layout, [batch, &rows, &matrix[1..], &matrix[..1]].concat())
    });
    let factors = [left, right].map(|factor| factor.expect("any layout can repeat"));
    Formula::apply(Function::Mul, &factors, ty.dtype)
}

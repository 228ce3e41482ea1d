//! The primitives that stay whole: what each reads, and how its result lies in memory.

use rushlight_ir::{Op, Size, Type};

use super::{Formula, Planner, Work};

impl Planner<'_> {
    pub(super) fn layer(&mut self, op: &Op, inputs: &[Formula], ty: &Type) -> Formula {
        let (mut inputs, mut flops) = (inputs.to_vec(), Size::ZERO);
        let without = |axes: &[usize]| {
            let kept = inputs[0].order().into_iter().filter(|axis| !axes.contains(axis));
            Vec::from_iter(kept.map(|axis| axis - axes.iter().filter(|&&own| own < axis).count()))
        };
        let order = match op {
            Op::Reduce { axes, .. } => without(axes),
            Op::ArgReduce { axis, .. } => without(&[*axis]),
            Op::Pool { .. } => inputs[0].order(),
            // Joining the heads again is then a view.
            Op::Attention { .. } => vec![0, 2, 1, 3],
            _ => (0..ty.rank()).collect(),
        };
        let read_many_times = match op {
            Op::Pool { .. } | Op::Attention { .. } | Op::Index(_) => &mut inputs[..],
            Op::Normalize { .. } => &mut inputs[1..],
            _ => &mut [],
        };
        for input in read_many_times.iter_mut().filter(|input| input.loads().next().is_some()) {
            *input = self.plain(input);
        }
        if let Op::Attention { .. } = op {
            let pairs = ty.shape[..3].iter().product::<Size>() * &inputs[1].shape[2];
            flops = pairs * (&inputs[0].shape[3] + &ty.shape[3]) * 2;
        }
        let result = self.schedule.temporary_in_order(ty, &order);
        self.task(Work::Primitive(op.clone()), inputs, std::slice::from_ref(&result), flops);
        Formula::load(&result)
    }

    /// The states stay wide between steps. The last ones start as the first, for no steps at all.
    pub(super) fn recurrent(
        &mut self,
        op: &Op,
        inputs: &[Formula],
        types: &[Type],
    ) -> Vec<Formula> {
        let (dtype, wide) = (types[0].dtype, types[0].dtype.compute());
        let inputs = Vec::from_iter(inputs.iter().map(|input| self.plain(input)));
        let mut results = vec![self.schedule.temporary(&Type::new(wide, &types[0].shape))];
        results
            .extend(inputs[3..].iter().map(|state| self.row_major_copy(&state.clone().cast(wide))));
        let flops = inputs[0].shape.iter().product::<Size>() * &types[0].shape[2] * 2;
        self.task(Work::Primitive(op.clone()), inputs[..4].to_vec(), &results, flops);
        results.iter().map(|result| Formula::load(result).cast(dtype)).collect()
    }
}

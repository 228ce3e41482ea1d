//! Scalars read from tensors, branches and loops.

use super::{Builder, Var};
use crate::{DType, Expr, Graph, Message, Op, Reduction, Size, Symbol, Type};

impl<'b> Var<'b> {
    /// The only element, as a run-time scalar.
    pub fn item(self) -> Expr {
        let category = self.dtype().category();
        let symbol =
            self.builder.new_symbol(|index, name| Symbol::unbounded(index, name, category));
        self.cast(category.widest()).bind(symbol).into()
    }

    /// The only element, which the caller knows to lie between 0 and `limit`.
    pub fn item_up_to(self, limit: &Size) -> Size {
        let most = limit.bounds().1.clamp(0, i64::MAX.into()) as i64;
        let symbol = self.builder.integer_symbol(0..=most, limit.hint().max(2).min(most));
        self.cast(DType::I64).bind(symbol).into()
    }

    fn bind(self, symbol: Symbol) -> Symbol {
        self.builder.node(Op::Item(symbol.clone()), &[self.reshape(&[])], Vec::new());
        symbol
    }

    /// Stops the run unless every element is true.
    pub fn assert_all(self, message: Message) {
        self.builder.check(self.cast(DType::Bool).reduce_all(Reduction::Min).item(), message);
    }
}

impl Builder {
    /// A subgraph that takes values of the types of `operands`.
    pub fn subgraph(
        &self,
        operands: &[Var<'_>],
        body: impl for<'n> FnOnce(&'n Builder, &[Var<'n>]) -> Vec<Var<'n>>,
    ) -> Graph {
        let nested = self.nested();
        let inputs = Vec::from_iter(operands.iter().map(|operand| nested.input(operand.ty())));
        nested.finish(&body(&nested, &inputs))
    }

    /// Runs the first branch if the predicate's only element is true, and else the second. A size
    /// that the branches do not share becomes a new symbol.
    pub fn cond<'b>(
        &'b self,
        predicate: Var<'b>,
        branches: [Graph; 2],
        operands: &[Var<'b>],
    ) -> Vec<Var<'b>> {
        let mut defines = Vec::new();
        let mut joint = |(a, b): (&Size, &Size)| {
            if a == b {
                return a.clone();
            }
            defines.push(self.integer_symbol(0..=i64::MAX, a.hint().max(b.hint())));
            Size::from(defines[defines.len() - 1].clone())
        };
        let [first, second] = &branches;
        let results = first.outputs.iter().zip(&second.outputs).map(|(&a, &b)| {
            let (a, b) = (first.ty(a), second.ty(b));
            Type::new(a.dtype, a.shape.iter().zip(&b.shape).map(&mut joint))
        });
        let results = results.collect();
        let predicate = predicate.cast(DType::Bool).reshape(&[]);
        self.node(
            Op::Cond { branches: branches.into(), defines },
            &[&[predicate], operands].concat(),
            results,
        )
    }

    /// Both graphs take all the operands. The body's results replace the first of them.
    pub fn while_loop<'b>(
        &'b self,
        condition: Graph,
        body: Graph,
        operands: &[Var<'b>],
    ) -> Vec<Var<'b>> {
        let results =
            operands.iter().take(body.outputs.len()).map(|operand| operand.ty()).collect();
        self.node(Op::While(Box::new([condition, body])), operands, results)
    }

    /// Runs `body(trip, carried, others)` `trips` times, and gives the last carried values.
    pub fn repeat<'b>(
        &'b self,
        trips: &Size,
        carried: &[Var<'b>],
        others: &[Var<'b>],
        body: impl for<'n> FnOnce(&'n Builder, &Size, &[Var<'n>], &[Var<'n>]) -> Vec<Var<'n>>,
    ) -> Vec<Var<'b>> {
        let operands = [&[self.scalar(DType::I64, 0)], carried, others].concat();
        let condition = self.subgraph(&operands, |_, inputs| vec![inputs[0].lt(trips)]);
        let body = self.subgraph(&operands, |nested, inputs| {
            let (counter, (carried, others)) = (inputs[0], inputs[1..].split_at(carried.len()));
            let results = body(nested, &counter.item_up_to(&(trips - 1)), carried, others);
            if results.len() != carried.len() {
                nested.fail("a loop's body must give as many values as it carries");
            }
            let conformed =
                results.iter().zip(carried).map(|(result, old)| result.conform(&old.shape()));
            [counter + 1].into_iter().chain(conformed).collect()
        });
        let mut results = self.while_loop(condition, body, &operands).split_off(1);
        results.extend(&carried[results.len()..]);
        results
    }

    /// A 0-d tensor of the widest dtype of the scalar's category.
    pub fn scalar_tensor(&self, value: &Expr) -> Var<'_> {
        self.scalar(value.category().widest(), value)
    }
}

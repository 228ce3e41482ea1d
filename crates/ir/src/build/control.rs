//! Scalars read from tensors, branches and loops.

use super::{Builder, Var};
use crate::{DType, Expr, Graph, Message, Node, Op, Reduction, Size, Symbol, Type, Value};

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

    /// While `condition` gives true, `body` gives a new value for each operand. The results are
    /// the last values. An operand that the body hands back unchanged is not carried.
    pub fn while_loop<'b>(
        &'b self,
        operands: &[Var<'b>],
        condition: impl for<'n> FnOnce(&'n Builder, &[Var<'n>]) -> Var<'n>,
        body: impl for<'n> FnOnce(&'n Builder, &[Var<'n>]) -> Vec<Var<'n>>,
    ) -> Vec<Var<'b>> {
        let mut condition = self.subgraph(operands, |nested, inputs| {
            vec![condition(nested, inputs).cast(DType::Bool).reshape(&[])]
        });
        let mut body = self.subgraph(operands, |nested, inputs| {
            let results = body(nested, inputs);
            if results.len() != inputs.len() {
                nested.fail("a loop's body must give as many values as it carries");
                return inputs.to_vec();
            }
            results.iter().zip(inputs).map(|(new, old)| new.conform(&old.shape())).collect()
        });
        let (carried, fixed): (Vec<_>, Vec<_>) = (0..operands.len())
            .partition(|&position| body.outputs[position] != body.inputs[position]);
        let order = [&carried[..], &fixed].concat();
        body.outputs = pick(&body.outputs, &carried);
        body.inputs = pick(&body.inputs, &order);
        condition.inputs = pick(&condition.inputs, &order);
        let types = carried.iter().map(|&position| operands[position].ty()).collect();
        let last =
            self.node(Op::While(Box::new([condition, body])), &pick(operands, &order), types);
        let mut results = operands.to_vec();
        carried.into_iter().zip(last).for_each(|(position, value)| results[position] = value);
        results
    }

    /// Runs `body(trip, carried, others)` `trips` times, and gives the last carried values.
    pub fn repeat<'b>(
        &'b self,
        trips: &Size,
        carried: &[Var<'b>],
        others: &[Var<'b>],
        body: impl for<'n> FnOnce(&'n Builder, &Size, &[Var<'n>], &[Var<'n>]) -> Vec<Var<'n>>,
    ) -> Vec<Var<'b>> {
        if trips.is(0) {
            return carried.to_vec();
        }
        let results = self.while_loop(
            &[&[self.scalar(DType::I64, 0)], carried, others].concat(),
            |_, inputs| inputs[0].lt(trips),
            |nested, inputs| {
                let (counter, (carried, others)) = (inputs[0], inputs[1..].split_at(carried.len()));
                let results = body(nested, &counter.item_up_to(&(trips - 1)), carried, others);
                [&[counter + 1], &results[..], others].concat()
            },
        );
        results[1..=carried.len()].to_vec()
    }

    /// Adds a graph's nodes, reading `inputs`, and gives its outputs.
    pub fn inline<'b>(&'b self, graph: &Graph, inputs: &[Var<'b>]) -> Vec<Var<'b>> {
        let copy = |node: &Node, inputs: &[Var<'b>]| {
            Some(self.node(node.op.clone(), inputs, graph.types(&node.outputs)))
        };
        self.replay(graph, inputs, copy).expect("a graph is given all of its inputs")
    }

    /// Hands each node to `add` with what its inputs stand for, until that gives `None`.
    pub(super) fn replay<T: Copy>(
        &self,
        graph: &Graph,
        inputs: &[T],
        mut add: impl FnMut(&Node, &[T]) -> Option<Vec<T>>,
    ) -> Option<Vec<T>> {
        let mut table = vec![None; graph.value_count()];
        let define = |table: &mut [Option<T>], values: &[Value], items: &[T]| {
            values.iter().zip(items).for_each(|(value, &item)| table[value.index()] = Some(item));
        };
        let look_up = |table: &[Option<T>], values: &[Value]| -> Option<Vec<T>> {
            values.iter().map(|value| table[value.index()]).collect()
        };
        define(&mut table, &graph.inputs, inputs);
        let own_origin = self.origin.take();
        for node in &graph.nodes {
            self.set_origin(node.origin.clone());
            let results = add(node, &look_up(&table, &node.inputs)?)?;
            define(&mut table, &node.outputs, &results);
        }
        self.set_origin(own_origin);
        look_up(&table, &graph.outputs)
    }

    /// A 0-d tensor of the widest dtype of the scalar's category.
    pub fn scalar_tensor(&self, value: &Expr) -> Var<'_> {
        self.scalar(value.category().widest(), value)
    }
}

fn pick<T: Copy>(items: &[T], positions: &[usize]) -> Vec<T> {
    positions.iter().map(|&position| items[position]).collect()
}

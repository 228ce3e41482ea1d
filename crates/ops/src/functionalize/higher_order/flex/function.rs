//! A score or mask function, which is traced for one pair of a query and a key.

use std::sync::LazyLock;

use rushlight_ir::{DType, Graph, KernelCall, Node, Op, Size, Strip, Type, Var};
use rushlight_pt2::{self as saved, Target};

use super::{MALFORMED, Result, Site};
use crate::functionalize::higher_order::subgraph::{Role, Subgraph};
use crate::functionalize::scope::{Body, Named};
use crate::functionalize::{DEAD_END, LowerError};

/// Tracing gives a function int32 positions and a score in the query's dtype, but PyTorch runs it
/// on int64 and on at least float32. What the file records of its values therefore does not hold.
static NO_RECORDS: LazyLock<saved::Graph> = LazyLock::new(saved::Graph::default);

/// The marker that differentiation puts after an operator with a gradient rule of its own.
const OWN_RULE: &str = "gradients::operator";

/// What one of a function's leading inputs is.
#[derive(Clone, Copy, PartialEq)]
enum Input {
    Product,
    /// The batch, head, query or key.
    Position(usize),
    Gradient,
}

const POSITIONS: [Input; 4] =
    [Input::Position(0), Input::Position(1), Input::Position(2), Input::Position(3)];

pub struct Function<'b> {
    /// Takes the leading inputs, and then the captured tensors.
    graph: Graph,
    leading: Vec<Input>,
    pub captured: Vec<Var<'b>>,
}

impl<'b> Function<'b> {
    /// `captures` is the position of the captured values among the site's arguments.
    pub fn of_scores(
        site: &Site<'_, 'b>,
        graph: &'b saved::Graph,
        dtype: DType,
        captures: usize,
    ) -> Result<Function<'b>> {
        let leading = [&[Input::Product], &POSITIONS[..]].concat();
        Function::lower(site, "score", Body::of(graph), leading, dtype, captures)?
            .giving_one("score")
    }

    pub fn of_mask(
        site: &Site<'_, 'b>,
        graph: &'b saved::Graph,
        captures: usize,
    ) -> Result<Function<'b>> {
        let (body, leading) = (Body::of(graph), POSITIONS.to_vec());
        let function = Function::lower(site, "mask", body, leading, DType::Bool, captures)?;
        let function = function.giving_one("mask")?;
        match function.graph.ty(function.graph.outputs[0]).dtype {
            DType::Bool => Ok(function),
            other => {
                Err(format!("the mask function gives {other}, but must give a boolean").into())
            }
        }
    }

    /// The score function's gradients, from that of its result.
    pub fn of_gradients(
        site: &Site<'_, 'b>,
        body: Body<'b>,
        dtype: DType,
        captures: usize,
    ) -> Result<Function<'b>> {
        let leading = [&[Input::Product], &POSITIONS[..], &[Input::Gradient]].concat();
        Function::lower(site, "score", body, leading, dtype, captures)
    }

    fn lower(
        site: &Site<'_, 'b>,
        kind: &str,
        mut body: Body<'b>,
        leading: Vec<Input>,
        dtype: DType,
        captures: usize,
    ) -> Result<Function<'b>> {
        let builder = site.scope.builder;
        body.graph = &NO_RECORDS;
        body.nodes.retain(|node| {
            !matches!(&node.target, Target::Operator { name, .. } if name == "aten::_assert_tensor_metadata")
        });
        let examples = leading.iter().map(|input| match input {
            Input::Position(_) => Named::fresh(builder.scalar(DType::I64, 0)),
            _ => Named::fresh(builder.scalar(dtype, 0)),
        });
        let operands = examples.chain(site.values(captures)?).map(|value| (value, Role::Whole));
        let context = site.scope.context.clone();
        let lowered = Subgraph::lower(builder, context, &body, &Vec::from_iter(operands))?;
        if lowered.written().any(|port| port >= leading.len()) {
            return Err(format!("the {kind} function writes to a tensor that it captures").into());
        }
        let (captured, results) =
            (lowered.values().split_off(leading.len()), lowered.result_count());
        let mut function = Function { graph: lowered.graph, leading, captured };
        function.graph.outputs.truncate(results);
        drop_rules_for_one_pair(&mut function.graph);
        match function.obstacle(site) {
            None => Ok(function),
            Some(Node { origin, .. }) => {
                let name = origin.operator.as_deref().unwrap_or("an operator");
                let message = format!("{name} is not supported in FlexAttention's {kind} function");
                Err(LowerError { message, origin: Some(origin.clone()) })
            }
        }
    }

    fn giving_one(self, kind: &str) -> Result<Function<'b>> {
        match &self.graph.types(&self.graph.outputs)[..] {
            [only] if only.rank() == 0 => Ok(self),
            [only] => Err(format!("the {kind} function gives {only}, not one element").into()),
            _ => Err(MALFORMED.into()),
        }
    }

    /// The first node that cannot be computed for many pairs at once.
    fn obstacle(&self, site: &Site<'_, 'b>) -> Option<&Node> {
        let differ = Vec::from_iter((0..self.graph.inputs.len()).map(|at| at < self.leading.len()));
        let mut start = self.graph.clone();
        start.outputs.clear();
        let mut obstacle = None;
        while site.scope.builder.vectorized(&start, &differ, &Size::from(2)).is_none() {
            start.nodes.pop()?;
            obstacle = self.graph.nodes.get(start.nodes.len());
        }
        let has_effect = |node: &&Node| matches!(&node.op, Op::Kernel(call) if call.has_effect);
        obstacle.or_else(|| self.graph.nodes.iter().find(has_effect))
    }

    pub fn result_types(&self) -> Vec<Type> {
        self.graph.types(&self.graph.outputs)
    }

    /// The results for all pairs of a strip, each with the four axes of `products` in front.
    pub fn on<'n>(
        &self,
        strip: &Strip,
        products: Var<'n>,
        gradient: Option<Var<'n>>,
        captured: &[Var<'n>],
    ) -> Vec<Var<'n>> {
        let builder = products.builder;
        let graph = (0..4).rev().fold(self.graph.clone(), |graph, axis| {
            let varies = |input: &Input| !matches!(input, Input::Position(own) if *own != axis);
            let mut differ = Vec::from_iter(self.leading.iter().map(varies));
            differ.resize(graph.inputs.len(), false);
            let for_all = builder.vectorized(&graph, &differ, &products.size(axis));
            for_all.expect("the function has no obstacle")
        });
        let leading = self.leading.iter().map(|&input| match input {
            Input::Position(axis @ 0..2) => builder.iota(products.size(axis)),
            Input::Position(axis) => strip.positions(builder, axis - 2),
            Input::Product => products,
            Input::Gradient => gradient.unwrap_or(products),
        });
        builder.inline(&graph, &Vec::from_iter(leading.chain(captured.iter().copied())))
    }
}

/// An operator's own gradient rule holds for many pairs at once only if it is elementwise. Any other
/// gives way to a dead end, so that only a gradient through it is refused.
fn drop_rules_for_one_pair(graph: &mut Graph) {
    for node in std::mem::take(&mut graph.nodes) {
        let is_rule = matches!(&node.op, Op::Kernel(call) if call.operator == OWN_RULE);
        if !is_rule || node.op.is_elementwise() && node.outputs.len() == 1 {
            graph.nodes.push(node);
            continue;
        }
        let results = &node.inputs[node.inputs.len() - node.outputs.len()..];
        for (&result, &output) in results.iter().zip(&node.outputs) {
            let call = KernelCall {
                operator: DEAD_END.into(),
                scalars: vec![true.into()],
                has_effect: false,
            };
            let (inputs, outputs, origin) = (vec![result], vec![output], node.origin.clone());
            graph.nodes.push(Node {
                op: Op::Kernel(call),
                inputs: inputs.into(),
                outputs: outputs.into(),
                origin,
            });
        }
    }
}

//! FlexAttention's backward operator, which brings the gradient of its score function as a graph.

use std::f64::consts::{LN_2, LOG2_E};

use rushlight_ir::{DType, Indexing, Reduction, ScoreFunctions, Strip, Var};
use rushlight_pt2::{Argument, Node, Target};

use super::function::Function;
use super::{MALFORMED, Operands, Result, Site};
use crate::functionalize::scope::{Body, Named, flatten, name_of, read_by};

const SCORE_CAPTURES: usize = 12;
/// The joint graph gives a gradient for the score and for four positions before those of captures.
const LEADING_GRADIENTS: usize = 5;

/// A share of a captured tensor's gradient: some results of the joint graph.
struct Term {
    /// A position among the totals.
    total: usize,
    /// This many results index the tensor, and the next is what is added there.
    indices: usize,
}

struct Functions<'a, 'b> {
    operands: &'a Operands<'b>,
    /// Gives the gradient of the product, and then the results of each term.
    joint: Function<'b>,
    terms: Vec<Term>,
}

pub fn flex_attention_backward<'b>(site: &Site<'_, 'b>) -> Result<Vec<Named<'b>>> {
    let operands = &Operands::read(site, 7, 9)?;
    let [query, _, value, _] = operands.tensors;
    let dtype = query.dtype();
    let shapes = [query.shape_with(3, value.size(3)), query.shape()[..3].to_vec()];
    let tensor = |position: usize, shape: &[_]| -> Result<_> {
        let given = site.tensor(position)?.map(|x| x.cast(dtype).conform(shape));
        Ok(given.unwrap_or_else(|| query.scalar(0).expand(shape)))
    };
    let results = [tensor(3, &shapes[0])?, tensor(4, &shapes[1])? * LN_2];
    let cotangents = [tensor(5, &shapes[0])?, tensor(6, &shapes[1])? * LOG2_E];

    let mut body = Body::of(site.graph(8)?);
    let captures = site.values(SCORE_CAPTURES)?;
    let gradients = body.outputs.get(LEADING_GRADIENTS..).ok_or(MALFORMED)?.to_vec();
    body.outputs.truncate(1);
    let (mut totals, mut terms, mut places) = (Vec::new(), Vec::new(), Vec::new());
    for (&gradient, capture) in gradients.iter().zip(&captures) {
        let capture = capture.read()?.as_tensor().filter(|_| name_of(gradient).is_some());
        places.push(capture.map(|_| totals.len()));
        if let Some(capture) = capture {
            add_terms(&mut body, &gradients, gradient, totals.len(), &mut terms);
            let wide = if capture.dtype() == DType::F64 { DType::F64 } else { dtype };
            totals.push(capture.builder.full(wide, &capture.shape(), 0));
        }
    }
    let expected = body.outputs.len();
    let joint = Function::of_gradients(site, body, dtype, SCORE_CAPTURES)?;
    if joint.result_types().len() != expected || gradients.len() != captures.len() {
        return Err(MALFORMED.into());
    }

    let captured = [&operands.score.captured[..], &operands.mask.captured].concat();
    let functions = &Functions { operands, joint, terms };
    let mut found =
        operands.attended().gradients(functions, &captured, results, cotangents, &totals);
    for (position, share) in found.iter_mut().enumerate().take(3) {
        let is_shared = site.tensor(position)?.is_some_and(|given| given.size(0).is(1));
        *share = if is_shared { share.reduce_keeping(Reduction::Sum, &[0]) } else { *share };
    }
    let places = (0..3).map(Some).chain(places.into_iter().map(|place| Some(place? + 3)));
    let result = |(position, place): (usize, Option<usize>)| {
        place.map_or(Named::Nothing, |place| site.result(position, found[place], false))
    };
    Ok(places.enumerate().map(result).collect())
}

/// Makes the shares of a gradient outputs of the body. For one pair, a look-up's gradient is a whole
/// table of zeros with one entry set, so that is taken out in favour of the entry and its indices.
fn add_terms<'b>(
    body: &mut Body<'b>,
    gradients: &[&Argument],
    gradient: &'b Argument,
    total: usize,
    terms: &mut Vec<Term>,
) {
    let mut pending = vec![(gradient, 1)];
    while let Some((share, own_uses)) = pending.pop() {
        let uses = read_by(&body.nodes).chain(gradients.iter().chain(&body.outputs).copied());
        let is_private = uses.filter(|used| name_of(used) == name_of(share)).count() == own_uses;
        let position = maker(body, share).filter(|_| is_private);
        let (operator, arguments) = position.map_or(("", Vec::new()), |at| call_of(body.nodes[at]));
        let is_zeros = |table| {
            maker(body, table).is_some_and(|at| call_of(body.nodes[at]).0 == "aten::new_zeros")
        };
        let is_element = |index: &Argument| {
            let meta = name_of(index).and_then(|name| body.graph.tensors.get(name));
            meta.is_some_and(|meta| meta.layout.shape.is_empty() && meta.dtype != DType::Bool)
        };
        let shape_of = |x| Some(&body.graph.tensors.get(name_of(x)?)?.layout.shape);
        match (operator, &arguments[..]) {
            ("aten::add", &[a, b]) if shape_of(a).is_some() && shape_of(a) == shape_of(b) => {
                pending.extend([(a, 0), (b, 0)]);
            }
            ("aten::index_put", &[table, Argument::List(indices), values, Argument::Number(_)])
                if is_zeros(table) && indices.iter().all(is_element) =>
            {
                body.outputs.extend(indices.iter().chain([values]));
                terms.push(Term { total, indices: indices.len() });
            }
            _ => {
                body.outputs.push(share);
                terms.push(Term { total, indices: 0 });
                continue;
            }
        }
        body.nodes.remove(position.expect("a node matched"));
    }
}

fn maker(body: &Body<'_>, value: &Argument) -> Option<usize> {
    let name = name_of(value)?;
    let gives = |node: &&Node| flatten(&node.outputs).iter().any(|own| name_of(own) == Some(name));
    body.nodes.iter().position(gives)
}

fn call_of(node: &Node) -> (&str, Vec<&Argument>) {
    let name = if let Target::Operator { name, .. } = &node.target { name } else { "" };
    (name, node.inputs.iter().map(|(_, argument)| argument).collect())
}

impl ScoreFunctions for Functions<'_, '_> {
    fn apply<'n>(&self, strip: &Strip, captured: &[Var<'n>], products: Var<'n>) -> [Var<'n>; 2] {
        let Operands { score, mask, .. } = self.operands;
        let (of_score, of_mask) = captured.split_at(score.captured.len());
        let scores = score.on(strip, products, None, of_score)[0].cast(products.dtype());
        [scores, mask.on(strip, products, None, of_mask)[0]]
    }

    fn pull_back<'n>(
        &self,
        strip: &Strip,
        captured: &[Var<'n>],
        products: Var<'n>,
        gradient: Var<'n>,
        totals: &mut [Var<'n>],
    ) -> Var<'n> {
        let captured = &captured[..self.joint.captured.len()];
        let results = self.joint.on(strip, products, Some(gradient), captured);
        let mut rest = &results[1..];
        for term in &self.terms {
            let (total, indices) = (totals[term.total], &rest[..term.indices]);
            let values = rest[term.indices].cast(total.dtype());
            // What is added for one pair broadcasts over the axes that are not indexed.
            let mut shape = values.shape();
            let missing = (total.rank() + 4).saturating_sub(indices.len() + values.rank());
            shape.splice(4..4, vec![1.into(); missing]);
            let (values, indexing) = (values.reshape(&shape), Indexing { axis: 0, wraps: true });
            totals[term.total] = match indices {
                [] => total + values.sum(&[0, 1, 2, 3]),
                _ => total.scatter(indexing, indices, values, Some(Reduction::Sum)),
            };
            rest = &rest[term.indices + 1..];
        }
        results[0].cast(products.dtype())
    }
}

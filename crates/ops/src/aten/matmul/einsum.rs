//! Einstein summation, as a series of matrix products.

use rushlight_ir::{DType, Indexing, Size, Var};

use crate::Result;
use crate::call::Call;
use crate::promotion::promote_all;
use crate::table::Table;

/// Names an axis. The axes under an ellipsis count up from the last, past every letter.
pub type Label = usize;
const FIRST_ELLIPSIS_LABEL: Label = 128;

/// A tensor with a label for each axis.
#[derive(Clone)]
pub struct Term<'b> {
    pub tensor: Var<'b>,
    pub labels: Vec<Label>,
}

pub fn register(table: &mut Table<'_>) {
    table.op("einsum", |c| {
        let (terms, output) = parse(&c.string("equation")?, &promote_all(&c.tensors("tensors")?)?)?;
        contract(terms, &output, &c.optional("path", Call::ints)?.unwrap_or_default())
    });
    table.may_alias("einsum");
}

fn parse<'b>(equation: &str, tensors: &[Var<'b>]) -> Result<(Vec<Term<'b>>, Vec<Label>)> {
    let equation = equation.replace(' ', "");
    let (inputs, output) =
        equation.split_once("->").map_or((&*equation, None), |(left, right)| (left, Some(right)));
    if inputs.split(',').count() != tensors.len() {
        return Err(format!("the equation `{equation}` does not have {} operands", tensors.len()));
    }
    let (mut terms, mut widest_ellipsis) = (Vec::new(), 0);
    for (subscripts, &tensor) in inputs.split(',').zip(tensors) {
        let letters = subscripts.chars().filter(char::is_ascii_alphabetic).count();
        let hidden = tensor.rank().saturating_sub(letters);
        let labels = labels_of(subscripts, hidden)?;
        if labels.len() != tensor.rank() {
            return Err(format!("`{subscripts}` does not fit a tensor of type {}", tensor.ty()));
        }
        widest_ellipsis = hidden.max(widest_ellipsis);
        terms.push(Term { tensor, labels });
    }
    let used_once = |letter: &char| inputs.matches(*letter).count() == 1;
    let implied = "...".chars().chain(('A'..='Z').chain('a'..='z').filter(used_once));
    Ok((terms, labels_of(output.unwrap_or(&String::from_iter(implied)), widest_ellipsis)?))
}

fn labels_of(subscripts: &str, ellipsis_axes: usize) -> Result<Vec<Label>> {
    let letters = |text: &str| match text.bytes().all(|letter| letter.is_ascii_alphabetic()) {
        true => Ok(Vec::from_iter(text.bytes().map(Label::from))),
        false => Err(format!("the subscripts `{subscripts}` must be letters and one ellipsis")),
    };
    let Some((before, after)) = subscripts.split_once("...") else { return letters(subscripts) };
    let hidden = (0..ellipsis_axes).rev().map(|axis| FIRST_ELLIPSIS_LABEL + axis);
    Ok([letters(before)?, hidden.collect(), letters(after)?].concat())
}

/// Multiplies terms of one dtype, and sums over the labels that `output` lacks. `path` lists pairs
/// of positions: both terms leave the list, and their product joins its end. Without one, the
/// terms are taken from left to right.
pub fn contract<'b>(terms: Vec<Term<'b>>, output: &[Label], path: &[i64]) -> Result<Var<'b>> {
    let mut terms = agree_on_sizes(terms.into_iter().map(Term::diagonals).collect());
    let is_known = |label| terms.iter().any(|term| term.labels.contains(label));
    if (0..output.len()).any(|end| output[..end].contains(&output[end]) || !is_known(&output[end]))
    {
        return Err("each subscript of the result must appear once, and in some operand".into());
    }
    if let [only] = &mut terms[..]
        && only.tensor.dtype().is_integral()
        && only.labels.len() > output.len()
    {
        only.tensor = only.tensor.cast(DType::I64);
    }
    let mut steps = path.chunks_exact(2);
    while terms.len() > 1 {
        let step = steps.next().map(|pair| [pair[0].min(pair[1]), pair[0].max(pair[1])]);
        let [first, second] = step.unwrap_or([0, 1]).map(|position| position as usize);
        if first >= second || second >= terms.len() {
            return Err(format!("the path {path:?} does not fit the operands"));
        }
        let (right, left) = (terms.remove(second), terms.remove(first));
        let kept =
            Vec::from_iter(terms.iter().flat_map(|term| &term.labels).chain(output).copied());
        terms.insert(if step.is_some() { terms.len() } else { 0 }, left.times(right, &kept));
    }
    Ok(terms.pop().ok_or("there is nothing to multiply")?.summed_except(output).arranged(output))
}

/// Gives each label one size. An axis of size 1 that broadcasts is dropped.
fn agree_on_sizes(terms: Vec<Term<'_>>) -> Vec<Term<'_>> {
    let agreed = terms.iter().map(|term| {
        let (mut labels, mut own, mut joint) = (Vec::new(), Vec::new(), Vec::new());
        for (&label, size) in term.labels.iter().zip(term.tensor.shape()) {
            let sizes = Vec::from_iter(terms.iter().map(|other| other.sizes(&[label])));
            let common = term.tensor.builder.broadcast_shapes(&sizes).remove(0);
            if !size.is(1) || common.is(1) {
                labels.push(label);
                own.push(size);
                joint.push(common);
            }
        }
        Term { tensor: term.tensor.reshape(&own).conform(&joint), labels }
    });
    agreed.collect()
}

impl<'b> Term<'b> {
    fn axis(&self, label: Label) -> Option<usize> {
        self.labels.iter().position(|&own| own == label)
    }

    /// A label that this term lacks has size 1.
    fn sizes(&self, labels: &[Label]) -> Vec<Size> {
        let size = |&label| self.axis(label).map_or(Size::ONE, |axis| self.tensor.size(axis));
        labels.iter().map(size).collect()
    }

    /// The tensor with an axis for each of `labels`, which include all of its own.
    fn arranged(&self, labels: &[Label]) -> Var<'b> {
        let axes = Vec::from_iter(labels.iter().filter_map(|&label| self.axis(label)));
        self.tensor.permute(&axes).reshape(&self.sizes(labels))
    }

    /// Takes the diagonal wherever a label is repeated.
    fn diagonals(mut self) -> Term<'b> {
        for repeat in (0..self.labels.len()).rev() {
            let Some(axis) = self.axis(self.labels[repeat]).filter(|&axis| axis < repeat) else {
                continue;
            };
            let (builder, size) = (self.tensor.builder, self.tensor.size(axis));
            builder.require_equal(&size, &self.tensor.size(repeat));
            let adjacent = self.tensor.move_axis(repeat, axis + 1);
            self.tensor = adjacent.index(Indexing { axis, wraps: false }, &[builder.iota(size); 2]);
            self.labels.remove(repeat);
        }
        self
    }

    fn summed_except(mut self, kept: &[Label]) -> Term<'b> {
        let axes = (0..self.labels.len()).filter(|&axis| !kept.contains(&self.labels[axis]));
        let axes = Vec::from_iter(axes);
        if !axes.is_empty() {
            self.tensor = self.tensor.widened().sum(&axes).cast(self.tensor.dtype());
            self.labels.retain(|label| kept.contains(label));
        }
        self
    }

    /// The product, summed over the labels that are not `kept`.
    fn times(self, right: Term<'b>, kept: &[Label]) -> Term<'b> {
        let left = self.summed_except(&[kept, &right.labels].concat());
        let right = right.summed_except(&[kept, &left.labels].concat());
        let (shared, rows): (Vec<Label>, Vec<Label>) =
            left.labels.iter().partition(|label| right.labels.contains(label));
        let (batch, summed): (Vec<Label>, Vec<Label>) =
            shared.iter().partition(|label| kept.contains(label));
        let columns =
            Vec::from_iter(right.labels.iter().copied().filter(|label| !shared.contains(label)));
        let labels = [&batch[..], &rows, &columns].concat();
        if summed.is_empty() {
            return Term { tensor: left.arranged(&labels) * right.arranged(&labels), labels };
        }
        let matrices = |term: &Term<'b>, down: &[Label], across: &[Label]| {
            let counts = [down, across].map(|labels| term.sizes(labels).iter().product());
            let shape = [term.sizes(&batch), counts.into()].concat();
            term.arranged(&[&batch, down, across].concat()).reshape(&shape)
        };
        let product = matrices(&left, &rows, &summed).matmul(matrices(&right, &summed, &columns));
        let shape = [left.sizes(&batch), left.sizes(&rows), right.sizes(&columns)].concat();
        Term { tensor: product.cast(left.tensor.dtype()).reshape(&shape), labels }
    }
}

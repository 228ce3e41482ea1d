//! Connectionist temporal classification.
//!
//! A target of `n` labels has `2n + 1` states: its labels, with a blank before, between and after
//! them. At each step a path stays, moves on, or skips the blank between two different labels.

use rushlight_ir::{DType, Expr, Message, Reduction, Size, Var};

use super::{Summary, summarized};
use crate::Result;
use crate::call::{Arg, Call};
use crate::table::Table;

const IMPOSSIBLE: f64 = f64::NEG_INFINITY;

pub fn register(table: &mut Table<'_>) {
    table.op("ctc_loss.IntList ctc_loss.Tensor", |c| {
        let (logs, problem) = (c.input()?, Problem::of(c)?);
        let mut losses = problem.solve().0;
        if c.flag("zero_infinity")? {
            losses = losses.replace(losses.equals(f64::INFINITY), 0);
        }
        if Summary::of(c)? == Summary::Mean {
            losses = losses / problem.target_lengths.maximum(1).cast(losses.dtype()).flatten();
        }
        summarized(c, if logs.rank() == 2 { losses.squeeze(0) } else { losses }, logs.dtype())
    });
    table.multi("_ctc_loss _ctc_loss.Tensor", |c| {
        // Only the gradient heeds it.
        c.ignore(&["zero_infinity"]);
        let (losses, paths) = Problem::of(c)?.solve();
        Ok(vec![losses.cast(c.input()?.dtype()), paths.cast(c.input()?.dtype())])
    });
    table.op("_ctc_loss_backward _ctc_loss_backward.Tensor", backward);
}

struct Problem<'b> {
    /// `[samples, steps, classes]`.
    logs: Var<'b>,
    /// The class of each state, as `[samples, states]`.
    states: Var<'b>,
    /// Both lengths are `[samples, 1]`.
    input_lengths: Var<'b>,
    target_lengths: Var<'b>,
}

/// A list or a tensor of lengths as a column, and the largest of them.
fn lengths<'b>(c: &Call<'b>, name: &str, samples: &Size) -> Result<(Var<'b>, Size)> {
    let (lengths, longest) = match c.arg(name) {
        Arg::Tensor(lengths) => {
            let lengths = lengths.cast(DType::I64);
            (lengths, lengths.reduce_all(Reduction::Max).item_as_length())
        }
        _ => {
            let sizes = c.sizes(name)?;
            let items = Vec::from_iter(sizes.iter().map(|size| c.builder.scalar(DType::I64, size)));
            (c.builder.stack(&items, 0), sizes.iter().fold(Size::ZERO, |a, b| a.maximum(b)))
        }
    };
    lengths.ge(0).assert_all(Message::text("a length must not be negative"));
    Ok((lengths.reshape(&[samples.clone(), Size::ONE]), longest))
}

impl<'b> Problem<'b> {
    fn of(c: &Call<'b>) -> Result<Problem<'b>> {
        let (builder, logs) = (c.builder, c.tensor("log_probs")?.widened());
        let logs = match logs.rank() {
            2 => logs.unsqueeze(0),
            3 => logs.transpose(0, 1),
            _ => return Err("the log-probabilities must have two or three axes".into()),
        };
        let (samples, targets) = (logs.size(0), c.tensor_as("targets", DType::I64)?);
        let (input_lengths, longest_input) = lengths(c, "input_lengths", &samples)?;
        let (target_lengths, longest) = lengths(c, "target_lengths", &samples)?;
        let fits = |length: &Size, room: Size| {
            let values = [length.into(), (&room).into()];
            builder.require(Expr::at_most(length, room), "a length of {} exceeds {}", &values);
        };
        fits(&longest_input, logs.size(1));
        fits(&longest, targets.size(targets.last_axis()));

        // Targets are either the rows of a matrix, or follow each other in a vector.
        let starts = match targets.rank() {
            1 => target_lengths.scan(Reduction::Sum, 0) - target_lengths,
            _ => builder.positions(&samples, 0, 2) * targets.size(1),
        };
        let state = builder.positions(longest * 2 + 1, 1, 2);
        let is_label = state.remainder(2).equals(1) & state.lt(target_lengths * 2);
        let blank_first = targets.flatten().pad(0, 1, 0, c.int("blank")?);
        let states = blank_first.take(0, (starts + state / 2 + 1).where_(is_label, 0));
        Ok(Problem { logs, states, input_lengths, target_lengths })
    }

    /// The log-probability of each state's class at each step, as `[samples, steps, states]`.
    fn emissions(&self) -> Var<'b> {
        let classes = self.states.unsqueeze(1);
        self.logs.gather(2, classes.expand(&classes.shape_with(1, self.logs.size(1))))
    }

    /// Each sample's loss, and the log-probability of the paths that reach each state at each step.
    fn solve(&self) -> (Var<'b>, Var<'b>) {
        let (builder, emissions, states) = (self.logs.builder, self.emissions(), self.states);
        let state = builder.positions(states.size(1), 1, 2);
        let start = emissions.scalar(0).where_(state.equals(0), IMPOSSIBLE).expand(&states.shape());
        let may_skip = states.differs(shifted(states, 2, 0));
        let last = builder.repeat(
            &emissions.size(1),
            &[start, emissions.filled(IMPOSSIBLE)],
            &[emissions, may_skip, self.input_lengths],
            |_, step, carried, fixed| {
                let before = carried[0];
                let skipping = shifted(before, 2, IMPOSSIBLE).where_(fixed[1], IMPOSSIBLE);
                let arrivals = log_sum(&[before, shifted(before, 1, IMPOSSIBLE), skipping]);
                let after = arrivals + fixed[0].slice(1, step, 1, 1).squeeze(1);
                let after = after.where_(fixed[2].gt(step), before);
                vec![after, carried[1].update_slice(1, step, 1, after.unsqueeze(1))]
            },
        );
        let end = self.target_lengths * 2;
        let endings = [last[0], shifted(last[0], 1, IMPOSSIBLE)].map(|all| all.gather(1, end));
        (-log_sum(&endings).flatten(), last[1].where_(self.is_used(), IMPOSSIBLE))
    }

    /// Whether a step and a state lie within their sample's lengths.
    fn is_used(&self) -> Var<'b> {
        let state = self.logs.builder.positions(self.states.size(1), 1, 2);
        self.is_step() & state.le(self.target_lengths * 2).unsqueeze(1)
    }

    fn is_step(&self) -> Var<'b> {
        self.logs.builder.positions(self.logs.size(1), 1, 3).lt(self.input_lengths.unsqueeze(2))
    }

    /// The log-probability of the paths that lead from each state at each step to the end.
    fn remaining_paths(&self) -> Var<'b> {
        let (steps, states) = (self.input_lengths.unsqueeze(2), self.target_lengths * 2 + 1);
        let backwards = Problem {
            logs: reversed(self.logs, 1, steps),
            states: reversed(self.states, 1, states),
            ..*self
        };
        reversed(reversed(backwards.solve().1, 1, steps), 2, states.unsqueeze(2))
    }
}

/// Each row moved `by` places to the right.
fn shifted(rows: Var<'_>, by: usize, filler: impl Into<Expr>) -> Var<'_> {
    rows.pad(1, by, 0, filler).slice(1, 0, rows.size(1), 1)
}

/// Reverses the first `lengths` elements along an axis.
fn reversed<'b>(x: Var<'b>, axis: usize, lengths: Var<'b>) -> Var<'b> {
    let position = x.builder.positions(x.size(axis), axis, x.rank());
    x.gather(
        axis,
        (lengths - position - 1).where_(position.lt(lengths), position).expand(&x.shape()),
    )
}

/// `log(sum(exp(terms)))`, with a finite gradient where every term is impossible.
fn log_sum<'b>(terms: &[Var<'b>]) -> Var<'b> {
    let largest = terms[1..].iter().fold(terms[0], |a, &b| a.maximum(b));
    let is_impossible = largest.equals(IMPOSSIBLE);
    let shift = largest.replace(is_impossible, 0);
    let total = terms.iter().fold(is_impossible.cast(shift.dtype()), |a, &b| a + (b - shift).exp());
    (total.log() + shift).replace(is_impossible, IMPOSSIBLE)
}

/// As in PyTorch, this is the gradient of the scores under a log-softmax.
fn backward<'b>(c: &Call<'b>) -> Result<Var<'b>> {
    let (input, problem) = (c.tensor("log_probs")?, Problem::of(c)?);
    let (logs, emissions) = (problem.logs, problem.emissions());
    let losses = c.tensor_as("neg_log_likelihood", logs.dtype())?.along(0, 3);
    let paths = c.tensor_as("log_alpha", logs.dtype())? + problem.remaining_paths();
    let visits = (paths - emissions + losses).exp().where_(problem.is_used(), 0);
    let classes = problem.states.unsqueeze(1).expand(&visits.shape());
    let expected = logs.filled(0).scatter_along(2, classes, visits, Some(Reduction::Sum));
    let is_infinite = losses.equals(f64::INFINITY);
    let slopes = (logs.exp() - expected).replace(is_infinite, f64::NAN);
    let is_step = problem.is_step();
    let counts = if c.flag("zero_infinity")? { is_step & !is_infinite } else { is_step };
    let grad = c.tensor_as("grad", logs.dtype())?.along(0, 3);
    Ok((slopes * grad)
        .where_(counts, 0)
        .transpose(0, 1)
        .reshape(&input.shape())
        .cast(input.dtype()))
}

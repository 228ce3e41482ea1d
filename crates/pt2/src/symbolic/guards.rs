//! Reads `guards_code`: Python conditions on `L`, the arguments of the model's `forward`.

use rushlight_ir::Expr;

use super::build::{self, Built};
use super::syntax::{Step, Syntax};
use crate::error::Result;
use crate::{Argument, CallSignature, Graph, Guard, InputKind, Key, Tree};

/// Under `strict=True`, `L` holds the flattened inputs by this name.
const FLAT_ARGUMENTS: &str = "flat_args";

/// Guards that the symbols and their ranges already imply are dropped.
pub(crate) fn guards(
    code: &[String],
    call: &CallSignature,
    graph: &Graph,
    kinds: &[InputKind],
) -> Result<Vec<Guard>> {
    let leaves = (graph.inputs.iter().zip(kinds))
        .filter(|(_, kind)| matches!(kind, InputKind::User | InputKind::Fixed { .. }))
        .map(|(input, _)| input)
        .collect();
    let locals = Locals { call, graph, leaves };
    let mut guards = Vec::new();
    for text in code {
        let condition = build::expression(text, "guard", &mut |name, steps| {
            (name == "L").then(|| locals.value(steps)).transpose()
        })?;
        if condition != true.into() {
            guards.push(Guard { condition, text: locals.readable(text) });
        }
    }
    Ok(guards)
}

/// A part of `(args, kwargs)`, and how many leaves come before it.
#[derive(Clone, Copy)]
struct Place<'a> {
    tree: &'a Tree,
    first_leaf: usize,
}

impl Place<'_> {
    fn nth(self, position: usize) -> Option<Self> {
        let (before, rest) = self.tree.children().split_at_checked(position)?;
        let skipped: usize = before.iter().map(Tree::leaf_count).sum();
        Some(Self { tree: rest.first()?, first_leaf: self.first_leaf + skipped })
    }

    fn child(self, step: &Step) -> Option<Self> {
        let key = match step {
            Step::Subscript(Syntax::Int(index)) => Key::Int((*index).try_into().ok()?),
            Step::Subscript(Syntax::Str(name)) => Key::Name(name.clone()),
            Step::Attribute(name) => Key::Name((*name).to_owned()),
            _ => return None,
        };
        self.nth(self.tree.position(&key)?)
    }
}

struct Locals<'a> {
    call: &'a CallSignature,
    graph: &'a Graph,
    leaves: Vec<&'a Argument>,
}

impl<'a> Locals<'a> {
    /// The recorded expression for `L` followed by `steps`.
    fn value(&self, steps: &[Step]) -> Built {
        let (leaf, property) = self.leaf(steps).ok_or("it names no input of the program")?;
        let value = match (leaf, property) {
            (Argument::Tensor(name), _) => self.tensor_property(name, property),
            (Argument::Scalar(name), []) => self.graph.scalars.get(name).cloned(),
            (Argument::Number(value), []) => Some((*value).into()),
            _ => None,
        };
        value.ok_or_else(|| "it reads something other than an input's size or number".into())
    }

    fn leaf<'s>(&self, steps: &'s [Step<'s>]) -> Option<(&'a Argument, &'s [Step<'s>])> {
        let (mut place, mut rest) = self.argument(steps)?;
        while *place.tree != Tree::Leaf {
            place = place.child(rest.split_off_first()?)?;
        }
        Some((self.leaves.get(place.first_leaf)?, rest))
    }

    /// Follows the steps that pick one argument of `forward`.
    fn argument<'s>(&self, steps: &'s [Step<'s>]) -> Option<(Place<'a>, &'s [Step<'s>])> {
        let [first @ Step::Subscript(Syntax::Str(name)), rest @ ..] = steps else { return None };
        let whole = Place { tree: &self.call.inputs, first_leaf: 0 };
        let (args, kwargs) = (whole.nth(0)?, whole.nth(1)?);
        let positional = |name: &str| {
            let names = self.call.argument_names.iter().take(args.tree.children().len());
            args.nth(names.enumerate().rfind(|(_, own)| *own == name)?.0)
        };
        if let Some(place) = positional(name).or_else(|| kwargs.child(first)) {
            return Some((place, rest));
        }
        let (second, after) = rest.split_first()?;
        let Step::Subscript(Syntax::Int(index)) = second else {
            // `name` is that of `**kwargs`, which the file does not record.
            return Some((kwargs.child(second)?, after));
        };
        if name == FLAT_ARGUMENTS {
            return Some((
                Place { tree: &Tree::Leaf, first_leaf: (*index).try_into().ok()? },
                after,
            ));
        }
        // `name` is that of `*args`, whose members are recorded as `name_0`, `name_1`, ...
        Some((positional(&format!("{name}_{index}"))?, after))
    }

    fn tensor_property(&self, name: &str, steps: &[Step]) -> Option<Expr> {
        let layout = &self.graph.tensors.get(name)?.layout;
        let (property, axis) = match steps {
            [Step::Attribute("shape"), Step::Subscript(axis)] => ("size", Some(axis)),
            [Step::Attribute(method), Step::Call(arguments, _), rest @ ..] => {
                match (&arguments[..], rest) {
                    ([], []) => (*method, None),
                    ([axis], []) | ([], [Step::Subscript(axis)]) => (*method, Some(axis)),
                    _ => return None,
                }
            }
            _ => return None,
        };
        let (sizes, axis) = match (property, axis) {
            ("storage_offset", None) => return Some((&layout.offset).into()),
            ("size", Some(Syntax::Int(axis))) => (&layout.shape, *axis),
            ("stride", Some(Syntax::Int(axis))) => (&layout.strides, *axis),
            _ => return None,
        };
        let axis = if axis < 0 { axis + sizes.len() as i128 } else { axis };
        sizes.get(usize::try_from(axis).ok()?).map(Expr::from)
    }

    /// Rewrites `L['x'].size()[0]` as `x.shape[0]`.
    fn readable(&self, guard: &str) -> String {
        let mut pieces = guard.split("L['");
        let mut text = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let (name, rest) = piece.split_once("']").unwrap_or((piece, ""));
            let flat = (name == FLAT_ARGUMENTS).then(|| self.flat_name(rest)).flatten();
            let (name, rest) = flat.unwrap_or((name, rest));
            text.extend([name, rest]);
        }
        text.replace(".size()[", ".shape[")
    }

    /// The name of the input that a leading `[index]` picks, and the text after it.
    fn flat_name<'t>(&'t self, text: &'t str) -> Option<(&'t str, &'t str)> {
        let (index, rest) = text.strip_prefix('[')?.split_once(']')?;
        match self.leaves.get(index.parse::<usize>().ok()?)? {
            Argument::Tensor(name) | Argument::Scalar(name) => Some((name, rest)),
            _ => None,
        }
    }
}

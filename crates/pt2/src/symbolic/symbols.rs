//! A program's symbols, with their ranges and sample values.

use rushlight_ir::{Category, Expr, OrderedMap, Size, Symbol, UnaryOperator};
use rustc_hash::{FxHashMap, FxHashSet};

use super::build::{self, Built};
use super::syntax::{Step, Syntax};
use crate::Guard;
use crate::error::{Result, damaged};
use crate::json::{self, Entries, Range, Symbolic};

/// PyTorch does not enforce a minimum size up to this one.
const UNENFORCED_MINIMUM: i64 = 2;

#[derive(Default)]
pub(crate) struct Symbols {
    list: Vec<Symbol>,
    by_name: OrderedMap<String, Symbol>,
    parsed: OrderedMap<String, Expr>,
    /// By symbol or infix expression.
    ranges: OrderedMap<String, Range>,
    /// The symbols that the inputs give values to, and the sample's values where known.
    of_inputs: FxHashMap<String, Option<i64>>,
}

impl Symbols {
    pub(crate) fn new(ranges: &Entries<Range>, graph: &json::Graph) -> Result<Self> {
        let ranges = ranges.0.iter().cloned().collect();
        Ok(Self { ranges, of_inputs: input_symbols(graph)?, ..Self::default() })
    }

    pub(crate) fn into_list(self) -> Vec<Symbol> {
        self.list
    }

    pub(crate) fn scalar(&mut self, saved: &Symbolic) -> Result<Expr> {
        let text = match saved {
            Symbolic::Int(value) => return Ok((*value).into()),
            Symbolic::Bool(value) => return Ok((*value).into()),
            Symbolic::Float(value) => return Ok(value.0.into()),
            Symbolic::Expr { expr_str, .. } => &**expr_str,
        };
        if let Some(known) = self.parsed.get(text) {
            return Ok(known.clone());
        }
        let parsed = build::expression(text, "size", &mut |name, steps| self.sympy(name, steps))?;
        self.parsed.insert(text.to_owned(), parsed.clone());
        Ok(parsed)
    }

    pub(crate) fn size(&mut self, saved: &Symbolic) -> Result<Size> {
        if let Symbolic::Int(value) = saved {
            return Ok((*value).into());
        }
        let mut value = self.scalar(saved)?;
        // sympy writes a size that is known to divide with a fraction: `Mul(Rational(1, 3), s0)`.
        if value.category() == Category::Float {
            value = Expr::unary(UnaryOperator::Round, value);
        }
        value.as_size().ok_or_else(|| damaged(format!("the size `{value}` is not an integer")))
    }

    /// Reads `Symbol('s0', integer=True)`.
    fn sympy(&mut self, function: &str, steps: &[Step]) -> Built<Option<Expr>> {
        let ("Symbol", [Step::Call(arguments, assumptions)]) = (function, steps) else {
            return Ok(None);
        };
        let [Syntax::Str(name)] = &arguments[..] else { return Err("a symbol has no name".into()) };
        let integer = (assumptions.iter())
            .any(|(key, value)| *key == "integer" && matches!(value, Syntax::Path("True", _)));
        self.symbol(name, integer).map(|symbol| Some(symbol.into()))
    }

    fn symbol(&mut self, name: &str, integer: bool) -> Built<Symbol> {
        if let Some(known) = self.by_name.get(name) {
            return Ok(known.clone());
        }
        let index = self.list.len();
        let symbol = if is_numbered(name, "s") {
            let (least, most) = self.ranges.get(name).map_or((0, i64::MAX), enforced);
            if least > most {
                return Err(format!("the range of `{name}` is empty"));
            }
            let hint = self.of_inputs.get(name).copied().flatten().unwrap_or(UNENFORCED_MINIMUM);
            Symbol::integer(index, name, least..=most, hint.clamp(least, most))
        } else if integer || is_numbered(name, "u") {
            Symbol::unbounded(index, name, Category::Integer)
        } else {
            Symbol::unbounded(index, name, Category::Float)
        };
        self.list.push(symbol.clone());
        self.by_name.insert(name.to_owned(), symbol.clone());
        Ok(symbol)
    }

    /// The ranges of sizes such as `2*s0 + 1`. Those of data-dependent sizes are left out, since
    /// nodes of the graph assert them.
    pub(crate) fn derived_ranges(&mut self) -> Result<Vec<Guard>> {
        let is_symbol = |word: &str| ["s", "u", "zf", "zuf"].iter().any(|p| is_numbered(word, p));
        let about_inputs = |key: &str| {
            (key.split(|c: char| !c.is_alphanumeric()))
                .all(|word| !is_symbol(word) || self.of_inputs.contains_key(word))
        };
        let mut derived: Vec<(String, Range)> = (self.ranges.iter())
            .filter(|(key, _)| !is_symbol(key) && about_inputs(key))
            .map(|(key, range)| (key.clone(), *range))
            .collect();
        derived.sort_by(|(a, _), (b, _)| a.cmp(b));

        let mut guards = Vec::new();
        for (key, range) in derived {
            let size = build::expression(&key, "range of", &mut |name, steps| {
                let plain = is_symbol(name) && steps.is_empty();
                plain.then(|| self.symbol(name, false).map(Expr::from)).transpose()
            })?;
            let (least, most) = enforced(&range);
            if least > UNENFORCED_MINIMUM {
                let condition = Expr::at_most(least, &size);
                guards.push(Guard { condition, text: format!("{key} >= {least}") });
            }
            if most < i64::MAX {
                let condition = Expr::at_most(&size, most);
                guards.push(Guard { condition, text: format!("{key} <= {most}") });
            }
        }
        guards.retain(|guard| guard.condition != true.into());
        Ok(guards)
    }
}

fn is_numbered(name: &str, prefix: &str) -> bool {
    name.strip_prefix(prefix)
        .is_some_and(|number| !number.is_empty() && number.bytes().all(|b| b.is_ascii_digit()))
}

/// The least and most that PyTorch accepts. Only an integer input can have a negative minimum.
fn enforced(range: &Range) -> (i64, i64) {
    let narrow = |bound: i128| bound.clamp(i64::MIN.into(), i64::MAX.into()) as i64;
    let least = match range.min_val.map_or(i64::MIN, narrow) {
        0..=UNENFORCED_MINIMUM => 0,
        least => least,
    };
    (least, range.max_val.map_or(i64::MAX, narrow))
}

/// Finds the symbols in the inputs' records, and solves for the sample's values. A symbol holds
/// its hint from the start, so this parses with symbols of its own.
fn input_symbols(graph: &json::Graph) -> Result<FxHashMap<String, Option<i64>>> {
    let names: FxHashSet<&str> = graph.inputs.iter().filter_map(value_name).collect();
    let tensors = (graph.tensor_values.0.iter())
        .filter(|(name, _)| names.contains(name.as_str()))
        .flat_map(|(_, meta)| meta.sizes.iter().chain(&meta.strides).chain([&meta.storage_offset]));
    let scalars = (graph.sym_int_values.0.iter().chain(&graph.sym_float_values.0))
        .filter(|(name, _)| names.contains(name.as_str()))
        .map(|(_, value)| value);

    let (mut scratch, mut hints) = (Symbols::default(), FxHashMap::default());
    for saved in tensors.chain(scalars) {
        let Symbolic::Expr { hint, .. } = saved else { continue };
        let size = scratch.scalar(saved)?.as_size();
        if let Some((scale, symbol, shift)) = size.as_ref().and_then(Size::as_linear)
            && let Some(value) = hint.and_then(|h| h.as_int?.checked_sub(shift)?.checked_div(scale))
        {
            hints.entry(symbol.index()).or_insert(value);
        }
    }
    let with_hint = |symbol: &Symbol| (symbol.name().into(), hints.get(&symbol.index()).copied());
    Ok(scratch.list.iter().map(with_hint).collect())
}

fn value_name<'a>(argument: &'a json::Argument) -> Option<&'a str> {
    match argument {
        json::Argument::AsTensor(json::Named { name }) | json::Argument::AsName(name) => Some(name),
        json::Argument::AsUnion(member) => value_name(member),
        _ => None,
    }
}

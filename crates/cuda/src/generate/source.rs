//! Builds one kernel's text, and the list of what it is passed.
//!
//! The text holds only numbers and our own names: nothing that a model's author wrote.

use std::fmt::Write;
use std::hash::{DefaultHasher, Hash, Hasher};

use rushlight_backend::Operand;
use rushlight_ir::{Category, DType, Expr, Function, Layout, Size};

use super::scalar::{expression, literal, name_of, wide_name};
use super::{Generated, LEADING_WORDS, THREADS};
use crate::plan::{Formula, Term, divides_integers};

/// Positions are 32 bits wide while sizes stay below this, which leaves room for a tile's overhang.
const NARROW_LIMIT: i128 = 1 << 30;

/// Axes that one argument of a function counts through, in row-major order.
pub type Group = Vec<usize>;

pub struct Source {
    body: String,
    inputs: Vec<Operand>,
    targets: Vec<Operand>,
    scalars: Vec<Expr>,
    is_wide: bool,
    may_fail: bool,
}

impl Source {
    pub fn new(targets: &[Operand]) -> Source {
        Source {
            body: String::new(),
            inputs: Vec::new(),
            targets: targets.to_vec(),
            scalars: Vec::new(),
            is_wide: false,
            may_fail: false,
        }
    }

    pub fn line(&mut self, line: impl AsRef<str>) {
        _ = writeln!(self.body, "  {}", line.as_ref());
    }

    /// Makes positions wide enough for a value that the kernel computes.
    pub fn allow(&mut self, size: &Size) {
        self.is_wide |= size.bounds().1 >= NARROW_LIMIT;
    }

    /// A number where it is known, and else a parameter.
    pub fn size(&mut self, size: &Size) -> String {
        self.allow(size);
        match size.known() {
            Some(value) => format!("I({value})"),
            None => format!("I({})", self.scalar(&size.into())),
        }
    }

    /// For a size that is divided by only where it is not 0.
    pub fn divisor(&mut self, size: &Size) -> String {
        self.size(if size.is(0) { &Size::ONE } else { size })
    }

    /// It has its category's widest dtype.
    pub fn scalar(&mut self, value: &Expr) -> String {
        let dtype = value.category().widest();
        match value.known() {
            Some(number) => {
                literal(number.as_int().map_or(number.to_f64().to_bits(), |own| own as u64), dtype)
            }
            None => format!("s{}", position_in(&mut self.scalars, value)),
        }
    }

    /// The name through which bad data is reported.
    pub fn fault(&mut self) -> &'static str {
        self.may_fail = true;
        "fault"
    }

    /// Defines `name(a0, a1…)`, which gives the formula's element.
    pub fn reader(&mut self, name: &str, formula: &Formula, groups: &[Group]) {
        self.line(format!("const auto {name} = [&]({}) {{", parameters(groups).join(", ")));
        let result = self.terms(formula, groups);
        self.line(format!("  return {result};"));
        self.line("};");
    }

    /// Defines `write(a0, a1…, own)`, which stores the epilogue's element in the first target.
    pub fn writer(&mut self, epilogue: &Formula, groups: &[Group]) {
        let mut parameters = parameters(groups);
        let own = epilogue.terms.iter().find(|(term, _)| *term == Term::Own);
        parameters.extend(own.map(|(_, dtype)| format!("{} own", wide_name(*dtype))));
        self.line(format!("const auto write = [&]({}) {{", parameters.join(", ")));
        let (result, place) = (self.terms(epilogue, groups), self.place(0, groups));
        self.line(format!("  {place} = {result};"));
        self.line("};");
    }

    /// Defines `name(a0, a1…)`, which refers to an element of a target.
    pub fn accessor(&mut self, name: &str, target: usize, groups: &[Group]) {
        let (parameters, place) = (parameters(groups).join(", "), self.place(target, groups));
        self.line(format!(
            "const auto {name} = [&]({parameters}) -> auto & {{ return {place}; }};"
        ));
    }

    fn place(&mut self, target: usize, groups: &[Group]) -> String {
        format!("out{target}[{}]", self.offset(&self.targets[target].layout.clone(), groups))
    }

    /// Defines a variable for each term, and gives the last one's name.
    fn terms(&mut self, formula: &Formula, groups: &[Group]) -> String {
        for (position, (term, dtype)) in formula.terms.iter().enumerate() {
            let value = match term {
                Term::Load(operand) => {
                    let input = position_in(&mut self.inputs, operand);
                    format!("in{input}[{}]", self.offset(&operand.layout, groups))
                }
                Term::Position(layout) => {
                    let first = self.scalar(&(&layout.offset).into());
                    format!("{first} + ({})", self.offset(layout, groups))
                }
                Term::Scalar(value) => self.scalar(value),
                Term::Literal(bits) => literal(*bits, *dtype),
                Term::Own => format!("cast<{}>(own)", name_of(*dtype)),
                Term::Cast(source) => format!("cast<{}>(v{source})", name_of(*dtype)),
                Term::Apply(function, arguments) => self.application(*function, arguments, *dtype),
            };
            self.line(format!("  const {} v{position} = {value};", name_of(*dtype)));
        }
        format!("v{}", formula.terms.len() - 1)
    }

    /// A function of the variables with these numbers.
    pub fn application(&mut self, function: Function, arguments: &[usize], dtype: DType) -> String {
        if let [condition, then, otherwise] = arguments {
            return format!("v{condition} ? v{then} : v{otherwise}");
        }
        let [x, mut y] =
            [arguments[0], arguments[arguments.len() - 1]].map(|own| format!("wide(v{own})"));
        if divides_integers(function, dtype) {
            y = format!("{}.divisor({y})", self.fault());
        }
        let text = expression(function, dtype).expect("the backend takes no other function");
        format!("cast<{}>({})", name_of(dtype), text.replace('X', &x).replace('Y', &y))
    }

    /// From the layout's first element to the one that the arguments name.
    fn offset(&mut self, layout: &Layout, groups: &[Group]) -> String {
        let reach = layout.shape.iter().zip(&layout.strides);
        let reach =
            reach.map(|(size, stride)| (size.bounds().1 - 1).saturating_mul(stride.bounds().1));
        self.is_wide |= reach.fold(0, i128::saturating_add) >= NARROW_LIMIT;

        let mut parts = Vec::new();
        for (argument, group) in groups.iter().enumerate() {
            // Neighbouring axes that step as one need no division between them.
            let mut runs: Vec<(Size, &Size)> = Vec::new();
            for &axis in group.iter().rev().filter(|&&axis| !layout.shape[axis].is(1)) {
                let (size, stride) = (&layout.shape[axis], &layout.strides[axis]);
                match runs.last_mut() {
                    Some((length, inner)) if &*length * *inner == *stride => {
                        *length = &*length * size
                    }
                    _ => runs.push((size.clone(), stride)),
                }
            }
            let sizes = Vec::from_iter(runs.iter().rev().map(|(length, _)| length.clone()));
            for (run, (_, stride)) in runs.iter().rev().enumerate().filter(|(_, run)| !run.1.is(0))
            {
                let coordinate = self.coordinate(&format!("a{argument}"), &sizes, run);
                parts.push(match stride.is(1) {
                    true => coordinate,
                    false => format!("{coordinate} * {}", self.size(stride)),
                });
            }
        }
        if parts.is_empty() { "0".into() } else { parts.join(" + ") }
    }

    /// One coordinate of a row-major position among `sizes`.
    pub fn coordinate(&mut self, position: &str, sizes: &[Size], axis: usize) -> String {
        let (mut text, inner) = (position.to_owned(), sizes[axis + 1..].iter().product::<Size>());
        if !inner.is(1) {
            text = format!("{text} / {}", self.divisor(&inner));
        }
        if axis > 0 {
            text = format!("{text} % {}", self.divisor(&sizes[axis]));
        }
        text
    }

    /// A kernel with `team` threads for each of `items`.
    pub fn finish(mut self, kind: &'static str, items: &Size, team: usize) -> Generated {
        self.allow(items);
        let mut text = format!("  typedef {} I;\n", if self.is_wide { "i64" } else { "i32" });
        if self.may_fail {
            text += "  const Fault fault = {global<u64>(words.at[0]), words.at[1]};\n";
        }
        // A boolean is read as a byte, since the caller's may be any that is not 0.
        let stored = |dtype| name_of(if dtype == DType::Bool { DType::U8 } else { dtype });
        let mut word = LEADING_WORDS;
        let mut declare = |name: String, conversion: String| {
            _ = writeln!(text, "  const auto {name} = {conversion}(words.at[{word}]);");
            word += 1;
        };
        for (position, input) in self.inputs.iter().enumerate() {
            declare(format!("in{position}"), format!("global<const {}>", stored(input.dtype)));
        }
        for (position, target) in self.targets.iter().enumerate() {
            declare(format!("out{position}"), format!("global<{}>", stored(target.dtype)));
        }
        for (position, scalar) in self.scalars.iter().enumerate() {
            let conversion = match scalar.category() {
                Category::Float => "__longlong_as_double",
                category => name_of(category.widest()),
            };
            declare(format!("s{position}"), conversion.into());
        }
        let text = format!("(const Words<{word}> words) {{\n{text}{}}}\n", self.body);
        let mut hasher = DefaultHasher::new();
        text.hash(&mut hasher);
        let name = format!("{kind}_{:016x}", hasher.finish());
        Generated {
            kind,
            text: format!(
                "extern \"C\" __global__ void __launch_bounds__({THREADS})\n{name}{text}"
            ),
            name,
            inputs: self.inputs,
            scalars: self.scalars,
            blocks: items.ceil_div(THREADS / team),
            trips: Size::ONE,
            may_fail: self.may_fail,
        }
    }
}

fn parameters(groups: &[Group]) -> Vec<String> {
    (0..groups.len()).map(|position| format!("I a{position}")).collect()
}

fn position_in<T: Clone + PartialEq>(list: &mut Vec<T>, item: &T) -> usize {
    list.iter().position(|own| own == item).unwrap_or_else(|| {
        list.push(item.clone());
        list.len() - 1
    })
}

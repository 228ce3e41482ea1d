//! Holds a call's arguments against the model's, and reads the symbols' values from them.

use rushlight_ir::{Category, Expr, Module, Number, Parameter, ParameterKind, Symbol, Type};

pub struct Parameters {
    pub list: Vec<Parameter>,
    /// The types of the graph's inputs.
    pub types: Vec<Type>,
    pub written: Vec<bool>,
    /// For each parameter, where its sizes or its value start among the given numbers.
    pub first_numbers: Vec<usize>,
    /// One for each given number. Those that solve for a symbol come first.
    rules: Vec<Rule>,
}

struct Rule {
    number: usize,
    /// Such as "size 0 of the input `x`".
    subject: String,
    expected: Expr,
    solves: Option<Symbol>,
}

impl Parameters {
    pub fn new(module: &Module) -> Result<Parameters, String> {
        let types = module.graph.types(&module.graph.inputs);
        let (mut rules, mut first_numbers) = (Vec::new(), Vec::new());
        for Parameter { name, kind } in &module.parameters {
            first_numbers.push(rules.len());
            let mut add = |subject, expected| {
                rules.push(Rule { number: rules.len(), subject, expected, solves: None })
            };
            match kind {
                ParameterKind::Tensor(position) => {
                    let sizes = types[*position].shape.iter().enumerate();
                    sizes.for_each(|(axis, size)| {
                        add(format!("axis {axis} of the input `{name}`"), size.into())
                    });
                }
                ParameterKind::Scalar(value) => add(format!("the input `{name}`"), value.clone()),
                ParameterKind::Fixed(_) => {}
            }
        }
        let mut solved = vec![false; module.symbol_count];
        rules.sort_by_key(|rule| rule.expected.as_symbol().is_none());
        for rule in &mut rules {
            let linear = || Some(rule.expected.as_size()?.as_linear()?.1.clone());
            let symbol = rule.expected.as_symbol().cloned().or_else(linear);
            rule.solves =
                symbol.filter(|symbol| !std::mem::replace(&mut solved[symbol.index()], true));
        }
        rules.sort_by_key(|rule| rule.solves.is_none());
        for rule in &rules {
            let mut is_solved = true;
            rule.expected.for_each_symbol(&mut |symbol| is_solved &= solved[symbol.index()]);
            if !is_solved {
                return Err(format!(
                    "{} is {}, whose symbols no input gives",
                    rule.subject, rule.expected
                ));
            }
        }
        let written = (0..types.len()).map(|position| module.written.contains(&position)).collect();
        Ok(Parameters { list: module.parameters.clone(), types, written, first_numbers, rules })
    }

    pub fn input_count(&self) -> usize {
        self.types.len()
    }

    pub fn number_count(&self) -> usize {
        self.rules.len()
    }

    /// A symbol as the caller knows it.
    pub fn describe(&self, symbol: &Symbol) -> String {
        let source = self.rules.iter().find(|rule| rule.expected.as_symbol() == Some(symbol));
        source.map_or_else(|| symbol.to_string(), |rule| rule.subject.clone())
    }

    #[inline]
    pub fn bind(&self, numbers: &[Number], symbols: &mut [Option<Number>]) -> Result<(), String> {
        for rule in &self.rules {
            let given = numbers[rule.number];
            match &rule.solves {
                Some(symbol) => symbols[symbol.index()] = Some(rule.solve(symbol, given)?),
                None => {
                    let expected = rule.expected.evaluate(&*symbols);
                    if !expected.is_some_and(|expected| are_equal(expected, given)) {
                        return Err(self.mismatch(rule, given, expected));
                    }
                }
            }
        }
        Ok(())
    }

    fn mismatch(&self, rule: &Rule, given: Number, expected: Option<Number>) -> String {
        let Rule { subject, expected: formula, .. } = rule;
        let expected = expected.map_or("undefined".into(), |value| value.to_string());
        if formula.known().is_some() {
            return format!(
                "{subject} is {given}, but it was fixed at {expected} when the model was exported"
            );
        }
        if let Some(symbol) = formula.as_symbol() {
            return format!(
                "{subject} is {given}, but it must equal {}, which is {expected}",
                self.describe(symbol)
            );
        }
        let mut meanings = String::new();
        formula.for_each_symbol(&mut |symbol| {
            meanings += &format!("; {symbol} is {}", self.describe(symbol))
        });
        format!("{subject} is {given}, but it must be {formula}, which is {expected}{meanings}")
    }
}

fn are_equal(a: Number, b: Number) -> bool {
    a == b
        || a.as_int().zip(b.as_int()).map_or(
            a.to_f64() == b.to_f64() && a.category().max(b.category()) != Category::Complex,
            |(a, b)| a == b,
        )
}

impl Rule {
    fn solve(&self, symbol: &Symbol, given: Number) -> Result<Number, String> {
        let refuse = |expected: String| {
            Err(format!("{} is {given}, but it must be {expected}", self.subject))
        };
        let size = self.expected.as_size();
        match (symbol.category(), given, size.as_ref().and_then(|size| size.as_linear())) {
            (Category::Integer, Number::Int(given), Some((scale, _, shift))) => {
                let (scale, shift, range) = (i128::from(scale), i128::from(shift), symbol.range());
                let shifted = i128::from(given) - shift;
                let [least, most] =
                    [*range.start(), *range.end()].map(|end| i128::from(end) * scale + shift);
                match i64::try_from(shifted / scale) {
                    _ if shifted % scale != 0 => {
                        refuse(format!("{} for a whole number {symbol}", self.expected))
                    }
                    Ok(value) if range.contains(&value) => Ok(value.into()),
                    _ if *range.end() == i64::MAX && scale > 0 => {
                        refuse(format!("at least {least}"))
                    }
                    _ => refuse(format!("between {} and {}", least.min(most), least.max(most))),
                }
            }
            (Category::Integer, ..) => refuse("an integer".into()),
            (Category::Float, Number::Int(_) | Number::Float(_), _) => Ok(given.to_f64().into()),
            (category, ..) if category == given.category() => Ok(given),
            (category, ..) => refuse(format!("a {}", category.widest())),
        }
    }
}

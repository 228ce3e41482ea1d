//! Calls of built-in operators that PyTorch is known to accept, filled with random elements.

use std::sync::Arc;

use fastrand::Rng;
use rushlight_backend::Registry;
use rushlight_ir::{DType, Number, Tensor, Type};
use rushlight_schema::{Kind, Schema};

use crate::case::{self, Case, Given, Returned};
use crate::{Result, values};

/// `scripts/conformance_samples.py` writes it. A line of names is followed by those operators'
/// calls, indented, with a word for each argument.
///
/// | Word | Means |
/// | --- | --- |
/// | `f32:2x3` | A tensor |
/// | `f32+:2x3` | One of fractions, which suit nearly any function, or for integers of 0 and 1 |
/// | `(1,2)`, `'tanh`, `f32` | A list, text and a dtype |
/// | `_` | The default |
/// | `None`, `True`, `1`, `0.5` | As in Python |
const TABLE: &str = include_str!("../data/samples.txt");

const DTYPES: [(&str, DType); 7] = [
    ("f32", DType::F32),
    ("f64", DType::F64),
    ("f16", DType::F16),
    ("bf16", DType::BF16),
    ("i64", DType::I64),
    ("bool", DType::Bool),
    ("c64", DType::C64),
];

fn calls_of(name: &str) -> impl Iterator<Item = &'static str> {
    let is_header =
        move |line: &&str| !line.starts_with(' ') && line.split(' ').any(|own| own == name);
    let block = TABLE.lines().skip_while(move |line| !is_header(line)).skip(1);
    block.map_while(|line| line.strip_prefix("  "))
}

/// Leaves out the calls that the built-in lowering refuses.
pub fn of(registry: &Registry, schema: &Arc<Schema>, seed: u64) -> Vec<Case> {
    let source = match schema.kind() {
        Kind::Out => registry.catalog().functional_variant(schema),
        _ => Some(schema.clone()),
    };
    let Some(source) = source.filter(|source| source.namespace() == "aten") else {
        return Vec::new();
    };
    let mut reader = Reader { registry, rng: Rng::with_seed(seed) };
    let calls = calls_of(source.full_name().trim_start_matches("aten::"));
    calls.filter_map(|call| reader.case(schema, &source, call).ok()).collect()
}

struct Reader<'a> {
    registry: &'a Registry,
    rng: Rng,
}

impl Reader<'_> {
    /// `call` is one of `source`, which is `schema` or its functional form.
    fn case(&mut self, schema: &Arc<Schema>, source: &Arc<Schema>, call: &str) -> Result<Case> {
        let read = |word| (word != "_").then(|| self.value(word)).transpose();
        let given = call.split_whitespace().map(read).collect::<Result<Vec<_>>>()?;
        let results = case::infer(self.registry, source, &given)?;
        let mut outs = results.iter().filter_map(|result| match result {
            Returned::Tensor(ty) => Some(ty),
            _ => None,
        });
        let mut arguments = Vec::new();
        for (position, declared) in schema.arguments().iter().enumerate() {
            arguments.push(if !declared.is_out() {
                let own = source.arguments().iter().position(|own| own.name == declared.name);
                given.get(own.unwrap_or(position)).cloned().flatten()
            } else if declared.ty.is_tensor() {
                Some(self.out(outs.next().ok_or("an out argument has no result")?)?)
            } else {
                Some(Given::List(outs.by_ref().map(|ty| self.out(ty)).collect::<Result<_>>()?))
            });
        }
        Ok(Case { schema: schema.clone(), arguments, results })
    }

    fn out(&mut self, ty: &Type) -> Result<Given> {
        let shape: Option<Vec<_>> = ty.shape.iter().map(|size| size.known_usize()).collect();
        let shape = shape.ok_or("the size of a result depends on data")?;
        self.tensor(ty.dtype, &shape, true).map(Given::Tensor)
    }

    fn tensor(&mut self, dtype: DType, shape: &[usize], is_small: bool) -> Result<Tensor> {
        let range = match (dtype.is_integral(), is_small) {
            (true, true) => [0.0, 2.0],
            (true, false) => [-9.0, 10.0],
            (false, true) => [0.1, 0.9],
            (false, false) => [-3.0, 3.0],
        };
        values::random(self.registry, &mut self.rng, dtype, shape, range)
    }

    fn value(&mut self, word: &str) -> Result<Given> {
        let unknown = || format!("`{word}` is no value");
        let dtype = |name| DTYPES.iter().find(|(own, _)| *own == name).map(|&(_, dtype)| dtype);
        if let Some(items) = word.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')) {
            let items = items.split_terminator(',').map(|item| self.value(item));
            return items.collect::<Result<_>>().map(Given::List);
        }
        if let Some((name, sizes)) = word.split_once(':') {
            let sizes = sizes.split_terminator('x').map(|size| size.parse().map_err(|_| unknown()));
            let shape = sizes.collect::<Result<Vec<_>>>()?;
            let dtype = dtype(name.trim_end_matches('+')).ok_or_else(unknown)?;
            return self.tensor(dtype, &shape, name.ends_with('+')).map(Given::Tensor);
        }
        Ok(match word {
            "None" => Given::None,
            "True" | "False" => Given::Number(Number::Bool(word == "True")),
            _ if let Some(text) = word.strip_prefix('\'') => Given::Text(text.into()),
            _ if let Some(dtype) = dtype(word) => Given::DType(dtype),
            _ if let Ok(whole) = word.parse() => Given::Number(Number::Int(whole)),
            _ => Given::Number(Number::Float(word.parse().map_err(|_| unknown())?)),
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn every_word_is_a_value_and_every_call_fits_its_schema() {
        let mut registry = Registry::new();
        rushlight_reference::register(&mut registry);
        let (mut counts, mut words) = (Vec::new(), BTreeSet::new());
        for line in TABLE.lines() {
            let Some(call) = line.strip_prefix("  ") else {
                let schema = |name| registry.schema(&format!("aten::{name}")).expect(name);
                counts = line.split(' ').map(|name| schema(name).arguments().len()).collect();
                continue;
            };
            assert!(counts.iter().all(|&count| count == call.split_whitespace().count()), "{call}");
            words.extend(call.split_whitespace().filter(|word| *word != "_"));
        }
        let mut reader = Reader { registry: &registry, rng: Rng::with_seed(0) };
        for word in words {
            assert!(reader.value(word).is_ok(), "{word}");
        }
    }
}

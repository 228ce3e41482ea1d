//! Calls of a built-in operator. They are guessed from its schema, and those that its lowering and
//! the reference evaluator accept are kept, so that no operator needs a list of its own.

use std::collections::BTreeSet;
use std::sync::Arc;

use fastrand::Rng;
use rushlight_backend::Registry;
use rushlight_ir::{DType, Number, Type as TensorType};
use rushlight_ops::IsOpaque;
use rushlight_schema::{Argument, BaseType, Schema, Type};

use crate::case::{self, Case, Given, Returned};
use crate::shapes::Shapes;
use crate::trial::Trials;
use crate::{Result, values};

/// How many calls of each dtype to look for.
const WANTED: [(DType, usize); 7] = [
    (DType::F32, 24),
    (DType::F64, 3),
    (DType::F16, 3),
    (DType::BF16, 3),
    (DType::I64, 3),
    (DType::Bool, 2),
    (DType::C64, 2),
];
const GUESSES_FOR_EACH: usize = 80;

/// The arguments whose shape the others follow, if there is one of these. Else it is the first.
const LEADS: [&str; 6] = ["mat1", "batch1", "mat", "input", "self", "query"];

/// A tensor that has no elements yet.
#[derive(Clone)]
struct Blank {
    dtype: DType,
    shape: Vec<usize>,
    range: [f64; 2],
}

/// `try_case` says whether a call was valid.
pub fn for_each(schema: &Arc<Schema>, trials: &Trials, mut try_case: impl FnMut(&Case) -> bool) {
    let registry = &trials.reference.registry;
    // Nothing says which arguments a custom kernel can safely be given.
    if registry.find::<IsOpaque>(schema.full_name()).is_some() {
        return;
    }
    let (mut rng, mut seen) = (Rng::with_seed(trials.seed), BTreeSet::new());
    for (dtype, wanted) in WANTED {
        let guesses =
            (0..wanted * GUESSES_FOR_EACH).map(|_| guess(registry, schema, dtype, &mut rng));
        let new = guesses.flatten().filter(|case| seen.insert(case.to_string()));
        new.filter(|case| try_case(case)).take(wanted).for_each(drop);
    }
}

fn guess(registry: &Registry, schema: &Arc<Schema>, dtype: DType, rng: &mut Rng) -> Result<Case> {
    let declared = schema.arguments();
    let is_tensor = |own: &&Argument| *own.ty.base() == BaseType::Tensor && !own.is_out();
    let mut tensors = declared.iter().filter(is_tensor).map(|own| own.name.as_str());
    let lead = LEADS.into_iter().find(|name| tensors.clone().any(|own| own == *name));
    let mut guesser = Guesser {
        lead: lead.or(tensors.next()),
        shapes: Shapes::draw(rng),
        dtype,
        // Fractions lie in the domain of nearly every function.
        range: if rng.usize(..3) == 0 { [0.1, 0.9] } else { [-3.0, 3.0] },
        items: rng.usize(1..=3),
        rng,
    };
    let mut arguments = Vec::from_iter(declared.iter().map(|own| guesser.argument(own)));
    let typed = |blank: &Blank| Ok(TensorType::new(blank.dtype, blank.shape.iter().copied()));
    let types = arguments.iter().map(|own| own.as_ref().map(|own| own.try_map(&mut { typed })));
    let types = types.map(Option::transpose).collect::<Result<Vec<_>>>()?;
    let results = case::infer(registry, schema, &types)?;

    let mut outs = results.iter().filter_map(|result| match result {
        Returned::Tensor(ty) => {
            let shape = ty.shape.iter().map(|size| size.known_usize()).collect::<Option<_>>()?;
            Some(Given::Tensor(Blank { dtype: ty.dtype, shape, range: [0.0, 2.0] }))
        }
        _ => None,
    });
    for (own, given) in declared.iter().zip(&mut arguments).filter(|(own, _)| own.is_out()) {
        let out = if own.ty.is_tensor() {
            outs.next()
        } else {
            Some(Given::List(outs.by_ref().collect()))
        };
        *given = Some(out.ok_or("the size of a result depends on data")?);
    }
    let mut fill = |own: &Blank| values::random(registry, rng, own.dtype, &own.shape, own.range);
    let arguments = arguments.iter().map(|own| own.as_ref().map(|own| own.try_map(&mut fill)));
    let arguments = arguments.map(Option::transpose).collect::<Result<_>>()?;
    Ok(Case { schema: schema.clone(), arguments, results })
}

struct Guesser<'a> {
    rng: &'a mut Rng,
    lead: Option<&'a str>,
    shapes: Shapes,
    dtype: DType,
    range: [f64; 2],
    /// The length of each list of tensors.
    items: usize,
}

fn integers(values: impl IntoIterator<Item = usize>) -> Given<Blank> {
    Given::List(values.into_iter().map(|value| Given::Number(Number::Int(value as i64))).collect())
}

impl Guesser<'_> {
    /// None leaves it to its default.
    fn argument(&mut self, declared: &Argument) -> Option<Given<Blank>> {
        let is_needed = declared.default.is_none() || declared.name == "groups";
        (is_needed || self.rng.bool()).then(|| self.value(&declared.name, &declared.ty))
    }

    fn value(&mut self, name: &str, ty: &Type) -> Given<Blank> {
        match ty {
            Type::Optional(_) if self.rng.usize(..4) == 0 => Given::None,
            Type::Optional(inner) => self.value(name, inner),
            Type::List(item, length) => match item.base() {
                BaseType::Int | BaseType::SymInt => self.sizes(name, *length),
                base => {
                    let is_spatial = *base == BaseType::Float;
                    let usual = if is_spatial { self.shapes.spatial_rank() } else { self.items };
                    let items = (0..length.unwrap_or(usual)).map(|_| self.value(name, item));
                    Given::List(items.collect())
                }
            },
            Type::Base(base) => self.single(name, base),
        }
    }

    fn single(&mut self, name: &str, base: &BaseType) -> Given<Blank> {
        let (rng, rank) = (&mut *self.rng, self.shapes.lead.len().max(1) as i64);
        Given::Number(match (base, name) {
            (BaseType::Tensor, _) => return Given::Tensor(self.tensor(name)),
            (BaseType::ScalarType, _) => return Given::DType(self.dtype),
            (BaseType::Str, _) => {
                return rng
                    .choice(words(name).split(' ').collect::<Vec<_>>())
                    .map_or(Given::None, |word| Given::Text(word.into()));
            }
            (BaseType::Bool | BaseType::SymBool, "half_to_float" | "pin_memory") => false.into(),
            (BaseType::Bool | BaseType::SymBool, _) => rng.bool().into(),
            (BaseType::Int | BaseType::SymInt, _) => Number::Int(match name {
                "groups" => self.shapes.groups as i64,
                "N" => self.shapes.lead.first().map_or(1, |&size| size as i64),
                "C" => self.shapes.lead.get(1).map_or(1, |&size| size as i64),
                "HxW" => self.shapes.lead.iter().skip(2).product::<usize>() as i64,
                "reduction" => rng.i64(0..3),
                _ if name.contains("dim") || name.contains("axis") => rng.i64(-rank..rank),
                _ => rng.i64(0..4),
            }),
            (BaseType::Float, "eps") => Number::Float([1e-5, 1e-2][rng.usize(..2)]),
            (BaseType::Float, "p" | "momentum" | "q") => Number::Float(0.25),
            (BaseType::Float, "dropout_p" | "dropout") => Number::Float(0.0),
            (BaseType::Scalar, _) if self.dtype.is_integral() || rng.usize(..4) == 0 => {
                Number::Int(rng.i64(0..4))
            }
            (BaseType::Float | BaseType::Scalar, _) => Number::Float(f64::from(rng.u8(1..9)) / 4.0),
            _ => return Given::None,
        })
    }

    fn tensor(&mut self, name: &str) -> Blank {
        let shape = match self.lead == Some(name) {
            true => self.shapes.lead.clone(),
            false => self.shapes.of(name, self.rng),
        };
        let is_class = name == "target" && shape.len() < self.shapes.lead.len();
        let (dtype, range) = match name {
            "index" | "indices" => (DType::I64, [0.0, 2.0]),
            _ if is_class => (DType::I64, [0.0, 2.0]),
            "mask" | "condition" => (DType::Bool, [0.0, 2.0]),
            "running_var" | "save_invstd" | "rstd" => (self.dtype, [0.5, 2.0]),
            _ if self.dtype == DType::Bool => (self.dtype, [0.0, 2.0]),
            _ if self.dtype.is_integral() => (self.dtype, [-9.0, 10.0]),
            _ => (self.dtype, self.range),
        };
        Blank { dtype, shape, range }
    }

    fn sizes(&mut self, name: &str, length: Option<usize>) -> Given<Blank> {
        let (rng, shapes) = (&mut *self.rng, &self.shapes);
        let (rank, spatial) = (shapes.lead.len(), length.unwrap_or(shapes.spatial_rank()));
        let (count, range) = match name {
            "normalized_shape" => return integers(shapes.normalized()),
            "dim" | "dims" | "axes" => {
                let mut axes = Vec::from_iter(0..rank);
                rng.shuffle(&mut axes);
                axes.truncate(rng.usize(1..=rank + 1));
                return integers(axes);
            }
            "size" | "shape" | "input_size" | "input_sizes" if rng.bool() => {
                return integers(shapes.lead.clone());
            }
            "repeats" => (rank, 1..3),
            "pad" => (2 * rng.usize(1..=2), 0..3),
            "kernel_size" => (spatial, 1..4),
            "stride" | "dilation" => (spatial, 1..3),
            "padding" => (spatial, 0..2),
            "output_padding" => (spatial, 0..1),
            _ => (spatial, 1..7),
        };
        integers((0..count).map(|_| rng.usize(range.clone())))
    }
}

/// What ATen's text arguments can say.
fn words(name: &str) -> &'static str {
    match name {
        "approximate" => "none tanh",
        "rounding_mode" => "floor trunc",
        "reduce" => "sum prod mean amax amin add multiply",
        "padding" => "valid same",
        "mode" => "constant reflect replicate reduced",
        "norm" => "forward backward ortho",
        "side" => "left right",
        "interpolation" => "linear lower higher nearest",
        "indexing" => "ij xy",
        "UPLO" => "L U",
        _ => "fro nuc",
    }
}

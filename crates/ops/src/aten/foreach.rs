//! The `_foreach` operators, which call a plain operator on each position of their lists.

use rushlight_ir::Var;
use rushlight_schema::{BaseType, Kind, Schema};

use crate::Result;
use crate::call::{Arg, Call};
use crate::table::{Table, lowering_of};

/// Plain operators, and the overloads that their `_foreach` forms have.
const FORMS: [(&str, &[&str]); 6] = [
    (
        "abs acos asin atan ceil clone copy cos cosh erf erfc exp expm1 floor frac lgamma log log10 \
         log1p log2 max neg reciprocal round rsqrt sigmoid sign sin sinh sqrt tan tanh trunc zero",
        &[""],
    ),
    ("add div mul", &[".Scalar", ".ScalarList", ".List", ".Tensor"]),
    ("sub clamp_max clamp_min maximum minimum lerp", &[".Scalar", ".ScalarList", ".List"]),
    ("pow", &[".Scalar", ".ScalarList", ".List", ".ScalarAndTensor"]),
    ("addcdiv addcmul", &[".Scalar", ".ScalarList", ".Tensor"]),
    ("norm powsum", &[".Scalar"]),
];

pub fn register(table: &mut Table<'_>) {
    for (names, overloads) in FORMS {
        for name in names.split_whitespace() {
            for overload in overloads {
                table.multi(&format!("_foreach_{name}{overload}"), move |c| each(c, name));
            }
        }
    }
}

fn each<'b>(c: &Call<'b>, name: &str) -> Result<Vec<Var<'b>>> {
    let declared = c.schema.arguments().iter().filter(|argument| !argument.is_out());
    let arguments = Vec::from_iter(declared.map(|argument| match c.arg(&argument.name) {
        Arg::Tensor(scalars) if argument.name == "scalars" => unpacked(*scalars),
        other => other.clone(),
    }));
    let mut lengths = arguments.iter().filter_map(|argument| {
        if let Arg::List(items) = argument { Some(items.len()) } else { None }
    });
    let length = lengths.next().unwrap_or(0);
    if lengths.any(|other| other != length) {
        return Err("the lists must have one length".into());
    }
    let at = |position: usize| {
        Vec::from_iter(arguments.iter().map(|argument| match argument {
            Arg::List(items) => items[position].clone(),
            shared => shared.clone(),
        }))
    };
    (0..length).map(|position| plain(c, name, &at(position))).collect()
}

/// The elements of a vector, as a list of scalars.
fn unpacked(scalars: Var<'_>) -> Arg<'_> {
    let count = scalars.count().known_usize().unwrap_or(0);
    Arg::list((0..count).map(|position| scalars.flatten().select(0, position).item()))
}

fn plain<'b>(c: &Call<'b>, name: &str, arguments: &[Arg<'b>]) -> Result<Var<'b>> {
    let over_all_axes = |name| {
        let (leading, dtype) = arguments.split_at(arguments.len().min(2));
        c.aten(name, &[leading, &[Arg::None, false.into()], dtype].concat())
    };
    match name {
        "norm" => over_all_axes("linalg_vector_norm"),
        "powsum" => over_all_axes("linalg__powsum"),
        // These take scalars too.
        "maximum" => plain(c, "clamp_min", arguments),
        "minimum" => plain(c, "clamp_max", arguments),
        _ => {
            let overloads = c.registry.catalog().overloads(&format!("aten::{name}"));
            let overload = overloads
                .iter()
                .find(|schema| {
                    takes(schema, arguments) && lowering_of(c.registry, schema).is_some()
                })
                .ok_or_else(|| format!("no overload of {name} takes these arguments"))?;
            c.aten(overload.full_name(), arguments)
        }
    }
}

/// Whether a functional overload has tensors just where the arguments do, and needs no more.
fn takes(schema: &Schema, arguments: &[Arg<'_>]) -> bool {
    let Some((given, rest)) = schema.arguments().split_at_checked(arguments.len()) else {
        return false;
    };
    let mut pairs = given.iter().zip(arguments);
    schema.kind() == Kind::Functional
        && rest.iter().all(|declared| declared.default_value().is_some())
        && pairs
            .all(|(own, given)| (*own.ty.base() == BaseType::Tensor) == given.as_tensor().is_some())
}

//! Finds every operator of a program that cannot run, before any is lowered.

use std::collections::BTreeMap;

use rushlight_backend::Registry;
use rushlight_ir::SourceLine;
use rushlight_pt2::{Argument, Graph, Program, Target};
use rushlight_schema::Schema;

use crate::functionalize::{INNER_TENSOR, higher_order, python};
use crate::guess;
use crate::table::{Refusal, lowering_of};

const CUSTOM: &str = "the file holds only the name of a custom operator; define it, load its plugin, or in Python use rushlight.adopt";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unsupported {
    pub operator: String,
    /// How many nodes call it.
    pub count: usize,
    /// The distinct lines that call it, in order of appearance.
    pub sources: Vec<SourceLine>,
    pub remedy: String,
    /// For a custom operator that is not defined: what its calls show of its schema.
    pub schema: Option<Schema>,
}

pub fn is_supported(registry: &Registry, schema: &Schema) -> bool {
    schema.full_name() == INNER_TENSOR || lowering_of(registry, schema).is_some()
}

/// The unsupported operators, by name.
pub fn unsupported(program: &Program, registry: &Registry) -> Vec<Unsupported> {
    let mut found = BTreeMap::new();
    search(&program.graph, registry, &mut found);
    found.into_values().collect()
}

fn search(graph: &Graph, registry: &Registry, found: &mut BTreeMap<String, Unsupported>) {
    for node in &graph.nodes {
        let mut targets = vec![&node.target];
        node.subgraphs().for_each(|subgraph| search(subgraph, registry, found));
        for (_, argument) in &node.inputs {
            if let Argument::Operator(target) = argument {
                targets.push(target);
            }
        }
        for (operator, remedy) in
            targets.into_iter().filter_map(|target| objection(target, registry))
        {
            let entry = found.entry(operator).or_insert_with_key(|operator| Unsupported {
                operator: operator.clone(),
                count: 0,
                sources: Vec::new(),
                remedy: registry.find::<Refusal>(operator).map_or(remedy, |own| &own.0).into(),
                schema: None,
            });
            if remedy == CUSTOM
                && let Some(guess) = guess::schema(&entry.operator, node, graph)
            {
                entry.schema = match entry.schema.take() {
                    Some(earlier) => guess::merged(earlier, guess),
                    None => Some(guess),
                };
            }
            entry.count += 1;
            let source =
                node.origin.source.as_deref().filter(|source| !entry.sources.contains(source));
            entry.sources.extend(source.cloned());
        }
    }
}

/// What to do about an operator that decomposing would not remove.
fn remedy_for(name: &str) -> Option<&'static str> {
    const REMEDIES: [(&str, &str); 6] = [
        (
            "sparse _spdiags _spsolve smm sspaddmm",
            "sparse tensors are not supported; use dense ones",
        ),
        ("nested", "nested tensors are not supported; pad the batch and pass a mask"),
        (
            "int4pack 4bit fbgemm _mixed_dtypes_linear _cslt torchao::",
            "its weights are packed for one kind of processor; quantise with PT2E, or with \
             torchao's Int8WeightOnlyConfig or IntxWeightOnlyConfig",
        ),
        ("_philox_", "keyed random numbers are not supported; use torch.rand and its kin"),
        ("_fused_ada _fused_sgd _amp_", "make the optimiser with fused=False, and no GradScaler"),
        ("_standard_gamma_grad _dirichlet_grad", "use sample() in place of rsample()"),
    ];
    let applies = |words: &str| words.split(' ').any(|word| name.contains(word));
    REMEDIES.into_iter().find(|(words, _)| applies(words)).map(|(_, remedy)| remedy)
}

/// The name of a target that cannot run, and what to do about it.
fn objection(target: &Target, registry: &Registry) -> Option<(String, &'static str)> {
    const DECOMPOSE: &str =
        "call run_decompositions() before saving, or write it with other operators";
    match target {
        Target::HigherOrder(name) => {
            let remedy = higher_order::remedy(name).unwrap_or(DECOMPOSE);
            higher_order::find(name).is_none().then(|| (format!("higher_order::{name}"), remedy))
        }
        Target::Python(name)
            if higher_order::vmap::is_marker(name) || python::find(name).is_some() =>
        {
            None
        }
        Target::Python(name) if name.starts_with("torch._functorch.") => Some((
            name.clone(),
            "call run_decompositions() before saving, which writes out jvp and grad",
        )),
        Target::Python(name) => Some((name.clone(), DECOMPOSE)),
        Target::Operator { name, overload } => match registry.catalog().get(name, overload) {
            Some(schema) => (!is_supported(registry, &schema))
                .then(|| (schema.full_name().into(), remedy_for(name).unwrap_or(DECOMPOSE))),
            None => {
                let full_name =
                    if overload.is_empty() { name.clone() } else { format!("{name}.{overload}") };
                Some((full_name, if name.starts_with("aten::") { DECOMPOSE } else { CUSTOM }))
            }
        },
    }
}

//! Brings a saved graph's intermediate values out, to compare them with PyTorch's.

use std::collections::HashSet;

use rushlight_pt2::{Argument, Node, OutputKind, Program, Target};

use crate::{Error, Result};

/// The names of the tensors that a node gives.
pub fn tensors_of(node: &Node) -> impl Iterator<Item = &str> {
    let results = node.outputs.iter().flat_map(|output| match output {
        Argument::List(items) => &items[..],
        single => std::slice::from_ref(single),
    });
    results
        .filter_map(|result| if let Argument::Tensor(name) = result { Some(&**name) } else { None })
}

/// Adds an output for each named tensor, with the value that it has just after its node.
pub fn add_outputs(program: &mut Program, names: &[String]) -> Result<()> {
    let graph = &mut program.graph;
    let copy_of = |name: &str| format!("{name} (probed)");
    let mut waiting = HashSet::<&str>::from_iter(names.iter().map(String::as_str));
    for node in std::mem::take(&mut graph.nodes) {
        let mut copies = Vec::new();
        for name in tensors_of(&node) {
            let Some(meta) = graph.tensors.get(name).filter(|_| waiting.remove(name)) else {
                continue;
            };
            graph.tensors.insert(copy_of(name), meta.clone());
            // A copy, since a later node may write to the original.
            copies.push(Node {
                target: Target::Operator { name: "aten::clone".into(), overload: String::new() },
                inputs: vec![("self".into(), Argument::Tensor(name.into()))],
                outputs: vec![Argument::Tensor(copy_of(name))],
                origin: node.origin.clone(),
            });
        }
        graph.nodes.push(node);
        graph.nodes.append(&mut copies);
    }
    if let Some(name) = waiting.iter().min() {
        return Err(Error::input(format!("no node gives a tensor named `{name}`")));
    }
    graph.outputs.extend(names.iter().map(|name| Argument::Tensor(copy_of(name))));
    program.outputs.extend(names.iter().map(|_| OutputKind::User));
    Ok(())
}

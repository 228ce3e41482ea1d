//! Kernels that others define, and the work that a gradient holds.

use rushlight_gradients::{Differentiable, Rule, Seed};
use rushlight_ir::{Function, Module, Op};

use crate::support::{Point, REGISTRY, compile, module, pullback};

/// `exp(x0) + x1²`, where the first comes from a kernel that has no rule.
fn with_unknown_kernel() -> Module {
    module(&[&[2], &[2]], |x| {
        let opaque = x[0].builder.kernel("studio::exp", &x[..1], &[], vec![x[0].ty()])[0];
        vec![opaque + x[1].square()]
    })
}

#[test]
fn a_missing_rule_is_an_error_only_on_the_needed_path() {
    let mut graph = Differentiable::new(with_unknown_kernel(), &REGISTRY);
    assert!(pullback(&mut graph.clone()).unwrap_err().contains("studio::exp has no gradient"));
    graph.differentiate(&["x1"], &[Seed { result: 0, input: None }], false).unwrap();
    let inputs = [(); 2].map(|()| Point { shape: vec![2], values: vec![1.0, -3.0] });
    assert_eq!(compile(&graph)(&inputs)[0].values, [2.0, -6.0]);
}

#[test]
fn a_rule_can_be_attached_to_a_kernel() {
    let mut registry = REGISTRY.clone();
    registry
        .attach("studio::exp", Rule::new(|s| Ok(vec![Some(s.cotangent(0) * s.inputs[0].exp())])));
    let mut graph = Differentiable::new(with_unknown_kernel(), &registry);
    graph.differentiate(&["x0"], &[Seed { result: 0, input: None }], false).unwrap();
    let inputs = [(); 2].map(|()| Point { shape: vec![2], values: vec![0.0, 1.0] });
    assert_eq!(compile(&graph)(&inputs)[0].values, [1.0, 1f64.exp()]);
}

#[test]
fn a_linear_loop_keeps_nothing_and_does_not_run_forward() {
    let forward = module(&[&[2], &[2]], |x| {
        x[0].builder.repeat(&5.into(), x, &[], |_, _, own, _| vec![own[0] * 2, own[1].sin()])
    });
    let mut graph = Differentiable::new(forward, &REGISTRY);
    graph.differentiate(&["x0"], &[Seed { result: 0, input: None }], false).unwrap();
    let mut graph = graph.finish().graph;
    rushlight_compile::prune(&mut graph);
    let bodies = Vec::from_iter(graph.nodes.iter().filter_map(|node| node.op.subgraphs().last()));
    assert_eq!(bodies.len(), 1);
    let is_waste = |op: &Op| matches!(op, Op::Slice(_) | Op::Elementwise(Function::Sin));
    assert!(!bodies[0].nodes.iter().any(|node| is_waste(&node.op)));
}

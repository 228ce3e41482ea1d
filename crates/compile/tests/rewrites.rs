//! That each rewrite happens. The CPU backend's tests and the recorded ones check the results.

use rushlight_backend::Registry;
use rushlight_compile::Folder;
use rushlight_ir::{Builder, DType, Function, Graph, Module, Op, Tensor, Type, Var};

fn simplified(shape: &[usize], build: impl for<'b> Fn(Var<'b>) -> Var<'b>) -> Graph {
    let (builder, mut registry) = (Builder::new(0), Registry::new());
    rushlight_reference::register(&mut registry);
    let result = build(builder.input(Type::new(DType::F32, shape.to_vec())));
    let mut module = Module { graph: builder.finish(&[result]), ..Module::default() };
    rushlight_compile::simplify(&mut module, &Folder::new(&registry, usize::MAX)).unwrap();
    module.graph
}

/// The nodes that do work.
fn work(graph: &Graph) -> Vec<Op> {
    let ops = graph.nodes.iter().map(|node| node.op.clone());
    ops.filter(|op| !op.is_view() && !matches!(op, Op::Constant(_))).collect()
}

fn weights(x: Var<'_>, shape: [usize; 2]) -> Var<'_> {
    let values = Vec::from_iter((0..shape[0] * shape[1]).map(|at| at as i8));
    x.builder.constant(Tensor::from_values(DType::I8, &shape, &values)).cast(DType::F32)
}

#[test]
fn attention_with_a_triangular_mask_becomes_one_causal_node() {
    let graph = simplified(&[1, 2, 6, 4], |x| {
        let [queries, keys] = [2, 3].map(|axis| x.builder.positions(6, axis, 4));
        let scores = (x * 0.5).matmul(x.transposed()) / 4.0;
        scores.where_(keys.le(queries), f64::NEG_INFINITY).softmax(false, 3).matmul(x)
    });
    assert_eq!(work(&graph), [Op::Attention { causal: true, scale: 0.125.into() }]);
}

#[test]
fn a_written_out_layer_norm_becomes_one_node() {
    let graph = simplified(&[3, 8], |x| {
        let (centered, row) = (x - x.mean_keeping(&[1]), weights(x, [1, 8]));
        centered * (centered.square().mean_keeping(&[1]) + 0.5).rsqrt() * row + row
    });
    let norm = Op::Normalize { centered: true, epsilon: 0.5.into(), weight: true, bias: true };
    assert_eq!(work(&graph), [norm]);
}

#[test]
fn narrow_weights_stay_narrow() {
    let graph = simplified(&[3, 64], |x| {
        x.matmul((weights(x, [80, 64]) * weights(x, [80, 1])).transposed())
    });
    assert_eq!(work(&graph), [Op::Cast, Op::MatMul, Op::Elementwise(Function::Mul)]);
}

#[test]
fn sibling_projections_are_one_product() {
    let graph =
        simplified(&[3, 8], |x| x.matmul(weights(x, [8, 5])) * x.matmul(weights(x, [8, 5])));
    assert_eq!(work(&graph).iter().filter(|&op| *op == Op::MatMul).count(), 1);
}

#[test]
fn only_the_row_that_is_used_is_computed() {
    let graph = simplified(&[9, 8], |x| (x.matmul(weights(x, [8, 8])).tanh() + x).narrow(0, 4, 1));
    let product = graph.nodes.iter().find(|node| node.op == Op::MatMul).unwrap();
    assert_eq!(*graph.ty(product.outputs[0]), Type::new(DType::F32, [1, 8]));
}

#[test]
fn elementwise_work_moves_in_front_of_a_join() {
    let graph = simplified(&[2, 8], |x| x.builder.concat(&[x, x.exp()], 1).tanh());
    assert_eq!(work(&graph).last(), Some(&Op::Concat { axis: 1 }));
}

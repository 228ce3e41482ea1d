//! The verifier takes what the builder makes, and refuses each small change to it.

use proptest::prelude::*;
use rushlight_ir::{Builder, DType, Graph, Op, Reduction, Type, Var, verify};

fn extend(x: Var<'_>, choice: u8, axis: usize) -> Var<'_> {
    let axis = axis % x.rank();
    match choice {
        0 => x + 1,
        1 => x.transpose(0, axis),
        2 => x.reduce_keeping(Reduction::Max, &[axis]),
        3 => x.builder.concat(&[x, x], axis),
        4 => x.scan(Reduction::Sum, axis),
        5 => x.gather(axis, x.arg_sort(false, axis)),
        _ => x.matmul(x.transposed()),
    }
}

fn graphs() -> impl Strategy<Value = Graph> {
    let steps = prop::collection::vec((0..7u8, 0..4usize), 0..6);
    (prop::collection::vec(1..5usize, 2..5), steps).prop_map(|(shape, steps)| {
        let builder = Builder::new(0);
        let first = -builder.input(Type::new(DType::F32, shape));
        let last = steps.iter().fold(first, |x, &(choice, axis)| extend(x, choice, axis));
        assert_eq!(builder.take_fault(), None);
        builder.finish(&[last])
    })
}

proptest! {
    #![proptest_config(crate::seeded(256))]

    #[test]
    fn each_value_is_defined_once_before_its_uses(graph in graphs(), node: prop::sample::Index) {
        prop_assert_eq!(verify(&graph), Ok(()));
        let node = node.index(graph.nodes.len());
        let (mut without, mut twice) = (graph.clone(), graph);
        let removed = without.nodes.remove(node);
        twice.nodes.push(removed);
        prop_assert!(verify(&without).is_err());
        prop_assert_eq!(verify(&twice), Err("a value is defined twice".into()));
    }

    #[test]
    fn a_wrong_result_type_is_refused(
        mut graph in graphs(),
        node: prop::sample::Index,
        axis: Option<prop::sample::Index>,
    ) {
        let node = node.index(graph.nodes.len());
        graph.nodes.truncate(node + 1);
        let mut ty = graph.ty(graph.nodes[node].outputs[0]).clone();
        // These take that part of their type from the result itself.
        match (&graph.nodes[node].op, axis) {
            (Op::Scalar(_), _) => ty.shape.push(1.into()),
            (Op::Iota | Op::Expand, _) | (_, None) => ty.dtype = DType::I8,
            (_, Some(axis)) => {
                let size = axis.get_mut(&mut ty.shape);
                *size = &*size + 1;
            }
        }
        graph.outputs = vec![graph.new_value(ty)];
        graph.nodes[node].outputs = graph.outputs[..].into();
        prop_assert!(verify(&graph).is_err_and(|fault| fault.contains("cannot take")));
    }
}

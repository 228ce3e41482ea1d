use proptest::prelude::*;
use rushlight_ir::DType::*;
use rushlight_ir::{Indexing, Op, Reduction, Tensor, Type, layout};
use rushlight_reference::evaluate;

use crate::support::*;

const WRAPPING: Indexing = Indexing { axis: 0, wraps: true };

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn index_and_scatter_follow_their_definition(
        outer in shapes(0..3),
        split in 0..3usize,
        middle in prop::collection::vec(0..4usize, 0..3),
        indexed in 1..3usize,
        dtype in prop::sample::select(&[I16, F32, I64, C128][..]),
        seed in 0..u64::MAX / 2,
    ) {
        let (before, after) = outer.split_at(split.min(outer.len()));
        let indexing = Indexing { axis: before.len(), wraps: true };
        let shape = [before, &[5, 6][..indexed], after].concat();
        let picked = [before, &middle, after].concat();
        let indices = [1, 2].map(|n| random(I64, &middle, seed + n));
        let strides = layout::contiguous_strides(&shape);
        let targets = Vec::from_iter(positions(&picked).iter().map(|position| {
            let (outer, rest) = position.split_at(before.len());
            let (own, inner) = rest.split_at(middle.len());
            let chosen = [0, 1].map(|n| at(&indices[n], own).rem_euclid(5 + n as i64) as usize);
            let position = [outer, &chosen[..indexed], inner].concat();
            position.iter().zip(&strides).map(|(index, stride)| index * stride).sum::<usize>()
        }));

        let (data, updates) = (random(dtype, &shape, seed), random(dtype, &picked, seed + 3));
        let inputs = &[&data, &updates, &indices[0], &indices[1]][..2 + indexed];
        let original = integers(&data);
        let read = run(inputs, |x| x[0].index(indexing, &x[2..]));
        prop_assert_eq!(integers(&read), Vec::from_iter(targets.iter().map(|&at| original[at])));
        for combine in [None, Some(Reduction::Sum)] {
            let mut expected = original.clone();
            for (&target, update) in targets.iter().zip(integers(&updates)) {
                expected[target] = update + combine.map_or(0, |_| expected[target]);
            }
            let written = run(inputs, |x| x[0].scatter(indexing, &x[2..], x[1], combine));
            prop_assert_eq!(integers(&written), expected);
        }
    }

    #[test]
    fn parts_concatenate_to_the_whole(shape in shapes(1..4), axis: usize, cut: usize, seed: u64) {
        let (axis, whole) = (axis % shape.len(), random(C64, &shape, seed));
        let cut = cut % (shape[axis] + 1);
        let joined = run(&[&whole], |x| {
            let parts = [x[0].narrow(axis, 0, cut), x[0].narrow(axis, cut, shape[axis] - cut)];
            x[0].builder.concat(&parts, axis)
        });
        prop_assert_eq!(values::<u8>(&joined), values::<u8>(&whole));
    }

    #[test]
    fn nonzero_lists_positions_in_order(shape in shapes(0..4), seed: u64) {
        let numbers = random(I64, &shape, seed);
        let mut expected = positions(&shape);
        expected.retain(|position| at(&numbers, position) != 0);
        let ty = Type::new(I64, [expected.len(), shape.len()]);
        let found = evaluate(&REGISTRY, &Op::Nonzero, &[random(Bool, &shape, seed)], &[ty]);
        let expected = expected.iter().flatten().map(|&index| index as i64);
        prop_assert_eq!(integers(&found.unwrap()[0]), Vec::from_iter(expected));
    }
}

#[test]
fn nonzero_refuses_a_wrong_count() {
    let (mask, ty) = (vector(Bool, &[1u8, 1]), Type::new(I64, [1, 1]));
    let error = evaluate(&REGISTRY, &Op::Nonzero, &[mask], &[ty]).unwrap_err();
    assert_eq!(error, "a mask has 2 true elements: expected 1");
}

#[test]
fn a_bad_index_is_named_with_the_valid_range() {
    let error = |shape: &[usize], wraps: bool, index: i64| {
        let inputs = [&random(F32, shape, 0), &vector(I64, &[index])];
        try_run(&inputs, |x| x[0].index(Indexing { axis: 0, wraps }, &x[1..])).err()
    };
    let cases: [(&[usize], _, _, _); 4] = [
        (&[30, 2], false, 31, "a table of 30 rows: expected 0 to 29"),
        (&[30, 0], false, -1, "a table of 30 rows: expected 0 to 29"),
        (&[3], true, i64::MIN, "an axis of size 3: expected -3 to 2"),
        (&[0], true, 0, "an axis of size 0: no index is valid"),
    ];
    for (shape, wraps, index, place) in cases {
        let expected = format!("index {index} is out of range for {place}");
        assert_eq!(error(shape, wraps, index), Some(expected));
    }
    assert_eq!(error(&[30, 0], true, 31), None);

    let inputs = [&vector(I64, &[0i64; 3]), &vector(I64, &[3i64])];
    assert!(try_run(&inputs, |x| x[0].scatter(WRAPPING, &x[1..], x[1], None)).is_err());
}

#[test]
fn a_slice_update_leaves_the_rest_and_its_input() {
    let base = Tensor::from_values(I32, &[2, 4], &[0, 1, 2, 3, 4, 5, 6, 7]);
    let update = Tensor::from_values(I32, &[2, 2], &[-1, -2, -3, -4]);
    let result = run(&[&base, &update], |x| x[0].update_slice(1, 1, 2, x[1]));
    assert_eq!(integers(&result), [0, -1, 2, -2, 4, -3, 6, -4]);
    assert_eq!(integers(&base), [0, 1, 2, 3, 4, 5, 6, 7]);
    assert_eq!(integers(&run(&[&update], |x| x[0].flip(1))), [-2, -1, -4, -3]);
}

#[test]
fn views_copy_only_where_strides_fall_short() {
    let matrix = Tensor::from_values(I32, &[2, 3], &[0, 1, 2, 3, 4, 5]);
    assert_eq!(run(&[&matrix], |x| x[0].transposed().narrow(0, 1, 2)).storage(), matrix.storage());
    assert_eq!(integers(&run(&[&matrix], |x| x[0].transposed().flatten())), [0, 3, 1, 4, 2, 5]);
}

#[test]
fn running_out_of_memory_is_an_error() {
    for length in [1i64 << 58, i64::MAX] {
        assert!(evaluate(&REGISTRY, &Op::Iota, &[], &[Type::new(I64, [length])]).is_err());
    }
}

use proptest::prelude::*;
use rushlight_ir::DType::*;
use rushlight_ir::Reduction::{self, *};

use crate::support::*;

fn fold(reduction: Reduction, values: impl Iterator<Item = i64>) -> i64 {
    match reduction {
        Sum => values.sum(),
        Product => values.fold(1, i64::wrapping_mul),
        Max => values.max().unwrap_or(i64::MIN),
        Min => values.min().unwrap_or(i64::MAX),
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn reduce_follows_its_definition(
        shape in shapes(1..5),
        chosen: [bool; 4],
        reduction in prop::sample::select(&[Sum, Product, Max, Min][..]),
        seed: u64,
    ) {
        let x = random(I64, &shape, seed);
        let axes = Vec::from_iter((0..shape.len()).filter(|&axis| chosen[axis]));
        let [kept, reduced] = [false, true].map(|which| {
            let size = |axis: usize| if chosen[axis] == which { shape[axis] } else { 1 };
            positions(&Vec::from_iter((0..shape.len()).map(size)))
        });
        let expected = kept.iter().map(|kept| {
            let join = |reduced| Vec::from_iter(kept.iter().zip(reduced).map(|(a, b)| a + b));
            fold(reduction, reduced.iter().map(|reduced| at(&x, &join(reduced))))
        });
        let result = run(&[&x], |x| x[0].reduce(reduction, &axes));
        prop_assert_eq!(integers(&result), Vec::from_iter(expected));
    }

    #[test]
    fn lines_are_scanned_searched_and_sorted(
        shape in shapes(1..4),
        axis: usize,
        down: bool,
        dtype in prop::sample::select(&[I16, F32][..]),
        seed: u64,
    ) {
        let axis = axis % shape.len();
        let (numbers, x) = (random(I64, &shape, seed), random(dtype, &shape, seed));
        let (mut sums, mut order, mut best) = (Vec::new(), Vec::new(), Vec::new());
        for position in positions(&shape) {
            let line = Vec::from_iter((0..shape[axis]).map(|index| {
                at(&numbers, &[&position[..axis], &[index], &position[axis + 1..]].concat())
            }));
            let mut sorted = Vec::from_iter(0..line.len());
            sorted.sort_by_key(|&index| if down { -line[index] } else { line[index] });
            sums.push(line[..=position[axis]].iter().sum::<i64>());
            order.push(sorted[position[axis]] as i64);
            best.extend((position[axis] == 0).then_some(sorted[0] as i64));
        }
        prop_assert_eq!(integers(&run(&[&x], |x| x[0].scan(Sum, axis))), sums);
        prop_assert_eq!(integers(&run(&[&x], |x| x[0].arg_sort(down, axis))), order);
        if shape[axis] > 0 {
            prop_assert_eq!(integers(&run(&[&x], |x| x[0].arg_reduce(down, axis))), best);
        }
    }
}

#[test]
fn nan_is_largest_and_wins_every_search() {
    let x = vector(F64, &[0.0, -INF, -NAN, -0.0, INF, NAN]);
    assert_eq!(integers(&run(&[&x], |x| x[0].arg_sort(false, 0))), [1, 0, 3, 4, 2, 5]);
    assert_eq!(integers(&run(&[&x], |x| x[0].arg_sort(true, 0))), [2, 5, 4, 0, 3, 1]);
    for largest in [false, true] {
        assert_eq!(integers(&run(&[&x], |x| x[0].arg_reduce(largest, 0))), [2]);
    }
    assert_reals(&run(&[&x], |x| x[0].scan(Min, 0)), &[0.0, -INF, NAN, NAN, NAN, NAN]);
}

#[test]
fn nothing_reduces_to_the_identity_of_the_dtype() {
    let cases = [(I8, Max, -128.0), (U8, Min, 255.0), (F16, Max, -INF), (Bool, Min, 1.0)];
    for (dtype, reduction, identity) in cases {
        assert_reals(&run(&[&random(dtype, &[0], 0)], |x| x[0].reduce_all(reduction)), &[identity]);
    }
}

#[test]
fn totals_are_wide_until_they_are_stored() {
    let cancelling = vector(F32, &[1e8f32, 1.0, -1e8]);
    assert_reals(&run(&[&cancelling], |x| x[0].reduce_all(Sum)), &[1.0]);
    let trues = vector(Bool, &[1u8; 256]);
    assert_eq!(values::<u8>(&run(&[&trues], |x| x[0].reduce_all(Sum))), [1]);
    let unsigned = vector(U64, &[1, u64::MAX]);
    assert_eq!(values::<u64>(&run(&[&unsigned], |x| x[0].reduce_all(Max))), [u64::MAX]);
    let complex = vector(C64, &[1f32, 2.0, 3.0, 4.0]);
    assert_eq!(values::<f32>(&run(&[&complex], |x| x[0].reduce_all(Product))), [-5.0, 10.0]);
}

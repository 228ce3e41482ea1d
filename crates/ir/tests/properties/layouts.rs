//! Reshaped layouts against the addresses of their elements.

use proptest::prelude::*;
use rushlight_ir::{Layout, Number, Size, Symbol};

/// The address of each element in row-major order, with the one symbol bound to `n`.
fn addresses(layout: &Layout, n: i64) -> Vec<i64> {
    let value = |size: &Size| size.evaluate(&[Some(Number::Int(n))][..]).unwrap();
    let axes = layout.shape.iter().zip(&layout.strides);
    axes.fold(vec![value(&layout.offset)], |starts, (size, stride)| {
        let (size, stride) = (value(size), value(stride));
        starts.iter().flat_map(|start| (0..size).map(move |index| start + index * stride)).collect()
    })
}

/// Multiplies factors together, starting a new axis at each cut.
fn group(factors: &[Size], cuts: &[bool]) -> Vec<Size> {
    let mut shape: Vec<Size> = Vec::new();
    for (factor, cut) in factors.iter().zip(cuts) {
        match shape.last_mut() {
            Some(size) if !cut => *size = &*size * factor,
            _ => shape.push(factor.clone()),
        }
    }
    shape
}

/// The same factors in two orders, which are often the same.
fn factors() -> impl Strategy<Value = (Vec<Size>, Vec<Size>)> {
    let n = Size::from(Symbol::integer(0, "n", 0..=3, 2));
    let choices = [0, 1, 1, 2, 2, 2, 3, 3].map(Size::from).into_iter().chain([n.clone(), n + 1]);
    prop::collection::vec(prop::sample::select(Vec::from_iter(choices)), 0..6).prop_flat_map(
        |own| (Just(own.clone()), prop_oneof![Just(own.clone()), Just(own).prop_shuffle()]),
    )
}

proptest! {
    #![proptest_config(crate::seeded(2000))]

    #[test]
    fn reshaping_keeps_row_major_order(
        (from, to) in factors(),
        cuts: [[bool; 5]; 2],
        nesting in prop::array::uniform5(0..2u8),
        spacing in prop::array::uniform5(prop::sample::select(&[0, 1, 1, 1, 1, 2][..])),
        n in 0..4i64,
    ) {
        let (from, to) = (group(&from, &cuts[0]), group(&to, &cuts[1]));
        let mut order = Vec::from_iter(0..from.len());
        order.sort_by_key(|&axis| nesting[axis]);
        let mut layout = Layout { offset: 5.into(), ..Layout::dense(&from, &order) };
        layout.strides.iter_mut().zip(spacing).for_each(|(stride, by)| *stride = &*stride * by);

        if let Some(reshaped) = layout.reshaped(&to) {
            prop_assert_eq!(&reshaped.shape, &to);
            prop_assert_eq!(addresses(&reshaped, n), addresses(&layout, n));
        }
        prop_assert!(layout.reshaped(&from).is_some());
        let row_major = Layout::contiguous(&from).reshaped(&to);
        prop_assert!(row_major.is_some_and(|own| own.is_contiguous() || own.count().is(0)));
    }
}

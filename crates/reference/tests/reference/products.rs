//! Matrix products and sliding windows.

use proptest::prelude::*;
use rushlight_ir::DType::*;
use rushlight_ir::{Reduction, Size, Tensor, Window};

use crate::support::*;

/// A window, with the spatial sizes of an input and of a result that may reach past its end.
fn windows() -> impl Strategy<Value = (Window, Vec<usize>, Vec<usize>)> {
    let axis = (1..4usize, 1..3usize, 1..3usize, 0..3usize, 0..3usize);
    (shapes(0..4), prop::collection::vec(axis, 3))
        .prop_filter("small", |(input, _)| input.iter().map(|n| n + 1).product::<usize>() < 220)
        .prop_map(|(input, axes)| {
            let axes = &axes[..input.len()];
            let window = Window {
                size: axes.iter().map(|axis| axis.0).collect(),
                stride: axes.iter().map(|axis| axis.1).collect(),
                dilation: axes.iter().map(|axis| axis.2).collect(),
                padding: axes.iter().map(|axis| axis.3).collect(),
            };
            let result = input.iter().zip(axes).map(|(size, axis)| (size + axis.4) / axis.1);
            (window, input.clone(), result.collect())
        })
}

/// What one tap of the window sees of a channel, unless that is padding.
fn seen(
    x: &Tensor,
    window: &Window,
    plane: [usize; 2],
    to: &[usize],
    tap: &[usize],
) -> Option<i64> {
    let mut position = plane.to_vec();
    for axis in 0..tap.len() {
        let padded = to[axis] * window.stride[axis] + tap[axis] * window.dilation[axis];
        let index = padded.checked_sub(window.padding[axis]);
        position.push(index.filter(|&index| index < x.shape()[2 + axis])?);
    }
    Some(at(x, &position))
}

fn sizes(shape: &[usize]) -> Vec<Size> {
    shape.iter().map(|&size| size.into()).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 96, ..seeded() })]

    #[test]
    fn matmul_follows_its_definition(
        shape in shapes(3..6),
        shared: bool,
        dtype in prop::sample::select(&[I32, F32, C64][..]),
        seed: u64,
    ) {
        let (batch, &[m, k, n]) = shape.split_last_chunk().unwrap();
        let b_batch = if shared { &[] } else { batch };
        let operands = |dtype| {
            [(batch, [m, k], seed), (b_batch, [k, n], !seed)]
                .map(|(batch, matrix, seed)| random(dtype, &[batch, &matrix].concat(), seed))
        };
        let [a, b] = operands(I64);
        let expected = positions(&[batch, &[m, n]].concat()).into_iter().map(|position| {
            let (own, &[row, column]) = position.split_last_chunk().unwrap();
            let term = |i| {
                let in_b = [&own[..b_batch.len()], &[i, column]].concat();
                at(&a, &[own, &[row, i]].concat()) * at(&b, &in_b)
            };
            (0..k).map(term).sum::<i64>()
        });
        let result = run(&operands(dtype).each_ref(), |x| x[0].matmul(x[1]));
        prop_assert_eq!(integers(&result), Vec::from_iter(expected));
    }

    #[test]
    fn convolution_follows_its_definition(
        (window, input, spatial) in windows(),
        (batch, groups, filters, channels) in (1..3usize, 1..3usize, 1..3usize, 0..3usize),
        seed: u64,
    ) {
        let operands = |dtype| [
            random(dtype, &[&[batch, groups * channels], &input[..]].concat(), seed),
            random(dtype, &[&[groups * filters, channels], &window.size[..]].concat(), !seed),
        ];
        let [x, weight] = operands(I64);
        let taps = positions(&weight.shape()[1..]);
        let shape = [&[batch, groups * filters], &spatial[..]].concat();
        let expected = positions(&shape).into_iter().map(|to| {
            let term = |tap: &Vec<usize>| {
                let plane = [to[0], to[1] / filters * channels + tap[0]];
                let value = seen(&x, &window, plane, &to[2..], &tap[1..])?;
                Some(value * at(&weight, &[&to[1..2], tap].concat()))
            };
            taps.iter().filter_map(term).sum::<i64>()
        });
        let result = run(&operands(F32).each_ref(), |x| {
            x[0].convolution(x[1], window.clone(), groups, &sizes(&spatial))
        });
        prop_assert_eq!(integers(&result), Vec::from_iter(expected));
    }

    #[test]
    fn pooling_leaves_out_padding((window, input, spatial) in windows(), seed: u64) {
        let x = random(I64, &[&[2, 2], &input[..]].concat(), seed);
        let taps = positions(&window.size);
        let expected = positions(&[&[2, 2], &spatial[..]].concat()).into_iter().map(|to| {
            let plane = [to[0], to[1]];
            let values = taps.iter().filter_map(|tap| seen(&x, &window, plane, &to[2..], tap));
            values.max().unwrap_or(i64::MIN)
        });
        let result = run(&[&x], |x| x[0].pool(Reduction::Max, window.clone(), &sizes(&spatial)));
        prop_assert_eq!(integers(&result), Vec::from_iter(expected));
    }
}

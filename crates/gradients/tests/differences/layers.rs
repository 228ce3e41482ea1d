use rushlight_ir::{Cell, Reduction, Window};

use crate::support::{check, check_in, complex, sizes};

fn window(size: &[usize], stride: usize, dilation: usize, padding: usize) -> Window {
    let each = |value| vec![value; size.len()];
    Window {
        size: size.to_vec(),
        stride: each(stride),
        dilation: each(dilation),
        padding: each(padding),
    }
}

#[test]
fn products() {
    check("matrix", &[&[2, 3, 4], &[4, 2]], |x| vec![x[0].matmul(x[1])]);
    check("linear", &[&[3, 4], &[2, 4]], |x| vec![x[0].matmul(x[1].transposed())]);
    check("batches", &[&[2, 3, 4], &[1, 4, 2]], |x| vec![x[0].matmul(x[1])]);
    check("complex", &[&[3, 3], &[3, 3]], |x| {
        let z = complex(x[0], x[1]);
        vec![z.matmul(z.transposed()), z.matmul(z)]
    });
}

#[test]
fn convolutions() {
    check("grouped", &[&[2, 4, 6, 5], &[6, 2, 3, 2]], |x| {
        vec![x[0].convolution(x[1], window(&[3, 2], 2, 1, 1), 2, &sizes(&[3, 3]))]
    });
    check("depthwise", &[&[1, 3, 7], &[3, 1, 3]], |x| {
        vec![x[0].convolution(x[1], window(&[3], 1, 2, 2), 3, &sizes(&[7]))]
    });
    check("volume", &[&[1, 2, 3, 3, 3], &[2, 2, 2, 2, 2]], |x| {
        vec![x[0].convolution(x[1], window(&[2, 2, 2], 1, 1, 0), 1, &sizes(&[2, 2, 2]))]
    });
}

#[test]
fn pools() {
    for reduction in [Reduction::Sum, Reduction::Max, Reduction::Min] {
        check(&format!("{reduction:?}"), &[&[2, 2, 5, 6]], |x| {
            vec![x[0].pool(reduction, window(&[3, 3], 2, 1, 1), &sizes(&[3, 3])).square()]
        });
    }
}

#[test]
fn softmax_and_norms() {
    for flag in [false, true] {
        check("softmax", &[&[2, 4]], |x| vec![x[0].softmax(flag, 1)]);
        check("norm", &[&[2, 2, 4], &[4], &[4]], |x| {
            let [weight, bias] = [Some(x[1]), Some(x[2])];
            [(weight, bias), (None, bias), (weight, None)]
                .map(|(weight, bias)| x[0].normalize(flag, 1e-3.into(), weight, bias))
                .into()
        });
    }
}

#[test]
fn attention() {
    let shapes: [&[usize]; 4] = [&[2, 4, 3, 2], &[2, 2, 4, 2], &[2, 2, 4, 3], &[3, 4]];
    check("causal", &shapes[..3], |x| vec![x[0].attention(x[1], x[2], None, true, 0.7.into())]);
    check("biased", &shapes, |x| vec![x[0].attention(x[1], x[2], Some(x[3]), false, 0.7.into())]);
    check("a row with no key", &shapes, |x| {
        let mask = x[3].gt(-0.5) & x[0].builder.positions(3, 0, 2).gt(0);
        vec![x[0].attention(x[1], x[2], Some(mask), false, 0.7.into())]
    });
}

#[test]
fn attention_in_blocks() {
    let shapes: [&[usize]; 4] = [&[1, 2, 530, 2], &[1, 1, 3, 2], &[1, 1, 3, 2], &[530, 3]];
    check_in("long", -1.0..1.0, 2, &shapes, |x| {
        vec![x[0].attention(x[1], x[2], Some(x[3]), true, 0.7.into())]
    });
}

#[test]
fn recurrent_layers() {
    for (cell, reverse) in
        [(Cell::Lstm, false), (Cell::Gru, true), (Cell::Tanh, true), (Cell::Relu, false)]
    {
        let width = 2 * cell.gates();
        check(
            &format!("{cell:?}"),
            &[&[3, 2, width], &[width, 2], &[width], &[2, 2], &[2, 2]],
            |x| {
                x[0].recurrent(
                    cell,
                    reverse,
                    x[1],
                    x[2],
                    &x[3..if cell == Cell::Lstm { 5 } else { 4 }],
                )
            },
        );
    }
}

use rushlight_ir::{Indexing, Layout, Reduction};

use crate::support::{check, complex, integers, sizes};

const REDUCTIONS: [Reduction; 4] =
    [Reduction::Sum, Reduction::Product, Reduction::Max, Reduction::Min];

#[test]
fn views() {
    check("reshape", &[&[2, 3]], |x| vec![x[0].reshape(&sizes(&[3, 2])).square()]);
    check("permute", &[&[2, 3, 4]], |x| vec![x[0].permute(&[1, 2, 0]).square()]);
    check("expand", &[&[2, 1, 3]], |x| vec![x[0].expand(&sizes(&[2, 2, 4, 3])).square()]);
    check("slices", &[&[2, 7]], |x| vec![x[0].slice(1, 1, 3, 2) * x[0].slice(1, 2, 3, 1)]);
    check("split", &[&[2, 6]], |x| vec![x[0].slice(1, 3, 3, 1) * x[0].slice(1, 0, 3, 1)]);
    check("strided", &[&[2, 5]], |x| {
        let overlapping =
            Layout { shape: sizes(&[3, 3]), strides: sizes(&[2, 1]), offset: 1.into() };
        vec![x[0].strided(overlapping).square()]
    });
}

#[test]
fn joins_and_updates() {
    check("concat", &[&[2, 1], &[2, 3]], |x| {
        vec![x[0].builder.concat(&[x[0], x[1], x[0]], 1).sin()]
    });
    check("update", &[&[2, 6], &[2, 2]], |x| vec![x[0].update_slice(1, 1, 3, x[1]).square()]);
}

#[test]
fn indexing() {
    let indexing = Indexing { axis: 1, wraps: true };
    check("index", &[&[2, 3, 2]], |x| {
        vec![x[0].index(indexing, &[integers(x[0], &[2, -1, 0]), integers(x[0], &[1])]).square()]
    });
    check("sort", &[&[2, 5]], |x| vec![x[0].gather(1, x[0].arg_sort(true, 1)).square()]);
    check("arg_reduce", &[&[5]], |x| vec![x[0].take(0, x[0].arg_reduce(true, 0)).square()]);
    check("nonzero", &[&[7]], |x| vec![x[0].take(0, x[0].gt(0).nonzero()).square()]);
    check("replace", &[&[2, 4], &[2, 2]], |x| {
        vec![x[0].scatter(indexing, &[integers(x[0], &[3, 1])], x[1], None).square()]
    });
    for reduction in REDUCTIONS {
        check(&format!("scatter {reduction:?}"), &[&[2, 3], &[2, 4]], |x| {
            vec![x[0].put(1, integers(x[0], &[2, 0, 2, 2]), x[1], Some(reduction)).square()]
        });
    }
}

#[test]
fn reductions_and_scans() {
    for reduction in REDUCTIONS {
        check(&format!("reduce {reduction:?}"), &[&[2, 3, 2]], |x| {
            vec![x[0].reduce(reduction, &[0, 2]).square()]
        });
        check(&format!("scan {reduction:?}"), &[&[2, 4]], |x| {
            vec![x[0].scan(reduction, 1).square()]
        });
    }
    check("complex products", &[&[2, 3], &[2, 3]], |x| {
        let z = complex(x[0], x[1]);
        let scattered = z.put(1, integers(z, &[1, 1, 0]), z, Some(Reduction::Product));
        vec![z.reduce(Reduction::Product, &[1]), z.scan(Reduction::Product, 1), scattered]
    });
}

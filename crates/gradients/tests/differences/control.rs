use rushlight_ir::{DType, Reduction, Var};

use crate::support::{aten, check, check_in};

fn by_sign<'b>(x: Var<'b>, y: Var<'b>) -> Var<'b> {
    let branches = [
        x.builder.subgraph(&[x, y], |_, own| vec![own[0].sin() * own[1]]),
        x.builder.subgraph(&[x, y], |_, own| vec![own[0].square()]),
    ];
    x.builder.cond(x.reduce_all(Reduction::Sum).gt(0), branches, &[x, y])[0]
}

#[test]
fn branches() {
    for range in [0.1..1.0, -1.0..-0.1] {
        check_in("cond", range.clone(), 2, &[&[3], &[3]], |x| vec![by_sign(x[0], x[1])]);
        check_in("sizes differ", range, 2, &[&[3]], |x| {
            let branches = [
                x[0].builder.subgraph(x, |_, own| vec![own[0].slice(0, 0, 1, 1).exp()]),
                x[0].builder.subgraph(x, |_, own| vec![own[0].sin()]),
            ];
            x[0].builder.cond(x[0].select(0, 0).gt(0), branches, x)
        });
    }
}

#[test]
fn loops_over_rows() {
    check_in("scan", -1.0..1.0, 3, &[&[2], &[4, 2], &[2]], |x| {
        x[0].builder.repeat(
            &4.into(),
            &[x[0], x[1].filled(0)],
            &x[1..],
            |_, trip, carried, others| {
                let next =
                    by_sign(carried[0] + others[0].slice(0, trip, 1, 1).squeeze(0), others[1]);
                vec![next, carried[1].update_slice(0, trip, 1, (next * carried[0]).unsqueeze(0))]
            },
        )
    });
}

#[test]
fn a_gradient_that_takes_several_trips_to_arrive() {
    check("rotation", &[&[2]], |x| {
        let constant = x[0].filled(0.5);
        let last =
            x[0].builder.repeat(&4.into(), &[x[0], constant, constant], &[], |_, _, own, _| {
                vec![own[2].sin(), own[0].square(), own[1].exp()]
            });
        vec![last[1]]
    });
}

fn until_large<'b>(x: Var<'b>, rate: Var<'b>, limit: f64) -> Var<'b> {
    x.builder.while_loop(
        &[x, rate],
        |_, own| own[0].reduce_all(Reduction::Sum).lt(limit),
        |_, own| vec![own[0] + (own[0] * own[1]).tanh(), own[1]],
    )[0]
}

#[test]
fn loops_of_unknown_length() {
    for limit in [0.0, 6.0] {
        check_in("while", 0.3..1.0, 2, &[&[2], &[2]], |x| vec![until_large(x[0], x[1], limit)]);
    }
    check_in("nested", 0.3..1.0, 2, &[&[2], &[2]], |x| {
        x[0].builder.repeat(&2.into(), &x[..1], &x[1..], |_, _, carried, others| {
            vec![until_large(carried[0], others[0], 4.0) * 0.3]
        })
    });
}

#[test]
fn the_way_back_draws_the_same_numbers() {
    fn noisy(x: Var<'_>) -> Var<'_> {
        (x * aten("rand_like", &[x.into()])[0]).sin() + x
    }
    check_in("random", 0.3..1.0, 2, &[&[3]], |x| {
        let builder = x[0].builder;
        let looped = builder.while_loop(
            x,
            |_, own| own[0].reduce_all(Reduction::Sum).lt(5),
            |_, own| vec![noisy(own[0])],
        );
        let branches = [(); 2].map(|()| builder.subgraph(x, |_, own| vec![noisy(own[0])]));
        vec![noisy(builder.cond(builder.scalar(DType::Bool, true), branches, &looped)[0])]
    });
}

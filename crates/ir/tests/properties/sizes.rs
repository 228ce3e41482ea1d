//! Simplified sizes and comparisons against plain arithmetic.

use proptest::prelude::*;
use rushlight_ir::BinaryOperator::{self, *};
use rushlight_ir::{Expr, Number, Size, Symbol};

const SYMBOLS: usize = 3;

#[derive(Clone, Debug)]
enum Tree {
    Number(i64),
    Symbol(usize),
    Binary(BinaryOperator, Box<[Tree; 2]>),
}

impl Tree {
    /// Python's answer, or `None` on a division by zero or far from small numbers.
    fn value(&self, values: &[i64]) -> Option<i64> {
        let (operator, a, b) = match self {
            Tree::Number(value) => return Some(*value),
            Tree::Symbol(index) => return Some(values[*index]),
            Tree::Binary(operator, sides) => {
                (operator, sides[0].value(values)?, sides[1].value(values)?)
            }
        };
        let quotient = (b != 0).then(|| (a as f64 / b as f64).floor() as i64);
        let value = match operator {
            Add => a + b,
            Sub => a - b,
            Mul => a * b,
            FloorDiv => quotient?,
            Mod => a - quotient? * b,
            Min => a.min(b),
            _ => a.max(b),
        };
        (value.abs() < 1 << 20).then_some(value)
    }

    fn size(&self, symbols: &[Size]) -> Size {
        match self {
            Tree::Number(value) => (*value).into(),
            Tree::Symbol(index) => symbols[*index].clone(),
            Tree::Binary(operator, sides) => {
                let result =
                    Expr::binary(*operator, sides[0].size(symbols), sides[1].size(symbols));
                result.as_size().expect("arithmetic on integers gives an integer")
            }
        }
    }
}

fn trees(depth: u32) -> impl Strategy<Value = Tree> {
    let leaf = prop_oneof![(-4..9i64).prop_map(Tree::Number), (0..SYMBOLS).prop_map(Tree::Symbol)];
    leaf.prop_recursive(depth, 16, 2, |inner| {
        let operator = prop::sample::select(&[Add, Sub, Mul, Mul, FloorDiv, Mod, Min, Max][..]);
        (operator, inner.clone(), inner).prop_map(|(op, a, b)| Tree::Binary(op, Box::new([a, b])))
    })
}

/// Symbols, and values that lie in their ranges.
#[derive(Clone, Debug)]
struct World {
    symbols: Vec<Size>,
    values: Vec<i64>,
}

impl World {
    fn bindings(&self) -> Vec<Option<Number>> {
        self.values.iter().map(|&value| Some(value.into())).collect()
    }
}

fn worlds() -> impl Strategy<Value = World> {
    let slack = || prop::sample::select(&[0, 0, 1, 2, 5, i64::MAX][..]);
    prop::collection::vec((-3..12i64, slack(), slack()), SYMBOLS).prop_map(|choices| {
        let symbols = choices.iter().enumerate().map(|(index, &(value, below, above))| {
            let range = value.saturating_sub(below)..=value.saturating_add(above);
            Symbol::integer(index, &format!("s{index}[{range:?}]"), range, value).into()
        });
        World { symbols: symbols.collect(), values: choices.iter().map(|own| own.0).collect() }
    })
}

proptest! {
    #![proptest_config(crate::seeded(2000))]

    #[test]
    fn a_simplified_size_keeps_its_value_within_its_bounds(tree in trees(4), world in worlds()) {
        let Some(value) = tree.value(&world.values) else { return Ok(()) };
        let size = tree.size(&world.symbols);
        prop_assert_eq!(size.evaluate(&world.bindings()[..]), Some(value), "{}", size);
        let (low, high) = size.bounds();
        prop_assert!((low..=high).contains(&value.into()), "{size} is not in {low} to {high}");
    }

    #[test]
    fn substitution_keeps_the_value(tree in trees(4), world in worlds(), shift in -3..4i64) {
        let Some(value) = tree.value(&world.values) else { return Ok(()) };
        let size = tree.size(&world.symbols);
        let known = size.substitute(&|symbol| Some(world.values[symbol.index()].into()));
        prop_assert_eq!(known, Some(value.into()));

        let other = Size::from(Symbol::integer(0, "other", -3..=3, 0));
        let zero = other - shift;
        let moved = size.substitute(&|own| Some((&zero + world.values[own.index()]).into()));
        prop_assert_eq!(moved.unwrap().evaluate(&[Some(shift.into())][..]), Some(value));
    }

    #[test]
    fn a_comparison_folds_only_to_the_truth(a in trees(3), b in trees(2), world in worlds()) {
        let values = a.value(&world.values).zip(b.value(&world.values));
        let Some((x, y)) = values else { return Ok(()) };
        let (a, b) = (a.size(&world.symbols), b.size(&world.symbols));
        let truths = [x == y, x != y, x < y, x <= y, x > y, x >= y];
        for (operator, truth) in [Eq, Ne, Lt, Le, Gt, Ge].into_iter().zip(truths) {
            let answer = Expr::binary(operator, &a, &b).evaluate(&world.bindings()[..]);
            prop_assert_eq!(answer, Some(truth.into()), "{} {:?} {}", a, operator, b);
        }
    }
}

#[test]
fn ranges_decide_what_they_can() {
    let n = Size::from(Symbol::integer(0, "n", 2..=64, 8));
    assert_eq!(Expr::less(1, &n).known(), Some(true.into()));
    assert_eq!(Expr::equal(&n * 2, 129).known(), Some(false.into()));
    assert_eq!(Expr::less(&n, &n + 1).known(), Some(true.into()));
    assert_eq!(Expr::less(&n, 64).known(), None);
    assert_eq!((&n * 6 + 2).floor_div(3), &n * 2);
    assert_eq!(n.modulo(65), n);
}

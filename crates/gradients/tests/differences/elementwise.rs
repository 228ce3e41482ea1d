use rushlight_gradients::Differentiable;
use rushlight_ir::Function::{self, *};
use rushlight_ir::{DType, Var};

use crate::support::{REGISTRY, check, check_in, complex, module, pullback};

/// PyTorch gives these no gradient either.
const WITHOUT_GRADIENT: [Function; 9] = [
    AiryAi, ChebyshevT, ChebyshevU, ChebyshevV, ChebyshevW, HermiteH, HermiteHe, Laguerre, Legendre,
];

fn gives_floats(function: Function, dtype: DType) -> bool {
    function.result(&vec![dtype; function.arity()]).is_some_and(|result| !result.is_integral())
}

fn applied<'b>(function: Function, x: &[Var<'b>]) -> Vec<Var<'b>> {
    let operands = match function {
        Zeta | LowerGamma | UpperGamma => [x[0].filled(2.5), x[1]],
        Ldexp => [x[0], x[0].filled(3)],
        _ => [x[0], x[1]],
    };
    vec![x[0].builder.elementwise(function, &operands[..function.arity()])]
}

#[test]
fn every_real_function() {
    for &function in Function::ALL.iter().filter(|&&own| gives_floats(own, DType::F64)) {
        if WITHOUT_GRADIENT.contains(&function) {
            let mut graph =
                Differentiable::new(module(&[&[2], &[2]], |x| applied(function, x)), &REGISTRY);
            assert!(pullback(&mut graph).unwrap_err().contains("no gradient"));
            continue;
        }
        let range = match function {
            Acosh => 1.2..3.0,
            Asin | Acos | Atanh | ErfInverse => -0.8..0.8,
            Ndtri => 0.1..0.9,
            Sqrt | Rsqrt | Log | Log1p | Log2 | Log10 | Pow | Lgamma | Digamma | Zeta
            | LowerGamma | UpperGamma | BesselY0 | BesselY1 | ScaledBesselK0 | ScaledBesselK1 => {
                0.2..3.0
            }
            Tan => -1.2..1.2,
            _ => -4.0..4.0,
        };
        check_in(&format!("{function:?}"), range, 2, &[&[6], &[6]], |x| applied(function, x));
    }
}

#[test]
fn every_complex_function() {
    for &function in Function::ALL.iter().filter(|&&own| gives_floats(own, DType::C128)) {
        check(&format!("complex {function:?}"), &[&[3][..]; 4], |x| {
            applied(function, &[complex(x[0], x[1]), complex(x[2], x[3])])
        });
    }
}

#[test]
fn choices_and_casts() {
    check("select", &[&[6], &[6]], |x| vec![x[0].sin().where_(x[0].lt(x[1]), x[1].square())]);
    check("cast", &[&[3], &[3]], |x| {
        vec![(x[0].cast(DType::C128) * complex(x[1], x[0])).cast(DType::F64)]
    });
}

#[test]
fn a_branch_that_is_not_taken_may_have_no_slope() {
    check("root", &[&[8]], |x| vec![x[0].sqrt().where_(x[0].gt(0), x[0] * 2)]);
}

use rushlight_ir::Var;
use rushlight_ops::Arg;
use rushlight_ops::matrix::{adjoint, identity, recompose, rows};

use crate::support::{aten, check, check_in, complex};

const SHAPES: [&[usize]; 3] = [&[2, 3, 3], &[4, 2], &[2, 4]];

/// Checks a function of one matrix, real and complex.
#[track_caller]
fn check_matrix(name: &str, shape: &[usize], build: impl for<'b> Fn(Var<'b>) -> Vec<Var<'b>>) {
    check(name, &[shape], |x| build(x[0]));
    check(name, &[shape, shape], |x| build(complex(x[0], x[1])));
}

fn dominant(x: Var<'_>) -> Var<'_> {
    x + identity(x, &rows(x), &rows(x)) * 3
}

#[test]
fn triangular_factors() {
    for shape in SHAPES {
        check_matrix("lu", shape, |a| aten("linalg_lu", &[a.into()]));
    }
    check_matrix("cholesky", SHAPES[0], |a| {
        aten("linalg_cholesky", &[dominant(a.matmul(adjoint(a))).into()])
    });
    check_matrix("solve", SHAPES[0], |a| {
        aten("linalg_solve", &[dominant(a).into(), a.sin().into()])
    });
    for [upper, unit] in [[true, true], [true, false], [false, true], [false, false]] {
        check_matrix("triangle", SHAPES[0], |a| {
            let flags = [upper, true, unit].map(Arg::from);
            aten(
                "linalg_solve_triangular",
                &[&[dominant(a).into(), a.sin().into()], &flags[..]].concat(),
            )
        });
    }
}

#[test]
fn reflections() {
    check_matrix("basis", SHAPES[1], |a| {
        aten("linalg_householder_product", &[a.into(), a.select(0, 0).sin().into()])
    });
    for transposes in [false, true] {
        check_matrix("reflect", SHAPES[1], |a| {
            let tensors = [a, a.select(0, 0).sin(), a.cos()].map(Arg::from);
            aten("ormqr", &[&tensors[..], &[true.into(), transposes.into()]].concat())
        });
    }
}

#[test]
fn spectra() {
    for shape in SHAPES {
        check_matrix("svd", shape, |a| {
            let parts = aten("linalg_svd", &[a.into(), false.into()]);
            vec![parts[1], recompose(parts[0], parts[1].square(), adjoint(parts[2]))]
        });
        check_matrix("values", shape, |a| aten("linalg_svdvals", &[a.into()]));
    }
    check_matrix("eigh", SHAPES[0], |a| {
        let [parts, values] =
            ["linalg_eigh", "linalg_eigvalsh"].map(|name| aten(name, &[(a + adjoint(a)).into()]));
        vec![values[0], recompose(parts[1], parts[0].sin(), parts[1])]
    });
    check_matrix("eig", SHAPES[0], |a| {
        let parts = aten("linalg_eig", &[a.into()]);
        vec![recompose(parts[1], parts[0].sin(), parts[1])]
    });
    check_matrix("exponential", SHAPES[0], |a| aten("linalg_matrix_exp", &[a.into()]));
}

#[test]
fn fourier_transforms() {
    for length in [4, 5] {
        check_matrix("fft", &[2, length], |x| aten("fft_fft", &[x.into()]));
        check("rfft", &[&[2, length]], |x| aten("fft_rfft", &[x[0].sin().into()]));
        check_matrix("irfft", &[2, 3], |x| aten("fft_irfft", &[x.sin().into(), length.into()]));
    }
}

#[test]
fn scans_and_distances() {
    check_matrix("logcumsumexp", &[2, 4], |x| aten("logcumsumexp", &[x.into(), 1.into()]));
    for p in [1.0, 2.0, 3.5, f64::INFINITY] {
        check_in("cdist", -1.0..1.0, 1, &[&[2, 3, 2], &[4, 2]], |x| {
            aten("cdist", &[x[0].into(), x[1].into(), p.into()])
        });
    }
}

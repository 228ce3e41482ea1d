//! Which kernels a graph becomes. Their answers are checked in `tests/agreement.rs`.

use rushlight_ir::{Builder, DType, Function, Indexing, Size, Symbol, Type, Var, Window};

use super::{Abilities, Planned, Work, plan};
use crate::generate::generate;

/// The kinds of kernel, and all of their source.
fn kernels(builder: &Builder, result: Var<'_>, has_algorithm: bool) -> (Vec<String>, String) {
    let abilities = Abilities {
        has_tensor_cores: true,
        tf32_matmul: false,
        tf32_convolution: true,
        library_takes: &|_| Ok(has_algorithm),
    };
    let describe = |entry: &Planned| match entry {
        Planned::Step(_) => ("step".into(), String::new()),
        Planned::Task(task) => match &task.work {
            Work::Library(own) => (format!("library of {}", own.inputs().len()), String::new()),
            _ => (generate(task).kind.into(), generate(task).text),
        },
    };
    plan(&builder.finish(&[result]), &abilities).unwrap().1.iter().map(describe).unzip()
}

fn floats<'b>(builder: &'b Builder, shape: &[usize]) -> Var<'b> {
    builder.input(Type::new(DType::F32, shape.iter().copied()))
}

#[test]
fn a_convolution_takes_in_the_work_after_it() {
    let builder = &Builder::new(0);
    let (x, weight) = (floats(builder, &[1, 16, 9, 9]), floats(builder, &[16, 16, 1, 1]));
    let [size, stride, dilation, padding] = [1, 1, 1, 0].map(|own| vec![own; 2]);
    let y = x.convolution(weight, Window { size, stride, dilation, padding }, 1, &x.shape()[2..]);
    let (kinds, source) = kernels(builder, (y * 2.0 + x).unary(Function::Silu), true);
    assert_eq!(kinds, ["convolution"]);
    assert!(source.contains("silu(") && source.contains("multiply<1, true>"));
}

#[test]
fn a_product_goes_where_it_fits() {
    let layer = |rows: usize, activates: bool, has_algorithm: bool| {
        let builder = &Builder::new(0);
        let (x, weight) = (floats(builder, &[rows, 32]), floats(builder, &[32, 32]));
        let y = x.matmul(weight.transposed()) + floats(builder, &[32]) + x;
        kernels(builder, if activates { y.tanh() } else { y }, has_algorithm).0
    };
    assert_eq!(layer(20, false, true), ["library of 4"]);
    assert_eq!(layer(20, true, true), ["library of 2", "map"]);
    assert_eq!(layer(20, true, false), ["product"]);
    assert_eq!(layer(2, true, true), ["reduce"]);
}

#[test]
fn positions_widen_where_32_bits_might_not_do() {
    let is_wide = |rows: Size| {
        let builder = &Builder::new(1);
        let table = builder.input(Type::new(DType::F32, [rows, 1024.into()]));
        let indices = builder.input(Type::new(DType::I64, [3]));
        let rows = table.index(Indexing { axis: 0, wraps: false }, &[indices]);
        kernels(builder, rows, true).1.contains("typedef i64 I")
    };
    let up_to = |most: i64| Symbol::integer(0, "rows", 1..=most, 10).into();
    assert!(!is_wide(1000.into()) && !is_wide(up_to(1000)));
    assert!(is_wide((1 << 21).into()) && is_wide(up_to(i64::MAX)));
}

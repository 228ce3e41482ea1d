//! Loading, and what a model says about itself.

use rushlight::{DType, ErrorKind, Model, Options, Port, Result, Tensor};

use crate::support::{assert_refused, fixture, model};

fn load(options: Options) -> Result<Model> {
    Model::load_with(fixture("small.pt2"), options)
}

fn look_up_last(model: &Model) -> Result<i64> {
    let (index, divisor) = (Tensor::new(&[-1i64], [1])?, Tensor::new(&[2i64], [1])?);
    Ok(model.session()?.run([("index", &index), ("divisor", &divisor)])?.get(0)?.as_slice()?[0])
}

#[test]
fn ports_describe_the_call() {
    let scaled = model("scaled");
    assert_eq!(Vec::from_iter(scaled.inputs().iter().map(Port::name)), ["x", "y", "shift", "mode"]);
    let [x, y, shift, mode] = scaled.inputs() else { unreachable!() };
    let (rows, columns) = (&x.shape().unwrap()[0], &x.shape().unwrap()[1]);
    assert_eq!((rows.fixed(), rows.range(), columns.fixed()), (None, 3..=8, Some(2)));
    assert_eq!((x.dtype(), x.is_fixed(), x.is_written()), (Some(DType::F32), false, false));
    assert_eq!((y.shape(), scaled.outputs()[0].shape()), (x.shape(), x.shape()));
    assert_eq!((shift.dtype(), shift.shape(), shift.is_fixed()), (Some(DType::I64), None, false));
    assert_eq!((mode.dtype(), mode.is_fixed()), (None, true));
    assert!(model("doubling").inputs()[0].is_written());
}

#[test]
fn every_way_of_loading_gives_the_same_model() -> Result<()> {
    let (options, bytes) = (Options::new().program("lookup"), std::fs::read(fixture("small.pt2")));
    for model in [
        Model::from_bytes(&bytes.unwrap(), options.clone())?,
        load(options.clone().device("reference"))?,
        load(options.threads(1))?,
        Model::load_programs(fixture("small.pt2"), ["tally", "lookup"], Options::new())?.remove(1),
    ] {
        assert_eq!(look_up_last(&model)?, 15);
    }
    Ok(())
}

#[test]
fn a_weight_is_replaced_by_name() -> Result<()> {
    let table = Tensor::new(&[1i64, 2, 8], [3])?;
    let lookup = || Options::new().program("lookup");
    assert_eq!(look_up_last(&load(lookup().weight("table", table.clone()))?)?, 4);
    let wrong = [("chair", table.clone(), "`table`"), ("table", table.cast(DType::I8)?, "int64")];
    for (name, value, word) in wrong {
        assert_refused(load(lookup().weight(name, value)), ErrorKind::Input, &[name, word]);
    }
    Ok(())
}

#[test]
fn a_replaced_weight_need_not_be_in_every_program() -> Result<()> {
    let table = Tensor::new(&[1i64, 2, 8], [3])?;
    let load_with = |name| {
        let options = Options::new().weight(name, table.clone());
        Model::load_programs(fixture("small.pt2"), ["tally", "lookup"], options)
    };
    assert_eq!(look_up_last(&load_with("table")?[1])?, 4);
    assert_refused(load_with("chair"), ErrorKind::Input, &["`chair`", "`table`", "`total`"]);
    Ok(())
}

#[test]
fn unsupported_operators_are_listed_together_with_their_lines() {
    let words = ["atelier::blur", "atelier::sharpen", "library_fixtures.py:"];
    assert_refused(load(Options::new().program("custom")), ErrorKind::Unsupported, &words);
}

#[test]
fn what_cannot_be_loaded_is_named() {
    assert_refused(Model::load(fixture("absent.pt2")), ErrorKind::File, &["absent.pt2"]);
    assert_refused(Model::load(fixture("decoded.json")), ErrorKind::File, &["decoded.json"]);
    assert_refused(Model::from_bytes(&[], Options::new()), ErrorKind::File, &["empty"]);
    assert_refused(load(Options::new()), ErrorKind::File, &["`model`", "`lookup`"]);
    let options = Options::new().program("lookup").device("abacus");
    assert_refused(load(options), ErrorKind::Input, &["`abacus`"]);
}

//! Calls that are refused, after which the session must still work.

use rushlight::{DType, ErrorKind, Input, Outputs, Result, Tensor};

use crate::support::{assert_refused, first, floats, ones, session};

#[test]
fn a_bad_input_is_named_with_what_was_given_and_expected() -> Result<()> {
    let (mut session, good) = (session("scaled"), ones(&[4, 2]));
    let [flat, short, long, other, wide] = [&[8][..], &[2, 2], &[9, 2], &[5, 2], &[4, 3]].map(ones);
    let double = good.cast(DType::F64)?;
    let cases: [(Input, Input, Input, &[&str]); 9] = [
        ((&double).into(), (&good).into(), 0.into(), &["`x`", "float64", "float32"]),
        ((&flat).into(), (&good).into(), 0.into(), &["`x`", "[8]", "2 axes"]),
        ((&short).into(), (&short).into(), 0.into(), &["`x`", "is 2", "between 3 and 8"]),
        ((&long).into(), (&long).into(), 0.into(), &["`x`", "is 9", "between 3 and 8"]),
        ((&good).into(), (&other).into(), 0.into(), &["`y` is 5", "`x`, which is 4"]),
        ((&good).into(), (&wide).into(), 0.into(), &["axis 1", "`y` is 3", "fixed at 2"]),
        (1.5.into(), (&good).into(), 0.into(), &["`x`", "1.5", "tensor"]),
        ((&good).into(), (&good).into(), 0.5.into(), &["`shift`", "0.5", "integer"]),
        ((&good).into(), (&good).into(), (&good).into(), &["`shift`", "[4, 2]", "scalar"]),
    ];
    for (x, y, shift, words) in cases {
        assert_refused(
            session.run([("x", x), ("y", y), ("shift", shift)]),
            ErrorKind::Input,
            words,
        );
        let inputs = [("x", Input::from(&good)), ("y", (&good).into()), ("shift", 1.into())];
        assert_eq!(first(session.run(inputs)), [2.0; 8]);
    }
    Ok(())
}

#[test]
fn each_input_is_given_once() {
    let (mut session, x) = (session("scaled"), ones(&[4, 2]));
    for (names, words) in [
        (&["x"][..], ["`y`", "missing"]),
        (&["x", "x"], ["`x`", "twice"]),
        (&["z"], ["`z`", "`shift`"]),
        (&["mode"], ["`mode`", "plain"]),
    ] {
        assert_refused(session.run(names.iter().map(|name| (name, &x))), ErrorKind::Input, &words);
    }
    let too_many =
        crate::support::session("paired").run_into([&ones(&[4]); 2], &mut Outputs::new());
    assert_refused(too_many, ErrorKind::Input, &["more inputs"]);
}

#[test]
fn a_written_input_must_be_mutable() {
    let outcome = session("doubling").run([("x", &ones(&[2, 2]))]);
    assert_refused(outcome, ErrorKind::Input, &["`x`", "mutable"]);
}

#[test]
fn a_failed_guard_gives_the_size() {
    let mut session = session("paired");
    assert_refused(session.run([("x", &ones(&[7]))]), ErrorKind::Run, &["`x` is 7", "% 2"]);
    assert_eq!(first(session.run([("x", &ones(&[6]))])), [2.0; 3]);
}

#[test]
fn a_fault_in_the_data_gives_the_source_line() -> Result<()> {
    let (mut session, mut outputs) = (session("lookup"), Outputs::new());
    let pair = |index: i64, divisor: i64| [index, divisor].map(|x| Tensor::new(&[x], [1]).unwrap());
    for (inputs, cause) in
        [(pair(3, 1), "index 3"), (pair(-4, 1), "index -4"), (pair(0, 0), "zero")]
    {
        let words = [cause, "library_fixtures.py:", "self.table[index] // divisor"];
        assert_refused(session.run_into(&inputs, &mut outputs), ErrorKind::Run, &words);
        session.run_into(&pair(1, 4), &mut outputs)?;
        assert_eq!(outputs.get(0)?.as_slice::<i64>()?, [5]);
    }
    Ok(())
}

#[test]
fn a_refused_input_leaves_state_alone() -> Result<()> {
    let mut session = session("tally");
    assert_refused(session.run([("x", &ones(&[3]))]), ErrorKind::Input, &["`x`"]);
    assert_eq!(floats(&session.state("total")?), [1.0, 2.0]);
    Ok(())
}

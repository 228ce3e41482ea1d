//! State that lasts between calls, and that programs share.

use rushlight::{ErrorKind, Result, Session, TensorView};

use crate::support::{assert_refused, first, floats, model, ones, session, vector};

fn step(session: &mut Session, x: f32) -> Vec<f32> {
    first(session.run([("x", &vector(&[x, x]))]))
}

#[test]
fn state_is_whatever_the_model_writes() {
    let tally = model("tally");
    let mut names = Vec::from_iter(tally.state_names());
    names.sort_unstable();
    assert_eq!(names, ["calls", "first", "total"]);
    assert_eq!(model("lookup").state_names().count(), 0);
}

#[test]
fn each_session_keeps_its_own_state() -> Result<()> {
    let model = model("tally");
    let (mut one, mut other) = (model.session()?, model.session()?);
    assert_eq!(step(&mut one, 10.0), [11.0, 12.0]);
    assert_eq!(step(&mut other, 0.5), [1.5, 2.5]);
    assert_eq!(step(&mut one, 10.0), [21.0, 22.0]);
    assert_eq!(one.state("calls")?.as_slice::<i64>()?, [2]);
    assert_eq!(step(&mut model.session()?, 0.0), [1.0, 2.0]);
    Ok(())
}

#[test]
fn state_is_set_and_reset_through_any_of_its_names() -> Result<()> {
    let mut session = session("tally");
    session.set_state("total", TensorView::strided(&[7f32], [2], [0])?)?;
    assert_eq!(floats(&session.state("first")?), [7.0]);
    session.set_state("first", vector(&[-1.0]).view())?;
    assert_eq!(step(&mut session, 1.0), [0.0, 8.0]);

    session.reset_state("first")?;
    assert_eq!(floats(&session.state("total")?), [1.0, 8.0]);
    assert_eq!(session.state("calls")?.as_slice::<i64>()?, [1]);
    session.reset();
    assert_eq!(floats(&session.state("total")?), [1.0, 2.0]);
    assert_eq!(session.state("calls")?.as_slice::<i64>()?, [0]);
    Ok(())
}

#[test]
fn a_wrong_name_or_type_is_refused() {
    let mut session = session("tally");
    assert_refused(session.state("sum"), ErrorKind::Input, &["`sum`", "`total`"]);
    assert_refused(session.reset_state("sum"), ErrorKind::Input, &["`sum`"]);
    let outcome = session.set_state("total", ones(&[3]).view());
    assert_refused(outcome, ErrorKind::Input, &["float32[3]", "float32[2]"]);
    let outcome = session.set_state("calls", ones(&[]).view());
    assert_refused(outcome, ErrorKind::Input, &["float32[]", "int64[]"]);
}

#[test]
fn sessions_share_state_of_the_same_name() -> Result<()> {
    let mut tally = session("tally");
    let mut halving = model("halving").session_sharing(&tally)?;
    assert_eq!(step(&mut tally, 3.0), [4.0, 5.0]);
    assert_eq!(step(&mut halving, 1.0), [2.0, 2.5]);
    assert_eq!(step(&mut tally, 1.0), [3.0, 3.5]);
    assert_refused(model("longer_tally").session_sharing(&tally), ErrorKind::Input, &["shapes"]);
    Ok(())
}

#[test]
fn a_program_that_only_reads_state_sees_the_writes_of_another() -> Result<()> {
    let names = ["reading", "tally"];
    let path = crate::support::fixture("small.pt2");
    let models = rushlight::Model::load_programs(path, names, rushlight::Options::new())?;
    let mut reading = models[0].session()?;
    let mut tally = models[1].session_sharing(&reading)?;
    assert_eq!(step(&mut tally, 3.0), [4.0, 5.0]);
    assert_eq!(step(&mut reading, 2.0), [8.0, 10.0]);
    Ok(())
}

#[test]
fn a_model_that_has_folded_a_weight_cannot_share_it() -> Result<()> {
    let words = ["`total`", "load_programs"];
    assert_refused(model("reading").session_sharing(&session("tally")), ErrorKind::Input, &words);
    assert_refused(model("tally").session_sharing(&session("reading")), ErrorKind::Input, &words);
    Ok(())
}

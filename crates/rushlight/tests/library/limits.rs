//! Limits, and stopping a run.

use std::thread;
use std::time::Duration;

use rushlight::{
    Cancel, ErrorKind, Limit, Model, Options, Outputs, Result, Session, Tensor, unstable,
};

use crate::support::{assert_refused, first, fixture, ones};

fn layers(program: &str, options: Options) -> Result<Model> {
    Model::load_with(fixture("layers.pt2"), options.program(program))
}

fn collatz(options: Options) -> Session {
    Model::load_with(fixture("small.pt2"), options.program("collatz")).unwrap().session().unwrap()
}

/// From 0, the loop never ends.
fn from(start: i64, session: &mut Session) -> Result<Outputs> {
    session.run([("x", &Tensor::new(&[start], [])?)])
}

#[test]
fn a_file_past_a_limit_is_refused_by_its_name() {
    for (limit, most) in [(Limit::Nodes, 5), (Limit::Nesting, 1), (Limit::InflatedBytes, 1000)] {
        let outcome = layers("loops", Options::new().limit(limit, most));
        assert_refused(outcome, ErrorKind::Unsupported, &[&format!("`{limit}` is {most}")]);
        assert_eq!(limit.to_string().parse(), Ok(limit));
    }
    layers("loops", Options::new().limit(Limit::Nesting, 2)).unwrap();
    assert_refused("size".parse::<Limit>(), ErrorKind::Input, &["`size`", "`arena_bytes`"]);
}

#[test]
fn a_run_past_the_arena_s_limit_is_refused_and_a_smaller_one_is_not() {
    let model = layers("attention", Options::new().limit(Limit::ArenaBytes, 1 << 20)).unwrap();
    let (mut session, small) = (model.session().unwrap(), ones(&[2, 9, 16]));
    let expected = first(session.run([("x", &small)]));
    let outcome = session.run([("x", &ones(&[2, 100_000, 16]))]);
    assert_refused(outcome, ErrorKind::Memory, &["`arena_bytes` is 1048576"]);
    assert_eq!(first(session.run([("x", &small)])), expected);
}

#[test]
fn constants_past_the_limit_are_computed_in_each_run() {
    let [folded, unfolded] = [usize::MAX, 0].map(|most| {
        let model = layers("numerics", Options::new().limit(Limit::FoldedBytes, most)).unwrap();
        let mut session = model.session().unwrap();
        unstable::start_profiling(&mut session);
        let outputs = session.run([("x", &ones(&[20, 16]))]).unwrap();
        (
            outputs.get(1).unwrap().as_slice::<f32>().unwrap().to_vec(),
            unstable::profile(&session).len(),
        )
    });
    assert!(folded.0 == unfolded.0 && folded.1 < unfolded.1);
}

#[test]
fn a_timeout_stops_an_endless_loop() {
    let mut session = collatz(Options::new().timeout(Duration::from_millis(1)));
    assert_refused(from(0, &mut session), ErrorKind::Stopped, &["timeout of 1ms"]);
}

#[test]
fn a_cancel_stops_an_endless_loop_and_the_session_goes_on() {
    let (mut session, cancel) = (collatz(Options::new()), Cancel::new());
    let mut run = |value, cancel: &Cancel| {
        session.set_cancel(cancel);
        from(value, &mut session)
    };
    thread::scope(|scope| {
        scope.spawn(|| {
            thread::sleep(Duration::from_millis(20));
            cancel.cancel();
        });
        assert_refused(run(0, &cancel), ErrorKind::Stopped, &["cancelled"]);
    });
    assert_refused(run(27, &cancel), ErrorKind::Stopped, &["cancelled"]);
    assert_eq!(run(27, &Cancel::new()).unwrap().get(0).unwrap().as_slice::<i64>(), Ok(&[1][..]));
}

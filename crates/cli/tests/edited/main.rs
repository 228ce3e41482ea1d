//! Edits the recorded programs at random. Each must then give a result or a refusal.
//!
//! `SEEDS=0..100000` chooses the edits. The last seed that is printed is the one that hung or died.

mod edits;
mod programs;

use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use fastrand::Rng;
use rushlight::{DType, Gradient, Model, Options, Outputs, Port, Result, Tensor};

use programs::Corpus;

const QUICK: Range<u64> = 0..400;
/// These once panicked. They stay the same edits only while the recorded programs do.
const FOUND: [u64; 3] = [13312, 34670, 45280];
/// A run is stopped after this long, and the test after `HANG`.
const DEADLINE: Duration = Duration::from_millis(300);
const HANG: Duration = Duration::from_secs(60);
const MOST_INPUT_ELEMENTS: usize = 1 << 20;

fn input(port: &Port, rng: &mut Rng) -> Option<Tensor> {
    let size = |axis: &rushlight::Dimension| {
        let (least, most) = axis.range().into_inner();
        axis.fixed().unwrap_or_else(|| rng.usize(0..5).min(most).max(least))
    };
    let shape = Vec::from_iter(port.shape().unwrap_or_default().iter().map(size));
    let count = shape.iter().try_fold(1usize, |count, &size| count.checked_mul(size))?;
    let (scale, shift) =
        *rng.choice(&[(0.0, 0.0), (2.0, 0.0), (4.0, -2.0), (1e19, -5e18), (f64::NAN, 0.0)])?;
    let values =
        (count <= MOST_INPUT_ELEMENTS).then(|| (0..count).map(|_| rng.f64() * scale + shift))?;
    Tensor::new(&Vec::from_iter(values), shape).ok()?.cast(port.dtype()?).ok()
}

fn run(model: &Model, rng: &mut Rng) -> Result<()> {
    let ports = model.inputs().iter().filter(|port| !port.is_fixed());
    let inputs =
        ports.map(|port| Some((port.name(), input(port, rng)?))).collect::<Option<Vec<_>>>();
    let (mut inputs, mut session) = (inputs.unwrap_or_default(), model.session()?);
    session.run(inputs.iter_mut().map(|(name, tensor)| (*name, tensor))).map(drop::<Outputs>)
}

fn load_and_run(bytes: &[u8], rng: &mut Rng) -> Result<()> {
    let device = if rng.u8(..4) == 0 { "reference" } else { "cpu" };
    let model =
        Model::from_bytes(bytes, Options::new().device(device).threads(1).timeout(DEADLINE))?;
    let outcome = run(&model, rng);
    let is_float = |port: &&Port| matches!(port.dtype(), Some(DType::F32 | DType::F64));
    if let Some(port) = model.inputs().iter().find(is_float).filter(|_| rng.u8(..4) == 0) {
        _ = model
            .differentiate(&Gradient::new([port.name()]))
            .and_then(|derived| run(&derived, rng));
    }
    outcome
}

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("SEEDS") else { return QUICK };
    let (start, end) = text.split_once("..").expect("SEEDS=START..END");
    start.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn an_edited_program_gives_a_result_or_a_refusal() {
    static PANIC: Mutex<String> = Mutex::new(String::new());
    let corpus = Corpus::recorded();
    let (alive, watched) = mpsc::channel::<()>();
    std::thread::spawn(move || {
        loop {
            match watched.recv_timeout(HANG) {
                Err(mpsc::RecvTimeoutError::Timeout) => std::process::abort(),
                Err(_) => return,
                Ok(()) => {}
            }
        }
    });
    let usual = panic::take_hook();
    panic::set_hook(Box::new(|info| *PANIC.lock().unwrap() = info.to_string()));
    let (mut outcomes, mut panics) = (BTreeMap::<String, usize>::new(), Vec::new());
    for seed in seeds().chain(FOUND) {
        let rng = &mut Rng::with_seed(seed);
        let (label, bytes) = corpus.edited(rng);
        println!("seed {seed}: {label}");
        alive.send(()).unwrap();
        match panic::catch_unwind(AssertUnwindSafe(|| load_and_run(&bytes, rng))) {
            Ok(outcome) => {
                let outcome = outcome
                    .map_or_else(|error| format!("{:?}", error.kind()), |()| "Result".into());
                *outcomes.entry(outcome).or_default() += 1;
            }
            Err(_) => {
                println!("{}", PANIC.lock().unwrap());
                panics.push(seed);
            }
        }
    }
    panic::set_hook(usual);
    println!("{outcomes:?}");
    assert!(panics.is_empty(), "these seeds panicked: {panics:?}");
    assert!(
        seeds().count() < 100 || outcomes["Result"] * 10 > seeds().count(),
        "too few edits get to run"
    );
}

//! Many threads that load and run at once. It counts the process's memory, so it holds only one test.
//!
//! `CALLS=1000000` sets the number of calls.

use std::alloc::System;
use std::path::Path;
use std::thread;

use rushlight::{Model, Options, Outputs, Session, Tensor};
use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const THREADS: usize = 8;
const ROUNDS: usize = 4;
/// What the pool's workers may allocate as they start, which no call waits for.
const SLACK_BYTES: usize = 16 << 10;

/// The bits of the outputs, or the error.
type Answer = Result<Vec<Vec<u8>>, String>;

fn waves(shape: &[usize]) -> Tensor {
    let values = (0..shape.iter().product()).map(|at: usize| (at as f32).powi(2).sin());
    Tensor::new(&Vec::from_iter(values), shape).unwrap()
}

/// Programs, each with calls of several sizes, and bad ones that fail before the run or during it.
fn programs() -> Vec<(&'static str, &'static str, Vec<Vec<Tensor>>)> {
    let sized = |shape: fn(usize) -> Vec<usize>, sizes: &[usize]| {
        let good = sizes.iter().map(|&size| vec![waves(&shape(size))]);
        Vec::from_iter(good.chain([vec![waves(&[3, 5])], Vec::new()]))
    };
    let integers = |values: [i64; 2]| values.map(|x| Tensor::new(&[x], [1]).unwrap()).to_vec();
    vec![
        ("layers.pt2", "convolution", sized(|batch| vec![batch, 3, 48, 48], &[1, 2, 3])),
        ("layers.pt2", "attention", sized(|length| vec![2, length, 16], &[1, 7, 33, 150])),
        ("layers.pt2", "recurrent", sized(|batch| vec![6, batch, 16], &[1, 2, 9, 40])),
        ("layers.pt2", "loops", sized(|rows| vec![rows, 16], &[2, 3, 5])),
        ("layers.pt2", "selection", sized(|rows| vec![rows, 16], &[2, 5, 31])),
        ("layers.pt2", "projection", sized(|rows| vec![rows, 256], &[1, 3, 17, 64])),
        ("small.pt2", "lookup", [[0, 2], [2, 7], [3, 1], [1, 0]].map(integers).to_vec()),
    ]
}

fn load(file: &str, program: &str, threads: usize) -> Model {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(file);
    Model::load_with(path, Options::new().program(program).threads(threads)).unwrap()
}

fn answer(session: &mut Session, inputs: &[Tensor]) -> Answer {
    let mut outputs = Outputs::new();
    session.run_into(inputs, &mut outputs).map_err(|error| error.to_string())?;
    Ok(outputs.iter().map(|(_, tensor)| tensor.as_bytes().to_vec()).collect())
}

fn bytes_in_use() -> usize {
    let stats = ALLOCATOR.stats();
    stats.bytes_allocated - stats.bytes_deallocated
}

#[test]
fn calls_from_many_threads_give_the_answers_of_one_and_memory_stays_flat() {
    let calls = std::env::var("CALLS").map_or(1600, |text| text.parse().unwrap());
    let programs = programs();
    let expected = Vec::from_iter(programs.iter().map(|(file, name, calls)| {
        let model = load(file, name, 1);
        Vec::from_iter(calls.iter().map(|inputs| answer(&mut model.session().unwrap(), inputs)))
    }));
    assert!(expected.iter().all(|own| own[0].is_ok() && own[own.len() - 1].is_err()));

    let models = Vec::from_iter(programs.iter().map(|(file, name, _)| load(file, name, 2)));
    let caller = |sessions: &mut Vec<Session>, seed: usize| {
        let (file, name, _) = programs[seed % programs.len()];
        assert_eq!(load(file, name, 2).inputs().len(), models[seed % models.len()].inputs().len());
        let mut random = fastrand::Rng::with_seed(seed as u64);
        for _ in 0..calls / THREADS / ROUNDS {
            let program = random.usize(..programs.len());
            let call = random.usize(..expected[program].len());
            let (_, name, calls) = &programs[program];
            let actual = answer(&mut sessions[program], &calls[call]);
            assert!(actual == expected[program][call], "call {call} of {name} differs");
        }
    };
    let warm = |(model, (_, _, calls)): (&Model, &(_, _, Vec<Vec<Tensor>>))| {
        let mut session = model.session().unwrap();
        calls.iter().chain(calls).for_each(|inputs| _ = answer(&mut session, inputs));
        session
    };
    let mut sessions = [(); THREADS].map(|()| models.iter().zip(&programs).map(warm).collect());
    let in_use: [usize; ROUNDS] = std::array::from_fn(|round| {
        thread::scope(|scope| {
            for (at, own) in sessions.iter_mut().enumerate() {
                scope.spawn(move || caller(own, round * THREADS + at));
            }
        });
        bytes_in_use()
    });
    println!("bytes in use after each round: {in_use:?}");
    assert!(in_use[ROUNDS - 1] <= in_use[0] + SLACK_BYTES);
}

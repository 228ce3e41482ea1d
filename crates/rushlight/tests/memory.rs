//! Counts the allocations of the whole process, so this binary must hold only one test.

use std::alloc::System;
use std::path::{Path, PathBuf};

use rushlight::custom::Registry;
use rushlight::{Model, Options, Outputs, Result, Tensor, TensorView};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

fn waves(shape: &[usize]) -> Tensor {
    let values = (0..shape.iter().product()).map(|position: usize| (position as f32).sin());
    Tensor::new(&Vec::from_iter(values), shape).unwrap()
}

/// An out kernel with scratch memory.
fn registry() -> Result<Registry> {
    let mut registry = Registry::new();
    let step = registry.define("demo::step(Tensor x) -> Tensor")?.abstract_kernel(|call| {
        let x = call.get::<TensorView>("x")?;
        call.declare(0, x.dtype(), x.shape())?;
        Ok(call.reserve(4 * x.shape()[0])?)
    })?;
    step.kernel(["cpu"], |call| {
        let scratch = call.scratch::<f32>()?;
        scratch.copy_from_slice(call.get::<TensorView>("x")?.as_slice()?);
        call.output(0)?.into_slice()?.copy_from_slice(scratch);
        Ok(())
    })?;
    Ok(registry)
}

/// The allocations in a round of calls. It is the fewest of several rounds, since a worker thread
/// allocates as it starts, and no call waits for that.
fn allocations_once_warm(file: &str, program: &str, calls: &mut [Vec<Tensor>]) -> Result<usize> {
    let options = Options::new().program(program).threads(3).registry(&registry()?);
    let mut session = Model::load_with(fixture(file), options)?.session()?;
    let mut outputs = Outputs::new();
    let mut round = || calls.iter_mut().try_for_each(|call| session.run_into(call, &mut outputs));
    round()?;
    let mut fewest = usize::MAX;
    for _ in 0..4 {
        let region = Region::new(ALLOCATOR);
        round()?;
        fewest = fewest.min(region.change().allocations + region.change().reallocations);
    }
    Ok(fewest)
}

fn warm_calls_allocate_nothing() -> Result<()> {
    let rows: &[&[usize]] = &[&[20, 16], &[70, 16], &[33, 16]];
    for (file, program, shapes) in [
        ("layers.pt2", "convolution", &[&[1, 3, 48, 48][..], &[6, 3, 48, 48], &[2, 3, 48, 48]][..]),
        ("layers.pt2", "attention", &[&[2, 3, 16], &[2, 200, 16], &[2, 50, 16]]),
        ("layers.pt2", "recurrent", &[&[6, 2, 16], &[6, 90, 16], &[6, 5, 16]]),
        ("layers.pt2", "loops", rows),
        ("layers.pt2", "selection", rows),
        ("layers.pt2", "numerics", rows),
        ("custom.pt2", "step", &[&[5], &[90], &[2]]),
        ("small.pt2", "noise", &[&[64]]),
        ("small.pt2", "doubling", &[&[2, 2]]),
    ] {
        let mut calls = Vec::from_iter(shapes.iter().map(|shape| vec![waves(shape)]));
        assert_eq!(allocations_once_warm(file, program, &mut calls)?, 0, "{program}");
    }
    let token =
        |position: i64| Ok(vec![Tensor::new(&[9i64], [1, 1])?, Tensor::new(&[position], [1])?]);
    let mut calls = (0..16).map(token).collect::<Result<Vec<_>>>()?;
    assert_eq!(allocations_once_warm("decoder.pt2", "decode", &mut calls)?, 0);
    Ok(())
}

/// The bytes that stay allocated while what `load` gives is alive.
fn bytes_held<T>(load: impl FnOnce() -> Result<T>) -> Result<usize> {
    let region = Region::new(ALLOCATOR);
    let _alive = load()?;
    Ok(region.change().bytes_allocated - region.change().bytes_deallocated)
}

fn programs_loaded_together_hold_their_weights_once() -> Result<()> {
    const WEIGHT_BYTES: usize = 256 * 256 * 4;
    // The cpu device packs into slabs, which hide how much of them is used.
    let options = || Options::new().device("reference");
    let load = |names: &[&str]| Model::load_programs(fixture("layers.pt2"), names, options());
    let one = bytes_held(|| load(&["projection"]))?;
    let together = bytes_held(|| load(&["projection", "same_projection"]))?;
    let apart = bytes_held(|| Ok((load(&["projection"])?, load(&["same_projection"])?)))?;
    assert!(
        together < one + WEIGHT_BYTES / 4 && apart > one + WEIGHT_BYTES,
        "{one} {together} {apart}"
    );
    Ok(())
}

#[test]
fn memory_is_reused() -> Result<()> {
    warm_calls_allocate_nothing()?;
    programs_loaded_together_hold_their_weights_once()
}

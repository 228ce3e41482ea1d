//! Measures what it costs a model to change its sizes on every call, as a decoder does.
//!
//! `cargo bench -p rushlight --bench lengths -- MODEL LENGTH`
//!
//! Every dynamic axis takes `LENGTH` or `LENGTH + 1`, and every input is zeros or, if it holds integers, ones. An axis
//! whose size follows from another's is not supported.

use std::error::Error;
use std::time::Instant;

use rushlight::{DType, Model, Outputs, Port, Tensor};

const ROUNDS: usize = 150;

fn input(port: &Port, length: usize) -> rushlight::Result<Tensor> {
    let axes = port.shape().unwrap_or_default();
    let shape = Vec::from_iter(axes.iter().map(|axis| axis.fixed().unwrap_or(length)));
    let dtype = port.dtype().unwrap_or(DType::F32);
    let value = i64::from(dtype == DType::I64);
    Tensor::new(&vec![value; shape.iter().product()], shape)?.cast(dtype)
}

fn median(mut seconds: Vec<f64>) -> f64 {
    seconds.sort_by(f64::total_cmp);
    seconds[seconds.len() / 2]
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments = Vec::from_iter(std::env::args().skip(1).filter(|word| word != "--bench"));
    let [path, length] = &arguments[..] else {
        println!("usage: cargo bench -p rushlight --bench lengths -- MODEL LENGTH");
        return Ok(());
    };
    let (model, length) = (Model::load(path)?, length.parse::<usize>()?);
    let inputs_of = |length| {
        model.inputs().iter().map(|port| input(port, length)).collect::<Result<Vec<_>, _>>()
    };
    let inputs = [inputs_of(length)?, inputs_of(length + 1)?];
    let (mut session, mut outputs) = (model.session()?, Outputs::new());
    // Each length runs twice in a row: once just after a change, and once with none.
    let (mut changed, mut steady) = (Vec::new(), Vec::new());
    for round in 0..ROUNDS {
        for times in [&mut changed, &mut steady] {
            let start = Instant::now();
            session.run_into(inputs[round % 2].iter().map(Tensor::view), &mut outputs)?;
            times.push(start.elapsed().as_secs_f64());
        }
    }
    let extra = median(changed.iter().zip(&steady).map(|(a, b)| a - b).collect());
    let steady = median(steady);
    println!("{:.3} ms a call; a change of length adds {:.1}%", steady * 1e3, extra / steady * 1e2);
    Ok(())
}

//! Runs the detector with operators written in Rust.
//!
//! `cargo run -p custom -- FOLDER`

mod operators;

use std::error::Error;
use std::path::PathBuf;

use rushlight::{Model, Options, TensorView};

fn main() -> Result<(), Box<dyn Error>> {
    let folder = PathBuf::from(std::env::args_os().nth(1).ok_or("usage: custom FOLDER")?);
    let options = Options::new().registry(&operators::registry()?);
    let model = Model::load_with(folder.join("detector.pt2"), options)?;
    let x: Vec<f32> = npyz::NpyFile::new(std::fs::File::open(folder.join("x.npy"))?)?.into_vec()?;
    let outputs = model.session()?.run([("x", TensorView::new(&x, [x.len() / 16, 16])?)])?;
    println!("rushlight finds peaks at {:?}", outputs.get(1)?.as_slice::<i64>()?);
    Ok(())
}

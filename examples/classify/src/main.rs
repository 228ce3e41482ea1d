//! Says what a JPEG shows: `cargo run --release -p classify -- FOLDER photo.jpg`, where `FOLDER`
//! is what `export.py` wrote.

use std::error::Error;
use std::fs;
use std::path::PathBuf;

use rushlight::{Model, TensorView};
use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::bytestream::ZCursor;

fn main() -> Result<(), Box<dyn Error>> {
    let paths = Vec::from_iter(std::env::args_os().skip(1).map(PathBuf::from));
    let [folder, photo] = &paths[..] else { return Err("usage: classify FOLDER PHOTO.jpg".into()) };
    let model = Model::load(folder.join("model.pt2"))?;
    let labels = fs::read_to_string(folder.join("labels.txt"))?;
    let labels = Vec::from_iter(labels.lines());

    let mut decoder = JpegDecoder::new(ZCursor::new(fs::read(photo)?));
    let rgb = decoder.decode()?;
    let (width, height) = decoder.dimensions().ok_or("the JPEG has no size")?;

    // Strides pick out the central square. The model scales and normalises it.
    let side = width.min(height);
    let corner = (height - side) / 2 * width + (width - side) / 2;
    let square = TensorView::strided(&rgb[3 * corner..], [side, side, 3], [3 * width, 3, 1])?;
    let outputs = model.session()?.run([("square", square)])?;

    let chances: &[f32] = outputs.get(0)?.as_slice()?;
    let classes: &[i64] = outputs.get(1)?.as_slice()?;
    for (chance, &class) in chances.iter().zip(classes) {
        println!("{:5.1}%  {}", 100.0 * chance, labels[class as usize]);
    }
    Ok(())
}

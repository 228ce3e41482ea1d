//! Classifies handwritten digits with a model that PyTorch exported.

use std::error::Error;

use rushlight::{Model, TensorView};

const SIDE: usize = 8;
const SHOWN: usize = 5;

struct Digit {
    label: usize,
    pytorch_answer: usize,
    pixels: Vec<f32>,
}

fn main() -> Result<(), Box<dyn Error>> {
    let digits = held_out_digits()?;
    let answers = classify(&digits)?;

    for row in 0..SIDE {
        let ink = |&level: &f32| ["  ", "░░", "▒▒", "▓▓", "██"][level as usize / 4];
        let line = |digit: &Digit| digit.pixels[row * SIDE..][..SIDE].iter().map(ink).collect();
        println!("{}", digits[..SHOWN].iter().map(line).collect::<Vec<String>>().concat());
    }
    println!(
        "{}\n",
        answers[..SHOWN].iter().map(|answer| format!("{answer:^16}")).collect::<String>()
    );

    let count = |expected: fn(&Digit) -> usize| {
        digits.iter().zip(&answers).filter(|(digit, answer)| expected(digit) == **answer).count()
    };
    println!(
        "Of {} digits that the model never saw, {} are right, and {} are as PyTorch reads them.",
        digits.len(),
        count(|digit| digit.label),
        count(|digit| digit.pytorch_answer),
    );
    Ok(())
}

fn classify(digits: &[Digit]) -> rushlight::Result<Vec<usize>> {
    let model = Model::load(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/digits/model.pt2"))?;
    let pixels = Vec::from_iter(digits.iter().flat_map(|digit| &digit.pixels).copied());
    let pixels = TensorView::new(&pixels, [digits.len(), SIDE, SIDE])?;
    let outputs = model.session()?.run([("pixels", pixels)])?;
    let best = |scores: &[f32]| (0..10).max_by(|&a, &b| scores[a].total_cmp(&scores[b]));
    Ok(outputs.get(0)?.as_slice()?.chunks(10).filter_map(best).collect())
}

fn held_out_digits() -> Result<Vec<Digit>, Box<dyn Error>> {
    let parse = |line: &str| {
        let fields = line.split(',').map(str::parse).collect::<Result<Vec<u8>, _>>()?;
        let pixels = fields[2..].iter().map(|&level| level.into()).collect();
        Ok(Digit { label: fields[0].into(), pytorch_answer: fields[1].into(), pixels })
    };
    include_str!("held_out.csv").lines().map(parse).collect()
}

#[test]
fn every_answer_is_that_of_pytorch() {
    let digits = held_out_digits().unwrap();
    let expected = Vec::from_iter(digits.iter().map(|digit| digit.pytorch_answer));
    assert_eq!(classify(&digits).unwrap(), expected);
}

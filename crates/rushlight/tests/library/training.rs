//! Fine-tuning, against the runs that `scripts/training_fixtures.py` recorded.

use std::collections::BTreeMap;

use rushlight::{DType, ErrorKind, Loss, Model, Options, Tensor, Trainer, Training, unstable};
use serde::Deserialize;

use crate::support::{assert_refused, first, fixture, floats};

#[derive(Deserialize)]
struct Recorded {
    x: Vec<f32>,
    classes: Vec<i64>,
    sgd: Run,
    adamw: Run,
    /// Inputs and targets for the linear model.
    regression: Vec<[Vec<f32>; 2]>,
}

#[derive(Deserialize)]
struct Run {
    losses: Vec<f64>,
    weights: BTreeMap<String, Vec<f32>>,
}

fn recorded() -> Recorded {
    serde_json::from_slice(&std::fs::read(fixture("training.json")).unwrap()).unwrap()
}

fn model(name: &str, options: Options) -> Model {
    Model::load_with(fixture("training.pt2"), options.program(name)).unwrap()
}

fn classifier(training: Training) -> rushlight::Result<Trainer> {
    model("classifier", Options::new()).trainer(&training.loss(Loss::CrossEntropy))
}

fn batch() -> [Tensor; 2] {
    let Recorded { x, classes, .. } = recorded();
    [Tensor::new(&x, [6, 4]).unwrap(), Tensor::new(&classes, [6]).unwrap()]
}

fn step(trainer: &mut Trainer) -> f64 {
    trainer.step(["x", "target"].into_iter().zip(&batch())).unwrap()
}

fn weights(trainer: &Trainer) -> BTreeMap<String, Vec<f32>> {
    let weights = trainer.weights().unwrap().into_iter();
    weights.map(|(name, value)| (name, floats(&value.cast(DType::F32).unwrap()))).collect()
}

#[test]
fn the_optimisers_follow_pytorch() {
    let Recorded { sgd, adamw, .. } = recorded();
    let with_momentum = Training::sgd(0.1).momentum(0.9).weight_decay(0.1);
    for (training, run) in [(with_momentum, sgd), (Training::adamw(0.05), adamw)] {
        let mut trainer = classifier(training).unwrap();
        for expected in run.losses {
            let loss = step(&mut trainer);
            assert!((loss - expected).abs() < 1e-5, "the loss is {loss}, not {expected}");
        }
        let weights = weights(&trainer);
        assert!(weights.keys().eq(run.weights.keys()), "{:?}", weights.keys());
        for (name, expected) in &run.weights {
            let is_close = weights[name].iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-4);
            assert!(is_close, "{name} is {:?}, not {expected:?}", weights[name]);
        }
    }
}

#[test]
fn only_the_chosen_parameters_move() {
    let mut trainer = classifier(Training::adamw(0.1).parameters(["layers.3.bias"])).unwrap();
    let before = weights(&trainer);
    step(&mut trainer);
    let after = weights(&trainer);
    let moved = before.keys().filter(|name| before[*name] != after[*name]);
    assert_eq!(
        Vec::from_iter(moved.filter(|name| !name.starts_with("layers.2"))),
        ["layers.3.bias"]
    );
    trainer.set_learning_rate(0.0).unwrap();
    assert_eq!(step(&mut trainer), step(&mut trainer));
}

#[test]
fn loss_scaling_skips_an_infinite_gradient_and_changes_nothing_else() {
    const SKIPPED: usize = 2;
    let (model, training) =
        (model("linear", Options::new()), Training::sgd(1.0).loss(Loss::MeanSquaredError));
    let mut control = model.trainer(&training).unwrap();
    let mut scaled = model.trainer(&training.loss_scaling(128.0, 1)).unwrap();
    let mut scales = Vec::new();
    for (iteration, mut pair) in recorded().regression.into_iter().enumerate() {
        if iteration == SKIPPED {
            pair[1][0] = f32::INFINITY;
        }
        let pair = pair.map(|values| Tensor::new(&values, [8, 8]).unwrap());
        let inputs = || ["input", "target"].into_iter().zip(&pair);
        if iteration != SKIPPED {
            control.step(inputs()).unwrap();
        }
        scaled.step(inputs()).unwrap();
        scales.push(scaled.loss_scale());
    }
    assert_eq!(scales, [256.0, 512.0, 256.0, 512.0]);
    assert_eq!((scaled.updates(), weights(&scaled)), (3, weights(&control)));
}

#[test]
fn saved_weights_load_again() {
    let mut trainer = classifier(Training::sgd(0.5)).unwrap();
    step(&mut trainer);
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("tuned.safetensors");
    trainer.save(&path).unwrap();
    let stored = unstable::tensor_file::decode(&std::fs::read(&path).unwrap()).unwrap();
    let options =
        stored.into_iter().fold(Options::new(), |all, (name, own)| all.weight(&name, own));
    let models = [
        model("classifier", options),
        trainer.model().unwrap(),
        model("classifier", Options::new()),
    ];
    let [loaded, tuned, original] =
        models.map(|own| first(own.session().unwrap().run([("x", &batch()[0])])));
    assert!(loaded == tuned && tuned != original);
    assert_refused(trainer.save(folder.path().join("absent/x")), ErrorKind::File, &["absent"]);
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}

#[test]
fn bad_settings_are_named() {
    for (training, word) in [
        (Training::sgd(f64::NAN), "learning rate"),
        (Training::sgd(0.1).betas(0.9, 0.9), "betas"),
        (Training::adamw(0.1).betas(0.9, 1.0), "beta"),
        (Training::sgd(0.1).loss_scaling(0.0, 1), "scale"),
        (Training::sgd(0.1).parameters(["layers.0.wieght"]), "`layers.0.weight`"),
        (Training::sgd(0.1).parameters(["layers.2.num_batches_tracked"]), "int64"),
        (Training::sgd(0.1).parameters(["spare"]), "depends on none"),
    ] {
        assert_refused(classifier(training), ErrorKind::Input, &[word]);
    }
    let without_loss = model("classifier", Options::new()).trainer(&Training::sgd(0.1));
    assert_refused(without_loss, ErrorKind::Input, &["loss"]);
    let mut trainer = classifier(Training::sgd(0.1)).unwrap();
    assert_refused(trainer.step([("x", &batch()[0])]), ErrorKind::Input, &["`target` is missing"]);
    assert_eq!(trainer.updates(), 0);
}

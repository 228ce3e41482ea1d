//! Programs that are split between the Rust example and the CPU, against the reference evaluator.

use rushlight::{Gradient, Model, Options, Outputs, Tensor};
use serde_json::{Value, json};

use crate::plugins::{FAULTY, LOOM, folder_with, source};

fn load(program: &str, device: &str) -> Model {
    let options = Options::new().plugin(&*LOOM).plugin(&*FAULTY).device(device).program(program);
    Model::load_with(source("tests/backends/programs.pt2"), options).unwrap()
}

fn floats(outputs: &Outputs, index: usize) -> (&[usize], &[f32]) {
    let tensor = outputs.get(index).unwrap();
    (tensor.shape(), tensor.as_slice().unwrap())
}

#[track_caller]
fn assert_agrees(program: &str, prepare: impl Fn(Model) -> Model) {
    assert_agrees_on("loom", program, prepare);
}

/// One session of each runs many sizes in turn, so state and compiled subgraphs carry over.
#[track_caller]
fn assert_agrees_on(device: &str, program: &str, prepare: impl Fn(Model) -> Model) {
    let models = [device, "reference"].map(|device| prepare(load(program, device)));
    let mut sessions = models.each_ref().map(|model| model.session().unwrap());
    let mut rng = fastrand::Rng::with_seed(6);
    for run in 0..40 {
        let rows = if run < 2 { run } else { rng.usize(..24) };
        let values = Vec::from_iter((0..rows * 4).map(|_| rng.f32() * 2.0 - 1.0));
        let x = Tensor::new(&values, [rows, 4]).unwrap();
        let [got, expected] = sessions.each_mut().map(|session| session.run([("x", &x)]).unwrap());
        for index in 0..models[1].outputs().len() {
            let (got, expected) = (floats(&got, index), floats(&expected, index));
            let is_close = |(a, b): (&f32, &f32)| (a - b).abs() <= 1e-4 * (1.0 + b.abs());
            assert!(
                got.0 == expected.0 && got.1.iter().zip(expected.1).all(is_close),
                "{program}, run {run}, output {index}: {got:?} is not {expected:?}"
            );
        }
    }
}

fn division(program: &str) -> (Value, Value) {
    let arguments =
        format!("inspect programs.pt2 --plugin plugin.so --device loom --program {program}");
    let mut report = folder_with(&LOOM).json(&arguments);
    assert_eq!(report["devices"][0]["name"], "loom");
    (report["devices"][0]["operators"].take(), report["transfers"].take())
}

#[test]
fn values_agree_at_every_size() {
    for program in ["model", "mixed", "gated", "views", "selected", "custom", "doubles"] {
        assert_agrees(program, |model| model);
    }
}

#[test]
fn a_device_that_cannot_gather_agrees_too() {
    for program in ["model", "views", "loop", "selected"] {
        assert_agrees_on("faulty", program, |model| model);
    }
}

#[test]
fn branches_and_loops_agree() {
    for program in ["branch", "loop"] {
        assert_eq!(division(program).0["aten::tanh"], 1);
        assert_agrees(program, |model| model);
    }
}

#[test]
fn state_lasts_between_runs() {
    assert_eq!(division("running").0["aten::add_.Tensor"], 1);
    assert_agrees("running", |model| model);
}

#[test]
fn gradients_agree_with_and_without_a_backward_kernel() {
    for program in ["gated", "model", "mixed", "branch", "selected"] {
        let gradient = Gradient::new(["x", "first.weight", "first.bias"]);
        assert_agrees(program, |model| model.differentiate(&gradient).unwrap());
    }
    assert_agrees("views", |model| model.differentiate(&Gradient::new(["x"])).unwrap());
}

#[test]
fn a_value_crosses_only_where_the_device_changes() {
    let whole =
        json!({"aten::linear": 2, "aten::relu_": 1, "aten::tanh": 1, "aten::mul.Tensor": 1});
    assert_eq!(division("model"), (whole, json!(2)));
    assert_eq!(division("custom"), (json!({"aten::linear": 2, "loom::squash": 1}), json!(2)));
    assert_eq!(division("mixed"), (json!({"aten::linear": 2}), json!(4)));
    assert_eq!(division("loop").1, 2);
    assert_eq!(division("views").1, 3);
    assert_eq!(division("doubles"), (json!({}), json!(0)));
}

#[test]
fn sessions_on_several_threads_share_a_model() {
    let (model, reference) = (load("model", "loom"), load("model", "reference"));
    std::thread::scope(|scope| {
        for rows in 1..5 {
            let (model, reference) = (&model, &reference);
            scope.spawn(move || {
                let x = Tensor::new(&vec![rows as f32 / 4.0; rows * 4], [rows, 4]).unwrap();
                let expected = reference.session().unwrap().run([("x", &x)]).unwrap();
                let mut session = model.session().unwrap();
                for _ in 0..20 {
                    let got = session.run([("x", &x)]).unwrap();
                    let mut pairs = floats(&got, 0).1.iter().zip(floats(&expected, 0).1);
                    assert!(pairs.len() == rows * 4 && pairs.all(|(a, b)| (a - b).abs() < 1e-5));
                }
            });
        }
    });
}

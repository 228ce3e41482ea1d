//! Replays the answers that `scripts/recorded` took from PyTorch, on every device.
//!
//! `RECORDED=FAMILY` or `RECORDED=FAMILY/CASE` keeps the cases whose names start that way.
//! `RECORDED_DEVICE=cuda` replays them on that device alone.

use std::fs::File;
use std::io::Read;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use rushlight::{Complex, DType, Gradient, Model, Options, Outputs, Session, Tensor};
use serde_json::Value;
use zip::ZipArchive;

const DEVICES: [&str; 2] = ["cpu", "reference"];

/// Each dtype with its default tolerance. Those with none must match bit for bit.
const DTYPES: [(DType, Option<f64>); 21] = [
    (DType::Bool, None),
    (DType::U8, None),
    (DType::I8, None),
    (DType::U16, None),
    (DType::I16, None),
    (DType::U32, None),
    (DType::I32, None),
    (DType::U64, None),
    (DType::I64, None),
    (DType::F8E4M3Fn, Some(0.0)),
    (DType::F8E5M2, Some(0.0)),
    (DType::F8E4M3Fnuz, Some(0.0)),
    (DType::F8E5M2Fnuz, Some(0.0)),
    (DType::F8E8M0Fnu, Some(0.0)),
    (DType::F16, Some(2e-3)),
    (DType::BF16, Some(1.6e-2)),
    (DType::F32, Some(2e-5)),
    (DType::F64, Some(1e-9)),
    (DType::C32, Some(2e-3)),
    (DType::C64, Some(2e-5)),
    (DType::C128, Some(1e-9)),
];

struct Family {
    programs: Vec<u8>,
    cases: Vec<Value>,
    tensors: Vec<u8>,
}

fn items(list: &Value) -> &[Value] {
    list.as_array().expect("a list")
}

fn sizes(list: &Value) -> Vec<usize> {
    items(list).iter().map(|size| size.as_u64().expect("a size") as usize).collect()
}

fn dtype_of(entry: &Value) -> (DType, Option<f64>) {
    DTYPES.into_iter().find(|(dtype, _)| entry["dtype"] == dtype.to_string()).expect("a dtype")
}

fn require_failure<T>(outcome: rushlight::Result<T>, word: &str) -> Result<()> {
    let Err(error) = outcome else { bail!("it succeeded, and should fail with `{word}`") };
    // The quoted source line could hold any word.
    let message = error.to_string();
    let said = message.split(".py:").next().unwrap_or_default();
    ensure!(said.to_lowercase().contains(&word.to_lowercase()), "`{word}` is not in: {message}");
    Ok(())
}

fn is_close(got: f64, expected: f64, allowed: f64) -> bool {
    got == expected
        || (got.is_nan() && expected.is_nan())
        || (expected.is_finite() && (got - expected).abs() <= allowed * (1.0 + expected.abs()))
}

fn compare_values(got: &Tensor, expected: &Tensor, tolerance: Option<f64>) -> Result<()> {
    let (wide_got, wide_expected) = (got.cast(DType::C128)?, expected.cast(DType::C128)?);
    let pairs = wide_got.as_slice::<Complex<f64>>()?.iter().zip(wide_expected.as_slice()?);
    let allowed = tolerance.unwrap_or(0.0);
    for (index, (got, expected)) in pairs.enumerate() {
        let expected: &Complex<f64> = expected;
        for (part, got, expected) in [
            ("element", got.real(), expected.real()),
            ("the imaginary part of element", got.imaginary(), expected.imaginary()),
        ] {
            ensure!(is_close(got, expected, allowed), "{part} {index} is {got}, not {expected}");
        }
    }
    ensure!(tolerance.is_some() || got.as_bytes() == expected.as_bytes(), "the low bits differ");
    Ok(())
}

impl Family {
    fn open(path: &Path) -> Result<Family> {
        let mut archive = ZipArchive::new(File::open(path)?)?;
        let mut read = |name| -> Result<Vec<u8>> {
            let mut bytes = Vec::new();
            archive.by_name(name)?.read_to_end(&mut bytes)?;
            Ok(bytes)
        };
        Ok(Family {
            programs: read("programs.pt2")?,
            cases: serde_json::from_slice(&read("cases.json")?)?,
            tensors: read("tensors.bin")?,
        })
    }

    fn tensor(&self, entry: &Value) -> Result<Tensor> {
        let range = sizes(&entry["bytes"]);
        let bytes = &self.tensors[range[0]..range[1]];
        Ok(Tensor::from_bytes(dtype_of(entry).0, bytes, sizes(&entry["shape"]))?)
    }

    fn compare(&self, got: &Tensor, entry: &Value, tolerance: Option<f64>) -> Result<()> {
        let ((dtype, default), shape) = (dtype_of(entry), sizes(&entry["shape"]));
        ensure!(got.dtype() == dtype && got.shape() == shape, "{got:?} is not {dtype}{shape:?}");
        if entry["bytes"].is_null() {
            return Ok(());
        }
        let tolerance = default.map(|default| tolerance.unwrap_or(default));
        compare_values(got, &self.tensor(entry)?, tolerance)
    }

    fn replay_call(&self, session: &mut Session, call: &Value, limit: Option<f64>) -> Result<()> {
        let given = items(&call["inputs"]);
        let mut inputs = given.iter().map(|x| self.tensor(x)).collect::<Result<Vec<_>>>()?;
        let mut outputs = Outputs::new();
        let outcome = session.run_into(&mut inputs, &mut outputs);
        if let Some(word) = call["fails"].as_str() {
            return require_failure(outcome, word);
        }
        outcome?;
        let expected = items(&call["outputs"]);
        ensure!(
            outputs.len() == expected.len(),
            "{} outputs, not {}",
            outputs.len(),
            expected.len()
        );
        for (index, ((_, got), entry)) in outputs.iter().zip(expected).enumerate() {
            self.compare(got, entry, limit).with_context(|| format!("output {index}"))?;
        }
        for (index, (got, written)) in inputs.iter().zip(items(&call["written"])).enumerate() {
            let entry = if written.is_null() { &given[index] } else { written };
            self.compare(got, entry, limit).with_context(|| format!("input {index} afterwards"))?;
        }
        Ok(())
    }

    fn replay(&self, case: &Value, name: &str, device: &str) -> Result<()> {
        let options = Options::new().program(name).device(device).threads(2);
        let model = Model::from_bytes(&self.programs, options);
        if let Some(word) = case["refused"].as_str() {
            return require_failure(model, word);
        }
        let model = model?;
        let mut session = model.session()?;
        session.seed(0);
        for (index, call) in items(&case["calls"]).iter().enumerate() {
            self.replay_call(&mut session, call, case["tolerance"].as_f64())
                .and_then(|()| self.replay_derivatives(&model, call, case["tolerance"].as_f64()))
                .with_context(|| format!("call {index}"))?;
        }
        Ok(())
    }

    /// Each order differentiates the one before, with a cotangent for every inexact output.
    fn replay_derivatives(&self, model: &Model, call: &Value, limit: Option<f64>) -> Result<()> {
        let Some(orders) = call["derivatives"].as_array() else { return Ok(()) };
        let name = |own| {
            Value::as_u64(own).map_or(own.as_str(), |at| Some(model.inputs()[at as usize].name()))
        };
        let wrt = Vec::from_iter(items(&call["wrt"]).iter().filter_map(name));
        let tensors =
            |entries: &[Value]| entries.iter().map(|x| self.tensor(x)).collect::<Result<Vec<_>>>();
        let (mut earlier, mut given) = (model.clone(), items(&call["inputs"]).to_vec());
        for (order, recorded) in (1..).zip(orders) {
            let is_inexact =
                |dtype| DTYPES.iter().any(|own| Some(own.0) == dtype && own.1.is_some());
            let outputs = earlier.outputs().iter().filter(|port| is_inexact(port.dtype()));
            let outputs = Vec::from_iter(outputs.map(|port| port.name()));
            let gradient = Gradient::new(&wrt).cotangents(&outputs).without_outputs();

            let mut tape = earlier.tape(&gradient)?;
            let names = earlier.inputs().iter().map(|port| port.name());
            tape.forward(names.zip(&mut tensors(&given)?))?;
            let later = tape.backward(outputs.iter().zip(&tensors(items(&recorded[0]))?))?;

            earlier = earlier.differentiate(&gradient)?;
            given.extend_from_slice(items(&recorded[0]));
            let mut at_once = Outputs::new();
            earlier.session()?.run_into(&mut tensors(&given)?, &mut at_once)?;
            for ((name, got), entry) in
                [at_once, later].iter().flat_map(|all| all.iter().zip(items(&recorded[1])))
            {
                self.compare(got, entry, limit)
                    .with_context(|| format!("order {order}, {name}"))?;
            }
        }
        Ok(())
    }
}

#[test]
fn every_device_gives_the_recorded_answers() -> Result<()> {
    let prefix = std::env::var("RECORDED").unwrap_or_default();
    let chosen = std::env::var("RECORDED_DEVICE").ok();
    let devices = chosen.as_deref().map_or(DEVICES.to_vec(), |device| vec![device]);
    let (mut replayed, mut failures) = (0, Vec::new());
    for entry in Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recorded").read_dir()? {
        let path = entry?.path();
        let family = Family::open(&path).with_context(|| path.display().to_string())?;
        for case in &family.cases {
            let name = case["name"].as_str().expect("a name");
            let label = format!("{}/{name}", path.file_stem().unwrap_or_default().display());
            for &device in devices.iter().filter(|_| label.starts_with(&prefix)) {
                replayed += 1;
                let outcome = catch_unwind(AssertUnwindSafe(|| family.replay(case, name, device)));
                if let Err(error) = outcome.unwrap_or_else(|_| Err(anyhow!("it panicked"))) {
                    failures.push(format!("{label} on {device}: {error:#}"));
                }
            }
        }
    }
    failures.sort();
    assert!(replayed > 0, "no case starts with `{prefix}`");
    assert!(
        failures.is_empty(),
        "{} of {replayed} failed:\n{}",
        failures.len(),
        failures.join("\n")
    );
    Ok(())
}

#[test]
fn the_comparison_tells_values_apart() -> Result<()> {
    let differ = |got: f32, expected: f32| -> Result<bool> {
        let (got, expected) = (Tensor::new(&[got], [])?, Tensor::new(&[expected], [])?);
        Ok(compare_values(&got, &expected, Some(1e-5)).is_err())
    };
    assert!(!differ(1.0, 1.000001)? && !differ(f32::NAN, f32::NAN)?);
    assert!(differ(1.0, 1.001)? && differ(f32::NAN, 1.0)? && differ(1.0, f32::INFINITY)?);
    let (even, odd) = (Tensor::new(&[1i64 << 60], [])?, Tensor::new(&[(1i64 << 60) + 1], [])?);
    assert!(compare_values(&even, &odd, None).is_err());
    Ok(())
}

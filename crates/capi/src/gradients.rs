//! Gradients in one call, and in two.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use rushlight::{Gradient, Input, Model, Outputs, Port, Result, Tape, Tensor, unstable};
use rushlight_foreign::dlpack::{self, DLTensor, Extents};

use crate::model::RushlightModel;
use crate::session::{RushlightInput, borrow};
use crate::status::{RushlightStatus, status};
use crate::{at, copied, create, items, required, text};

/// Runs a model and keeps what its gradients need. One thread at a time may use it.
pub struct RushlightTape {
    model: Model,
    tape: Tape,
    cotangents: Vec<String>,
    outputs: Held,
    gradients: Held,
}

/// The results of a call that succeeded.
#[derive(Default)]
struct Held(Option<Vec<(Tensor, Extents)>>);

impl Held {
    fn keep(&mut self, results: Result<Outputs>) -> Result<()> {
        self.0 = None;
        let tensors = results?.into_tensors().into_iter();
        self.0 = Some(tensors.map(|tensor| (tensor, Extents::default())).collect());
        Ok(())
    }

    fn describe(&mut self, position: usize, what: &str) -> Result<DLTensor> {
        let missing = || unstable::input_error(format!("there is no {what} until a pass succeeds"));
        let results = self.0.as_mut().ok_or_else(missing)?;
        at(results, position, what)?;
        let (tensor, extents) = &mut results[position];
        Ok(dlpack::describing(tensor, extents))
    }
}

/// # Safety
///
/// The pointer must be null, or lead to `count` strings.
unsafe fn texts(pointer: *const *const c_char, count: usize, name: &str) -> Result<Vec<String>> {
    // SAFETY: the caller vouches for the list and for each string.
    unsafe { items(pointer, count, name)?.iter().map(|&own| Ok(text(own, name)?.into())).collect() }
}

fn gradient(wrt: &[String], cotangents: &[String]) -> Gradient {
    let gradient = Gradient::new(wrt);
    if cotangents.is_empty() { gradient } else { gradient.cotangents(cotangents) }
}

/// Makes a model that also computes the gradient for each input or weight that `wrt` names.
///
/// It takes the model's inputs, and then a cotangent for each output that `cotangents` names. With
/// none, it differentiates the sum of the first output. It gives the model's outputs, and then the
/// gradients. It can be differentiated again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rushlight_model_differentiate(
    model: Option<&RushlightModel>,
    wrt: *const *const c_char,
    wrt_count: usize,
    cotangents: *const *const c_char,
    cotangent_count: usize,
    derived: Option<&mut MaybeUninit<Option<Box<RushlightModel>>>>,
) -> RushlightStatus {
    status(|| {
        create(derived, "derived", || {
            // SAFETY: the header requires these many strings.
            let (wrt, cotangents) = unsafe {
                (texts(wrt, wrt_count, "wrt")?, texts(cotangents, cotangent_count, "cotangents")?)
            };
            let model = &required(model, "model")?.model;
            model.differentiate(&gradient(&wrt, &cotangents)).map(RushlightModel::new)
        })
    })
}

/// As `rushlight_model_differentiate`, for cotangents that come after the outputs are known.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rushlight_tape_new(
    model: Option<&RushlightModel>,
    wrt: *const *const c_char,
    wrt_count: usize,
    cotangents: *const *const c_char,
    cotangent_count: usize,
    tape: Option<&mut MaybeUninit<Option<Box<RushlightTape>>>>,
) -> RushlightStatus {
    status(|| {
        create(tape, "tape", || {
            // SAFETY: the header requires these many strings.
            let (wrt, cotangents) = unsafe {
                (texts(wrt, wrt_count, "wrt")?, texts(cotangents, cotangent_count, "cotangents")?)
            };
            let model = required(model, "model")?.model.clone();
            let tape = model.tape(&gradient(&wrt, &cotangents))?;
            let (outputs, gradients) = Default::default();
            Ok(RushlightTape { model, tape, cotangents, outputs, gradients })
        })
    })
}

/// Frees a tape, its outputs and its gradients. Null is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn rushlight_tape_free(tape: Option<Box<RushlightTape>>) {
    status(|| {
        drop(tape);
        Ok(())
    });
}

/// Runs the model as `rushlight_session_run` does, and forgets any earlier run.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rushlight_tape_forward(
    tape: Option<&mut RushlightTape>,
    inputs: *const RushlightInput,
    count: usize,
) -> RushlightStatus {
    status(|| {
        let own = required(tape, "tape")?;
        let (ports, mut arguments) = (own.model.inputs(), Vec::new());
        // SAFETY: the header requires `count` inputs, which stay as they are during the call.
        unsafe { borrow(items(inputs, count, "inputs")?, ports, &mut arguments) }?;
        let inputs = rushlight_foreign::inputs(&mut arguments, ports)?;
        own.outputs.keep(own.tape.forward(ports.iter().map(Port::name).zip(inputs)))
    })
}

/// Computes the gradients at the last forward pass, from a cotangent for each output that
/// `rushlight_tape_new` named, in that order. It may be called again with others.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rushlight_tape_backward(
    tape: Option<&mut RushlightTape>,
    cotangents: *const DLTensor,
    count: usize,
) -> RushlightStatus {
    status(|| {
        let own = required(tape, "tape")?;
        if count != own.cotangents.len() {
            let taken = own.cotangents.len();
            let message =
                format!("the number of cotangents is {count}, but the tape takes {taken}");
            return Err(unstable::input_error(message));
        }
        // SAFETY: the header requires `count` tensors that describe readable memory.
        let given = unsafe {
            let given = items(cotangents, count, "cotangents")?.iter();
            given.map(|own| copied("cotangents", Some(own))).collect::<Result<Vec<_>>>()?
        };
        let named = own.cotangents.iter().zip(given.iter().map(Input::from));
        own.gradients.keep(own.tape.backward(named))
    })
}

/// Describes an output of the last forward pass. It lasts until the next one returns.
#[unsafe(no_mangle)]
pub extern "C" fn rushlight_tape_output(
    tape: Option<&mut RushlightTape>,
    position: usize,
    tensor: Option<&mut MaybeUninit<DLTensor>>,
) -> RushlightStatus {
    status(|| {
        let output = required(tape, "tape")?.outputs.describe(position, "output")?;
        required(tensor, "tensor").map(|out| _ = out.write(output))
    })
}

/// Describes a gradient of the last backward pass, by its position in `wrt`. It lasts until the next
/// one returns.
#[unsafe(no_mangle)]
pub extern "C" fn rushlight_tape_gradient(
    tape: Option<&mut RushlightTape>,
    position: usize,
    tensor: Option<&mut MaybeUninit<DLTensor>>,
) -> RushlightStatus {
    status(|| {
        let gradient = required(tape, "tape")?.gradients.describe(position, "gradient")?;
        required(tensor, "tensor").map(|out| _ = out.write(gradient))
    })
}

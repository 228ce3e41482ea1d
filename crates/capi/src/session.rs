//! Running a model, and its state.

use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::ops::Range;

use rushlight::unstable::RemoteTensor;
use rushlight::{Model, Outputs, Port, Result, Session, Tensor, unstable};
use rushlight_foreign::dlpack::{self, DLTensor, Extents};
use rushlight_foreign::{Argument, refuse_input};

use crate::cancel::RushlightCancel;
use crate::model::RushlightModel;
use crate::status::{RushlightStatus, status};
use crate::{at, copied, create, items, required, text};

/// The flag of an input that the model may write to.
pub const RUSHLIGHT_WRITABLE: u32 = 1;

/// One argument of a run.
#[repr(C)]
pub struct RushlightInput {
    /// It may have any strides. Null leaves out an input that export fixed.
    pub tensor: *const DLTensor,
    /// 0, or `RUSHLIGHT_WRITABLE`.
    pub flags: u32,
}

/// One caller's working memory, state and outputs. One thread at a time may use it.
pub struct RushlightSession {
    model: Model,
    session: Session,
    /// Kept so that a run allocates nothing.
    arguments: Vec<Argument>,
    outputs: Outputs,
    /// Takes the place of `outputs` when a run reads those.
    spare_outputs: Outputs,
    /// Takes the place of `outputs` after a run with an input on a GPU.
    remote_outputs: Option<Vec<RemoteTensor>>,
    extents: Vec<Extents>,
    has_run: bool,
    last_state: Option<(Tensor, Extents)>,
}

impl RushlightSession {
    fn new(model: &Model, session: Session) -> RushlightSession {
        RushlightSession {
            model: model.clone(),
            session,
            arguments: Vec::new(),
            outputs: Outputs::new(),
            spare_outputs: Outputs::new(),
            remote_outputs: None,
            extents: vec![Extents::default(); model.outputs().len()],
            has_run: false,
            last_state: None,
        }
    }
}

/// Puts one argument for each port in `arguments`.
///
/// # Safety
///
/// The inputs must be as the header requires, for as long as the arguments are used.
pub unsafe fn borrow(
    inputs: &[RushlightInput],
    ports: &[Port],
    arguments: &mut Vec<Argument>,
) -> Result<()> {
    arguments.clear();
    for (input, port) in inputs.iter().zip(ports) {
        if input.flags & !RUSHLIGHT_WRITABLE != 0 {
            return Err(refuse_input(port, format!("has the unknown flags {:#x}", input.flags)));
        }
        let is_writable = input.flags & RUSHLIGHT_WRITABLE != 0;
        // SAFETY: the caller vouches for the tensor and its elements.
        let loan = unsafe { input.tensor.as_ref().map(|tensor| dlpack::loan(tensor, is_writable)) };
        let loan = loan.transpose().map_err(|fault| refuse_input(port, fault))?;
        arguments.push(loan.map_or(Argument::Absent, Argument::Tensor));
    }
    // Surplus inputs only have to be counted.
    arguments.resize_with(inputs.len(), || Argument::Absent);
    Ok(())
}

/// Makes a session, whose state starts from the saved values.
#[unsafe(no_mangle)]
pub extern "C" fn rushlight_session_new(
    model: Option<&RushlightModel>,
    session: Option<&mut MaybeUninit<Option<Box<RushlightSession>>>>,
) -> RushlightStatus {
    status(|| {
        create(session, "session", || {
            let model = &required(model, "model")?.model;
            Ok(RushlightSession::new(model, model.session()?))
        })
    })
}

/// Makes a session that shares with `other` all state that has the same name, as the programs of
/// one archive may. Sessions that share state take turns to run.
#[unsafe(no_mangle)]
pub extern "C" fn rushlight_session_new_sharing(
    model: Option<&RushlightModel>,
    other: Option<&RushlightSession>,
    session: Option<&mut MaybeUninit<Option<Box<RushlightSession>>>>,
) -> RushlightStatus {
    status(|| {
        create(session, "session", || {
            let (model, other) = (&required(model, "model")?.model, required(other, "other")?);
            Ok(RushlightSession::new(model, model.session_sharing(&other.session)?))
        })
    })
}

/// Frees a session and its outputs. Null is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn rushlight_session_free(session: Option<Box<RushlightSession>>) {
    status(|| {
        drop(session);
        Ok(())
    });
}

/// Has runs stop once this request is made, at the end of the step that they are in. It takes the
/// place of any earlier one.
#[unsafe(no_mangle)]
pub extern "C" fn rushlight_session_set_cancel(
    session: Option<&mut RushlightSession>,
    cancel: Option<&RushlightCancel>,
) -> RushlightStatus {
    status(|| {
        required(session, "session")?.session.set_cancel(&required(cancel, "cancel")?.0);
        Ok(())
    })
}

/// Runs the model on one input for each of its ports, in their order. Once sizes stop growing, this
/// allocates nothing. The session stays usable after a failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rushlight_session_run(
    session: Option<&mut RushlightSession>,
    inputs: *const RushlightInput,
    count: usize,
) -> RushlightStatus {
    status(|| {
        let own = required(session, "session")?;
        own.has_run = false;
        let ports = own.model.inputs();
        // SAFETY: the header requires `count` inputs, which stay as they are during the call.
        unsafe { borrow(items(inputs, count, "inputs")?, ports, &mut own.arguments) }?;
        let is_passed_back = |(_, output): (&str, &Tensor)| {
            let Range { start, end } = output.as_bytes().as_ptr_range();
            own.arguments.iter().any(|argument| argument.overlaps(&(start.addr()..end.addr())))
        };
        if own.outputs.iter().any(is_passed_back) {
            std::mem::swap(&mut own.outputs, &mut own.spare_outputs);
        }
        let is_on_gpu = own.arguments.iter().any(Argument::is_on_gpu);
        let inputs = rushlight_foreign::inputs(&mut own.arguments, ports)?;
        own.remote_outputs = match is_on_gpu {
            true => Some(unstable::run_on_gpu(&mut own.session, inputs)?),
            false => own.session.run_into(inputs, &mut own.outputs).map(|()| None)?,
        };
        own.has_run = true;
        Ok(())
    })
}

/// Describes an output of the last run: row-major, with a scalar as a 0-d tensor. It belongs to the
/// session, and lasts until the next run returns, so it may be an input of that run. It is on the GPU
/// if any input was.
#[unsafe(no_mangle)]
pub extern "C" fn rushlight_session_output(
    session: Option<&mut RushlightSession>,
    position: usize,
    tensor: Option<&mut MaybeUninit<DLTensor>>,
) -> RushlightStatus {
    status(|| {
        let (own, out) = (required(session, "session")?, required(tensor, "tensor")?);
        at(own.model.outputs(), position, "output")?;
        if !own.has_run {
            return Err(unstable::input_error("there are no outputs until a run succeeds"));
        }
        let extents = &mut own.extents[position];
        out.write(match &own.remote_outputs {
            Some(outputs) => dlpack::describing_remote(&outputs[position], extents),
            None => {
                dlpack::describing(&mut unstable::tensors_mut(&mut own.outputs)[position], extents)
            }
        });
        Ok(())
    })
}

/// Starts random operators on a repeatable sequence, which is not PyTorch's.
#[unsafe(no_mangle)]
pub extern "C" fn rushlight_session_seed(
    session: Option<&mut RushlightSession>,
    seed: u64,
) -> RushlightStatus {
    status(|| required(session, "session").map(|own| own.session.seed(seed)))
}

/// Describes a copy of the state with this name. It belongs to the session, and lasts until the
/// next call of this function.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rushlight_session_state(
    session: Option<&mut RushlightSession>,
    name: *const c_char,
    tensor: Option<&mut MaybeUninit<DLTensor>>,
) -> RushlightStatus {
    status(|| {
        let (own, out) = (required(session, "session")?, required(tensor, "tensor")?);
        // SAFETY: the header requires a string.
        let copy = own.session.state(unsafe { text(name, "name") }?)?;
        let (copy, extents) = own.last_state.insert((copy, Extents::default()));
        out.write(dlpack::describing(copy, extents));
        Ok(())
    })
}

/// Replaces the state with this name. The dtype and shape must be the same.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rushlight_session_set_state(
    session: Option<&mut RushlightSession>,
    name: *const c_char,
    value: Option<&DLTensor>,
) -> RushlightStatus {
    // SAFETY: the header requires a string, and a tensor that describes readable memory.
    status(|| unsafe {
        let name = text(name, "name")?;
        let value = copied(name, value)?;
        required(session, "session")?.session.set_state(name, value.view())
    })
}

/// Returns all state to its saved values.
#[unsafe(no_mangle)]
pub extern "C" fn rushlight_session_reset(
    session: Option<&mut RushlightSession>,
) -> RushlightStatus {
    status(|| required(session, "session").map(|own| own.session.reset()))
}

//! Loading a model, and describing its inputs and outputs.

use std::ffi::{CString, c_char, c_void};
use std::mem::MaybeUninit;

use rushlight::{Model, Port};
use rushlight_foreign::dlpack::{self, DLDataType};

use crate::options::{RushlightOptions, or_default};
use crate::status::{RushlightStatus, c_string, status};
use crate::{at, create, items, required, text};

/// A compiled model. It never changes, and any number of threads can use it at once.
pub struct RushlightModel {
    pub model: Model,
    inputs: Vec<Described>,
    outputs: Vec<Described>,
    state_names: Vec<CString>,
    parameter_names: Vec<CString>,
}

/// An input or an output. It belongs to its model, and later releases may add fields at the end.
#[repr(C)]
pub struct RushlightPort {
    /// An input's name in the exported graph, or an output's position: "0", "1" and so on.
    pub name: *const c_char,
    /// Its type for people to read, such as "float32[s0, 3]".
    pub description: *const c_char,
    /// `ndim` sizes, with -1 for one that can change from run to run.
    pub shape: *const i64,
    /// A scalar has 0, and is passed as a 0-d tensor.
    pub ndim: i32,
    /// All zeros for a string or None.
    pub dtype: DLDataType,
    /// Whether export fixed its value, so that it may be left out.
    pub is_fixed: bool,
    /// Whether the model writes to it, so that it needs `RUSHLIGHT_WRITABLE`.
    pub is_written: bool,
}

struct Described {
    port: RushlightPort,
    _pointed_at: (CString, CString, Vec<i64>),
}

impl Described {
    fn new(port: &Port) -> Described {
        let (name, description) = (c_string(port.name()), c_string(&port.to_string()));
        let sizes = port.shape().unwrap_or_default().iter();
        let shape = Vec::from_iter(sizes.map(|size| size.fixed().map_or(-1, |size| size as i64)));
        let port = RushlightPort {
            name: name.as_ptr(),
            description: description.as_ptr(),
            shape: shape.as_ptr(),
            ndim: shape.len() as i32,
            dtype: port.dtype().map(dlpack::data_type).unwrap_or_default(),
            is_fixed: port.is_fixed(),
            is_written: port.is_written(),
        };
        Described { port, _pointed_at: (name, description, shape) }
    }
}

impl RushlightModel {
    pub fn new(model: Model) -> RushlightModel {
        RushlightModel {
            inputs: model.inputs().iter().map(Described::new).collect(),
            outputs: model.outputs().iter().map(Described::new).collect(),
            state_names: model.state_names().map(c_string).collect(),
            parameter_names: model.parameter_names().map(c_string).collect(),
            model,
        }
    }
}

/// Loads a file that `torch.export.save` wrote. `options` may be null. The file stays mapped, so
/// while the model or a session of it lives, replace the file only by renaming another over it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rushlight_model_load(
    path: *const c_char,
    options: Option<&RushlightOptions>,
    model: Option<&mut MaybeUninit<Option<Box<RushlightModel>>>>,
) -> RushlightStatus {
    // SAFETY: the header requires a string.
    let load = || Model::load_with(unsafe { text(path, "path") }?, or_default(options));
    status(|| create(model, "model", || load().map(RushlightModel::new)))
}

/// Loads a copy of such a file's bytes. `options` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rushlight_model_load_bytes(
    bytes: *const c_void,
    length: usize,
    options: Option<&RushlightOptions>,
    model: Option<&mut MaybeUninit<Option<Box<RushlightModel>>>>,
) -> RushlightStatus {
    // SAFETY: the header requires `length` bytes.
    let bytes = || unsafe { items(bytes.cast(), length, "bytes") };
    let load = || Model::from_bytes(bytes()?, or_default(options));
    status(|| create(model, "model", || load().map(RushlightModel::new)))
}

/// Frees a model. Its sessions go on working. Null is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn rushlight_model_free(model: Option<Box<RushlightModel>>) {
    status(|| {
        drop(model);
        Ok(())
    });
}

fn describe<'m, T>(
    model: Option<&'m RushlightModel>,
    (out, name): (Option<&mut MaybeUninit<T>>, &str),
    answer: impl FnOnce(&'m RushlightModel) -> rushlight::Result<T>,
) -> RushlightStatus {
    status(|| {
        required(out, name)?.write(answer(required(model, "model")?)?);
        Ok(())
    })
}

/// The number of inputs, with nested ones flattened.
#[unsafe(no_mangle)]
pub extern "C" fn rushlight_model_input_count(
    model: Option<&RushlightModel>,
    count: Option<&mut MaybeUninit<usize>>,
) -> RushlightStatus {
    describe(model, (count, "count"), |model| Ok(model.inputs.len()))
}

/// The input at a position, counted from 0.
#[unsafe(no_mangle)]
pub extern "C" fn rushlight_model_input(
    model: Option<&RushlightModel>,
    position: usize,
    port: Option<&mut MaybeUninit<*const RushlightPort>>,
) -> RushlightStatus {
    describe(model, (port, "port"), |model| {
        Ok(&raw const at(&model.inputs, position, "input")?.port)
    })
}

/// The number of outputs, with nested ones flattened and None left out.
#[unsafe(no_mangle)]
pub extern "C" fn rushlight_model_output_count(
    model: Option<&RushlightModel>,
    count: Option<&mut MaybeUninit<usize>>,
) -> RushlightStatus {
    describe(model, (count, "count"), |model| Ok(model.outputs.len()))
}

/// The output at a position, counted from 0.
#[unsafe(no_mangle)]
pub extern "C" fn rushlight_model_output(
    model: Option<&RushlightModel>,
    position: usize,
    port: Option<&mut MaybeUninit<*const RushlightPort>>,
) -> RushlightStatus {
    describe(model, (port, "port"), |model| {
        Ok(&raw const at(&model.outputs, position, "output")?.port)
    })
}

/// The number of parameters.
#[unsafe(no_mangle)]
pub extern "C" fn rushlight_model_parameter_count(
    model: Option<&RushlightModel>,
    count: Option<&mut MaybeUninit<usize>>,
) -> RushlightStatus {
    describe(model, (count, "count"), |model| Ok(model.parameter_names.len()))
}

/// The dotted name of one of them. It belongs to the model.
#[unsafe(no_mangle)]
pub extern "C" fn rushlight_model_parameter_name(
    model: Option<&RushlightModel>,
    position: usize,
    name: Option<&mut MaybeUninit<*const c_char>>,
) -> RushlightStatus {
    describe(model, (name, "name"), |model| {
        Ok(at(&model.parameter_names, position, "parameter")?.as_ptr())
    })
}

/// The number of buffers, parameters and constants that the model writes to.
#[unsafe(no_mangle)]
pub extern "C" fn rushlight_model_state_count(
    model: Option<&RushlightModel>,
    count: Option<&mut MaybeUninit<usize>>,
) -> RushlightStatus {
    describe(model, (count, "count"), |model| Ok(model.state_names.len()))
}

/// The dotted name of one of them. It belongs to the model.
#[unsafe(no_mangle)]
pub extern "C" fn rushlight_model_state_name(
    model: Option<&RushlightModel>,
    position: usize,
    name: Option<&mut MaybeUninit<*const c_char>>,
) -> RushlightStatus {
    describe(model, (name, "name"), |model| Ok(at(&model.state_names, position, "state")?.as_ptr()))
}

//! Choices for loading.

use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::time::Duration;

use rushlight::{Options, Result, unstable};
use rushlight_foreign::dlpack::DLTensor;
use rushlight_plugin::abi::RushlightPlugin;

use crate::status::{RushlightStatus, status};
use crate::{copied, create, required, text};

/// Choices for loading a model.
pub struct RushlightOptions(Options);

pub fn or_default(options: Option<&RushlightOptions>) -> Options {
    options.map(|options| options.0.clone()).unwrap_or_default()
}

fn change(
    options: Option<&mut RushlightOptions>,
    changed: impl FnOnce(Options) -> Result<Options>,
) -> RushlightStatus {
    status(|| {
        let options = &mut required(options, "options")?.0;
        *options = changed(options.clone())?;
        Ok(())
    })
}

/// Makes the default options.
#[unsafe(no_mangle)]
pub extern "C" fn rushlight_options_new(
    options: Option<&mut MaybeUninit<Option<Box<RushlightOptions>>>>,
) -> RushlightStatus {
    status(|| create(options, "options", || Ok(RushlightOptions(Options::new()))))
}

/// Frees options, which a loaded model no longer needs. Null is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn rushlight_options_free(options: Option<Box<RushlightOptions>>) {
    drop(options);
}

/// The most threads that one run uses, the caller's included. The default, 0, means one per core.
#[unsafe(no_mangle)]
pub extern "C" fn rushlight_options_set_threads(
    options: Option<&mut RushlightOptions>,
    threads: usize,
) -> RushlightStatus {
    change(options, |options| Ok(options.threads(threads)))
}

/// Whether to multiply in faster ways that have a few times the rounding error. The default is true.
#[unsafe(no_mangle)]
pub extern "C" fn rushlight_options_set_winograd(
    options: Option<&mut RushlightOptions>,
    winograd: bool,
) -> RushlightStatus {
    change(options, |options| Ok(options.winograd(winograd)))
}

/// Whether a GPU may round float32 factors to TF32. The defaults are false and true, as in PyTorch.
#[unsafe(no_mangle)]
pub extern "C" fn rushlight_options_set_tf32(
    options: Option<&mut RushlightOptions>,
    matmul: bool,
    convolution: bool,
) -> RushlightStatus {
    change(options, |options| Ok(options.tf32_matmul(matmul).tf32_convolution(convolution)))
}

/// Raises or lowers a limit: "nodes", "nesting", "inflated_bytes", "folded_bytes" or "arena_bytes".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rushlight_options_set_limit(
    options: Option<&mut RushlightOptions>,
    name: *const c_char,
    most: usize,
) -> RushlightStatus {
    // SAFETY: the header requires a string.
    change(options, |options| Ok(options.limit(unsafe { text(name, "name") }?.parse()?, most)))
}

/// Stops any run that takes longer than this, at the end of the step that it is in.
#[unsafe(no_mangle)]
pub extern "C" fn rushlight_options_set_timeout(
    options: Option<&mut RushlightOptions>,
    seconds: f64,
) -> RushlightStatus {
    let refusal = |_| unstable::input_error(format!("the timeout cannot be {seconds} seconds"));
    change(options, |options| {
        Ok(options.timeout(Duration::try_from_secs_f64(seconds).map_err(refusal)?))
    })
}

/// Whether loading reads all weights to verify their checksums. The default is true.
#[unsafe(no_mangle)]
pub extern "C" fn rushlight_options_set_verify(
    options: Option<&mut RushlightOptions>,
    verify: bool,
) -> RushlightStatus {
    change(options, |options| Ok(options.verify(verify)))
}

/// Where to run: "cpu", the default; "cuda" or "cuda:N"; "reference", the slow and plain evaluator; or
/// a plugin's backend.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rushlight_options_set_device(
    options: Option<&mut RushlightOptions>,
    name: *const c_char,
) -> RushlightStatus {
    // SAFETY: the header requires a string.
    change(options, |options| Ok(options.device(unsafe { text(name, "name") }?)))
}

/// Has a model load with the operators and backends of a shared library. That runs its code.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rushlight_options_add_plugin(
    options: Option<&mut RushlightOptions>,
    path: *const c_char,
) -> RushlightStatus {
    // SAFETY: the header requires a string.
    change(options, |options| Ok(options.plugin(unsafe { text(path, "path") }?)))
}

/// Adds operators and backends that are part of this program, by running the plugin's `load` now.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rushlight_options_register(
    options: Option<&mut RushlightOptions>,
    plugin: *const RushlightPlugin,
) -> RushlightStatus {
    change(options, |mut options| {
        // SAFETY: the header requires a plugin that keeps to the ABI.
        let outcome = unsafe { rushlight_plugin::add(plugin, unstable::library_of(&mut options)) };
        outcome.map(|()| options).map_err(unstable::input_error)
    })
}

/// Which program of an archive to load. The default is "model", or the only one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rushlight_options_set_program(
    options: Option<&mut RushlightOptions>,
    name: *const c_char,
) -> RushlightStatus {
    // SAFETY: the header requires a string.
    change(options, |options| Ok(options.program(unsafe { text(name, "name") }?)))
}

/// Replaces the saved weight that has this dotted name with a copy of `value`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rushlight_options_set_weight(
    options: Option<&mut RushlightOptions>,
    name: *const c_char,
    value: Option<&DLTensor>,
) -> RushlightStatus {
    // SAFETY: the header requires a string, and a tensor that describes readable memory.
    change(options, |options| unsafe {
        let name = text(name, "name")?;
        Ok(options.weight(name, copied(name, value)?))
    })
}

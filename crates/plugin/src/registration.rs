//! What a plugin does while it loads. Each function here needs the pointers that the ABI describes.

use std::ffi::c_char;
use std::sync::Arc;

use rushlight_custom::{Definition, Function, Library, Order, Result};

use crate::abi::*;
use crate::backend::PluginBackend;
use crate::calls::Context;
use crate::host::HOST;
use crate::{Shared, text};

/// Stands in for the place of a registration that gives none.
const UNSTATED: &str = "a plugin";

struct Loading {
    library: Library,
    fault: Option<String>,
}

/// Adds all that a plugin holds, or nothing.
///
/// # Safety
///
/// `plugin` must be null or start with a version and a size. If those are ours, its functions must
/// do as the ABI says, for as long as the process lives.
pub unsafe fn add(plugin: *const RushlightPlugin, library: &mut Library) -> Result<()> {
    if plugin.is_null() {
        return Err("the plugin is null".into());
    }
    // SAFETY: every version starts with these two fields.
    let [version, size] = unsafe { plugin.cast::<[u32; 2]>().read() };
    if version != RUSHLIGHT_PLUGIN_VERSION {
        return Err(format!(
            "it was built for version {version} of the plugin ABI, and this rushlight has version \
             {RUSHLIGHT_PLUGIN_VERSION}; rebuild it with this rushlight's header"
        ));
    }
    // SAFETY: it has at least our fields.
    let load = (size as usize >= size_of::<RushlightPlugin>()).then(|| unsafe { (*plugin).load });
    let load = load.flatten().ok_or("its `size` is too small, or its `load` is null")?;
    let mut loading = Loading { library: library.clone(), fault: None };
    // SAFETY: the registry that it is given leads back to `loading`, which outlives the call.
    let is_loaded = unsafe { load(&HOST, (&raw mut loading).cast()) };
    match loading.fault {
        None if is_loaded => *library = loading.library,
        fault => return Err(fault.unwrap_or("its `load` failed without a message".into())),
    }
    Ok(())
}

/// Runs one step, with the text that `name` leads to.
unsafe fn step(
    registry: *mut RushlightRegistry,
    name: *const c_char,
    work: impl FnOnce(&mut Library, &str) -> Result<()>,
) -> bool {
    // SAFETY: the plugin hands back what `add` gave it, and a string.
    let (Some(loading), name) = (unsafe { (registry.cast::<Loading>().as_mut(), text(name)) })
    else {
        return false;
    };
    let outcome = name
        .ok_or("a name or a schema is null".into())
        .and_then(|name| work(&mut loading.library, &name));
    outcome.map_err(|fault| _ = loading.fault.get_or_insert(fault)).is_ok()
}

unsafe fn source(file: *const c_char, line: u32) -> String {
    // SAFETY: the ABI requires a string or null.
    unsafe { text(file) }.map_or(UNSTATED.into(), |file| format!("{file}:{line}"))
}

unsafe fn optional(function: RushlightFunction) -> Option<Function> {
    let (run, data) = (function.run?, Shared(function.data));
    // SAFETY: the ABI requires a string or null.
    let source = unsafe { source(function.file, function.line) };
    Some(Function::new(&source, move |call| {
        let data = &data;
        // SAFETY: the plugin's function and its data last as long as the process.
        Context::new(call).run(|call| unsafe { run(&HOST, call, data.0) })
    }))
}

unsafe fn required(function: RushlightFunction, name: &str) -> Result<Function> {
    // SAFETY: the caller's promise is the same.
    unsafe { optional(function) }.ok_or_else(|| format!("a function for {name} is null"))
}

unsafe fn fill(
    registry: *mut RushlightRegistry,
    name: *const c_char,
    function: RushlightFunction,
    set: impl FnOnce(&mut Definition, Function) -> Result<()>,
) -> bool {
    // SAFETY: the pointers are as the ABI says.
    unsafe {
        step(registry, name, |library, name| set(library.find(name)?, required(function, name)?))
    }
}

pub unsafe extern "C" fn define(
    registry: *mut RushlightRegistry,
    schema: *const c_char,
    order: RushlightOrder,
    file: *const c_char,
    line: u32,
) -> bool {
    let order = if order == RushlightOrder::Traced { Order::Traced } else { Order::RowMajor };
    // SAFETY: the pointers are as the ABI says.
    unsafe {
        step(registry, schema, |library, schema| {
            library.define(schema, order, &source(file, line)).map(drop)
        })
    }
}

pub unsafe extern "C" fn adopt(registry: *mut RushlightRegistry, name: *const c_char) -> bool {
    // SAFETY: the pointers are as the ABI says.
    unsafe { step(registry, name, |library, name| library.adopt(name, UNSTATED).map(drop)) }
}

pub unsafe extern "C" fn unregister(registry: *mut RushlightRegistry, name: *const c_char) -> bool {
    // SAFETY: the pointers are as the ABI says.
    unsafe { step(registry, name, Library::unregister) }
}

pub unsafe extern "C" fn kernel(
    registry: *mut RushlightRegistry,
    name: *const c_char,
    device: *const c_char,
    function: RushlightFunction,
) -> bool {
    // SAFETY: the pointers are as the ABI says.
    unsafe {
        let device = text(device).unwrap_or_default();
        step(registry, name, |library, name| {
            library.set_kernel(name, &[&device], required(function, name)?)
        })
    }
}

pub unsafe extern "C" fn factory(
    registry: *mut RushlightRegistry,
    name: *const c_char,
    function: RushlightFunction,
) -> bool {
    // SAFETY: the pointers are as the ABI says.
    unsafe { fill(registry, name, function, Definition::set_factory) }
}

pub unsafe extern "C" fn abstract_kernel(
    registry: *mut RushlightRegistry,
    name: *const c_char,
    function: RushlightFunction,
) -> bool {
    // SAFETY: the pointers are as the ABI says.
    unsafe { fill(registry, name, function, Definition::set_abstract) }
}

pub unsafe extern "C" fn save_for_backward(
    registry: *mut RushlightRegistry,
    name: *const c_char,
    function: RushlightFunction,
) -> bool {
    // SAFETY: the pointers are as the ABI says.
    unsafe { fill(registry, name, function, Definition::set_save) }
}

pub unsafe extern "C" fn backward(
    registry: *mut RushlightRegistry,
    name: *const c_char,
    differentiable: *const bool,
    count: usize,
    function: RushlightFunction,
) -> bool {
    // SAFETY: the pointers are as the ABI says.
    unsafe {
        let flags =
            (!differentiable.is_null()).then(|| std::slice::from_raw_parts(differentiable, count));
        fill(registry, name, function, |definition, function| {
            definition.set_backward(function, flags)
        })
    }
}

pub unsafe extern "C" fn add_backend(
    registry: *mut RushlightRegistry,
    backend: *const RushlightBackend,
) -> bool {
    // SAFETY: the pointers are as the ABI says, and the backend is read whole only if it is that large.
    unsafe {
        if backend.is_null()
            || (backend.cast::<u32>().read() as usize) < size_of::<RushlightBackend>()
        {
            return refuse(registry, c"a backend is null, or its `size` is too small".as_ptr());
        }
        step(registry, (*backend).name, |library, name| {
            library.add_device(Arc::new(PluginBackend::new(name, *backend)?))
        })
    }
}

pub unsafe extern "C" fn implement(
    registry: *mut RushlightRegistry,
    name: *const c_char,
    backend: *const c_char,
    kernel: RushlightFunction,
    backward: RushlightFunction,
) -> bool {
    // SAFETY: the pointers are as the ABI says.
    unsafe {
        let (backend, source) =
            (text(backend).unwrap_or_default(), source(kernel.file, kernel.line));
        step(registry, name, |library, name| {
            library.implement(name, &backend, [optional(kernel), optional(backward)], &source)
        })
    }
}

pub unsafe extern "C" fn derive(
    registry: *mut RushlightRegistry,
    name: *const c_char,
    backend: *const c_char,
) -> bool {
    // SAFETY: the pointers are as the ABI says.
    unsafe {
        let backend = text(backend).unwrap_or_default();
        step(registry, name, |library, name| library.derive(name, &backend, UNSTATED))
    }
}

pub unsafe extern "C" fn refuse(registry: *mut RushlightRegistry, message: *const c_char) -> bool {
    // SAFETY: the pointers are as the ABI says.
    unsafe { step(registry, message, |_, message| Err(message.into())) }
}

//! The plugin ABI. `rushlight.h` is generated from this file, and Rust plugins include it as it is.
//!
//! Structs with a `size` may gain fields at the end. Any other change takes a new version.

use std::ffi::{c_char, c_void};

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DLDevice {
    pub device_type: i32,
    pub device_id: i32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DLDataType {
    pub code: u8,
    pub bits: u8,
    pub lanes: u16,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DLTensor {
    pub data: *mut c_void,
    pub device: DLDevice,
    pub ndim: i32,
    pub dtype: DLDataType,
    pub shape: *mut i64,
    /// In elements. Null means row-major.
    pub strides: *mut i64,
    pub byte_offset: u64,
}

/// The version of the plugin ABI that this header describes.
pub const RUSHLIGHT_PLUGIN_VERSION: u32 = 1;

/// What a plugin adds to. It lasts until `load` returns.
pub struct RushlightRegistry(());

/// One call of a plugin's function. It, and all that it gives, last until that function returns.
pub struct RushlightCall(());

/// What `const RushlightPlugin *rushlight_plugin(void)`, a plugin's one export, returns.
#[repr(C)]
pub struct RushlightPlugin {
    /// `RUSHLIGHT_PLUGIN_VERSION`
    pub version: u32,
    /// `sizeof(RushlightPlugin)`
    pub size: u32,
    /// Registers all that the plugin holds, once for each registry. If any step fails, none counts.
    pub load: Option<
        unsafe extern "C" fn(host: *const RushlightHost, registry: *mut RushlightRegistry) -> bool,
    >,
}

/// How a kernel's tensors are laid out. Either way they have no gaps.
#[repr(C)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RushlightOrder {
    RowMajor = 0,
    /// Arguments have their axes nested as when the model was traced. Outputs are row-major.
    Traced = 1,
}

/// Which field of a `RushlightValue` holds it.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RushlightKind {
    None = 0,
    /// `tensor`
    Tensor = 1,
    /// `integer`, and `real`. A memory format is c10's number for it.
    Int = 2,
    /// `integer`, and `real`
    Bool = 3,
    /// `real`
    Float = 4,
    /// `real` and `imaginary`
    Complex = 5,
    /// `text`. A device is its name.
    Text = 6,
    /// `dtype`
    Dtype = 7,
    /// `count` items, which `item` gives
    List = 8,
    /// A number that changes from run to run. Only a backend's `takes` sees one.
    Unknown = 9,
}

/// An argument or a result.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct RushlightValue {
    pub kind: RushlightKind,
    /// Its strides are never null, and its `byte_offset` is 0. Only a written argument may be changed.
    pub tensor: DLTensor,
    pub integer: i64,
    pub real: f64,
    pub imaginary: f64,
    pub text: *const c_char,
    pub dtype: DLDataType,
    pub count: usize,
    /// In a subgraph, a number that this tensor alone has. They count from 0.
    pub id: usize,
    /// In a subgraph, whether the tensor is an input that never changes, such as a weight.
    pub is_constant: bool,
}

/// Gives true on success. It may run on any thread, on several at once, and must not unwind.
pub type RushlightCallback = Option<
    unsafe extern "C" fn(
        host: *const RushlightHost,
        call: *mut RushlightCall,
        data: *mut c_void,
    ) -> bool,
>;

/// What fills a slot. Errors name its file and line.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct RushlightFunction {
    pub run: RushlightCallback,
    /// Passed to `run`. It must stay valid until the process ends.
    pub data: *mut c_void,
    pub file: *const c_char,
    pub line: u32,
}

/// A device with memory of its own, whose addresses can be added to. Its kernels see row-major
/// tensors in that memory. A function that gives text gives null on success, and else the cause.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct RushlightBackend {
    /// `sizeof(RushlightBackend)`
    pub size: u32,
    /// What `--device` calls it.
    pub name: *const c_char,
    /// Passed to each function here. It must stay valid until the process ends.
    pub context: *mut c_void,
    /// Stores an address that is aligned to 64 bytes. `bytes` is never 0.
    pub allocate: Option<
        unsafe extern "C" fn(
            context: *mut c_void,
            bytes: usize,
            address: *mut *mut c_void,
        ) -> *const c_char,
    >,
    pub release: Option<unsafe extern "C" fn(context: *mut c_void, address: *mut c_void)>,
    /// From the host to the device.
    pub upload: RushlightTransfer,
    /// From the device to the host, once all earlier work has ended.
    pub download: RushlightTransfer,
    /// Within the device.
    pub copy: RushlightTransfer,
    /// Copies elements with any strides to a row-major tensor, within the device. If it is null,
    /// views other than reshapes are made on the host.
    pub gather: Option<
        unsafe extern "C" fn(
            context: *mut c_void,
            to: *const DLTensor,
            from: *const DLTensor,
        ) -> *const c_char,
    >,
    /// Says, at load, whether it runs a call of an operator that it implements. Tensors have no data
    /// or strides yet, and a size that can change is -1. If it is null, it runs them all.
    pub takes: RushlightCallback,
    /// Prepares a subgraph, before its first run at each set of sizes. The call's arguments and results
    /// are the subgraph's, and `node` gives its operators, whose tensors have an `id` but no data.
    /// A view is a node too: `aten::as_strided_copy` of a row-major tensor. It stores what `run`
    /// is to get as its data. All three are null in a backend that takes no subgraphs.
    pub compile: Option<
        unsafe extern "C" fn(
            host: *const RushlightHost,
            call: *mut RushlightCall,
            context: *mut c_void,
            compiled: *mut *mut c_void,
        ) -> bool,
    >,
    /// Fills each `output` of a subgraph. Values inside it are the backend's to store.
    pub run: RushlightCallback,
    pub discard: Option<unsafe extern "C" fn(context: *mut c_void, compiled: *mut c_void)>,
}

/// Copies bytes between places that do not overlap.
pub type RushlightTransfer = Option<
    unsafe extern "C" fn(
        context: *mut c_void,
        to: *mut c_void,
        from: *const c_void,
        bytes: usize,
    ) -> *const c_char,
>;

/// All that a plugin can ask of rushlight, so that it links to nothing. It lasts until the process ends.
///
/// A function that gives false has recorded why, and the load or the call will fail with that message.
/// Operators have full names, such as `demo::scale` or `aten::add.Tensor`. Arguments count from 0 in
/// the schema's order. Results count likewise, with each item of a list taking a place.
#[repr(C)]
pub struct RushlightHost {
    pub version: u32,
    pub size: u32,

    /// Defines an operator, such as `demo::scale(Tensor x, float factor=2.0) -> Tensor`.
    pub define: unsafe extern "C" fn(
        registry: *mut RushlightRegistry,
        schema: *const c_char,
        order: RushlightOrder,
        file: *const c_char,
        line: u32,
    ) -> bool,
    /// Makes sure that an operator can be given kernels, if need be by adopting a built-in schema.
    pub adopt: unsafe extern "C" fn(registry: *mut RushlightRegistry, name: *const c_char) -> bool,
    /// Removes an operator with all its kernels.
    pub unregister:
        unsafe extern "C" fn(registry: *mut RushlightRegistry, name: *const c_char) -> bool,
    /// The kernel for one device: `cpu`, `cuda`, or a backend that has been added.
    pub kernel: unsafe extern "C" fn(
        registry: *mut RushlightRegistry,
        name: *const c_char,
        device: *const c_char,
        function: RushlightFunction,
    ) -> bool,
    /// The kernel for calls without tensors.
    pub factory: unsafe extern "C" fn(
        registry: *mut RushlightRegistry,
        name: *const c_char,
        function: RushlightFunction,
    ) -> bool,
    /// Runs without data when sizes change. It must `declare` each result, and may `reserve` scratch.
    pub abstract_kernel: unsafe extern "C" fn(
        registry: *mut RushlightRegistry,
        name: *const c_char,
        function: RushlightFunction,
    ) -> bool,
    /// Sees the arguments and each `result`, and may `keep` something for backward.
    pub save_for_backward: unsafe extern "C" fn(
        registry: *mut RushlightRegistry,
        name: *const c_char,
        function: RushlightFunction,
    ) -> bool,
    /// Sees those and each `cotangent`, and gives every tensor argument its `gradient` or
    /// `no_gradient`. `differentiable` is null, or holds a flag for each return.
    pub backward: unsafe extern "C" fn(
        registry: *mut RushlightRegistry,
        name: *const c_char,
        differentiable: *const bool,
        count: usize,
        function: RushlightFunction,
    ) -> bool,
    /// Adds a device. The struct is copied.
    pub add_backend: unsafe extern "C" fn(
        registry: *mut RushlightRegistry,
        backend: *const RushlightBackend,
    ) -> bool,
    /// Gives a backend a built-in or defined operator. With a null `kernel.run`, its calls go into
    /// subgraphs. With a null `backward.run`, its gradient is rushlight's own. The kernel of an out
    /// form also serves the functional one, and finds its outputs among its arguments.
    pub implement: unsafe extern "C" fn(
        registry: *mut RushlightRegistry,
        name: *const c_char,
        backend: *const c_char,
        kernel: RushlightFunction,
        backward: RushlightFunction,
    ) -> bool,
    /// Has an in-place or out form run on the backend's kernel for the functional one.
    pub derive: unsafe extern "C" fn(
        registry: *mut RushlightRegistry,
        name: *const c_char,
        backend: *const c_char,
    ) -> bool,
    /// Fails the load with a message. It gives false.
    pub refuse:
        unsafe extern "C" fn(registry: *mut RushlightRegistry, message: *const c_char) -> bool,

    /// Fails the call with a message. It gives false.
    pub fail: unsafe extern "C" fn(call: *mut RushlightCall, message: *const c_char) -> bool,
    /// The full name of the operator, as it was registered.
    pub name: unsafe extern "C" fn(call: *mut RushlightCall) -> *const c_char,
    pub argument_count: unsafe extern "C" fn(call: *mut RushlightCall) -> usize,
    /// Defaults are filled in, and a number that stands for a tensor has become one.
    pub argument: unsafe extern "C" fn(
        call: *mut RushlightCall,
        position: usize,
        value: *mut RushlightValue,
    ) -> bool,
    /// An item of an argument that is a list.
    pub item: unsafe extern "C" fn(
        call: *mut RushlightCall,
        position: usize,
        index: usize,
        value: *mut RushlightValue,
    ) -> bool,
    pub result_count: unsafe extern "C" fn(call: *mut RushlightCall) -> usize,
    /// Describes a result. It has data only for save-for-backward and backward.
    pub result: unsafe extern "C" fn(
        call: *mut RushlightCall,
        index: usize,
        value: *mut RushlightValue,
    ) -> bool,
    /// The planned memory of a tensor result, which the kernel must fill. Each can be had once.
    pub output:
        unsafe extern "C" fn(call: *mut RushlightCall, index: usize, tensor: *mut DLTensor) -> bool,
    /// As `output`, for a kernel that states the dtype and shape, as it must if they depend on data.
    pub new_output: unsafe extern "C" fn(
        call: *mut RushlightCall,
        index: usize,
        dtype: DLDataType,
        ndim: i32,
        shape: *const i64,
        tensor: *mut DLTensor,
    ) -> bool,
    /// Gives a result that is a number.
    pub set_number: unsafe extern "C" fn(
        call: *mut RushlightCall,
        index: usize,
        value: *const RushlightValue,
    ) -> bool,
    /// The memory that the abstract kernel reserved, aligned to 64 bytes. It can be had once.
    pub scratch: unsafe extern "C" fn(
        call: *mut RushlightCall,
        address: *mut *mut c_void,
        bytes: *mut usize,
    ) -> bool,

    /// In an abstract kernel: gives a tensor result its dtype and shape.
    pub declare: unsafe extern "C" fn(
        call: *mut RushlightCall,
        index: usize,
        dtype: DLDataType,
        ndim: i32,
        shape: *const i64,
    ) -> bool,
    /// In an abstract kernel: stores a stand-in, for `declare`, for a size that depends on data.
    /// A `most` of `INT64_MAX` sets no bound.
    pub new_size: unsafe extern "C" fn(
        call: *mut RushlightCall,
        least: i64,
        most: i64,
        size: *mut i64,
    ) -> bool,
    /// In an abstract kernel: asks for scratch memory.
    pub reserve: unsafe extern "C" fn(call: *mut RushlightCall, bytes: usize) -> bool,

    /// In save-for-backward: keeps anything. `release`, unless null, is called after backward.
    pub keep: unsafe extern "C" fn(
        call: *mut RushlightCall,
        saved: *mut c_void,
        release: Option<unsafe extern "C" fn(saved: *mut c_void)>,
    ) -> bool,
    /// In backward: what was kept, or null.
    pub kept: unsafe extern "C" fn(call: *mut RushlightCall) -> *mut c_void,
    /// In backward: the gradient of a result. It is zeros if that is unused, and none if it has none.
    pub cotangent: unsafe extern "C" fn(
        call: *mut RushlightCall,
        index: usize,
        value: *mut RushlightValue,
    ) -> bool,
    /// In backward: whether the gradient of a tensor argument is used. `index` is 0 outside a list.
    pub needs_gradient:
        unsafe extern "C" fn(call: *mut RushlightCall, position: usize, index: usize) -> bool,
    /// In backward: the row-major memory for that gradient, which must be filled.
    pub gradient: unsafe extern "C" fn(
        call: *mut RushlightCall,
        position: usize,
        index: usize,
        tensor: *mut DLTensor,
    ) -> bool,
    /// In backward: says that it is zero, or is not used.
    pub no_gradient:
        unsafe extern "C" fn(call: *mut RushlightCall, position: usize, index: usize) -> bool,

    /// In `compile`: the subgraph's operators, in an order in which they can run. Null follows the last.
    pub node: unsafe extern "C" fn(call: *mut RushlightCall, index: usize) -> *mut RushlightCall,
}

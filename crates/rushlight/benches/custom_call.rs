//! Measures what a call of a custom out kernel costs, on tensors too small for the work to count.
//!
//! `cargo bench -p rushlight --bench custom_call`

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::path::Path;
use std::time::Instant;

use rushlight::custom::Registry;
use rushlight::{Model, Options, Outputs, Result, Tensor, TensorView, unstable};
use rushlight_plugin::abi::*;

const SCHEMA: &std::ffi::CStr = c"demo::step(Tensor x) -> Tensor";
/// The program `chain` makes this many calls.
const CALLS: usize = 100;
const RUNS: usize = 200_000;

fn step(x: &[f32], out: &mut [f32]) {
    out.iter_mut().zip(x).for_each(|(out, x)| *out = x + 1.0);
}

fn in_rust() -> Result<Registry> {
    let mut registry = Registry::new();
    registry.define(&SCHEMA.to_string_lossy())?.kernel(["cpu"], |call| {
        step(call.get::<TensorView>("x")?.as_slice()?, call.output(0)?.into_slice()?);
        Ok(())
    })?;
    Ok(registry)
}

fn through_the_abi() -> Result<Registry> {
    unsafe extern "C" fn run(
        host: *const RushlightHost,
        call: *mut RushlightCall,
        _: *mut c_void,
    ) -> bool {
        let (mut x, mut out) = (MaybeUninit::uninit(), MaybeUninit::uninit());
        // SAFETY: the host fills both descriptions, which are of float32 vectors of one length.
        unsafe {
            if !((*host).argument)(call, 0, x.as_mut_ptr())
                || !((*host).output)(call, 0, out.as_mut_ptr())
            {
                return false;
            }
            let (x, out) = (x.assume_init().tensor, out.assume_init());
            let length = *x.shape as usize;
            step(
                std::slice::from_raw_parts(x.data.cast(), length),
                std::slice::from_raw_parts_mut(out.data.cast(), length),
            );
        }
        true
    }
    unsafe extern "C" fn load(
        host: *const RushlightHost,
        registry: *mut RushlightRegistry,
    ) -> bool {
        let function = RushlightFunction {
            run: Some(run),
            data: std::ptr::null_mut(),
            file: std::ptr::null(),
            line: 0,
        };
        // SAFETY: the host gave both pointers, and the strings are static.
        unsafe {
            ((*host).define)(
                registry,
                SCHEMA.as_ptr(),
                RushlightOrder::RowMajor,
                std::ptr::null(),
                0,
            ) && ((*host).kernel)(registry, c"demo::step".as_ptr(), c"cpu".as_ptr(), function)
        }
    }
    let size = size_of::<RushlightPlugin>() as u32;
    let plugin = RushlightPlugin { version: RUSHLIGHT_PLUGIN_VERSION, size, load: Some(load) };
    let mut registry = Registry::new();
    // SAFETY: the functions above keep to the ABI.
    unsafe { rushlight_plugin::add(&plugin, unstable::library(&mut registry)) }
        .map_err(unstable::input_error)?;
    Ok(registry)
}

fn main() -> Result<()> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/custom.pt2");
    for (name, registry) in [("Rust", in_rust()?), ("C ABI", through_the_abi()?)] {
        let options = Options::new().program("chain").registry(&registry);
        let mut session = Model::load_with(&path, options)?.session()?;
        let (x, mut outputs) = (Tensor::new(&[0f32; 4], [4])?, Outputs::new());
        let mut seconds = Vec::new();
        for _ in 0..RUNS {
            let start = Instant::now();
            session.run_into([x.view()], &mut outputs)?;
            seconds.push(start.elapsed().as_secs_f64());
        }
        assert_eq!(outputs.get(0)?.as_slice::<f32>()?, [CALLS as f32; 4]);
        seconds.sort_by(f64::total_cmp);
        println!("{name}: {:.0} ns a call", seconds[RUNS / 2] * 1e9 / CALLS as f64);
    }
    Ok(())
}

//! Helpers for tests that depend on the GPU or on TF32.
//!
//! A scope sets the TF32 switches with which [`Options::new`](crate::Options::new) starts on this
//! thread. The earlier ones come back when it ends, even by a panic.
//!
//! ```
//! use rushlight::{DType, testing};
//!
//! testing::tf32_on_and_off("cpu", DType::F32, 0.005, true, || {
//!     assert_eq!(testing::tolerance(1e-5), 1e-5); // a CPU has no TF32, so this runs once
//! });
//! ```

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use rushlight_cuda::Precision;

use crate::{DType, Device, Error, Result, gpu};

#[derive(Clone, Copy, Default)]
struct Scope {
    precision: Precision,
    tolerance: Option<f64>,
}

thread_local! {
    static SCOPE: Cell<Scope> = Cell::default();
}

pub(crate) fn precision() -> Precision {
    SCOPE.get().precision
}

fn within<T>(tf32: bool, tolerance: Option<f64>, test: impl FnOnce() -> T) -> T {
    struct Earlier(Scope);
    impl Drop for Earlier {
        fn drop(&mut self) {
            SCOPE.set(self.0);
        }
    }
    let earlier = Earlier(SCOPE.get());
    let precision = Precision { tf32_matmul: tf32, tf32_convolution: tf32 };
    SCOPE.set(Scope { precision, tolerance: tolerance.or(earlier.0.tolerance) });
    test()
}

/// Runs with both switches off.
pub fn tf32_off<T>(test: impl FnOnce() -> T) -> T {
    within(false, None, test)
}

/// Runs with both switches on.
pub fn tf32_enabled<T>(test: impl FnOnce() -> T) -> T {
    within(true, None, test)
}

/// Runs with both switches on, and with this as the [`tolerance`].
pub fn tf32_on<T>(tolerance: f64, test: impl FnOnce() -> T) -> T {
    within(true, Some(tolerance), test)
}

/// Runs under [`tf32_off`] and then under [`tf32_on`], if the device is an NVIDIA GPU with TF32,
/// the dtype is float32 or complex64, and the condition holds. Otherwise it runs once, as it is.
pub fn tf32_on_and_off(
    device: &str,
    dtype: DType,
    tolerance: f64,
    condition: bool,
    mut test: impl FnMut(),
) {
    let has_tf32 = || Device::named(device).and_then(|own| own.has("tf32")).unwrap_or(false);
    let applies = condition && matches!(dtype, DType::F32 | DType::C64);
    if applies && gpu::number(device).is_some() && has_tf32() {
        tf32_off(&mut test);
        tf32_on(tolerance, test);
    } else {
        test();
    }
}

/// The tolerance of the [`tf32_on`] around the caller, or else `plain`.
pub fn tolerance(plain: f64) -> f64 {
    SCOPE.get().tolerance.unwrap_or(plain)
}

/// Creates the context of every NVIDIA GPU, so that no test pays for that. It fails without one.
pub fn warm_up() -> Result<()> {
    rushlight_cuda::warm_up().map_err(Error::input)
}

/// Whether the first GPU has them all. A name that is no capability is a panic.
fn gpu_has(capabilities: &[&str]) -> bool {
    let all = Device::all();
    let has =
        |name: &&str| all[1.min(all.len() - 1)].has(name).unwrap_or_else(|error| panic!("{error}"));
    capabilities.iter().filter(|name| !has(name)).count() == 0 && all.len() > 1
}

/// Runs the test only if there is a GPU, and the first has all of these capabilities.
///
/// # Panics
/// If a name is no capability.
pub fn skip_unless(capabilities: &[&str], test: impl FnOnce()) {
    match gpu_has(capabilities) {
        true => test(),
        false => eprintln!("skipped: there is no GPU with {capabilities:?}"),
    }
}

/// Runs the test, which must panic if the first GPU has these capabilities and the condition holds.
///
/// # Panics
/// If the test does the other thing, or a name is no capability.
pub fn expect_failure_if(capabilities: &[&str], condition: bool, test: impl FnOnce()) {
    if gpu_has(capabilities) && condition {
        let outcome = catch_unwind(AssertUnwindSafe(test));
        assert!(outcome.is_err(), "the test passed, but it should fail with {capabilities:?}");
    } else {
        test();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Options;

    fn switches() -> (bool, bool, f64) {
        let Precision { tf32_matmul, tf32_convolution } = Options::new().precision;
        (tf32_matmul, tf32_convolution, tolerance(1e-5))
    }

    #[test]
    fn scopes_nest_and_are_restored_after_a_failure() {
        tf32_on(0.005, || {
            assert_eq!(tf32_off(switches), (false, false, 0.005));
            assert!(catch_unwind(|| tf32_on(0.5, || tf32_off(|| panic!()))).is_err());
            assert_eq!(switches(), (true, true, 0.005));
        });
        assert_eq!(tf32_enabled(switches), (true, true, 1e-5));
        assert_eq!(switches(), (false, true, 1e-5));
    }

    #[test]
    fn a_test_runs_twice_only_where_tf32_can_matter() {
        let runs = |device, dtype, condition| {
            let mut seen = Vec::new();
            tf32_on_and_off(device, dtype, 0.005, condition, || seen.push(switches()));
            seen
        };
        let once = vec![(false, true, 1e-5)];
        assert_eq!(runs("cpu", DType::F32, true), once);
        assert_eq!(runs("cuda", DType::F16, true), once);
        assert_eq!(runs("cuda", DType::F32, false), once);
        let has_tf32 = Device::named("cuda").is_ok_and(|gpu| gpu.has("tf32").unwrap());
        let twice = vec![(false, false, 1e-5), (true, true, 0.005)];
        assert_eq!(runs("cuda", DType::F32, true), if has_tf32 { twice } else { once });
    }

    #[test]
    fn markers_follow_the_first_gpu() {
        let has_bf16 = Device::all().get(1).is_some_and(|gpu| gpu.has("bf16").unwrap());
        let mut has_run = false;
        skip_unless(&["bf16"], || has_run = true);
        assert_eq!(has_run, has_bf16);
        let passes = |test: fn()| catch_unwind(|| expect_failure_if(&["bf16"], true, test)).is_ok();
        assert_eq!((passes(|| panic!()), passes(|| ())), (has_bf16, !has_bf16));
        assert!(catch_unwind(|| skip_unless(&["bf61"], || ())).is_err());
    }
}

//! Kernels for the operators that primitives cannot express, called through `Op::Kernel`.

mod effects;
mod random;
mod search;
mod special;
mod vision;

use rushlight_backend::Registry;

pub fn register(registry: &mut Registry) {
    effects::register(registry);
    random::register(registry);
    search::register(registry);
    special::register(registry);
    vision::register(registry);
}

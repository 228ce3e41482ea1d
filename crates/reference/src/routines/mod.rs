//! Kernels for the operators that primitives cannot express, called through `Op::Kernel`.

mod accumulate;
mod blocks;
mod effects;
mod random;
mod reinterpret;
mod search;
mod special;
mod vision;

use rushlight_backend::Registry;

pub fn register(registry: &mut Registry) {
    accumulate::register(registry);
    blocks::register(registry);
    effects::register(registry);
    random::register(registry);
    reinterpret::register(registry);
    search::register(registry);
    special::register(registry);
    vision::register(registry);
}

//! The backend trait, the kernels' calling convention and the registry.

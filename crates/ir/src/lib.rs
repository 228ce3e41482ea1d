//! Dtypes, symbolic sizes, tensors, graphs and primitives.

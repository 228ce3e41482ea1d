//! The plain evaluator for primitives, also usable as a backend.

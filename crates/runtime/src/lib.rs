//! Out-variant conversion, memory planning, binding and running.

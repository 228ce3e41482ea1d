//! SIMD kernels and the thread pool.

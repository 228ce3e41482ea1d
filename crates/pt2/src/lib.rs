//! Reads .pt2 archives into ATen graphs.

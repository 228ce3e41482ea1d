//! Functionalization and the ATen lowerings.

//! Operator schemas, kinds, signatures and variant mapping.

//! Graph passes that hold for any backend.

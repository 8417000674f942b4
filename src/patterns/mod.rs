//! What is built on the public calls.

pub(crate) mod grid;

//! Right results: every call against a serial model, on every path, in real launches.

mod common;

mod batch;
mod datatype;
mod grid;
mod interleaved;
mod known_faults;
mod message;
mod moves;
mod nonblocking;
#[cfg(feature = "serde")]
mod objects;
mod reduce;
mod scan;
mod wire;

//! Right results: every call against a serial model, on every path, in real launches.

mod common;

mod batch;
mod datatype;
mod exact;
mod grid;
mod interleaved;
mod known_faults;
mod reduce;
mod sparse;

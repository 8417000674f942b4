//! The profile: what each rank records, and the table and the trace made of that at the end.

mod recorder;
mod sample;
mod summary;
mod table;
mod trace;

pub(crate) use recorder::{Profile, Recorder};
pub(crate) use sample::{Path, Sample};
pub(crate) use table::Table;
pub(crate) use trace::TraceFile;

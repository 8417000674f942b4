//! The profile: what each rank records, and the table and the trace made of that at the end.

mod recorder;
mod sample;
mod table;
mod trace;

pub(crate) use recorder::{Recorder, Summary};
pub(crate) use sample::{Path, Sample};
pub(crate) use table::Table;
pub(crate) use trace::TraceFile;

//! The trace, in the Trace Event Format that Perfetto opens.

use std::fmt::Write as _;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde_json::json;

use super::sample::{Path, Sample};
use crate::error::{Result, error};
use crate::signature::Place;

pub(crate) struct TraceFile {
    path: PathBuf,
    file: BufWriter<File>,
    lanes: usize,
    written: io::Result<()>,
}

impl TraceFile {
    /// Made at the start, so that a bad path does not cost a whole run.
    pub(crate) fn create(path: &std::path::Path) -> Result<Self> {
        let file = File::create(path).map_err(|cause| {
            error!(Setting, "RANKWISE_TRACE={path:?} cannot be written: {cause}")
        })?;
        Ok(Self { path: path.into(), file: BufWriter::new(file), lanes: 0, written: Ok(()) })
    }

    pub(crate) fn add(&mut self, lane: &[u8]) {
        let before: &[u8] = if self.lanes == 0 { b"{\"traceEvents\":[\n" } else { b",\n" };
        self.lanes += 1;
        if self.written.is_ok() {
            self.written = self.file.write_all(before).and_then(|()| self.file.write_all(lane));
        }
    }

    /// Returns a line for the user.
    pub(crate) fn finish(mut self) -> String {
        match self
            .written
            .and_then(|()| self.file.write_all(b"\n]}\n"))
            .and_then(|()| self.file.flush())
        {
            Ok(()) => format!("the trace is in {:?}", self.path),
            Err(cause) => format!("the trace {:?} could not be written: {cause}", self.path),
        }
    }
}

/// The events of one rank, separated by commas. The wait for late ranks lies inside its call.
pub(super) fn lane(
    rank: usize,
    epoch: Instant,
    events: &[(Sample, Duration)],
    cut: bool,
) -> String {
    let micros = |time: Duration| time.as_nanos() as f64 / 1e3;
    let note = if cut { format!(" (first {} calls)", events.len()) } else { String::new() };
    let name = json!({ "name": format!("rank {rank}{note}") });
    // Perfetto takes thread 0 for the kernel's idle task.
    let tid = rank + 1;
    let mut text =
        json!({ "ph": "M", "name": "thread_name", "pid": 1, "tid": tid, "args": name }).to_string();
    for (sample, took) in events {
        let ts = micros(sample.start.saturating_duration_since(epoch));
        let mut event = |name: &str, dur: Duration, args| {
            let event = json!({ "ph": "X", "name": name, "pid": 1, "tid": tid, "ts": ts, "dur": micros(dur), "args": args });
            let _ = write!(text, ",\n{event}");
        };
        let (site, path) =
            (Place(sample.site.location).to_string(), Path::NAMES[sample.path as usize]);
        event(
            sample.site.name.text,
            *took,
            json!({ "site": site, "bytes": sample.bytes, "path": path }),
        );
        if !sample.waited.is_zero() {
            event("waiting", sample.waited.min(*took), json!({}));
        }
    }
    text
}

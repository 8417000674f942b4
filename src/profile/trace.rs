//! The trace, in the Trace Event Format that Perfetto opens.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use json_escape::escape_str;

use super::{Path, Sample};
use crate::exchange::Place;
use crate::types::{Result, error};

/// What the trace shows.
pub(super) enum Event {
    Call { sample: Sample, took: Duration },
    Region { name: String, start: Instant, took: Duration },
}

pub(crate) struct TraceFile {
    path: PathBuf,
    file: BufWriter<File>,
    lanes: usize,
    written: io::Result<()>,
}

impl TraceFile {
    /// Creates the file when the job starts, so that a bad path is reported before the run.
    pub(crate) fn create(path: &std::path::Path) -> Result<Self> {
        let file = File::create(path).map_err(|cause| {
            error!(Setting, "RANKWISE_TRACE={path:?} cannot be written: {cause}")
        })?;
        Ok(Self { path: path.into(), file: BufWriter::new(file), lanes: 0, written: Ok(()) })
    }

    /// Appends one rank's events.
    pub(crate) fn add(&mut self, lane: &[u8]) {
        self.write(if self.lanes == 0 { b"{\"traceEvents\":[\n" } else { b",\n" });
        self.write(lane);
        self.lanes += 1;
    }

    /// Keeps the first error for [`Self::finish`] to report.
    fn write(&mut self, bytes: &[u8]) {
        if self.written.is_ok() {
            self.written = self.file.write_all(bytes);
        }
    }

    /// Completes the file, and gives a line that says where it is, or why writing has failed.
    pub(crate) fn finish(mut self) -> Result<String, String> {
        self.write(b"\n]}\n");
        match self.written.and_then(|()| self.file.flush()) {
            Ok(()) => Ok(format!("the trace is in {:?}\n", self.path)),
            Err(cause) => Err(format!("the trace {:?} could not be written: {cause}\n", self.path)),
        }
    }
}

/// The events of one thread of a rank, separated by commas. The wait for late ranks lies inside its call.
pub(super) fn lane(
    rank: usize,
    thread: usize,
    epoch: Instant,
    events: &[Event],
    is_cut: bool,
) -> String {
    let micros = |time: Duration| time.as_nanos() as f64 / 1e3;
    let mut note = if thread > 0 { format!(" thread {thread}") } else { String::new() };
    if is_cut {
        note += &format!(" (first {} calls)", events.len());
    }
    // Perfetto takes thread 0 for the kernel's idle task.
    let lane = format!(r#""pid":{},"tid":{}"#, thread + 1, rank + 1);
    let mut text = format!(
        r#"{{"ph":"M","name":"thread_name",{lane},"args":{{"name":"rank {rank}{note}"}}}}"#
    );
    let mut write = |name: &str, start: Instant, took: Duration, args: &str| {
        let name = escape_str(name);
        let ts = micros(start.saturating_duration_since(epoch));
        let dur = micros(took);
        text += ",\n";
        text += &format!(
            r#"{{"ph":"X","name":"{name}",{lane},"ts":{ts},"dur":{dur},"args":{{{args}}}}}"#
        );
    };
    for event in events {
        match *event {
            Event::Region { ref name, start, took } => write(name, start, took, ""),
            Event::Call { sample: Sample { site, bytes, path, start, waited, .. }, took } => {
                let place = Place(site.location).to_string();
                let (place, path) = (escape_str(&place), Path::NAMES[path as usize]);
                let args = format!(r#""site":"{place}","bytes":{bytes},"path":"{path}""#);
                write(site.name.text, start, took, &args);
                if !waited.is_zero() {
                    write("waiting", start, waited.min(took), "");
                }
            }
        }
    }
    text
}

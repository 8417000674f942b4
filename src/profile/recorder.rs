//! One rank's records.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::panic::Location;
use std::time::{Duration, Instant};

use rankwise_derive::Datatype;

use super::{Sample, TraceFile, trace};
use crate::check::{Place, Site};
use crate::data::Text;

/// A rank keeps no more events than this, which is about 10 MB.
pub(super) const MOST_EVENTS: usize = 100_000;

/// One rank's totals for one call site.
#[derive(Clone, Copy, Datatype)]
#[repr(C)]
pub(crate) struct Summary {
    pub(super) place: Text<112>,
    pub(super) call: Text<40>,
    pub(super) calls: u64,
    pub(super) bytes: u64,
    /// One bit for each path.
    pub(super) paths: u64,
    pub(super) waiting: f64,
    pub(super) transfer: f64,
    pub(super) collective: bool,
    /// For messages: the rank that was waited for longest, and for how long.
    pub(super) slowest_peer: usize,
    pub(super) longest_wait: f64,
}

type Sites = BTreeMap<(&'static Location<'static>, u64), (Summary, BTreeMap<usize, f64>)>;

pub(crate) struct Recorder {
    /// Time zero of the trace. It is taken just after a collective, so ranks roughly agree on it.
    epoch: Instant,
    sites: RefCell<Sites>,
    events: RefCell<Vec<(Sample, Duration)>>,
    /// Bytes to add to the current call, for a receive whose length was unknown at its start.
    pub(crate) received: Cell<usize>,
    /// The trace file, which only the rank that writes it has.
    pub(crate) file: RefCell<Option<TraceFile>>,
}

impl Recorder {
    pub(crate) fn new() -> Self {
        let (sites, events, received, file) = Default::default();
        Self { epoch: Instant::now(), sites, events, received, file }
    }

    /// Records a call that ends now.
    pub(crate) fn record(&self, mut sample: Sample, trace: bool) {
        sample.bytes += self.received.take();
        let (Site { name, location }, took) = (sample.site, sample.start.elapsed());
        let mut sites = self.sites.borrow_mut();
        let (sum, waits) = sites.entry((location, name.id)).or_insert_with(|| {
            let (place, call) = (Text::new(Place(location)), Text::new(name.text));
            (Summary { place, call, ..crate::data::bytes::blank() }, BTreeMap::new())
        });
        sum.calls += 1;
        sum.bytes += sample.bytes as u64;
        sum.paths |= 1 << sample.path as u32;
        sum.waiting += sample.waited.as_secs_f64();
        sum.transfer += took.saturating_sub(sample.waited).as_secs_f64();
        sum.collective = sample.collective;
        if let Some(rank) = sample.blamed {
            let total = waits.entry(rank).or_default();
            *total += sample.waited.as_secs_f64();
            if *total > sum.longest_wait {
                (sum.slowest_peer, sum.longest_wait) = (rank, *total);
            }
        }
        let mut events = self.events.borrow_mut();
        if trace && events.len() < MOST_EVENTS {
            events.push((sample, took));
        }
    }

    /// Sets the trace file, unless there is one already.
    pub(crate) fn adopt_file(&self, file: Option<TraceFile>) {
        self.file.replace(self.file.take().or(file));
    }

    /// Clears the records, to keep rankwise's own start-up calls out of the profile.
    pub(crate) fn forget(&self) {
        self.sites.take();
        self.events.take();
    }

    pub(crate) fn summaries(&self) -> Vec<Summary> {
        self.sites.borrow().values().map(|(summary, _)| *summary).collect()
    }

    /// This rank's trace events, as JSON.
    pub(crate) fn lane(&self, rank: usize) -> String {
        trace::lane(rank, self.epoch, &self.events.borrow())
    }
}

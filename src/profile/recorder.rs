//! One rank's records.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::panic::Location;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use rankwise_derive::Datatype;

use super::{Sample, TraceFile, trace};
use crate::exchange::{Place, Site};
use crate::types::{Text, bytes};

/// The most events that one rank keeps, and that all keep together. Each is about 220 bytes of trace.
const MOST_EVENTS: [usize; 2] = [100_000, 1_000_000];

/// One rank's totals for one call site, or for one region, which has its name as the place and no call.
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

impl Summary {
    fn new(place: impl std::fmt::Display, call: &str) -> Self {
        Self { place: Text::new(place), call: Text::new(call), ..bytes::blank() }
    }

    /// Adds the totals of the same rank on another thread, or at another column of the line.
    fn add(&mut self, other: &Self) {
        self.calls += other.calls;
        self.bytes += other.bytes;
        self.paths |= other.paths;
        self.waiting += other.waiting;
        self.transfer += other.transfer;
        self.collective |= other.collective;
        if other.longest_wait > self.longest_wait {
            (self.slowest_peer, self.longest_wait) = (other.slowest_peer, other.longest_wait);
        }
    }

    pub(super) fn key(&self) -> (String, String) {
        (self.place.to_string(), self.call.to_string())
    }
}

/// What the trace shows, with its length.
pub(super) enum Event {
    Call(Sample),
    Region(String, Instant),
}

/// The records of further threads, which the job's report takes in.
#[derive(Default)]
struct Threads {
    summaries: BTreeMap<(String, String), Summary>,
    /// By thread, from 1 on.
    events: BTreeMap<usize, Vec<(Event, Duration)>>,
    file: Option<TraceFile>,
}

static THREADS: Mutex<Option<Threads>> = Mutex::new(None);

type Sites = BTreeMap<(&'static Location<'static>, u64), (Summary, BTreeMap<usize, f64>)>;

pub(crate) struct Recorder {
    /// Time zero of the trace. It is taken just after a collective, so ranks roughly agree on it.
    epoch: Instant,
    most_events: usize,
    sites: RefCell<Sites>,
    regions: RefCell<BTreeMap<String, Summary>>,
    events: RefCell<Vec<(Event, Duration)>>,
    threads: RefCell<Threads>,
    /// Bytes to add to the current call, for a receive whose length was unknown at its start.
    pub(crate) received: Cell<usize>,
    /// Whether the current call is the second half of the one before, and so is not counted.
    pub(crate) continues: Cell<bool>,
    /// The trace file, which only the rank that writes it has.
    pub(crate) file: RefCell<Option<TraceFile>>,
}

impl Recorder {
    pub(crate) fn new(ranks: usize) -> Self {
        let most_events = MOST_EVENTS[0].min(MOST_EVENTS[1] / ranks);
        let (sites, regions, events, threads, received, continues, file) = Default::default();
        Self {
            epoch: Instant::now(),
            most_events,
            sites,
            regions,
            events,
            threads,
            received,
            continues,
            file,
        }
    }

    /// Records a call that ends now.
    pub(crate) fn record(&self, mut sample: Sample, trace: bool) {
        sample.bytes += self.received.take();
        let (Site { name, location }, took) = (sample.site, sample.start.elapsed());
        let mut sites = self.sites.borrow_mut();
        let (sum, waits) = sites
            .entry((location, name.id))
            .or_insert_with(|| (Summary::new(Place(location), name.text), BTreeMap::new()));
        sum.calls += u64::from(!self.continues.take());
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
        self.trace(trace, Event::Call(sample), took);
    }

    /// Records a region that ends now.
    pub(crate) fn record_region(&self, name: String, start: Instant, trace: bool) {
        let (took, mut regions) = (start.elapsed(), self.regions.borrow_mut());
        let sum = regions.entry(name.clone()).or_insert_with(|| Summary::new(&name, ""));
        sum.calls += 1;
        sum.transfer += took.as_secs_f64();
        self.trace(trace, Event::Region(name, start), took);
    }

    fn trace(&self, is_on: bool, event: Event, took: Duration) {
        let mut events = self.events.borrow_mut();
        if is_on && events.len() < self.most_events {
            events.push((event, took));
        }
    }

    /// Sets the trace file, unless there is one already.
    pub(crate) fn adopt_file(&self, file: Option<TraceFile>) {
        self.file.replace(self.file.take().or(file));
    }

    /// Clears the records, to keep rankwise's own start-up calls out of the profile.
    pub(crate) fn forget(&self) {
        self.sites.take();
        self.regions.take();
        self.events.take();
    }

    /// Leaves the records of a further thread for [`Self::take_over`].
    pub(crate) fn hand_over(&self) {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static NUMBER: usize = COUNT.fetch_add(1, Relaxed) + 1);
        let mut threads = THREADS.lock().unwrap_or_else(PoisonError::into_inner);
        let Threads { summaries, events, file } = threads.get_or_insert_default();
        self.summaries().iter().for_each(|sum| merge(summaries, sum));
        let room = self.most_events.saturating_sub(events.values().map(Vec::len).sum());
        for event in self.events.take().into_iter().take(room) {
            events.entry(NUMBER.with(usize::clone)).or_default().push(event);
        }
        *file = file.take().or(self.file.take());
        self.forget();
    }

    pub(crate) fn take_over(&self) {
        let threads = THREADS.lock().unwrap_or_else(PoisonError::into_inner).take();
        self.threads.replace(threads.unwrap_or_default());
        self.adopt_file(self.threads.borrow_mut().file.take());
    }

    /// One for each line and call, and one for each region.
    pub(crate) fn summaries(&self) -> Vec<Summary> {
        let mut all = self.threads.borrow().summaries.clone();
        self.sites.borrow().values().for_each(|(sum, _)| merge(&mut all, sum));
        self.regions.borrow().values().for_each(|sum| merge(&mut all, sum));
        all.into_values().collect()
    }

    /// This rank's trace events, as JSON.
    pub(crate) fn lanes(&self, rank: usize) -> String {
        let (own, threads, mut room) =
            (self.events.borrow(), self.threads.borrow(), self.most_events);
        let mut lanes = Vec::new();
        for (&thread, events) in [(&0, &*own)].into_iter().chain(&threads.events) {
            let is_cut = events.len() >= room;
            let events = &events[..events.len().min(room)];
            room -= events.len();
            lanes.push(trace::lane(rank, thread, self.epoch, events, is_cut));
        }
        lanes.join(",\n")
    }
}

fn merge(all: &mut BTreeMap<(String, String), Summary>, sum: &Summary) {
    all.entry(sum.key()).and_modify(|known| known.add(sum)).or_insert(*sum);
}

//! One rank's records.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::panic::Location;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, Mutex};
use std::time::Instant;

use rustc_hash::FxHashMap;

use super::Sample;
use super::summary::{Key, Summary};
use super::trace::{self, Event, TraceFile};
use crate::exchange::{Place, Site};

/// The most events that one rank keeps. Each is about 220 bytes of trace.
const EVENTS_OF_A_RANK: usize = 100_000;
/// The most that all ranks keep together.
const EVENTS_OF_A_JOB: usize = 1_000_000;

pub(crate) struct Recorder {
    /// Time zero of the trace. It is taken just after a collective, so ranks roughly agree on it.
    epoch: Instant,
    most_events: usize,
    records: RefCell<Records>,
    /// Bytes to add to the current call, for a receive whose length was unknown at its start.
    pub(crate) received: Cell<usize>,
    /// Whether the current call is the second half of the one before, and so is not counted.
    pub(crate) continues: Cell<bool>,
    /// The trace file, which only the rank that writes it has.
    file: Cell<Option<TraceFile>>,
}

/// Those of one job on one thread.
#[derive(Default)]
struct Records {
    /// By the place and the id of the call's name.
    sites: FxHashMap<(&'static Location<'static>, u64), SiteRecord>,
    regions: FxHashMap<String, Summary>,
    events: Vec<Event>,
}

struct SiteRecord {
    sum: Summary,
    /// The seconds that it has waited for each rank.
    waits: FxHashMap<usize, f64>,
}

/// The records of the threads that have finished.
#[derive(Default)]
struct Finished {
    summaries: FxHashMap<Key, Summary>,
    /// By thread. The one that started MPI is 0.
    events: BTreeMap<usize, Vec<Event>>,
    file: Option<TraceFile>,
}

static FINISHED: LazyLock<Mutex<Finished>> = LazyLock::new(Mutex::default);

/// All that a rank has recorded, on all its threads.
pub(crate) struct Profile {
    /// One for each line and call, and one for each region.
    pub(crate) summaries: Vec<Summary>,
    /// The events, as JSON.
    pub(crate) lanes: String,
    pub(crate) file: Option<TraceFile>,
}

impl Recorder {
    pub(crate) fn new(ranks: usize) -> Self {
        Self {
            epoch: Instant::now(),
            most_events: EVENTS_OF_A_RANK.min(EVENTS_OF_A_JOB / ranks),
            records: RefCell::default(),
            received: Cell::new(0),
            continues: Cell::new(false),
            file: Cell::new(None),
        }
    }

    /// Records a call that ends now.
    pub(crate) fn record(&self, mut sample: Sample, trace: bool) {
        let took = sample.start.elapsed();
        sample.bytes += self.received.take();
        let Site { name, location } = sample.site;
        let Records { sites, events, .. } = &mut *self.records.borrow_mut();
        let SiteRecord { sum, waits } =
            sites.entry((location, name.id)).or_insert_with(|| SiteRecord {
                sum: Summary::new(Place(location), name.text),
                waits: FxHashMap::default(),
            });
        sum.calls += u64::from(!self.continues.take());
        sum.bytes += sample.bytes as u64;
        sum.paths |= 1 << sample.path as u32;
        sum.waiting += sample.waited.as_secs_f64();
        sum.transfer += took.saturating_sub(sample.waited).as_secs_f64();
        sum.collective = sample.collective;
        if let Some(rank) = sample.blamed {
            let total = waits.entry(rank).or_default();
            *total += sample.waited.as_secs_f64();
            sum.blame(rank, *total);
        }
        if trace && events.len() < self.most_events {
            events.push(Event::Call { sample, took });
        }
    }

    /// Records a region that ends now.
    pub(crate) fn record_region(&self, name: String, start: Instant, trace: bool) {
        let took = start.elapsed();
        let Records { regions, events, .. } = &mut *self.records.borrow_mut();
        let sum = regions.entry(name.clone()).or_insert_with(|| Summary::new(&name, ""));
        sum.calls += 1;
        sum.transfer += took.as_secs_f64();
        if trace && events.len() < self.most_events {
            events.push(Event::Region { name, start, took });
        }
    }

    /// Sets the trace file, unless there is one already.
    pub(crate) fn adopt_file(&self, file: Option<TraceFile>) {
        self.file.set(self.file.take().or(file));
    }

    /// Moves the totals and the file into `all`, and returns the events.
    fn empty_into(&self, all: &mut Finished) -> Vec<Event> {
        let Records { sites, regions, events } = self.records.take();
        for sum in sites.into_values().map(|site| site.sum).chain(regions.into_values()) {
            all.summaries.entry(sum.key()).and_modify(|known| known.add(&sum)).or_insert(sum);
        }
        all.file = self.file.take().or(all.file.take());
        events
    }

    /// Leaves the records of a further thread for [`Self::finish`].
    pub(crate) fn hand_over(&self) {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static NUMBER: usize = COUNT.fetch_add(1, Relaxed) + 1);
        let mut all = FINISHED.lock().expect("nothing panics under it");
        let room = self.most_events.saturating_sub(all.events.values().map(Vec::len).sum());
        for event in self.empty_into(&mut all).into_iter().take(room) {
            all.events.entry(NUMBER.with(usize::clone)).or_default().push(event);
        }
    }

    /// Takes these records and those of the further threads. The trace names them after `rank`.
    pub(crate) fn finish(&self, rank: usize) -> Profile {
        let mut all = std::mem::take(&mut *FINISHED.lock().expect("nothing panics under it"));
        let own = self.empty_into(&mut all);
        all.events.insert(0, own);
        let mut room = self.most_events;
        let mut lanes = Vec::new();
        for (thread, mut events) in all.events {
            let is_cut = events.len() >= room;
            events.truncate(room);
            room -= events.len();
            lanes.push(trace::lane(rank, thread, self.epoch, &events, is_cut));
        }
        let summaries = all.summaries.into_values().collect();
        Profile { summaries, lanes: lanes.join(",\n"), file: all.file }
    }
}

//! What a rank does while it waits: spin, drive MPI, yield, and find out whether it waits in vain.

use std::collections::BTreeSet;
use std::thread;
use std::time::{Duration, Instant};

use super::channel::Channel;
use super::roll_call::Note;
use super::runtime::Runtime;
use crate::raw::{Peer, life};
use crate::signature::Site;
use crate::text;

/// Polls of MPI before anything else is done, where each rank has a core.
const EAGER_POLLS: u32 = 512;
/// A yield that takes longer has let another process run. Unlike a count of cores, this also sees
/// CPU quotas and other jobs.
const LONE_YIELD: Duration = Duration::from_nanos(1500);
/// After this long on a crowded core, a wait in the window sleeps between polls.
const DOZE: Duration = Duration::from_micros(500);
/// The time before the first question to a peer, and between questions.
const PATIENCE: Duration = Duration::from_millis(200);
/// How long the watchdog waits for the next answer.
const HEARING: Duration = Duration::from_millis(500);

/// What is missing.
#[derive(Clone, Copy)]
pub(crate) enum Awaited {
    Step(Peer),
    /// A post from this rank of the context.
    Neighbour(usize),
    /// A message from any rank.
    AnySource,
    /// Any one of several nonblocking calls. No single rank's answer can settle that.
    OneOfSeveral,
}

/// One wait of one call.
pub(crate) struct Wait<'a> {
    runtime: &'a Runtime,
    channel: &'a Channel,
    site: Site,
    /// The collective's number on its communicator, or 0 for a message.
    number: u64,
    polls: u32,
    inquiry: Option<Inquiry>,
}

/// The state of a wait that has become long.
#[derive(Clone, Copy)]
struct Inquiry {
    since: Instant,
    next_question: Instant,
    /// How many ranks after this one the next question goes, where any member may be the cause.
    turn: usize,
    /// The last rank to say that it has returned. Its data may still be on the way, so it is
    /// believed only the second time.
    gone: Option<usize>,
}

impl<'a> Wait<'a> {
    #[inline(always)]
    pub(crate) fn new(runtime: &'a Runtime, channel: &'a Channel, site: Site, number: u64) -> Self {
        Self { runtime, channel, site, number, polls: 0, inquiry: None }
    }

    /// Call between two polls of MPI. It ends the job if the wait cannot end.
    #[inline(always)]
    pub(crate) fn idle(&mut self, awaited: Awaited) {
        self.runtime.flights.borrow_mut().listen();
        self.polls = self.polls.wrapping_add(1);
        if self.runtime.crowded.get()
            || (self.polls >= EAGER_POLLS && self.polls.is_multiple_of(16))
        {
            self.pause(awaited);
        }
    }

    /// As [`Self::idle`], for a caller that has done its own spinning.
    #[cold]
    pub(crate) fn pause(&mut self, awaited: Awaited) {
        let before = Instant::now();
        thread::yield_now();
        let now = Instant::now();
        self.runtime.crowded.set(now - before > LONE_YIELD);
        self.progress();
        let mut inquiry = self.inquiry.unwrap_or_else(|| {
            self.channel.context.roll_call.start_over();
            Inquiry { since: now, next_question: now + PATIENCE, turn: 1, gone: None }
        });
        let waited = now - inquiry.since;
        if self.runtime.crowded.get() && waited > DOZE && matches!(awaited, Awaited::Neighbour(_)) {
            // A rank that only yields still counts as busy, and keeps working ranks on one core.
            thread::sleep(DOZE / 10);
        }
        if waited >= PATIENCE && !matches!(awaited, Awaited::OneOfSeveral) {
            self.inquire(&mut inquiry, awaited, now);
        }
        self.inquiry = Some(inquiry);
        if let Some(limit) = self.channel.settings.timeout.filter(|&limit| waited > limit) {
            // Lower ranks report first, and a rank that hears of a report leaves it time to end the
            // job. So thousands of ranks do not all ask each other.
            let delay = Duration::from_millis(30) * (self.channel.raw.rank + 1).ilog2();
            let forestalled = self.channel.context.roll_call.forestalled.get();
            if waited - limit > delay && forestalled.is_none_or(|at| now > at + 4 * HEARING) {
                self.report(awaited, limit);
            }
        }
    }

    fn progress(&self) {
        self.runtime.progress(Some(self.site), [self.channel.id, self.number]);
    }

    /// The rank of the context that the wait depends on, if it is just one.
    fn sole_peer(&self, awaited: Awaited) -> Option<usize> {
        match awaited {
            Awaited::Neighbour(rank) => Some(rank),
            Awaited::Step(Peer::Source(rank) | Peer::Dest(rank)) => {
                Some(self.channel.members[rank])
            }
            Awaited::Step(Peer::All) | Awaited::AnySource | Awaited::OneOfSeveral => None,
        }
    }

    fn inquire(&self, inquiry: &mut Inquiry, awaited: Awaited, now: Instant) {
        let Channel { context, members, raw, id, .. } = self.channel;
        if thread::panicking() && now - inquiry.since > 2 * PATIENCE {
            life::fail(format_args!("{} waits for other ranks during a panic", self.site));
        }
        while let Some((rank, note)) = context.roll_call.take_answer() {
            let peer = context.world_rank(rank);
            if let Some(cause) = self.certain_cause(&note) {
                life::fail(format_args!("{} waits for rank {peer}, which {cause}", self.site));
            }
            let still_moving = match awaited {
                Awaited::Step(Peer::Dest(_)) => note.doing.receiving,
                _ => note.doing.sending,
            };
            let itself = rank == members[raw.rank];
            let gone = (note.doing.returned || itself) && !still_moving;
            let confirmed = gone && inquiry.gone == Some(rank);
            inquiry.gone = gone.then_some(rank);
            match awaited {
                Awaited::Step(Peer::All) => inquiry.turn += 1,
                Awaited::AnySource if confirmed && inquiry.turn + 1 < raw.size => inquiry.turn += 1,
                Awaited::AnySource if confirmed => life::fail(format_args!(
                    "{} waits for a message, but all other ranks have returned from run",
                    self.site
                )),
                _ if !confirmed || self.sole_peer(awaited) != Some(rank) => {}
                _ if itself => life::fail(format_args!("{} waits for this rank itself", self.site)),
                _ => life::fail(format_args!(
                    "{} waits for rank {peer}, which has returned from run",
                    self.site
                )),
            }
        }
        if now >= inquiry.next_question {
            inquiry.next_question = now + PATIENCE;
            let next = members[(raw.rank + inquiry.turn) % raw.size];
            context.roll_call.ask(self.sole_peer(awaited).unwrap_or(next), *id, false);
        }
    }

    /// Why the rank that gave this answer will never join the collective, if that is certain.
    fn certain_cause(&self, note: &Note) -> Option<String> {
        let [other, number] = note.doing.waits_in;
        let needs_us = self.channel.context.roll_call.count(other).is_some_and(|own| own < number);
        match note.count < self.number {
            true if note.doing.returned => Some("has returned from run".into()),
            true if note.dropped => Some("has dropped the communicator".into()),
            true if needs_us => {
                Some(format!("waits for this rank in {} on another communicator", note.doing.site))
            }
            _ => None,
        }
    }

    /// The watchdog: asks every rank concerned where it is, reports, and ends the job.
    fn report(&self, awaited: Awaited, limit: Duration) -> ! {
        let Channel { context, members, raw, id, .. } = self.channel;
        let mut silent: BTreeSet<_> = match self.sole_peer(awaited).filter(|_| self.number == 0) {
            Some(peer) => [peer].into(),
            None => members.iter().copied().filter(|&rank| rank != members[raw.rank]).collect(),
        };
        context.roll_call.start_over();
        silent.iter().for_each(|&rank| context.roll_call.ask(rank, *id, true));
        let (mut deadline, mut found) = (Instant::now() + HEARING, Vec::new());
        while !silent.is_empty() && Instant::now() < deadline {
            self.progress();
            while let Some((rank, note)) = context.roll_call.take_answer() {
                silent.remove(&rank);
                deadline = Instant::now() + HEARING;
                match note.doing {
                    _ if self.number > 0 && note.count >= self.number && !note.doing.returned => {}
                    doing if doing.returned => found.push((rank, "returned from run".to_owned())),
                    doing => found.push((rank, format!("waiting in {}", doing.site))),
                }
            }
            thread::yield_now();
        }
        let unheard = "no answer (busy outside rankwise, stopped, or cut off)";
        found.extend(silent.into_iter().map(|rank| (rank, unheard.to_owned())));
        found.sort();
        let list = |group: &[(usize, String)]| {
            text::ranks(group.iter().map(|(rank, _)| context.world_rank(*rank)), group.len())
        };
        let mut report = match (self.number, found.len()) {
            (0, _) => format!("it waits for {}", list(&found)),
            (_, 0) => {
                "all ranks have arrived, so their calls may differ: set RANKWISE_CHECK=1".into()
            }
            (_, 1) => format!("{} has not arrived", list(&found)),
            _ => format!("{} have not arrived", list(&found)),
        };
        for group in found.chunk_by(|a, b| a.1 == b.1).take(16) {
            report += &format!("\n  {}: {}", list(group), group[0].1);
        }
        let seconds = limit.as_secs_f64();
        life::fail(format_args!(
            "{} timed out after {seconds} s (RANKWISE_TIMEOUT): {report}",
            self.site
        ))
    }
}

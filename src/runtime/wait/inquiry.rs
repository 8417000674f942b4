//! Asks peers, during a long wait, whether they will ever come. It needs no timeout.

use std::thread;
use std::time::Instant;

use super::{Awaited, Inquiry, PATIENCE, Wait};
use crate::runtime::comm_state::CommState;
use crate::runtime::hang_detector::StatusMessage;
use crate::sys::{Peer, life};

impl Wait<'_> {
    pub(super) fn inquire(&self, inquiry: &mut Inquiry, awaited: Awaited, now: Instant) {
        let CommState { job, members, raw, id, .. } = self.state;
        if thread::panicking() && now - inquiry.since > 2 * PATIENCE {
            life::fail(format_args!("{} waits for other ranks during a panic", self.site));
        }
        while let Some((rank, note)) = job.hang_detector.take_answer() {
            let peer = job.world_rank(rank);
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
            job.hang_detector.ask(self.sole_peer(awaited).unwrap_or(next), *id, false);
        }
    }

    /// Why the rank that gave this answer will never join the collective, if that is certain.
    fn certain_cause(&self, note: &StatusMessage) -> Option<String> {
        let [other, number] = note.doing.waits_in;
        let needs_us = self.state.job.hang_detector.count(other).is_some_and(|own| own < number);
        match note.count < self.number {
            true if note.doing.returned => Some("has returned from run".into()),
            true if note.dropped => Some("has dropped the communicator".into()),
            true if needs_us => {
                Some(format!("waits for this rank in {} on another communicator", note.doing.site))
            }
            _ => None,
        }
    }
}

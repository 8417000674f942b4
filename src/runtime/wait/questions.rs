//! Lets a rank ask another where it is. Ranks answer whenever they wait or poll, and after they have
//! returned.

use std::fmt::Display;
use std::mem::replace;
use std::time::{Duration, Instant};

use rankwise_derive::Datatype;

use super::{Awaited, Need, Stance, Wait};
use crate::exchange::Site;
use crate::runtime::{ControlTag, Handle, Job};
use crate::sys::life;
use crate::types::Text;

/// How long a failed scope keeps a receive for a sender that waits for something else.
const GRACE: Duration = Duration::from_millis(250);
/// After so long the failure of a scope is printed, since its peer may be busy for hours.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Datatype)]
#[repr(C)]
pub(super) struct Question {
    pub(super) communicator: u64,
    /// The asker's time is up, and it is about to report.
    pub(super) is_last: bool,
}

#[derive(Clone, Copy, Datatype)]
#[repr(C)]
pub(super) struct Answer {
    /// The collectives that the rank has begun on the communicator, or 0 if it has dropped that.
    pub(super) collectives: u64,
    pub(super) has_returned: bool,
    pub(super) place: Text<256>,
}

impl Job {
    pub(super) fn answer_questions(&self, stance: Stance<'_>) {
        while let Some((asker, question)) = self.take_control::<Question>(ControlTag::Question) {
            if question.is_last && self.other_report.get().is_none() {
                self.other_report.set(Some(Instant::now()));
            }
            let comm = self.runtime.comm(question.communicator);
            let answer = Answer {
                collectives: comm.map_or(0, |comm| comm.count.get()),
                has_returned: matches!(stance, Stance::Returned),
                place: Text::new(self.runtime.describe(stance)),
            };
            self.post_control(asker, ControlTag::Answer, answer);
        }
    }

    /// Drops the answers to earlier questions.
    pub(super) fn forget_answers(&self) {
        while self.take_control::<Answer>(ControlTag::Answer).is_some() {}
    }
}

impl Handle {
    /// As [`Self::wait`], for a message of a scope that has failed with `cause` at the time `since`. Its
    /// peer may never do its part, so a receive is withdrawn once its sender is found to wait for something else.
    #[cold]
    pub(crate) fn wait_after_a_failure(&self, site: Site, cause: &dyn Display, since: Instant) {
        let (job, index) = (self.comm.job, self.message());
        let peer = self.comm.members.at(self.awaited().peer.expect("a message has a peer"));
        let is_posted = || job.endpoint.borrow().is_posted(index);
        // A receive ends with the answer at the latest, so it is part of no deadlock.
        let awaited = || match is_posted() {
            true => Awaited { need: Need::Time, ..self.awaited() },
            false => self.awaited(),
        };
        let mut wait = Wait::new(job.runtime, site, awaited);
        let (mut has_asked, mut has_warned) = (false, since.elapsed() > PATIENCE);
        while !self.test(1) {
            wait.pause();
            if is_posted() && since.elapsed() > GRACE && !replace(&mut has_asked, true) {
                job.forget_answers();
                job.post_control(
                    peer,
                    ControlTag::Question,
                    Question { communicator: 0, is_last: false },
                );
            }
            // The answer follows all that the peer has sent before.
            if has_asked
                && job.take_control::<Answer>(ControlTag::Answer).is_some_and(|it| it.0 == peer)
            {
                job.endpoint.borrow_mut().withdraw(index);
            }
            if since.elapsed() > PATIENCE && !replace(&mut has_warned, true) {
                let rank = job.world_rank(peer);
                life::warn(format_args!("{site} waits for rank {rank} after a failure: {cause}"));
            }
        }
    }
}

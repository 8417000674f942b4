//! Lets a rank ask another where it is. Ranks answer whenever they wait or poll, and after they have
//! returned.

use std::time::Instant;

use rankwise_derive::Datatype;

use super::Stance;
use crate::runtime::job::{ControlTag, Job};
use crate::runtime::thread::Runtime;
use crate::types::Text;

#[derive(Clone, Copy, Datatype)]
#[repr(C)]
pub(crate) struct Question {
    pub(crate) communicator: u64,
    /// The asker's time is up, and it is about to report.
    pub(crate) is_last: bool,
}

#[derive(Clone, Copy, Datatype)]
#[repr(C)]
pub(crate) struct Answer {
    /// The collectives that the rank has begun on the communicator, or 0 if it has dropped that.
    pub(super) collectives: u64,
    pub(super) has_returned: bool,
    pub(super) place: Text<256>,
}

impl Job {
    /// Drops the answers to earlier questions.
    pub(crate) fn forget_answers(&self) {
        while self.take_control::<Answer>(ControlTag::Answer).is_some() {}
    }
}

impl Runtime {
    pub(super) fn answer_questions(&self, job: &Job, stance: Stance<'_>) {
        while let Some((asker, question)) = job.take_control::<Question>(ControlTag::Question) {
            if question.is_last && job.other_report.get().is_none() {
                job.other_report.set(Some(Instant::now()));
            }
            let answer = Answer {
                collectives: self.comm(question.communicator).map_or(0, |comm| comm.count.get()),
                has_returned: matches!(stance, Stance::Returned),
                place: Text::new(self.describe(stance)),
            };
            job.post_control(asker, ControlTag::Answer, answer);
        }
    }
}

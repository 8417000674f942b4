//! Ends a job whose wait is proved never to end. This needs no timeout, and no late rank sets it off.

use std::mem::replace;
use std::time::{Duration, Instant};

use super::hang_detector::{OfAsker, Question, RankStatus};
use super::{Awaited, Inquiry, Long, Need, QUESTIONS};
use crate::data::Text;
use crate::runtime::{ANY_TAG, Job, Runtime};
use crate::sys::life;

/// How long a rank that has returned gets to print its own error, before the job ends.
const LAST_WORDS: Duration = Duration::from_secs(1);

/// What a rank has done whose program is over.
fn end(in_run: bool) -> &'static str {
    if in_run { "returned from run" } else { "come to the end of the program" }
}

impl RankStatus {
    pub(super) fn end(&self) -> &'static str {
        end(self.in_run)
    }
}

impl Runtime {
    /// Whether the rank with this status waits in a collective that this one has not begun.
    pub(super) fn is_awaited_by(&self, status: &RankStatus) -> bool {
        let [id, number] = status.waits_in;
        self.comm(id).is_some_and(|comm| comm.count.get() < number)
    }

    /// Drives MPI, moves requests on, and answers other ranks' questions.
    pub(crate) fn serve(&self) {
        self.progress(None);
    }

    pub(super) fn progress(&self, wait: Option<&Inquiry<'_>>) {
        self.requests.borrow_mut().advance();
        self.services.serve();
        for job in self.jobs.borrow().iter() {
            job.hang_detector.serve(|asker, question| self.answer(job, asker, question, wait));
        }
        self.outer.iter().for_each(|outer| outer.serve());
    }

    fn answer(
        &self,
        job: &Job,
        asker: usize,
        asked: &Question,
        wait: Option<&Inquiry<'_>>,
    ) -> RankStatus {
        let (id, returned) = (asked.communicator, self.returned.get());
        let comm = self.comm(id);
        if let Some(comm) = comm.as_ref().filter(|_| asked.hand_over_from != 0) {
            comm.hand_over(asked.hand_over_from);
        }
        let receiving = !(returned || asked.in_failed_scope)
            || self.requests.borrow_mut().is_receiving(id, asker, asked.tag);
        let last = self.dropped.borrow().iter().find(|past| past.0 == id).map(|past| past.1);
        let awaited = wait.and_then(|wait| (wait.awaited)(0));
        let waits_in = match awaited.as_ref().filter(|_| wait.is_some_and(|wait| wait.count == 1)) {
            Some(Awaited { comm, need: Need::Collective(number), .. })
                if !comm.skips_comparison =>
            {
                [comm.id, *number]
            }
            _ => [0; 2],
        };
        RankStatus {
            count: comm.map(|comm| comm.count.get()).or(last).unwrap_or(u64::MAX),
            nonblocking: self.requests.borrow().in_exchange(id),
            turns: self.turns_of_dropped_plan(id, asked.tag).unwrap_or(u64::MAX),
            dropped: last.is_some(),
            returned,
            in_run: self.in_run.get(),
            may_have_failed: self.may_have_failed.get(),
            receiving,
            of_asker: wait.map_or(OfAsker::Nothing, |wait| wait.of_asker(job, asker)),
            failed_scopes: self.failed_scopes.get(),
            messages: job.hang_detector.counts(asker, id, asked.tag),
            waits_in,
            site: match (wait, awaited.and_then(|awaited| awaited.tag())) {
                (Some(wait), Some(tag)) => Text::new(format_args!("{} with tag {tag}", wait.site)),
                (Some(wait), None) => Text::new(wait.site),
                (None, _) => Text::new("a loop that tests requests"),
            },
        }
    }
}

impl Awaited {
    pub(super) fn tag(&self) -> Option<usize> {
        match self.need {
            Need::Collective(_) | Need::Plan { .. } | Need::Answer | Need::Sender(ANY_TAG) => None,
            Need::Sender(tag) | Need::Receiver(tag) => Some(tag),
        }
    }

    pub(super) fn question(&self) -> Question {
        let tag = match self.need {
            Need::Collective(_) | Need::Answer => 0,
            Need::Plan { tag, .. } | Need::Sender(tag) | Need::Receiver(tag) => tag,
        };
        Question { communicator: self.comm.id, tag, ..Question::default() }
    }

    /// The peer's latest answer to the question, if one has come. All other answers are dropped.
    pub(super) fn answer(&self) -> Option<RankStatus> {
        let (Self { comm, peer, .. }, tag) = (self, self.question().tag);
        let fits = |(rank, asked, _): &(usize, Question, RankStatus)| {
            (*rank, asked.communicator, asked.tag) == (comm.members.at(*peer), comm.id, tag)
        };
        comm.job.hang_detector.answers.borrow_mut().drain(..).rfind(fits).map(|answer| answer.2)
    }
}

impl Inquiry<'_> {
    /// Asks about the first event that is not proved impossible, and reads the answers. Returns what
    /// `Wait::pause` does.
    pub(super) fn inquire(&self, awaited: &Awaited, long: &mut Long) -> bool {
        let Awaited { comm, peer, need } = awaited;
        let (detector, question) = (&comm.job.hang_detector, awaited.question());
        let (member, itself) = (comm.members.at(*peer), *peer == comm.raw.rank);
        let is_due = long.waited >= long.next_question;
        if is_due {
            long.next_question = long.waited + long.waited.min(QUESTIONS[1]);
            if !itself {
                detector.ask(member, question);
            }
        }
        let (status, mut receives) = (awaited.answer(), true);
        if status.is_some_and(|status| status.returned) || (itself && is_due) {
            // Receives are counted when they are seen to complete.
            receives =
                self.runtime.requests.borrow_mut().is_receiving(comm.id, member, question.tag);
        }
        let [sent, received] = detector.counts(member, comm.id, question.tag);
        long.may_have_failed |= status.is_some_and(|status| status.may_have_failed);
        let returned = || format!("has {}", status.map_or("ended", |status| status.end()));
        let cause = match (*need, status) {
            _ if (self.awaited)(long.proved).is_none() => None,
            (Need::Sender(_), _) if itself => {
                (sent == received).then(|| "is this rank itself".into())
            }
            (Need::Receiver(_), _) if itself && is_due => {
                let is_gone = !receives && sent != received;
                (replace(&mut long.receiver_gone, is_gone) && is_gone)
                    .then(|| "is this rank itself".into())
            }
            (_, None) | (Need::Answer, _) => None,
            (Need::Collective(number), Some(status)) if status.nonblocking == number => {
                return true;
            }
            (Need::Collective(number), Some(status)) => self.never_joins(number, &status),
            (Need::Plan { turn, .. }, Some(status)) if status.turns < turn => {
                Some(if status.returned { returned() } else { "has dropped the plan".into() })
            }
            // The counts show that no message is still on its way.
            (Need::Sender(_) | Need::Plan { .. }, Some(status)) => {
                (status.returned && status.messages[0] == received).then(returned)
            }
            // It may have taken this one since the last poll. A second answer comes after further polls.
            (Need::Receiver(_), Some(status)) => {
                let is_gone = !status.receiving && status.messages[1] != sent;
                (replace(&mut long.receiver_gone, is_gone) && is_gone).then(returned)
            }
        };
        if let Some(cause) = cause {
            (long.proved, long.next_question) = (long.proved + 1, long.waited);
            long.receiver_gone = false;
            if long.proved == self.count {
                self.fail(awaited, &cause, long.may_have_failed);
            }
        }
        false
    }

    /// Why the rank with this status will never begin the collective `number`, if that is certain.
    fn never_joins(&self, number: u64, status: &RankStatus) -> Option<String> {
        match status.count < number {
            true if status.returned => Some(format!("has {}", status.end())),
            true if status.dropped => Some("has dropped the communicator".into()),
            true if self.runtime.is_awaited_by(status) => Some(format!(
                "waits for this rank in {} on another communicator: two ranks must make the \
                 collectives that they share in the same order",
                status.site
            )),
            _ => None,
        }
    }

    /// Reports, and ends the job. If the ranks that have returned `may_have_failed`, that is the true
    /// cause, and they are first let go on to print it.
    fn fail(&self, last: &Awaited, cause: &str, may_have_failed: bool) -> ! {
        let (site, peer) = (self.site, last.comm.world_rank(last.peer));
        let who = match self.count {
            _ if site.name.text.starts_with("wait") && self.count > 1 => {
                format!(
                    "{} requests, of which none can end. The last is for rank {peer}, which {cause}",
                    self.count
                )
            }
            1 if last.peer == last.comm.raw.rank => "this rank itself".into(),
            1 => format!("rank {peer}, which {cause}"),
            _ => format!("a message, but all other ranks have {}", end(self.runtime.in_run.get())),
        };
        life::say(format_args!("failed: {site} waits for {who}{}", self.messages(last)));
        if may_have_failed {
            for Awaited { comm, peer, .. } in (0..self.count).filter_map(self.awaited) {
                let question = Question { ending: true, ..Question::default() };
                comm.job.hang_detector.ask(comm.members.at(peer), question);
            }
            let start = Instant::now();
            while start.elapsed() < LAST_WORDS {
                self.runtime.serve();
                std::thread::sleep(LAST_WORDS / 1000);
            }
        }
        life::abort(1)
    }

    /// The lines of a report that name the awaited tag, and messages that have not been received.
    pub(super) fn messages(&self, awaited: &Awaited) -> String {
        let tag = awaited.tag().map(|tag| format!("\n  the awaited message has tag {tag}"));
        let left = self.runtime.comms().into_iter().filter_map(|comm| comm.unreceived());
        let left = left.take(8).map(|message| format!("\n  {message} has not been received"));
        tag.into_iter().chain(left).collect()
    }
}

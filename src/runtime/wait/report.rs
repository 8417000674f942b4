//! Says who waits where and for whom, once a deadlock is proved. Its size does not grow with the ranks.

use std::fmt::{self, Display};
use std::thread;
use std::time::{Duration, Instant};

use rankwise_derive::Datatype;

use super::{Awaited, Need, Stance};
use crate::exchange::{CallGroup, CallGroups, Sample};
use crate::runtime::job::{ControlTag, Ending, Job};
use crate::runtime::message::{ANY, Found};
use crate::runtime::thread::Runtime;
use crate::sys::life;
use crate::types::{Text, binomial, bytes, text};

/// How long a rank that has returned gets to print its own error, before the job ends.
const LAST_WORDS: Duration = Duration::from_secs(1);

/// How many groups, ranks of a group and notes of a kind a report shows.
const GROUPS: usize = 8;
const MEMBERS: usize = 6;
const NOTES: usize = 6;

#[derive(Clone, Copy, Datatype)]
#[repr(C)]
struct Member {
    /// This and the peer are ranks of the world.
    rank: usize,
    waits_for_any: bool,
    peer: usize,
    need: Text<48>,
}

#[derive(Clone, Copy, Datatype)]
#[repr(C)]
struct Call {
    text: Text<352>,
    has_returned: bool,
    /// The id of the communicator if the call is a collective, and else 0.
    collective_on: u64,
}

#[derive(Clone, Copy, Datatype)]
#[repr(C)]
struct DeadlockReport {
    groups: CallGroups<Call, Member, GROUPS, MEMBERS>,
    /// Errors are listed apart, so that many unreceived messages cannot hide them.
    errors: Sample<Text<400>, NOTES>,
    unreceived: Sample<Text<256>, NOTES>,
    /// Whether a rank has returned what may be an error, which it has not printed yet.
    may_have_failed: bool,
}

impl Awaited {
    /// The end of a sentence that starts with who waits for whom.
    pub(super) fn describe_need(&self) -> String {
        match self.need {
            Need::Collective(_) => "to join it".into(),
            Need::Sender(ANY) => "to send a message with any tag".into(),
            Need::Sender(tag) => format!("to send a message with tag {tag}"),
            Need::Receiver(tag) => format!("to receive a message with tag {tag}"),
            Need::Plan(_) => "to take its turn".into(),
            Need::Threads { .. } => "to run its ThreadComm".into(),
            Need::Answer | Need::Time => "to answer".into(),
        }
    }
}

impl Runtime {
    /// Where this rank is.
    pub(super) fn describe(&self, stance: Stance<'_>) -> String {
        match stance {
            Stance::Polling => "a loop that tests requests".into(),
            Stance::Returned if self.in_run.get() => "has returned from run".into(),
            Stance::Returned => "has come to the end of the program".into(),
            Stance::Waiting(site, Awaited { need: Need::Plan(made_at), .. }) => {
                format!("{site}, in the plan of {made_at}")
            }
            Stance::Waiting(site, awaited) => format!("{site}{}", awaited.comm.describe()),
        }
    }

    /// A line for each of the first few messages that have come to this rank and not been received.
    pub(crate) fn unreceived(&self, job: &Job) -> Vec<String> {
        let describe = |found: Found| {
            let (sender, key) = (job.world_rank(found.peer), found.header.key);
            let dropped = || " on a communicator that it has dropped".into();
            let comm = self.comm(key.id()).map_or_else(dropped, |comm| comm.describe());
            format!("a message from rank {sender} with tag {} ({found}){comm}", key.tag)
        };
        job.endpoint.borrow().unreceived().into_iter().map(describe).collect()
    }

    fn own_report(&self, job: &Job, stance: Stance<'_>) -> DeadlockReport {
        let rank = life::world_rank();
        let mut report: DeadlockReport = bytes::blank();
        let mut call = Call { text: Text::new(self.describe(stance)), ..bytes::blank() };
        let mut member = Member { rank, ..bytes::blank() };
        if let Stance::Waiting(_, awaited @ Awaited { comm, peer, need }) = stance {
            member.waits_for_any = peer.is_none();
            member.peer = peer.map_or(0, |peer| comm.world_rank(peer));
            member.need = Text::new(awaited.describe_need());
            if let Need::Collective(_) = need {
                call.collective_on = comm.context.id;
            }
        } else {
            call.has_returned = true;
            report.may_have_failed = self.may_have_failed.get();
        }
        report.groups = CallGroups::of_one(call, member);
        if let Some(error) = &*self.held_error.borrow() {
            report.add_an_error(rank, error);
        }
        if job.with_parts().any(|job| job.endpoint.borrow().lacks_memory) {
            report.add_an_error(rank, "no memory to take in a message whose sender waits");
        }
        for message in job.with_parts().flat_map(|job| self.unreceived(job)) {
            report
                .unreceived
                .push(Text::new(format_args!("rank {rank} has not received {message}")));
        }
        report
    }

    /// Gathers the report on the root, which prints it. It returns only on a rank whose program may have
    /// an error to print, which would be the true cause.
    #[cold]
    pub(super) fn report_a_deadlock(&self, job: &Job, stance: Stance<'_>) {
        let mut report = self.own_report(job, stance);
        let has_last_words = report.may_have_failed;
        for child in binomial::children(job.rank, job.size) {
            report.append(&job.receive_control(child, ControlTag::Report)[0]);
        }
        let patience = match binomial::parent(job.rank) {
            Some(parent) => {
                job.send_control(parent, ControlTag::Report, &[report]);
                // The root ends the job, unless it has last words itself and then goes on.
                3 * LAST_WORDS
            }
            None => {
                life::print(format_args!("{report}"));
                if report.may_have_failed { LAST_WORDS } else { Duration::ZERO }
            }
        };
        if has_last_words {
            return job.ending.set(Some(Ending::Deadlock));
        }
        let start = Instant::now();
        while start.elapsed() < patience {
            job.endpoint.borrow_mut().progress();
            thread::sleep(LAST_WORDS / 1000);
        }
        life::abort(1)
    }
}

impl DeadlockReport {
    fn add_an_error(&mut self, rank: usize, error: impl Display) {
        self.errors.push(Text::new(format_args!("rank {rank} holds an error: {error}")));
    }

    /// Adds the report of later ranks.
    fn append(&mut self, later: &Self) {
        self.groups.append(&later.groups, |a, b| a.text == b.text);
        self.errors.append(&later.errors);
        self.unreceived.append(&later.unreceived);
        self.may_have_failed |= later.may_have_failed;
    }

    fn peer_of(&self, member: &Member) -> String {
        let peer = member.peer;
        let group =
            self.groups.iter().find(|it| it.members.shown().iter().any(|it| it.rank == peer));
        if member.waits_for_any {
            "any rank".into()
        } else if peer == member.rank {
            "this rank itself".into()
        } else if let Some(group) = group.filter(|it| it.call.has_returned) {
            format!("rank {peer}, which {},", group.call.text)
        } else {
            format!("rank {peer}")
        }
    }
}

impl Display for DeadlockReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "deadlock: no rank can go on")?;
        for CallGroup { call, members } in self.groups.iter() {
            let ranks = text::ranks(members.shown().iter().map(|it| it.rank), members.len());
            write!(f, "\n  {ranks}: {}", call.text)?;
            if !call.has_returned {
                for member in members.shown() {
                    let peer = self.peer_of(member);
                    write!(f, "\n    rank {} waits for {peer} {}", member.rank, member.need)?;
                }
            }
        }
        if self.groups.others > 0 {
            write!(f, "\n  and {} more in other calls", self.groups.others)?;
        }
        self.errors.shown().iter().try_for_each(|error| write!(f, "\n  {error}"))?;
        self.unreceived.shown().iter().try_for_each(|message| write!(f, "\n  {message}"))?;
        if self.errors.len() > NOTES || self.unreceived.len() > NOTES {
            write!(f, "\n  and there are more of these")?;
        }
        let mut communicators =
            self.groups.iter().map(|it| it.call.collective_on).filter(|&id| id != 0);
        if communicators.next().is_some_and(|first| communicators.any(|id| id != first)) {
            write!(
                f,
                "\n  some ranks wait on another communicator: two ranks must make the collectives \
                 that they share in the same order"
            )?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_report_on_thousands_of_ranks_is_short_and_counts_all() {
        let of_rank = |rank: usize| {
            let text = Text::new(format!("call {}", if rank < 9000 { rank / 4321 } else { rank }));
            let call = Call { text, has_returned: false, collective_on: 0 };
            let need = Text::new("to join it");
            let member = Member { rank, waits_for_any: false, peer: rank + 1, need };
            let mut report =
                DeadlockReport { groups: CallGroups::of_one(call, member), ..bytes::blank() };
            report.unreceived.push(Text::new("a message"));
            report
        };
        let mut all = of_rank(0);
        (1..10_000).for_each(|rank| all.append(&of_rank(rank)));
        let text = all.to_string();
        assert!(text.contains("ranks 4321, 4322, 4323, 4324, 4325, 4326 and 4315 more: call 1"));
        assert!(
            text.contains("and 995 more in other calls") && text.lines().count() < 60,
            "{text}"
        );
    }
}

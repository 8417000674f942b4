//! Says who waits where and for whom, once a deadlock is proved. Its size does not grow with the ranks.

use std::fmt::Write;
use std::thread;
use std::time::{Duration, Instant};

use rankwise_derive::Datatype;

use super::{Awaited, Ending, Need, Stance};
use crate::data::{Text, bytes, text};
use crate::runtime::{ANY_TAG, ControlTag, Job, Runtime};
use crate::sys::life;

/// How long a rank that has returned gets to print its own error, before the job ends.
const LAST_WORDS: Duration = Duration::from_secs(1);

/// How many groups, ranks of a group and notes a report shows.
const GROUPS: usize = 8;
const MEMBERS: usize = 6;
const NOTES: usize = 6;

/// The first items of a list, and its whole length.
#[derive(Clone, Copy, Datatype)]
#[repr(C)]
struct Sample<T, const N: usize> {
    first: [T; N],
    len: usize,
}

impl<T: Copy, const N: usize> Sample<T, N> {
    fn shown(&self) -> &[T] {
        &self.first[..self.len.min(N)]
    }

    fn push(&mut self, item: T) {
        self.first.get_mut(self.len).into_iter().for_each(|place| *place = item);
        self.len += 1;
    }

    fn append(&mut self, later: &Self) {
        later.shown().iter().for_each(|&item| self.push(item));
        self.len += later.len - later.shown().len();
    }
}

/// One rank of a group. Ranks are those of the world.
#[derive(Clone, Copy, Datatype)]
#[repr(C)]
struct Member {
    rank: usize,
    waits_for_any: bool,
    peer: usize,
    /// What it needs of the peer. Empty if it has returned.
    need: Text<48>,
}

/// The ranks that are in the same call.
#[derive(Clone, Copy, Datatype)]
#[repr(C)]
struct Group {
    call: Text<352>,
    has_returned: bool,
    /// The id of the communicator if the call is a collective, and else 0.
    collective_on: u64,
    members: Sample<Member, MEMBERS>,
}

#[derive(Clone, Copy, Datatype)]
#[repr(C)]
struct Report {
    groups: Sample<Group, GROUPS>,
    ranks_in_other_groups: usize,
    /// Errors are listed apart, so that many unreceived messages cannot hide them.
    errors: Sample<Text<400>, NOTES>,
    unreceived: Sample<Text<256>, NOTES>,
    /// Whether a rank has returned what may be an error, which it has not printed yet.
    may_have_failed: bool,
}

impl Report {
    fn append(&mut self, later: &Self) {
        for theirs in later.groups.shown() {
            let count = self.groups.len;
            match self.groups.first[..count].iter_mut().find(|it| it.call == theirs.call) {
                Some(group) => group.members.append(&theirs.members),
                None if count < GROUPS => self.groups.push(*theirs),
                None => self.ranks_in_other_groups += theirs.members.len,
            }
        }
        self.ranks_in_other_groups += later.ranks_in_other_groups;
        self.errors.append(&later.errors);
        self.unreceived.append(&later.unreceived);
        self.may_have_failed |= later.may_have_failed;
    }

    fn text(&self) -> String {
        let mut all = String::from("deadlock: no rank can go on");
        let mut line = |text: std::fmt::Arguments<'_>| _ = write!(all, "\n  {text}");
        let groups = self.groups.shown();
        for Group { call, has_returned, members, .. } in groups {
            let ranks = text::ranks(members.shown().iter().map(|it| it.rank), members.len);
            line(format_args!("{ranks}: {call}"));
            for member in members.shown().iter().filter(|_| !has_returned) {
                let Member { rank, need, .. } = member;
                line(format_args!("  rank {rank} waits for {} {need}", self.peer_of(member)));
            }
        }
        if self.ranks_in_other_groups > 0 {
            line(format_args!("and {} more in other calls", self.ranks_in_other_groups));
        }
        self.errors.shown().iter().for_each(|error| line(format_args!("{error}")));
        self.unreceived.shown().iter().for_each(|message| line(format_args!("{message}")));
        if self.errors.len > NOTES || self.unreceived.len > NOTES {
            line(format_args!("and there are more of these"));
        }
        let mut communicators = groups.iter().map(|it| it.collective_on).filter(|&id| id != 0);
        if communicators.next().is_some_and(|first| communicators.any(|id| id != first)) {
            line(format_args!(
                "some ranks wait on another communicator: two ranks must make the collectives that \
                 they share in the same order"
            ));
        }
        all
    }

    fn peer_of(&self, &Member { rank, waits_for_any, peer, .. }: &Member) -> String {
        let has_it = |group: &&Group| group.members.shown().iter().any(|it| it.rank == peer);
        match self.groups.shown().iter().find(has_it) {
            _ if waits_for_any => "any rank".into(),
            _ if peer == rank => "this rank itself".into(),
            Some(group) if group.has_returned => format!("rank {peer}, which {},", group.call),
            _ => format!("rank {peer}"),
        }
    }
}

impl Awaited {
    /// The end of a sentence that starts with who waits for whom.
    pub(super) fn describe_need(&self) -> String {
        match self.need {
            Need::Collective(_) => "to join it".into(),
            Need::Sender(ANY_TAG) => "to send a message with any tag".into(),
            Need::Sender(tag) => format!("to send a message with tag {tag}"),
            Need::Receiver(tag) => format!("to receive a message with tag {tag}"),
            Need::Plan(_) => "to take its turn".into(),
            Need::Threads => "to run its ThreadComm".into(),
            Need::Answer | Need::Time => "to answer".into(),
        }
    }
}

impl Runtime {
    /// Where this rank is.
    pub(super) fn describe(&self, stance: Stance<'_>) -> String {
        match stance {
            Stance::Polling => "a loop that tests requests".into(),
            Stance::Returned => self.end_of_the_program().into(),
            Stance::Waiting(site, Awaited { need: Need::Plan(made_at), .. }) => {
                format!("{site}, in the plan of {made_at}")
            }
            Stance::Waiting(site, awaited) => format!("{site}{}", awaited.comm.describe()),
        }
    }
}

impl Job {
    /// A line for each of the first few messages that have come to this rank and not been received.
    pub(crate) fn unreceived(&self) -> Vec<String> {
        let describe = |(found, contents): (crate::runtime::Found, String)| {
            let (sender, key) = (self.world_rank(found.peer), found.header.key);
            let dropped = || " on a communicator that it has dropped".into();
            let comm = self.runtime.comm(key.id()).map_or_else(dropped, |comm| comm.describe());
            format!("a message from rank {sender} with tag {} ({contents}){comm}", key.tag)
        };
        self.endpoint.borrow().unreceived().into_iter().map(describe).collect()
    }

    fn own_report(&self, stance: Stance<'_>) -> Report {
        let (rank, mut report) = (life::world_rank(), bytes::blank::<Report>());
        let mut member = Member { rank, ..bytes::blank() };
        let mut group = Group { call: Text::new(self.runtime.describe(stance)), ..bytes::blank() };
        if let Stance::Waiting(_, awaited @ Awaited { comm, peer, need }) = stance {
            member.waits_for_any = peer.is_none();
            member.peer = peer.map_or(0, |peer| comm.world_rank(peer));
            member.need = Text::new(awaited.describe_need());
            group.collective_on = if let Need::Collective(_) = need { comm.context.id } else { 0 };
        } else {
            group.has_returned = true;
            report.may_have_failed = self.runtime.may_have_failed.get();
        }
        group.members.push(member);
        report.groups.push(group);
        if let Some(error) = &*self.runtime.held_error.borrow() {
            report.errors.push(Text::new(format_args!("rank {rank} holds an error: {error}")));
        }
        for message in self.with_parts().flat_map(Job::unreceived) {
            report
                .unreceived
                .push(Text::new(format_args!("rank {rank} has not received {message}")));
        }
        report
    }

    /// Gathers the report on the root, which prints it. It returns only on a rank whose program may have
    /// an error to print, which would be the true cause.
    #[cold]
    pub(super) fn report_a_deadlock(&self, stance: Stance<'_>) {
        let mut report = self.own_report(stance);
        let has_last_words = report.may_have_failed;
        for child in self.children() {
            report.append(&self.receive_control::<Report>(child, ControlTag::Report)[0]);
        }
        let patience = match self.parent() {
            Some(parent) => {
                self.send_control(parent, ControlTag::Report, &[report]);
                // The root ends the job, unless it has last words itself and then goes on.
                3 * LAST_WORDS
            }
            None => {
                life::print(format_args!("{}", report.text()));
                if report.may_have_failed { LAST_WORDS } else { Duration::ZERO }
            }
        };
        if has_last_words {
            return self.detector.ending.set(Some(Ending::Deadlock));
        }
        let start = Instant::now();
        while start.elapsed() < patience {
            self.endpoint.borrow_mut().progress();
            thread::sleep(LAST_WORDS / 1000);
        }
        life::abort(1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_report_on_thousands_of_ranks_is_short_and_counts_all() {
        let of_rank = |rank: usize| {
            let mut report = bytes::blank::<Report>();
            let call =
                Text::new(format_args!("call {}", if rank < 9000 { rank / 4321 } else { rank }));
            let mut group = Group { call, ..bytes::blank() };
            group.members.push(Member { rank, peer: rank + 1, ..bytes::blank() });
            report.groups.push(group);
            report.unreceived.push(Text::new("a message"));
            report
        };
        let mut all = of_rank(0);
        (1..10_000).for_each(|rank| all.append(&of_rank(rank)));
        let text = all.text();
        assert!(text.contains("ranks 4321, 4322, 4323, 4324, 4325, 4326 and 4315 more: call 1"));
        assert!(
            text.contains("and 995 more in other calls") && text.lines().count() < 60,
            "{text}"
        );
    }
}

//! Which ranks wait where and for whom. Reports merge, and their size does not grow with the ranks.

use std::fmt::{self, Display};

use rankwise_derive::Datatype;

use crate::types::{Text, bytes, text};

/// How many groups, ranks of a group and notes of a kind a report shows.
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
        if self.len < N {
            self.first[self.len] = item;
        }
        self.len += 1;
    }

    fn append(&mut self, later: &Self) {
        later.shown().iter().for_each(|&item| self.push(item));
        self.len += later.len - later.shown().len();
    }
}

/// What a rank waits for. Ranks are those of the world.
pub(crate) struct Waiter {
    /// `None` if it may be any rank.
    pub(crate) peer: Option<usize>,
    pub(crate) need: String,
    /// The id of the communicator, if it waits in a collective.
    pub(crate) collective_on: Option<u64>,
}

#[derive(Clone, Copy, Datatype)]
#[repr(C)]
struct Member {
    rank: usize,
    waits_for_any: bool,
    peer: usize,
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
pub(crate) struct DeadlockReport {
    groups: Sample<Group, GROUPS>,
    ranks_in_other_groups: usize,
    /// Errors are listed apart, so that many unreceived messages cannot hide them.
    errors: Sample<Text<400>, NOTES>,
    unreceived: Sample<Text<256>, NOTES>,
    /// Whether a rank has returned what may be an error, which it has not printed yet.
    pub(crate) may_have_failed: bool,
}

impl DeadlockReport {
    fn of_one(mut group: Group, member: Member) -> Self {
        let mut report: Self = bytes::blank();
        group.members.push(member);
        report.groups.push(group);
        report
    }

    pub(crate) fn of_a_waiter(rank: usize, call: String, waiter: Waiter) -> Self {
        let Waiter { peer, need, collective_on } = waiter;
        let (call, collective_on) = (Text::new(call), collective_on.unwrap_or(0));
        let member = Member {
            rank,
            waits_for_any: peer.is_none(),
            peer: peer.unwrap_or(0),
            need: Text::new(need),
        };
        Self::of_one(Group { call, collective_on, ..bytes::blank() }, member)
    }

    pub(crate) fn of_a_returned_rank(rank: usize, how: String, may_have_failed: bool) -> Self {
        let group = Group { call: Text::new(how), has_returned: true, ..bytes::blank() };
        Self { may_have_failed, ..Self::of_one(group, Member { rank, ..bytes::blank() }) }
    }

    pub(crate) fn add_an_error(&mut self, rank: usize, error: impl Display) {
        self.errors.push(Text::new(format_args!("rank {rank} holds an error: {error}")));
    }

    pub(crate) fn add_an_unreceived_message(&mut self, rank: usize, message: String) {
        self.unreceived.push(Text::new(format_args!("rank {rank} has not received {message}")));
    }

    /// Adds the report of later ranks.
    pub(crate) fn append(&mut self, later: &Self) {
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

impl Display for DeadlockReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "deadlock: no rank can go on")?;
        let groups = self.groups.shown();
        for Group { call, has_returned, members, .. } in groups {
            let ranks = text::ranks(members.shown().iter().map(|it| it.rank), members.len);
            write!(f, "\n  {ranks}: {call}")?;
            for member @ Member { rank, need, .. } in
                members.shown().iter().filter(|_| !has_returned)
            {
                write!(f, "\n    rank {rank} waits for {} {need}", self.peer_of(member))?;
            }
        }
        if self.ranks_in_other_groups > 0 {
            write!(f, "\n  and {} more in other calls", self.ranks_in_other_groups)?;
        }
        self.errors.shown().iter().try_for_each(|error| write!(f, "\n  {error}"))?;
        self.unreceived.shown().iter().try_for_each(|message| write!(f, "\n  {message}"))?;
        if self.errors.len > NOTES || self.unreceived.len > NOTES {
            write!(f, "\n  and there are more of these")?;
        }
        let mut communicators = groups.iter().map(|it| it.collective_on).filter(|&id| id != 0);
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
    use super::{DeadlockReport, Waiter};

    #[test]
    fn a_report_on_thousands_of_ranks_is_short_and_counts_all() {
        let of_rank = |rank: usize| {
            let call = format!("call {}", if rank < 9000 { rank / 4321 } else { rank });
            let waiter =
                Waiter { peer: Some(rank + 1), need: "to join it".into(), collective_on: None };
            let mut report = DeadlockReport::of_a_waiter(rank, call, waiter);
            report.add_an_unreceived_message(rank, "a message".into());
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

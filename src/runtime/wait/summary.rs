//! Which ranks wait where and for whom. Reports merge, and their size does not grow with the ranks.

use std::fmt::{self, Display};

use rankwise_derive::Datatype;

use crate::exchange::{CallGroup, CallGroups, Sample};
use crate::types::{Text, bytes, text};

/// How many groups, ranks of a group and notes of a kind a report shows.
const GROUPS: usize = 8;
const MEMBERS: usize = 6;
const NOTES: usize = 6;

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
pub(crate) struct DeadlockReport {
    groups: CallGroups<Call, Member, GROUPS, MEMBERS>,
    /// Errors are listed apart, so that many unreceived messages cannot hide them.
    errors: Sample<Text<400>, NOTES>,
    unreceived: Sample<Text<256>, NOTES>,
    /// Whether a rank has returned what may be an error, which it has not printed yet.
    pub(crate) may_have_failed: bool,
}

impl DeadlockReport {
    pub(crate) fn of_a_waiter(rank: usize, call: String, waiter: Waiter) -> Self {
        let collective_on = waiter.collective_on.unwrap_or(0);
        let call = Call { text: Text::new(call), has_returned: false, collective_on };
        let member = Member {
            rank,
            waits_for_any: waiter.peer.is_none(),
            peer: waiter.peer.unwrap_or(0),
            need: Text::new(waiter.need),
        };
        Self { groups: CallGroups::of_one(call, member), ..bytes::blank() }
    }

    pub(crate) fn of_a_returned_rank(rank: usize, how: String, may_have_failed: bool) -> Self {
        let call = Call { text: Text::new(how), has_returned: true, collective_on: 0 };
        let groups = CallGroups::of_one(call, Member { rank, ..bytes::blank() });
        Self { groups, may_have_failed, ..bytes::blank() }
    }

    pub(crate) fn add_an_error(&mut self, rank: usize, error: impl Display) {
        self.errors.push(Text::new(format_args!("rank {rank} holds an error: {error}")));
    }

    pub(crate) fn add_an_unreceived_message(&mut self, rank: usize, message: String) {
        self.unreceived.push(Text::new(format_args!("rank {rank} has not received {message}")));
    }

    /// Adds the report of later ranks.
    pub(crate) fn append(&mut self, later: &Self) {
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

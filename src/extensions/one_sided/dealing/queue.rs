//! The tasks that one rank can take without a message.

use std::cell::{Cell, RefCell};
use std::sync::atomic::Ordering::SeqCst;

use rankwise_derive::Datatype;

use crate::Result;
use crate::extend::{Call, mix};
use crate::sys::Mapping;

// The places of the words that a group shares.
/// The number of the group's next task.
const NEXT: usize = 0;
/// The claims that no rank has collected.
const CLAIMS: usize = 8;
/// The ranks that have left.
const LEFT: usize = 16;
const SHARED_BYTES: usize = 24;

/// Some tasks of one group. Tasks are dealt in rounds, one for each rank, and the group's are numbered.
#[derive(Clone, Copy, Debug, Datatype)]
#[repr(C)]
pub(super) struct Run {
    /// The ranks in earlier groups, and in this one.
    before: usize,
    width: usize,
    start: usize,
    end: usize,
}

impl Run {
    fn of_group(tasks: usize, ranks: usize, before: usize, width: usize) -> Self {
        let end = tasks / ranks * width + (tasks % ranks).saturating_sub(before).min(width);
        Self { before, width, start: 0, end }
    }

    pub(super) fn len(&self) -> usize {
        self.end.saturating_sub(self.start)
    }

    /// Removes the first `len` tasks, and returns them.
    pub(super) fn split_off(&mut self, len: usize) -> Self {
        let first = Self { end: self.start + len, ..*self };
        self.start = first.end;
        first
    }

    /// Whole rounds are rotated at random, so that no period in the tasks' lengths favours one group.
    fn task(&self, number: usize, tasks: usize, ranks: usize) -> usize {
        if self.width == ranks {
            return number;
        }
        let round = number / self.width;
        let place = self.before + number % self.width;
        let turn = if round < tasks / ranks { mix(1, round as u64) as u32 as usize } else { 0 };
        round * ranks + (place + turn) % ranks
    }
}

pub(crate) struct Queue {
    /// The same on all ranks, and another for each set of tasks.
    pub(super) id: u64,
    pub(super) tasks: usize,
    ranks: usize,
    /// The ranks of this group, their words, and the tasks that they start with.
    pub(super) members: Vec<usize>,
    shared: Mapping,
    group: Run,
    /// Keeps the counter from growing without end.
    is_used_up: Cell<bool>,
    /// What other ranks have given to this one. None is empty.
    given: RefCell<Vec<Run>>,
}

impl Queue {
    pub(crate) fn open(call: &Call<'_>, tasks: usize) -> Result<Self> {
        let id = call.token()?;
        let (shared, members) =
            call.map_among_near_ranks(id, |_| (SHARED_BYTES, 0..SHARED_BYTES))?;
        let ranks = call.size();
        let order = |rank: usize| (call.comm.hosts.of_rank.at(rank), rank);
        let before = (0..ranks).filter(|&rank| order(rank) < order(members[0])).count();
        Ok(Self {
            id,
            tasks,
            ranks,
            group: Run::of_group(tasks, ranks, before, members.len()),
            members,
            shared,
            is_used_up: Cell::new(false),
            given: RefCell::default(),
        })
    }

    /// Whether all ranks have this counter.
    pub(crate) fn is_whole(&self) -> bool {
        self.group.width == self.ranks
    }

    #[inline]
    pub(crate) fn take(&self) -> Option<usize> {
        if !self.is_used_up.get() {
            let number = self.shared.word(NEXT).fetch_add(1, SeqCst) as usize;
            if number < self.group.end {
                return Some(self.group.task(number, self.tasks, self.ranks));
            }
            self.is_used_up.set(true);
        }
        self.split_given(|_| 1).map(|run| run.task(run.start, self.tasks, self.ranks))
    }

    /// The group keeps the claims that its ranks make or hear of, since a rank is not told when others
    /// empty the queue. Whichever rank finds it empty collects them.
    pub(super) fn note_claims(&self, claims: usize) {
        self.shared.word(CLAIMS).fetch_add(claims as u64, SeqCst);
    }

    pub(super) fn collect_claims(&self) -> usize {
        self.shared.word(CLAIMS).swap(0, SeqCst) as usize
    }

    pub(super) fn is_empty(&self) -> bool {
        self.shared.word(NEXT).load(SeqCst) as usize >= self.group.end
            && self.given.borrow().is_empty()
    }

    pub(super) fn add(&self, run: Run) {
        if run.len() > 0 {
            self.given.borrow_mut().push(run);
        }
    }

    /// Takes a `fraction` of this rank's share for another rank, but at least one task.
    pub(super) fn spare(&self, fraction: f64) -> Option<Run> {
        let part = |len: usize, ranks: usize| {
            // Each of the ranks also has a task under way.
            (((len as f64 / ranks as f64 + 1.0) * fraction).ceil() as usize).clamp(1, len)
        };
        self.split_group(|len| part(len, self.group.width))
            .or_else(|| self.split_given(|len| part(len, 1)))
    }

    /// Takes all tasks that no other rank of the group will claim. Each rank calls it once at most.
    pub(super) fn leave(&self) -> Vec<Run> {
        let mut runs = self.given.take();
        if self.shared.word(LEFT).fetch_add(1, SeqCst) as usize + 1 == self.group.width {
            runs.extend(self.split_group(|len| len));
        }
        runs
    }

    /// Takes a `share` of the group's tasks that are left.
    fn split_group(&self, share: impl Fn(usize) -> usize) -> Option<Run> {
        let mut taken = None;
        let take = |next: u64| {
            let mut rest = Run { start: next as usize, ..self.group };
            taken = (rest.len() > 0).then(|| rest.split_off(share(rest.len())));
            taken.map(|run| run.end as u64)
        };
        self.shared.word(NEXT).fetch_update(SeqCst, SeqCst, take).ok()?;
        taken
    }

    /// Takes a `share` of the first run that was given.
    fn split_given(&self, share: impl Fn(usize) -> usize) -> Option<Run> {
        let mut given = self.given.borrow_mut();
        let rest = given.first_mut()?;
        let taken = rest.split_off(share(rest.len()));
        given.retain(|run| run.len() > 0);
        Some(taken)
    }
}

#[cfg(test)]
mod tests {
    use super::Run;

    #[test]
    fn the_groups_have_each_task_once() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let widths = Vec::from_iter((0..rng.usize(1..6)).map(|_| rng.usize(1..5)));
            let (tasks, ranks, mut all) = (rng.usize(..60), widths.iter().sum(), Vec::new());
            for (at, &width) in widths.iter().enumerate() {
                let run = Run::of_group(tasks, ranks, widths[..at].iter().sum(), width);
                all.extend((0..run.end).map(|number| run.task(number, tasks, ranks)));
            }
            all.sort();
            assert!(all.into_iter().eq(0..tasks), "{tasks} tasks for {widths:?}");
        }
    }
}

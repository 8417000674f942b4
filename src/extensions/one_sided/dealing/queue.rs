//! The tasks that one rank can take without a message.

use std::cell::{Cell, RefCell};
use std::sync::atomic::Ordering::Relaxed;

use rankwise_derive::Datatype;

use crate::runtime::Call;
use crate::sys::Mapping;
use crate::types::{Result, mix};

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

    /// Whole rounds are rotated at random, so that no period in the tasks' lengths favours one group.
    #[inline]
    fn task(&self, number: usize, tasks: usize, ranks: usize) -> usize {
        if self.width == ranks {
            return number;
        }
        let (round, place) = (number / self.width, self.before + number % self.width);
        let turn = if round < tasks / ranks { mix(1, round as u64) as u32 as usize } else { 0 };
        round * ranks + (place + turn) % ranks
    }
}

pub(crate) struct Queue {
    pub(super) tasks: usize,
    ranks: usize,
    /// Its first word counts what the group has taken of `group`.
    counter: Mapping,
    group: Run,
    /// Keeps the counter from growing without end.
    is_used_up: Cell<bool>,
    /// What other ranks have given to this one. None is empty.
    given: RefCell<Vec<Run>>,
}

impl Queue {
    pub(crate) fn open(call: &Call<'_>, tasks: usize) -> Result<Self> {
        let (hosts, rank, ranks) =
            (&call.comm.hosts.of_rank, call.comm.raw.rank, call.comm.raw.size);
        let (counter, near) = call.map_among_near_ranks(call.token()?, |_| (8, 0..8))?;
        let is_earlier = |other: &usize| (hosts.at(*other), *other) < (hosts.at(rank), near[0]);
        let group = Run::of_group(tasks, ranks, (0..ranks).filter(is_earlier).count(), near.len());
        let (is_used_up, given) = Default::default();
        Ok(Self { tasks, ranks, counter, group, is_used_up, given })
    }

    /// Whether all ranks have this counter.
    pub(crate) fn is_whole(&self) -> bool {
        self.group.width == self.ranks
    }

    #[inline]
    pub(crate) fn take(&self) -> Option<usize> {
        if !self.is_used_up.get() {
            let number = self.counter.word(0).fetch_add(1, Relaxed) as usize;
            if number < self.group.end {
                return Some(self.group.task(number, self.tasks, self.ranks));
            }
            self.is_used_up.set(true);
        }
        self.split_given(|_| 1).map(|run| run.task(run.start, self.tasks, self.ranks))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.counter.word(0).load(Relaxed) as usize >= self.group.end
            && self.given.borrow().is_empty()
    }

    pub(super) fn add(&self, run: Run) {
        self.given.borrow_mut().push(run);
    }

    /// Takes a `fraction` of this rank's share for another rank, but at least one task.
    pub(super) fn spare(&self, fraction: f64) -> Option<Run> {
        let Run { width, end, .. } = self.group;
        let part = |len: usize, ranks: usize| {
            // Each of the ranks also has a task under way.
            (((len as f64 / ranks as f64 + 1.0) * fraction).ceil() as usize).clamp(1, len)
        };
        let after = |start: usize| start + part(end - start, width);
        let take = |start: u64| (start < end as u64).then(|| after(start as usize) as u64);
        match self.counter.word(0).fetch_update(Relaxed, Relaxed, take) {
            Ok(start) => {
                Some(Run { start: start as usize, end: after(start as usize), ..self.group })
            }
            Err(_) => self.split_given(|len| part(len, 1)),
        }
    }

    /// Takes a `share` of the first run that was given.
    fn split_given(&self, share: impl Fn(usize) -> usize) -> Option<Run> {
        let mut given = self.given.borrow_mut();
        let rest = given.first_mut()?;
        let taken = Run { end: rest.start + share(rest.end - rest.start), ..*rest };
        rest.start = taken.end;
        given.retain(|run| run.start < run.end);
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

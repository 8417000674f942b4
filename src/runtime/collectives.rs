//! The nonblocking collectives of this thread.
//!
//! The table owns their buffers, and a request is only an index into it. So forgetting or dropping
//! a request frees nothing that MPI still uses, and waits for nobody.

use std::rc::Rc;

use slab::Slab;

use super::collective::Collective;
use super::comm_state::CommState;
use crate::exchange::Site;
use crate::types::{Owned, Result};

#[derive(Default)]
pub(crate) struct Collectives {
    entries: Slab<Collective>,
    /// The communicators whose queues in `CommState::started` are not empty.
    active: Vec<Rc<CommState>>,
}

impl Collectives {
    /// Starts a collective, and returns its index.
    #[inline]
    pub(super) fn start(&mut self, comm: &Rc<CommState>, mut collective: Collective) -> usize {
        let is_first = comm.started.borrow().is_empty();
        // The making of the entry then overlaps with the first post's way to the peer.
        let is_over = is_first && collective.advance(comm, 0);
        let index = self.entries.insert(collective);
        if !is_over {
            comm.started.borrow_mut().push_back(index);
            if is_first {
                self.active.push(comm.clone());
            }
        }
        index
    }

    /// Moves the collectives of `comm` on, in their order. The first looks `tries` times for each peer.
    #[inline]
    pub(crate) fn advance_on(&mut self, comm: &CommState, mut tries: u32) {
        let mut started = comm.started.borrow_mut();
        while let Some(&first) = started.front()
            && self.entries[first].advance(comm, std::mem::replace(&mut tries, 1))
        {
            comm.job.count_a_step();
            started.pop_front();
            if self.entries[first].is_released {
                self.entries.remove(first);
            }
            if started.is_empty() {
                let at = self.active.iter().rposition(|it| std::ptr::eq(&**it, comm));
                self.active.swap_remove(at.expect("it had collectives"));
            }
        }
    }

    /// Moves the collectives of all communicators on.
    #[inline]
    pub(crate) fn advance(&mut self) {
        for at in (0..self.active.len()).rev() {
            self.advance_on(&self.active[at].clone(), 1);
        }
    }

    /// Whether a collective is over. It looks about `tries` times.
    #[inline]
    pub(super) fn test(&mut self, comm: &CommState, index: usize, tries: u32) -> bool {
        if !self.entries[index].is_over() {
            self.advance_on(comm, tries);
        }
        self.entries[index].is_over()
    }

    /// Hands back the buffer and the outcome of a collective that is over, and frees its entry.
    #[inline]
    pub(super) fn complete(&mut self, index: usize) -> (Owned, Result<()>) {
        assert!(self.entries[index].is_over());
        self.entries.remove(index).into_outcome()
    }

    /// Lets go of a collective, which still goes on to its end.
    pub(super) fn release(&mut self, index: usize) {
        self.entries[index].is_released = true;
        if self.entries[index].is_over() {
            self.entries.remove(index);
        }
    }

    /// Whether MPI has the data of any. That ends by itself, since all its ranks have started it.
    pub(crate) fn is_moving_data(&self) -> bool {
        self.active.iter().any(|comm| comm.data_phase.is_under_way())
    }

    /// The communicator, the site and the number of one that is not over, if there is any.
    pub(crate) fn any_under_way(&self) -> Option<(Rc<CommState>, Site, u64)> {
        let comm = self.active.first()?;
        let first = &self.entries[*comm.started.borrow().front()?];
        Some((comm.clone(), first.signature.site, first.number))
    }
}

//! The table of all operations of this thread.
//!
//! The table owns their buffers, and a request is only an index into it. So forgetting or dropping
//! a request frees nothing that MPI still uses, and waits for nobody. A start and a poll each take
//! constant time on average, however many operations there are.

use std::collections::VecDeque;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::message::Message;
use super::operation::{Buffers, Entry, Key, Operation};
use crate::base::Result;
use crate::check::Site;
use crate::data::{Owned, Scratch};
use crate::runtime::{Awaited, CommState, Job};
use crate::sys::{Action, BoxedKernel, Probed};

/// Up to so many queues are only polled in turn.
const FEW_QUEUES: usize = 16;

#[derive(Default)]
pub(super) struct Slot {
    pub(super) entry: Option<Entry>,
    pub(super) buffers: Buffers,
    /// Whether its index is in `RequestTable::background`.
    pub(super) listed: bool,
}

#[derive(Default)]
pub(crate) struct RequestTable {
    pub(super) slots: Vec<Slot>,
    pub(super) free: Vec<usize>,
    /// The first and the last of the entries that have something left to post.
    pub(super) queues: FxHashMap<Key, [usize; 2]>,
    /// By communicator and destination: the tag of a queue in which whole sends wait.
    waiting_sends: FxHashMap<(u64, usize), usize>,
    /// The entries that every wait polls: those in a queue, and those whose request was dropped.
    pub(super) background: VecDeque<usize>,
    /// The place in `background` that was last polled in turn.
    cursor: usize,
    pub(crate) eager: bool,
}

impl RequestTable {
    /// Starts an operation on `data`, and returns its index.
    pub(crate) fn start(
        &mut self,
        comm: &Rc<CommState>,
        site: Site,
        operation: Operation,
        data: Owned,
        kernel: Option<BoxedKernel>,
    ) -> usize {
        // Posting a long receive may copy all of its message. Were that done before this rank's
        // send, the peer could begin its own copy only afterwards.
        let defers =
            matches!(&operation, Operation::Message(it) if it.is_long_receive(data.span().1));
        let index = self.enter(comm, site, operation, (data, kernel), defers && !self.eager);
        if !defers || self.background.len() > FEW_QUEUES {
            self.advance_before(index);
        }
        index
    }

    /// Polls the background, unless the entry `index` is all there is in it.
    #[inline]
    fn advance_before(&mut self, index: usize) {
        if self.background.len() > usize::from(self.slots[index].listed) {
            self.advance_background();
        }
    }

    /// Makes an entry, and posts what it can unless it `defers` that.
    #[inline(always)]
    fn enter(
        &mut self,
        comm: &Rc<CommState>,
        site: Site,
        operation: Operation,
        (data, kernel): (Owned, Option<BoxedKernel>),
        defers: bool,
    ) -> usize {
        if !self.waiting_sends.is_empty()
            && let Operation::Message(Message { action: Action::Send { dest, tag }, .. }) =
                operation
        {
            self.post_earlier_sends(comm.id, dest, tag);
        }
        let index = self.vacant();
        let Slot { entry, buffers, .. } = &mut self.slots[index];
        buffers.body.swap(data);
        if kernel.is_some() {
            buffers.body.swap_kernel(kernel);
        }
        let entry = Entry::place(entry, comm, site, operation);
        match &mut entry.operation {
            Operation::Message(message) if message.start(&entry.comm) => return index,
            Operation::Message(_) => {}
            Operation::Collective(collective) => {
                if self.eager {
                    entry.comm.hand_over(collective.number);
                }
                collective.hand_over(&entry.comm, &mut buffers.body, false);
            }
        }
        let key = entry.key();
        let queue = if self.queues.is_empty() { None } else { self.queues.get_mut(&key) };
        if queue.is_none() && !defers && entry.post(buffers, self.eager) {
            return index;
        }
        entry.queued = true;
        match queue {
            Some([_, last]) => {
                let before = std::mem::replace(last, index);
                self.slots[before].entry.as_mut().expect("a queued entry").next = Some(index);
                if let (id, Some(Action::Send { dest, tag })) = key {
                    self.waiting_sends.insert((id, dest), tag);
                }
            }
            None => _ = self.queues.insert(key, [index; 2]),
        }
        self.list(index);
        index
    }

    /// Keeps a send with `tag` from overtaking those with another, which a receiver of any tag would see.
    #[cold]
    fn post_earlier_sends(&mut self, id: u64, dest: usize, tag: usize) {
        if let Some(&tag) = self.waiting_sends.get(&(id, dest)).filter(|&&other| other != tag) {
            let eager = std::mem::replace(&mut self.eager, true);
            self.post_in_order(&(id, Some(Action::Send { dest, tag })));
            self.eager = eager;
        }
    }

    #[inline]
    pub(super) fn vacant(&mut self) -> usize {
        self.free.pop().unwrap_or_else(|| {
            self.slots.push(Slot::default());
            self.slots.len() - 1
        })
    }

    /// Whether no operation needs to be polled by the waits of others.
    pub(crate) fn is_idle(&self) -> bool {
        self.background.is_empty()
    }

    pub(crate) fn entry(&self, index: usize) -> &Entry {
        self.slots[index].entry.as_ref().expect("an entry in use")
    }

    /// An entry and the bytes in its buffer, unless it has been freed.
    pub(crate) fn get(&self, index: usize) -> Option<(&Entry, usize)> {
        self.slots[index].entry.as_ref().map(|entry| (entry, self.slots[index].buffers.body.len()))
    }

    /// Moves an operation on, and says whether nothing is left of it.
    pub(crate) fn is_gone(&mut self, index: usize) -> bool {
        self.slots[index].entry.is_none() || self.is_over(index)
    }

    /// Moves one operation on, and says whether it has its outcome.
    pub(crate) fn poll(&mut self, index: usize) -> bool {
        self.is_over(index) || self.entry(index).outcome.is_some()
    }

    fn is_over(&mut self, index: usize) -> bool {
        if self.entry(index).queued {
            self.post_queued(index);
        }
        let Slot { entry, buffers, .. } = &mut self.slots[index];
        entry.as_mut().expect("an entry in use").test(buffers)
    }

    fn post_queued(&mut self, index: usize) {
        let key = self.entry(index).key();
        let mut next = self.post_in_order(&key);
        // A peer has asked for collectives to be handed over, which all before this one must be too.
        while self.entry(index).awaits_hand_over()
            && let Some(Slot { entry: Some(entry), buffers, .. }) =
                next.map(|at| &mut self.slots[at])
            && let Operation::Collective(collective) = &mut entry.operation
        {
            collective.hand_over(&entry.comm, &mut buffers.body, false);
            next = entry.next;
        }
    }

    /// Lets the queue of `key` post what it can. Returns the first entry that is left in it.
    pub(super) fn post_in_order(&mut self, key: &Key) -> Option<usize> {
        if self.queues.is_empty() {
            return None;
        }
        let [first, _] = self.queues.get_mut(key)?;
        loop {
            let Slot { entry, buffers, .. } = &mut self.slots[*first];
            let entry = entry.as_mut().expect("a queued entry");
            if !entry.post(buffers, self.eager) {
                return Some(*first);
            }
            entry.queued = false;
            let Some(next) = entry.next.take() else { break };
            *first = next;
        }
        self.queues.remove(key);
        if let (id, Some(Action::Send { dest, tag })) = *key
            && self.waiting_sends.get(&(id, dest)) == Some(&tag)
        {
            self.waiting_sends.remove(&(id, dest));
        }
        None
    }

    /// Whether any operation has something left to post.
    pub(crate) fn holds_back(&self) -> bool {
        !self.queues.is_empty()
    }

    /// Moves the collectives on `comm` on. Returns the first that has something left to post.
    pub(crate) fn first_collective(&mut self, comm: &CommState) -> Option<usize> {
        self.post_in_order(&(comm.id, None))
    }

    /// The number of the nonblocking collective that is in its exchange on a communicator, or 0.
    pub(crate) fn in_exchange(&self, id: u64) -> u64 {
        match self.queues.get(&(id, None)).map(|&[first, _]| &self.entry(first).operation) {
            Some(Operation::Collective(it)) if it.is_in_exchange() => it.number,
            _ => 0,
        }
    }

    /// What an operation waits for, unless it has its outcome.
    pub(crate) fn awaited(&self, index: usize) -> Option<Awaited> {
        let entry = self.entry(index);
        let (peer, need) = match &entry.operation {
            _ if entry.outcome.is_some() => return None,
            Operation::Message(message) => message.awaited(),
            Operation::Collective(collective) => {
                return Some(entry.comm.awaited(collective.number));
            }
        };
        Some(Awaited { comm: entry.comm.clone(), peer, need })
    }

    /// Hands back the buffer of an operation that has its outcome, and lets go of the operation.
    pub(crate) fn complete(&mut self, index: usize) -> (Owned, Result<()>) {
        let Slot { entry, buffers, .. } = &mut self.slots[index];
        let entry = entry.as_mut().expect("an entry in use");
        let outcome = entry.outcome.replace(Ok(())).expect("an outcome");
        let result = (buffers.body.swap(Owned::default()), outcome);
        entry.owned = false;
        if entry.test(buffers) {
            self.free(index)
        } else {
            self.list(index)
        }
        result
    }

    /// Lets go of an operation. A receive that no message has matched is withdrawn, unless it is
    /// a plan's, whose sender may wait for it. All else lives on for as long as MPI needs it.
    pub(crate) fn release(&mut self, index: usize) {
        if !self.entry(index).is_planned() {
            self.cancel(index);
        }
        self.slots[index].entry.as_mut().expect("an entry in use").owned = false;
        if self.is_over(index) { self.free(index) } else { self.list(index) }
    }

    /// As [`Self::release`], and keeps `copy` until the operation is over.
    pub(crate) fn release_with(&mut self, index: usize, copy: Scratch) {
        self.slots[index].buffers.copy = Some(copy);
        self.release(index);
    }

    /// Withdraws a receive that no message has matched. It still has to be polled.
    pub(crate) fn cancel(&mut self, index: usize) {
        if !self.poll(index)
            && let Slot { entry: Some(entry), buffers, .. } = &mut self.slots[index]
            && let Operation::Message(message) = &mut entry.operation
        {
            message.cancel(buffers);
        }
    }

    fn free(&mut self, index: usize) {
        let Slot { entry, buffers, .. } = &mut self.slots[index];
        buffers.body.swap(Owned::default());
        buffers.copy = None;
        if let Some(Entry { operation: Operation::Collective(_), .. }) = entry {
            buffers.body.swap_kernel(None);
        }
        *entry = None;
        self.free.push(index);
    }

    fn list(&mut self, index: usize) {
        if !std::mem::replace(&mut self.slots[index].listed, true) {
            self.background.push_back(index);
        }
    }

    /// Polls the oldest entry in the background, and one other in turn.
    #[inline]
    pub(crate) fn advance(&mut self) {
        if !self.is_idle() {
            self.advance_background();
        }
    }

    fn advance_background(&mut self) {
        while self.background.front().copied().is_some_and(|first| self.visit(first)) {
            self.background.pop_front();
        }
        if self.background.len() > 1 {
            self.cursor = self.cursor % (self.background.len() - 1) + 1;
            // Among many receives that are held back, a message shows which one can go on.
            if self.queues.len() > FEW_QUEUES
                && let Some((Entry { comm, .. }, _)) = self.get(self.background[self.cursor])
                && let Some(Probed { source, tag, .. }) = comm.raw.probe(None, None)
            {
                self.post_in_order(&(comm.id, Some(Action::Receive { source, tag })));
            }

            if self.visit(self.background[self.cursor]) {
                // The entry behind it is the likeliest to end next.
                self.background.rotate_left(std::mem::take(&mut self.cursor));
                self.background.pop_front();
            }
        }
    }

    /// Polls an entry in the background. Returns whether it leaves that list.
    fn visit(&mut self, index: usize) -> bool {
        let over = self.slots[index].entry.is_some() && self.is_over(index);
        if over && !self.entry(index).owned {
            self.free(index);
        }
        let Slot { entry, listed, .. } = &mut self.slots[index];
        *listed = entry.as_ref().is_some_and(|entry| entry.queued || !entry.owned);
        !*listed
    }

    /// Polls every operation, and returns the indices of those that are not over.
    pub(crate) fn under_way(&mut self) -> impl Iterator<Item = usize> {
        (0..self.slots.len()).filter(|&at| !self.is_gone(at))
    }

    /// Polls every operation, and says whether a receive is left that has `tag` on the communicator
    /// `id`, and is from the job's rank `member`.
    pub(crate) fn is_receiving(&mut self, id: u64, member: usize, tag: usize) -> bool {
        self.under_way().for_each(drop);
        let all = self.slots.iter().flat_map(|slot| &slot.entry);
        all.filter(|it| it.comm.id == id && it.outcome.is_none()).any(|it| match it.key().1 {
            Some(Action::Receive { source, tag: own }) => {
                (it.comm.members.at(source), own) == (member, tag)
            }
            _ => false,
        })
    }

    /// Withdraws the receives that nobody can wait for any more. Those of plans stay for their
    /// senders, unless all ranks of their job have `ended`.
    pub(crate) fn cancel_all(&mut self, ended: Option<&Job>) {
        for index in Vec::from_iter(self.under_way()) {
            let entry = self.entry(index);
            if !entry.is_planned() || ended.is_some_and(|job| std::ptr::eq(job, entry.comm.job)) {
                self.cancel(index);
            }
        }
    }

    /// Frees what MPI holds for operations that are over. MPI is about to end.
    pub(crate) fn close(&mut self) {
        for index in 0..self.slots.len() {
            if self.slots[index].entry.is_some() && self.is_over(index) {
                self.free(index);
            }
        }
    }

    /// Holds nothing back from now on. A collective that has begun its exchange cannot be handed
    /// over any more, so unless this is `forced`, it returns false while there is one.
    pub(super) fn turn_eager(&mut self, forced: bool) -> bool {
        let was_eager = self.eager;
        self.eager |= forced || !self.queues.keys().any(|key| key.1.is_none());
        if self.eager && !was_eager {
            self.under_way().for_each(drop);
        }
        self.eager
    }
}

//! Moves tasks to ranks that have none, and finds out when all are claimed.
//!
//! A rank's neighbours differ from it in one bit. One that is asked answers once it has tasks, and until
//! then asks its other neighbours, so tasks also pass through ranks that claim none. A rank with nothing
//! left counts its claims up a binomial tree. When the root has counted all tasks, or all ranks have left,
//! every rank says so to each neighbour, as its last message.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::mem;
use std::rc::Rc;
use std::time::{Duration, Instant};

use rankwise_derive::Datatype;

use super::queue::{Queue, Run};
use crate::extensions::one_sided::messages::Messages;
use crate::runtime::{Call, Service};
use crate::types::{Result, bytes};

#[derive(Clone, Copy, Datatype)]
#[repr(u8)]
enum Message {
    /// Makes MPI connect the two now. Later each step of that would wait for a task to end.
    Hello,
    /// With the seconds that a task has taken so far on the rank that needs some.
    Ask(f64),
    Give(Run),
    Count(Counts),
    End,
}

#[derive(Clone, Copy, Default, PartialEq, Datatype)]
#[repr(C)]
struct Counts {
    claims: usize,
    /// The ranks that will claim no more.
    left: usize,
}

pub(crate) struct Balancer {
    queue: Rc<Queue>,
    rank: usize,
    size: usize,
    neighbours: Vec<usize>,
    start: Instant,
    messages: Messages,
    state: RefCell<State>,
}

#[derive(Default)]
struct State {
    /// The neighbours that have not said `Hello`, and `End`.
    ungreeted: Vec<usize>,
    open: Vec<usize>,
    /// Those that wait for tasks from this rank, with their seconds, and those that it waits for.
    asking: VecDeque<(usize, f64)>,
    asked: Vec<usize>,
    /// Whether a claim is waiting, and what it has got.
    wants: bool,
    claimed: Option<usize>,
    /// What has not been passed up the tree.
    counts: Counts,
    /// All of this rank's claims, and how long they have waited.
    claims: usize,
    waited: Duration,
    has_left: bool,
    has_ended: bool,
}

impl State {
    fn count_a_claim(&mut self) {
        (self.claims, self.counts.claims) = (self.claims + 1, self.counts.claims + 1);
    }
}

impl Balancer {
    /// Collective.
    pub(crate) fn open(call: &Call<'_>, queue: Rc<Queue>) -> Result<Rc<Self>> {
        let (rank, size) = (call.comm.raw.rank, call.comm.raw.size);
        let bits = 0..size.next_power_of_two().ilog2();
        let neighbours = Vec::from_iter(bits.map(|bit| rank ^ 1 << bit).filter(|&it| it < size));
        let (ungreeted, open) = (neighbours.clone(), neighbours.clone());
        let state = RefCell::new(State { ungreeted, open, ..State::default() });
        let messages = Messages::open(call)?;
        let this =
            Rc::new(Self { queue, rank, size, neighbours, start: Instant::now(), messages, state });
        this.neighbours.iter().for_each(|&peer| this.send(peer, Message::Hello));
        call.runtime.services.add(this.clone());
        call.serve_while(|| this.state.borrow().ungreeted.first().copied());
        call.agree(0).map(|_| this)
    }

    /// A task that needs no message, and whether the other ranks should hear from this one now.
    #[inline]
    pub(crate) fn take(&self) -> Option<(usize, bool)> {
        let task = self.queue.take()?;
        self.state.borrow_mut().count_a_claim();
        Some((task, self.queue.is_empty()))
    }

    /// Waits for a task of another rank, or until all are claimed.
    pub(crate) fn wait(&self, call: &Call<'_>) -> Option<usize> {
        let start = Instant::now();
        self.state.borrow_mut().wants = true;
        call.serve_while(|| {
            let state = self.state.borrow();
            (state.wants && !state.has_ended).then_some(self.rank)
        });
        let mut state = self.state.borrow_mut();
        state.waited += start.elapsed();
        state.claimed.take()
    }

    /// Leaves what is not claimed to the other ranks.
    pub(crate) fn leave(&self) {
        let mut state = self.state.borrow_mut();
        state.counts.left += usize::from(!mem::replace(&mut state.has_left, true));
    }

    fn send(&self, dest: usize, message: Message) {
        self.messages.send(dest, &[bytes::of_one(&message)]);
    }

    /// Returns whether a neighbour has said `End`.
    fn listen(&self, state: &mut State) -> bool {
        while let Some((source, message)) = self.messages.receive() {
            match bytes::read(&message).expect("only these have this tag") {
                Message::Hello => state.ungreeted.retain(|&peer| peer != source),
                Message::Ask(seconds) => state.asking.push_back((source, seconds)),
                Message::Give(run) => {
                    state.asked.retain(|&peer| peer != source);
                    self.queue.add(run);
                }
                Message::Count(Counts { claims, left }) => {
                    state.counts.claims += claims;
                    state.counts.left += left;
                }
                Message::End => state.open.retain(|&peer| peer != source),
            }
        }
        state.open.len() < self.neighbours.len()
    }

    /// Returns whether this is the root, and finds that nothing is left to do.
    fn deal(&self, state: &mut State) -> bool {
        if state.wants
            && let Some(task) = self.queue.take()
        {
            (state.wants, state.claimed) = (false, Some(task));
            state.count_a_claim();
        }
        let own = || {
            let worked = self.start.elapsed().saturating_sub(state.waited);
            let done = state.claims.saturating_sub(usize::from(!state.wants));
            worked.as_secs_f64() / done.max(1) as f64
        };
        // Both should be done at the same time, since each further request costs a wait.
        while let Some(&(peer, theirs)) = state.asking.front()
            && let Some(run) = self.queue.spare(own() / (own() + theirs))
        {
            self.send(peer, Message::Give(run));
            state.asking.pop_front();
        }
        let is_empty = self.queue.is_empty();
        for &peer in self.neighbours.iter().filter(|_| is_empty) {
            let others = state.asking.iter().filter(|it| it.0 != peer).map(|it| it.1);
            if !state.asked.contains(&peer)
                && let Some(seconds) = others.chain(state.wants.then(own)).reduce(f64::min)
            {
                self.send(peer, Message::Ask(seconds));
                state.asked.push(peer);
            }
        }
        if self.rank == 0 {
            return state.counts.claims == self.queue.tasks || state.counts.left == self.size;
        }
        if (is_empty || state.has_left) && state.counts != Counts::default() {
            self.send(self.rank & (self.rank - 1), Message::Count(mem::take(&mut state.counts)));
        }
        false
    }
}

impl Service for Balancer {
    fn serve(&self) -> bool {
        let mut state = self.state.borrow_mut();
        let has_heard = self.listen(&mut state);
        if !state.has_ended && (has_heard || self.deal(&mut state)) {
            state.has_ended = true;
            self.neighbours.iter().for_each(|&peer| self.send(peer, Message::End));
        }
        !state.open.is_empty()
    }

    fn finish(&self) {
        self.leave();
    }
}

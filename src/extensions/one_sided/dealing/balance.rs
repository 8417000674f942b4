//! Moves tasks to ranks that have none, and finds out when all are claimed.
//!
//! A rank's neighbours differ from it in one bit. One that is asked answers once it has tasks, and until
//! then asks its other neighbours, so tasks also pass through ranks that claim none. A rank with nothing
//! left counts the claims up a binomial tree. When the root has counted all tasks, or all ranks have left,
//! the end spreads from neighbour to neighbour.
//!
//! A rank that leaves may not serve for a long time. So it gives its tasks away, and takes itself out
//! of the tree. What reaches it nonetheless goes on when it next serves.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::mem;
use std::rc::Rc;
use std::time::{Duration, Instant};

use rankwise_derive::Datatype;

use super::dispatch::Dispatcher;
use super::queue::{Queue, Run};
use crate::extend::{Call, bytes};
use crate::extensions::one_sided::messages::serve_until;
use crate::{Comm, Result};

#[derive(Clone, Copy, Datatype)]
#[repr(u8)]
pub(super) enum Message {
    /// With the seconds that a task has taken so far on the rank that needs some.
    Ask(f64),
    Give(Run),
    Count(Counts),
    /// The sender claims no more. Its children are to count to this rank instead.
    Leave(usize),
    End,
}

#[derive(Clone, Copy, Default, PartialEq, Datatype)]
#[repr(C)]
pub(super) struct Counts {
    claims: usize,
    /// The ranks that will claim no more.
    left: usize,
}

/// A neighbour that waits for tasks from this rank.
struct Asker {
    rank: usize,
    seconds: f64,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Activity {
    #[default]
    Working,
    /// A claim waits for a task.
    Waiting,
    /// It claims no more, and has yet to say so.
    Leaving,
    Left,
}

/// This rank's part in dealing one set of tasks. It acts only on a message or on a call of its own.
pub(crate) struct Balancer {
    comm: Comm,
    dispatcher: Rc<Dispatcher>,
    queue: Rc<Queue>,
    start: Instant,
    has_ended: Cell<bool>,
    state: RefCell<State>,
}

#[derive(Default)]
struct State {
    activity: Activity,
    /// The task that a waiting claim has got.
    claimed: Option<usize>,
    askers: VecDeque<Asker>,
    /// The neighbours that this rank waits for, and those that have left.
    asked: Vec<usize>,
    gone: Vec<usize>,
    /// Where counts go. The root is its own parent.
    parent: usize,
    /// What has not been passed up the tree.
    counts: Counts,
    /// All of this rank's claims, and how long they have waited.
    claims: usize,
    waited: Duration,
}

/// In the binomial tree, before any rank has left.
fn first_parent(rank: usize) -> usize {
    rank & rank.wrapping_sub(1)
}

impl Balancer {
    /// Collective.
    pub(crate) fn open(comm: &Comm, call: &Call<'_>, queue: Rc<Queue>) -> Result<Rc<Self>> {
        let this = Rc::new(Self {
            comm: comm.clone(),
            dispatcher: Dispatcher::of(call)?,
            queue,
            start: Instant::now(),
            has_ended: Cell::new(false),
            state: RefCell::new(State { parent: first_parent(comm.rank()), ..State::default() }),
        });
        this.dispatcher.balancers.borrow_mut().insert(this.queue.id, this.clone());
        // No rank may send before all can receive.
        call.agree(0)?;
        Ok(this)
    }

    /// The next task. If the queue has none, it waits for one of another rank, or until all are claimed.
    pub(crate) fn claim(&self, call: &Call<'_>) -> Option<usize> {
        let Some(task) = self.take(&mut self.state.borrow_mut()) else { return self.wait(call) };
        let was_last = self.queue.is_empty();
        if was_last {
            self.deal();
        }
        if was_last || self.dispatcher.messages.is_due() {
            self.catch_up();
        }
        Some(task)
    }

    fn take(&self, state: &mut State) -> Option<usize> {
        let task = self.queue.take()?;
        self.queue.note_claims(1);
        state.claims += 1;
        Some(task)
    }

    fn wait(&self, call: &Call<'_>) -> Option<usize> {
        let start = Instant::now();
        self.state.borrow_mut().activity = Activity::Waiting;
        self.deal();
        serve_until(call, None, || self.has_ended.get() || self.state.borrow().claimed.is_some());
        let mut state = self.state.borrow_mut();
        state.waited += start.elapsed();
        state.claimed.take()
    }

    pub(crate) fn catch_up(&self) {
        self.dispatcher.messages.catch_up(&self.comm.runtime);
    }

    /// Leaves what is not claimed to the other ranks, who hear of that in the next [`Self::deal`].
    pub(crate) fn leave(&self) {
        let mut state = self.state.borrow_mut();
        if state.activity != Activity::Left {
            state.activity = Activity::Leaving;
        }
    }

    fn send(&self, dest: usize, message: Message) {
        let parts = [bytes::of_one(&self.queue.id), bytes::of_one(&message)];
        self.dispatcher.messages.send(dest, &parts);
    }

    fn tell_neighbours(&self, message: Message) {
        for &peer in &self.dispatcher.neighbours {
            self.send(peer, message);
        }
    }

    fn end(&self) {
        self.has_ended.set(true);
        self.tell_neighbours(Message::End);
        self.dispatcher.balancers.borrow_mut().remove(&self.queue.id);
    }

    pub(super) fn hear(&self, source: usize, message: Message) {
        let mut state = self.state.borrow_mut();
        match message {
            Message::Ask(seconds) => state.askers.push_back(Asker { rank: source, seconds }),
            Message::Give(run) => {
                state.asked.retain(|&peer| peer != source);
                self.queue.add(run);
            }
            Message::Count(counts) => {
                self.queue.note_claims(counts.claims);
                state.counts.left += counts.left;
            }
            Message::Leave(parent) => {
                state.gone.push(source);
                if source == first_parent(self.comm.rank()) {
                    state.parent = parent;
                }
            }
            Message::End => self.end(),
        }
    }

    /// Does all that the state allows.
    pub(crate) fn deal(&self) {
        if self.has_ended.get() {
            return;
        }
        let state = &mut *self.state.borrow_mut();
        if state.activity == Activity::Leaving {
            self.hand_over(state);
        }
        if state.activity == Activity::Waiting
            && let Some(task) = self.take(state)
        {
            state.claimed = Some(task);
            state.activity = Activity::Working;
        }
        // Both should be done at the same time, since each further request costs a wait.
        let own = self.seconds_per_task(state);
        while let Some(asker) = state.askers.front()
            && let Some(run) = self.queue.spare(own / (own + asker.seconds))
        {
            self.send(asker.rank, Message::Give(run));
            state.askers.pop_front();
        }
        let is_empty = self.queue.is_empty();
        if is_empty {
            self.ask(state, own);
        }
        if is_empty || state.activity == Activity::Left {
            self.count(state);
        }
    }

    fn seconds_per_task(&self, state: &State) -> f64 {
        let worked = self.start.elapsed().saturating_sub(state.waited);
        let under_way = usize::from(state.activity != Activity::Waiting);
        worked.as_secs_f64() / state.claims.saturating_sub(under_way).max(1) as f64
    }

    /// Asks each neighbour, for the fastest of the other ranks that wait.
    fn ask(&self, state: &mut State, own_seconds: f64) {
        let own = (state.activity == Activity::Waiting).then_some(own_seconds);
        for &peer in &self.dispatcher.neighbours {
            let others = state.askers.iter().filter(|it| it.rank != peer).map(|it| it.seconds);
            if !state.asked.contains(&peer)
                && let Some(seconds) = others.chain(own).reduce(f64::min)
            {
                self.send(peer, Message::Ask(seconds));
                state.asked.push(peer);
            }
        }
    }

    /// Passes the counts up the tree. The root ends the dealing once they are complete.
    fn count(&self, state: &mut State) {
        state.counts.claims += self.queue.collect_claims();
        if state.parent == self.comm.rank() {
            if state.counts.claims == self.queue.tasks || state.counts.left == self.comm.size() {
                self.end();
            }
        } else if state.counts != Counts::default() {
            self.send(state.parent, Message::Count(mem::take(&mut state.counts)));
        }
    }

    /// Gives this rank's tasks to the neighbours in other groups, and its place in the tree to its
    /// parent. The root's goes to a child.
    fn hand_over(&self, state: &mut State) {
        state.activity = Activity::Left;
        state.counts.left += 1;
        let mut heirs = self.dispatcher.neighbours.clone();
        heirs.retain(|peer| !state.gone.contains(peer));
        if state.parent == self.comm.rank()
            && let Some(&child) = heirs.iter().rfind(|&&peer| first_parent(peer) == state.parent)
        {
            state.parent = child;
        }
        self.tell_neighbours(Message::Leave(state.parent));
        heirs.retain(|peer| !self.queue.members.contains(peer));
        for mut run in self.queue.leave() {
            for (at, &heir) in heirs.iter().enumerate() {
                if run.len() > 0 {
                    let share = run.split_off(run.len().div_ceil(heirs.len() - at));
                    self.send(heir, Message::Give(share));
                }
            }
            self.queue.add(run);
        }
    }
}

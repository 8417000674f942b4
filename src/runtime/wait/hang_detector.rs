//! Lets a rank that has waited long ask others where they are.
//!
//! Ranks answer whenever they wait themselves, and after they have returned from `run`. Every
//! question gets one answer, and no rank ends MPI before it has all of its answers.

use std::cell::{Cell, OnceCell, RefCell};
use std::time::Instant;

use rankwise_derive::Datatype;

use crate::data::{Text, bytes};
use crate::runtime::ANY_TAG;
use crate::sys::{self, Pending};

const TAG: usize = 0;
/// Messages are counted in so many classes for each peer, which bounds the memory for any tags.
const CLASSES: usize = 256;

/// The messages started to a peer and received from it. The counts wrap.
type Counts = [u32; 2];

fn add([sent, got]: Counts, more: Counts) -> Counts {
    [sent.wrapping_add(more[0]), got.wrapping_add(more[1])]
}

fn class(id: u64, tag: usize) -> usize {
    ((id >> 24) as usize * 61 + tag) % CLASSES
}

#[derive(Clone, Copy, Default, Datatype)]
#[repr(C)]
pub(crate) struct Question {
    pub(crate) communicator: u64,
    pub(crate) tag: usize,
    /// If not zero, the asker has handed the collectives from this one on over to MPI.
    pub(crate) hand_over_from: u64,
    /// The asker's time is up, and it is about to report.
    pub(crate) last: bool,
    /// The asker has reported, and is about to end the job.
    pub(crate) ending: bool,
    /// The asker waits for the messages of a scope that has failed.
    pub(crate) in_failed_scope: bool,
}

/// What a rank needs of the asker, where nobody else can end its wait.
#[derive(Clone, Copy, Datatype)]
#[repr(u8)]
pub(super) enum OfAsker {
    Nothing,
    /// That it sends, where so many messages of this class have been received.
    Send {
        communicator: u64,
        tag: usize,
        received: u32,
    },
    Receive {
        communicator: u64,
        tag: usize,
    },
}

/// A rank's answer. What a proof uses of it stays true however late it is read.
#[derive(Clone, Copy, Datatype)]
#[repr(C)]
pub(super) struct RankStatus {
    /// The collectives begun on the communicator. `u64::MAX` if that is not known.
    pub(super) count: u64,
    /// The number of the nonblocking collective that is in its exchange there, or 0.
    pub(super) nonblocking: u64,
    /// How often it started the plan of the question's tag, if it has dropped that. Else `u64::MAX`.
    pub(super) turns: u64,
    pub(super) dropped: bool,
    pub(super) returned: bool,
    pub(super) in_run: bool,
    /// Whether it has returned what may be an error, which it has not printed yet.
    pub(super) may_have_failed: bool,
    /// Whether it may still take in the message. To a failed scope: whether it has begun to.
    pub(super) receiving: bool,
    pub(super) of_asker: OfAsker,
    /// The length of the chain of failed scopes that starts with its own, in which each waits for the
    /// next to receive a message. 0 if it is in none.
    pub(super) failed_scopes: usize,
    /// The messages of the question's class that it has sent to the asker, and got from it.
    pub(super) messages: Counts,
    /// The communicator and the number of the one collective that it waits for. Number 0 is none.
    pub(super) waits_in: [u64; 2],
    pub(super) site: Text<192>,
}

#[derive(Clone, Copy, Datatype)]
#[repr(C)]
struct StatusMessage {
    question: Question,
    is_answer: bool,
    status: RankStatus,
}

/// All ranks here are ranks of the job.
pub(crate) struct HangDetector {
    pub(crate) comm: sys::Comm,
    /// Set once all ranks have been quiet before a barrier.
    pub(crate) closed: Cell<bool>,
    /// Set once another rank has said that it is about to end the job.
    pub(crate) ending: Cell<bool>,
    /// By peer, and by class once there has been a point-to-point message.
    messages: Vec<OnceCell<Box<[Cell<Counts>; CLASSES]>>>,
    /// The ranks that owe an answer, once for each question.
    owing: RefCell<Vec<usize>>,
    pub(super) answers: RefCell<Vec<(usize, Question, RankStatus)>>,
    outgoing: RefCell<Vec<Pending>>,
    /// When another rank first said that it is about to report.
    pub(super) other_report: Cell<Option<Instant>>,
}

impl HangDetector {
    pub(in crate::runtime) fn new(comm: sys::Comm) -> Self {
        let (closed, ending, owing, answers, outgoing, other_report) = Default::default();
        let messages = vec![OnceCell::new(); comm.size];
        Self { comm, closed, ending, messages, owing, answers, outgoing, other_report }
    }

    /// Adds to the messages sent to `peer` and received from it.
    #[inline(always)]
    pub(crate) fn count(&self, peer: usize, id: u64, tag: usize, more: Counts) {
        let counts =
            self.messages[peer].get_or_init(|| Box::new([const { Cell::new([0; 2]) }; CLASSES]));
        counts[class(id, tag)].update(|so_far| add(so_far, more));
    }

    /// The messages sent to `peer` and received from it, in the class of `tag` or in all.
    pub(super) fn counts(&self, peer: usize, id: u64, tag: usize) -> Counts {
        match self.messages[peer].get() {
            None => [0; 2],
            Some(counts) if tag == ANY_TAG => counts.iter().map(Cell::get).fold([0; 2], add),
            Some(counts) => counts[class(id, tag)].get(),
        }
    }

    /// A plain question is left out if `rank` owes an answer, so that none pile up at a busy rank.
    pub(crate) fn ask(&self, rank: usize, question: Question) {
        let mut owing = self.owing.borrow_mut();
        if question.last
            || question.ending
            || question.hand_over_from != 0
            || !owing.contains(&rank)
        {
            owing.push(rank);
            self.send(rank, StatusMessage { question, ..bytes::blank() });
        }
    }

    /// Whether no question or answer is under way from this rank.
    pub(crate) fn is_quiet(&self) -> bool {
        self.owing.borrow().is_empty() && self.outgoing.borrow_mut().iter_mut().all(Pending::test)
    }

    /// Takes in what has arrived, and answers questions. This also drives MPI's progress.
    pub(super) fn serve(&self, answer: impl Fn(usize, &Question) -> RankStatus) {
        while !self.closed.get()
            && let Some(sys::Probed { source, .. }) = self.comm.probe(None, Some(TAG))
        {
            let StatusMessage { question, is_answer, status } = self.comm.receive_one(source, TAG);
            if is_answer {
                let mut owing = self.owing.borrow_mut();
                let at = owing.iter().position(|&rank| rank == source).expect("it was asked");
                owing.swap_remove(at);
                if question.hand_over_from == 0 {
                    self.answers.borrow_mut().push((source, question, status));
                }
                continue;
            }
            self.ending.update(|ending| ending | question.ending);
            if question.last {
                self.other_report.set(self.other_report.get().or(Some(Instant::now())));
            }
            let status = answer(source, &question);
            self.send(source, StatusMessage { question, is_answer: true, status });
        }
    }

    fn send(&self, dest: usize, message: StatusMessage) {
        let (mut outgoing, len) = (self.outgoing.borrow_mut(), size_of::<StatusMessage>());
        let idle = outgoing.iter_mut().position(Pending::test).unwrap_or_else(|| {
            outgoing.push(Pending::zeroed(len));
            outgoing.len() - 1
        });
        outgoing[idle].lend().0.copy_from_slice(bytes::of_one(&message));
        outgoing[idle].send(&self.comm, dest, TAG, len);
    }
}

//! One nonblocking collective: the exchange that opens it, and then its data or its report.
#![allow(unsafe_code)]

use std::rc::Rc;
use std::slice;

use super::frames::Frames;
use super::operation::{Entry, Operation};
use crate::base::{Error, Result};
use crate::check::{CallComparison, Header, Signature};
use crate::data::{Byte, PIECE, bytes, nth};
use crate::op::{Kernel, Operands};
use crate::runtime::wait::Question;
use crate::runtime::{Awaited, CommState, Need};
use crate::sys::{Action, Pending, life};
use crate::transport::{Exchange, Links, Payload};

/// The pieces of a collective that are in MPI's hands at once. Each may cost as much scratch there.
const AT_ONCE: usize = 2;

pub(crate) struct Collective {
    pub(crate) number: u64,
    signature: Signature<'static>,
    action: Action,
    state: State,
    /// Why this rank turned its arguments down, or how the ranks' calls differ.
    error: Option<Error>,
    /// Set if the call has been handed over to MPI.
    frames: Option<Box<Frames>>,
    /// The pieces of its data that have gone to MPI's own collective.
    posted: usize,
}

enum State {
    /// Behind earlier collectives.
    Queued,
    Exchange,
    /// The calls differ, and a second exchange finds out how.
    Mismatch(Box<CallComparison>),
    /// The pieces of a long call are being posted.
    Data,
    /// Nothing is left to post.
    Posted,
}

impl Collective {
    pub(crate) fn new(number: u64, signature: Signature<'static>, action: Action) -> Self {
        Self {
            number,
            signature,
            action,
            state: State::Queued,
            error: None,
            frames: None,
            posted: 0,
        }
    }

    /// A call that this rank turns down. It still takes its turn, so that the others learn of it.
    pub(crate) fn refused(number: u64, signature: Signature<'static>, why: Error) -> Self {
        let mut signature = signature.with(u64::MAX);
        signature.bytes = 0;
        Self { error: Some(why), ..Self::new(number, signature, Action::Barrier) }
    }

    /// The report on a blocking call whose exchange has found a mismatch.
    pub(crate) fn report(comm: &CommState, signature: &Signature<'_>, header: Header) -> Self {
        let mut this = Self::new(comm.count.get(), signature.without_detail(), Action::Barrier);
        this.compare(comm, CallComparison::new(signature, header, life::world_rank()));
        this
    }

    pub(super) fn is_in_exchange(&self) -> bool {
        matches!(self.state, State::Exchange)
    }

    fn compare(&mut self, comm: &CommState, mut own: CallComparison) {
        let frames = self.frames.as_ref().map_or(0, |frames| frames.count);
        own.frames = if comm.unframed.get() >= self.number { usize::MAX } else { frames };
        comm.exchange.take();
        self.state = State::Mismatch(Box::new(own));
    }

    /// Whether all its data travels in the exchange, as far as this rank knows.
    #[inline(always)]
    fn is_plain(&self, comm: &CommState) -> bool {
        let is_short = self.signature.bytes <= comm.short_message && !comm.skips_comparison;
        is_short && self.error.is_none() && self.number < comm.hand_over_from.get()
    }

    /// Makes the first post of a short call that follows no other, before it has an entry. The
    /// making of that then overlaps with the post's way to the peer.
    #[inline(always)]
    pub(crate) fn begin(
        &mut self,
        comm: &CommState,
        data: &mut [Byte],
        kernel: Option<&dyn Kernel>,
    ) {
        if self.is_plain(comm) {
            *comm.exchange.borrow_mut() =
                Exchange::new(self.signature.header(self.signature.bytes));
            self.state = State::Exchange;
            comm.poll(Some(0), self.payload(comm, data, kernel));
        }
    }

    /// Goes on as far as it can. Returns whether nothing is left to post.
    pub(super) fn post(&mut self, comm: &CommState, body: &mut Pending) -> bool {
        loop {
            self.hand_over(comm, body, true);
            let header = self.signature.header(self.signature.bytes);
            match &mut self.state {
                State::Queued if comm.skips_comparison => self.state = State::Data,
                State::Queued => {
                    *comm.exchange.borrow_mut() = Exchange::new(header);
                    self.state = State::Exchange;
                }
                State::Exchange => match self.exchange(comm, body, 1) {
                    None => return false,
                    Some(status) if status & Header::MISMATCH != 0 => {
                        let own = self.signature;
                        let shown = self.error.as_ref().map_or(own, |why| own.refused(why));
                        self.compare(comm, CallComparison::new(&shown, header, life::world_rank()));
                    }
                    Some(status) if status & Header::HANDED_OVER != 0 => {
                        comm.hand_over(self.number);
                        self.hand_over(comm, body, true);
                        self.state = State::Posted;
                    }
                    Some(_) if self.signature.bytes <= comm.short_message => {
                        self.state = State::Posted
                    }
                    Some(_) => self.state = State::Data,
                },
                State::Mismatch(all) => {
                    let kernel = CallComparison::kernel();
                    let polled = bytes::overwrite(slice::from_mut(&mut **all), |data| {
                        let operands = Operands::InPlace(data);
                        // A report may be longer than a mailbox.
                        Ok(comm.poll(None, Payload { operands, kernel: Some(&kernel) }))
                    });
                    if polled.expect("plain numbers").is_none() {
                        return false;
                    }
                    Frames::pad(&mut self.frames, comm, all);
                    (self.error, self.state) = (Some(comm.agreed(all.report(), 0)), State::Posted);
                }
                State::Data => {
                    let at_once = if comm.skips_comparison { usize::MAX } else { AT_ONCE };
                    // SAFETY: the exchange has found the calls equal, or the user vouches for that.
                    if !unsafe { post_pieces(comm, body, self.action, &mut self.posted, at_once) } {
                        return false;
                    }
                    self.state = State::Posted;
                }
                State::Posted => return true,
            }
        }
    }

    /// Whether the call has ended well with an exchange that carried its data. It looks up to `tries`
    /// times into each mailbox, and leaves any other course to [`Self::post`].
    #[inline(always)]
    pub(super) fn ends_short(&self, comm: &CommState, body: &mut Pending, tries: u32) -> bool {
        let is_plain = self.is_plain(comm);
        match self.state {
            State::Exchange if is_plain => self.exchange(comm, body, tries) == Some(0),
            State::Posted => is_plain,
            _ => false,
        }
    }

    /// Polls the exchange. One that has ended gives its status again.
    #[inline(always)]
    fn exchange(&self, comm: &CommState, body: &mut Pending, tries: u32) -> Option<u64> {
        if self.frames.is_some() {
            comm.exchange.replace_with(|exchange| exchange.with(Header::HANDED_OVER));
        }
        if self.frames.is_some() || self.signature.bytes > comm.short_message {
            return comm.poll(Some(tries), Payload::NONE);
        }
        let (data, kernel) = body.lend();
        comm.poll(Some(tries), self.payload(comm, data, kernel))
    }

    #[inline(always)]
    fn payload<'a>(
        &self,
        comm: &CommState,
        data: &'a mut [Byte],
        kernel: Option<&'a dyn Kernel>,
    ) -> Payload<'a> {
        let rank = comm.raw.rank;
        match self.action {
            Action::Broadcast { root } => Payload::broadcast(root == rank, data),
            Action::Reduce { root } => Payload {
                operands: Operands::in_place_if(root.is_none_or(|it| it == rank), data),
                kernel,
            },
            _ => Payload::NONE,
        }
    }

    fn awaits_hand_over(&self, comm: &CommState) -> bool {
        let is_open = matches!(self.state, State::Queued | State::Exchange);
        self.number >= comm.hand_over_from.get() && self.frames.is_none() && is_open
    }

    /// Hands the whole call to MPI, if that has been asked for and all calls before it have been.
    pub(super) fn hand_over(&mut self, comm: &CommState, body: &mut Pending, is_first: bool) {
        if self.awaits_hand_over(comm) && (is_first || comm.handed_over.get() + 1 == self.number) {
            let header = self.signature.header(self.signature.bytes);
            let frames =
                self.frames.insert(Frames::post(comm, header, self.number, self.action, body));
            if !frames.hold_the_data() {
                comm.unframed.set(self.number);
                // SAFETY: none can be given here. This call and those still under way before it are
                // compared only while MPI has its data, which the interop methods say.
                unsafe { post_pieces(comm, body, self.action, &mut self.posted, usize::MAX) };
            }
            comm.handed_over.set(self.number);
        }
    }

    /// Sets the outcome once it is known. Returns whether MPI is done with all that was posted.
    pub(super) fn test(
        &mut self,
        comm: &CommState,
        body: &mut Pending,
        outcome: &mut Option<Result<()>>,
    ) -> bool {
        let (posted, moved) = (matches!(self.state, State::Posted), body.test());
        let idle = moved && self.frames.as_mut().is_none_or(|frames| frames.test());
        if outcome.is_none() {
            *outcome = match &mut self.frames {
                _ if posted && self.error.is_some() => self.error.take().map(Err),
                // Frames that all match are an agreement, so the exchange need not have ended.
                Some(frames) if idle => {
                    Some(frames.unpack(comm, self.action, body)).filter(|it| it.is_ok() || posted)
                }
                _ => (posted && idle).then_some(Ok(())),
            };
            if self.posted > 0
                && outcome.is_some()
                && self.action == (Action::Reduce { root: None })
                && let (data, Some(kernel)) = body.lend()
            {
                kernel.hints().keys.inspect(|keys| keys.decode(data));
                kernel.hints().unify_nans(data);
            }
        }
        idle
    }
}

/// Posts the pieces from `posted` on, no more than `at_once` together. Returns whether none is left.
///
/// # Safety
///
/// All ranks must do so with the same action, length and kind of op.
unsafe fn post_pieces(
    comm: &CommState,
    body: &mut Pending,
    action: Action,
    posted: &mut usize,
    at_once: usize,
) -> bool {
    if *posted == 0
        && action == (Action::Reduce { root: None })
        && let (data, Some(kernel)) = body.lend()
    {
        kernel.hints().keys.inspect(|keys| keys.encode(data));
    }
    // Only MPI's own ops can split an element.
    let piece = body
        .kernel()
        .map_or(comm.cap, |kernel| (comm.cap.min(PIECE) / kernel.unit()).max(1) * kernel.unit());
    while *posted < body.len().div_ceil(piece).max(1) {
        if body.active() >= at_once && !body.test() && body.active() >= at_once {
            return false;
        }
        // SAFETY: the piece follows from what the ranks share.
        unsafe { body.post(&comm.raw, action, nth(*posted, piece, body.len())) };
        *posted += 1;
    }
    true
}

impl Entry {
    pub(super) fn awaits_hand_over(&self) -> bool {
        matches!(&self.operation, Operation::Collective(it) if it.awaits_hand_over(&self.comm))
    }
}

impl CommState {
    /// Looks `tries` times into a mailbox, or uses messages alone.
    fn poll<K: Kernel + ?Sized>(
        &self,
        tries: Option<u32>,
        mut payload: Payload<'_, K>,
    ) -> Option<u64> {
        let (messages, partial) = &mut *self.buffers.borrow_mut();
        let links = &mut match tries {
            Some(tries) => self.links(messages, false, tries),
            None => Links::messages_only(&self.raw, messages),
        };
        self.exchange.borrow_mut().poll(&self.steps, links, partial, &mut payload)
    }

    /// Whom the collective `number` waits for: the peer of the exchange under way, if there is one.
    pub(crate) fn awaited(self: &Rc<Self>, number: u64) -> Awaited {
        let peer =
            self.steps.get(self.exchange.borrow().at).map_or(self.raw.rank, |step| step.peer);
        Awaited { comm: self.clone(), peer, need: Need::Collective(number) }
    }

    /// Has the nonblocking collectives from `number` on handed over to MPI, here and on all ranks.
    /// The others would learn of it in the exchange, but this rank may block before that ends.
    pub(in crate::runtime) fn hand_over(&self, number: u64) {
        if number < self.hand_over_from.get() && self.raw.size > 1 && !self.skips_comparison {
            self.hand_over_from.set(number);
            let notice =
                Question { communicator: self.id, hand_over_from: number, ..Question::default() };
            self.steps
                .iter()
                .for_each(|step| self.job.hang_detector.ask(self.members.at(step.peer), notice));
        }
    }
}

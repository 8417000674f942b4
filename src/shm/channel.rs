//! Two slots that change hands between two ranks. README.md argues why they are safe.

use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::geometry::LINE;
use super::{Memory, Node};
use crate::exchange::Header;
use crate::types::{Byte, claim_start, copy};

/// This rank's end of a channel. Each post has `WORDS` words between its flag and its payload.
pub(crate) struct Channel<const WORDS: usize> {
    /// First the slot in this rank's share.
    pub(super) slots: [usize; 2],
    /// The most bytes of payload.
    pub(super) room: usize,
    posted: Cell<u32>,
    taken: Cell<u32>,
}

/// A channel for exchanges, whose words are the communicator with the shape, and the call's header.
pub(crate) type Mailbox = Channel<5>;

impl<const WORDS: usize> Channel<WORDS> {
    /// # Safety
    ///
    /// Both flags must be zero, and the slots used only through this and the peer's end.
    pub(super) unsafe fn new(slots: [usize; 2], room: usize) -> Self {
        Self { slots, room, posted: Cell::new(0), taken: Cell::new(0) }
    }

    /// Where a payload starts in its slot: at the end of the flag's line if it fits there. Either
    /// place is aligned for elements that need no more than a line.
    #[inline(always)]
    fn payload_offset(len: usize) -> usize {
        if len <= LINE - 8 - 8 * WORDS { LINE - len } else { LINE }
    }

    /// The count of the peer's next post, and the slot for it.
    #[inline(always)]
    fn inbox(&self) -> (u32, usize) {
        let count = self.taken.get().wrapping_add(1);
        (count, self.slots[1 - count as usize % 2])
    }
}

impl<M: Memory> Node<M> {
    /// Posts the `len` bytes that `fill` writes. The peer's answer to the last post must have been taken.
    #[inline(always)]
    pub(crate) fn post_with<const WORDS: usize>(
        &self,
        channel: &Channel<WORDS>,
        (status, words): (u8, [u64; WORDS]),
        len: usize,
        fill: impl FnOnce(&mut [Byte]),
    ) {
        let Channel { slots, room, posted, taken } = channel;
        assert!(taken.get().wrapping_sub(posted.get()) <= 1 && len <= *room);
        let count = posted.get().wrapping_add(1);
        posted.set(count);
        let outbox = slots[count as usize % 2];
        // The peer is reading this line, so all stores to it follow each other closely.
        let flag = u64::from(count) << 32 | u64::from(status) << 24 | len as u64;
        // SAFETY: this rank took the last post in this slot, and the peer reads it again only after
        // it has seen the new flag.
        unsafe {
            if len > 0 {
                self.memory.write(outbox + Channel::<WORDS>::payload_offset(len), len, fill);
            }
            self.memory.store(outbox + 8, &words, Relaxed);
            self.memory.store(outbox, &[flag], Release);
        }
    }

    /// The status of the peer's next post, if that has come. It looks up to `tries` times.
    #[inline(always)]
    pub(crate) fn peek_status(&self, channel: &Channel<0>, tries: u32) -> Option<u8> {
        self.peek(channel, tries).map(|flag| (flag >> 24) as u8)
    }

    /// The same for its whole flag.
    #[inline(always)]
    fn peek<const WORDS: usize>(&self, channel: &Channel<WORDS>, tries: u32) -> Option<u64> {
        let ((count, inbox), mut flag) = (channel.inbox(), [0]);
        let has_come = (0..tries).any(|attempt| {
            if attempt > 0 {
                std::hint::spin_loop();
            }
            // SAFETY: this is a flag.
            unsafe { self.memory.load(inbox, &mut flag, Acquire) };
            (flag[0] >> 32) as u32 == count
        });
        has_come.then_some(flag[0])
    }

    /// Lends the peer's next post to `work` and returns true, if it has come and its words are
    /// `wanted`. It looks up to `tries` times.
    #[inline(always)]
    pub(crate) fn take_with<const WORDS: usize>(
        &self,
        channel: &Channel<WORDS>,
        tries: u32,
        wanted: impl FnOnce(&[u64; WORDS]) -> bool,
        work: impl FnOnce((u8, [u64; WORDS]), &mut [Byte]),
    ) -> bool {
        let Some(flag) = self.peek(channel, tries) else { return false };
        let ((count, inbox), mut words, len) =
            (channel.inbox(), [0; WORDS], flag as usize & 0xff_ffff);
        // SAFETY: the flag says that the peer has written the payload. It uses this slot again only
        // after it has taken a post that this rank makes after counting this one.
        unsafe {
            self.memory.load(inbox + 8, &mut words, Relaxed);
            if !wanted(&words) {
                return false;
            }
            self.memory.write(
                inbox + Channel::<WORDS>::payload_offset(len),
                len,
                #[inline(always)]
                |payload| work(((flag >> 24) as u8, words), payload),
            );
        }
        channel.taken.set(count);
        true
    }

    /// Posts a step of an exchange on `communicator`.
    #[inline(always)]
    pub(crate) fn post(
        &self,
        mailbox: &Mailbox,
        communicator: u64,
        header: &Header,
        payload: &[Byte],
    ) {
        let [a, b, c, d] = header.words;
        let first = u64::from(header.shape) << 32 | u64::from(communicator as u32);
        let words = (header.status as u8, [first, a, b, c, d]);
        self.post_with(mailbox, words, payload.len(), |room| copy(room, payload));
    }

    /// Takes a step of an exchange, unless the post is for another communicator.
    #[inline(always)]
    pub(crate) fn take(
        &self,
        mailbox: &Mailbox,
        communicator: u64,
        tries: u32,
        work: impl FnOnce(&Header, &[Byte]),
    ) -> bool {
        self.take_with(
            mailbox,
            tries,
            |words| words[0] as u32 == communicator as u32,
            #[inline(always)]
            |(status, [first, words @ ..]), payload| {
                claim_start(payload);
                work(
                    &Header { status: status.into(), shape: (first >> 32) as u32, words },
                    payload,
                );
            },
        )
    }

    /// Takes back the last post, if the peer has not answered it.
    ///
    /// # Safety
    ///
    /// The peer must not take that post, and must send this rank a message before it posts again.
    pub(crate) unsafe fn withdraw(&self, mailbox: &Mailbox) {
        let Channel { slots, posted, taken, .. } = mailbox;
        if posted.get() == taken.get().wrapping_add(1) {
            let outbox = slots[posted.replace(taken.get()) as usize % 2];
            // SAFETY: this is a flag.
            unsafe { self.memory.store(outbox, &[u64::from(taken.get()) << 32], Release) };
        }
    }
}

//! Two slots that change hands between two ranks. README.md argues why they are safe.

use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::{LINE, Memory, Node};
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
    #[inline]
    fn payload_offset(len: usize) -> usize {
        if len <= LINE - 8 - 8 * WORDS { LINE - len } else { LINE }
    }

    /// The slot that holds the peer's next post.
    #[inline]
    fn inbox(&self) -> usize {
        self.slots[self.taken.get() as usize % 2]
    }
}

/// What a post says beside its payload.
struct Post<const WORDS: usize> {
    status: u8,
    words: [u64; WORDS],
    len: usize,
}

impl<M: Memory> Node<M> {
    /// Posts the `len` bytes that `fill` writes. The peer's answer to the last post must have been taken.
    #[inline(always)]
    pub(crate) fn post_with<const WORDS: usize>(
        &self,
        channel: &Channel<WORDS>,
        status: u8,
        words: [u64; WORDS],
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
            self.memory.store(outbox + 8, words, Relaxed);
            self.memory.store(outbox, [flag], Release);
        }
    }

    /// The peer's next post, if that has come. It looks up to `tries` times.
    #[inline(always)]
    fn peek<const WORDS: usize>(
        &self,
        channel: &Channel<WORDS>,
        tries: u32,
    ) -> Option<Post<WORDS>> {
        let (inbox, count) = (channel.inbox(), channel.taken.get().wrapping_add(1));
        for attempt in 0..tries {
            if attempt > 0 {
                std::hint::spin_loop();
            }
            // A plan's payload mostly fills its room. Its first line then comes with the flag, not after it.
            if WORDS == 0 && channel.room > LINE - 8 {
                self.memory.watch(inbox + LINE);
            }
            // SAFETY: a flag is only used atomically.
            let [flag] = unsafe { self.memory.load(inbox, Acquire) };
            if (flag >> 32) as u32 == count {
                // SAFETY: so are the words after it.
                let words = unsafe { self.memory.load(inbox + 8, Relaxed) };
                let len = flag as usize & 0xff_ffff;
                return Some(Post { status: (flag >> 24) as u8, words, len });
            }
        }
        None
    }

    /// The status of the peer's next post, if that has come. It looks up to `tries` times.
    #[inline]
    pub(crate) fn peek_status(&self, channel: &Channel<0>, tries: u32) -> Option<u8> {
        self.peek(channel, tries).map(|post| post.status)
    }

    /// Lends the payload of a post to `work`, and counts the post as taken.
    ///
    /// # Safety
    ///
    /// `peek` must just have found that post, with this `len`.
    #[inline(always)]
    unsafe fn consume<const WORDS: usize>(
        &self,
        channel: &Channel<WORDS>,
        len: usize,
        work: impl FnOnce(&mut [Byte]),
    ) {
        let payload = channel.inbox() + Channel::<WORDS>::payload_offset(len);
        // SAFETY: the flag says that the peer has written the payload. It uses this slot again only
        // after it has taken a post that this rank makes after counting this one.
        unsafe { self.memory.write(payload, len, work) };
        channel.taken.set(channel.taken.get().wrapping_add(1));
    }

    /// Gives the status and the payload of the peer's next post to `work` and returns true, if it has
    /// come. It looks up to `tries` times.
    #[inline]
    pub(crate) fn take_with<const WORDS: usize>(
        &self,
        channel: &Channel<WORDS>,
        tries: u32,
        work: impl FnOnce(u8, &mut [Byte]),
    ) -> bool {
        let Some(post) = self.peek(channel, tries) else { return false };
        // SAFETY: the post has just been found.
        unsafe { self.consume(channel, post.len, |payload| work(post.status, payload)) };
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
        let fill = |room: &mut [Byte]| copy(room, payload);
        self.post_with(mailbox, header.status as u8, [first, a, b, c, d], payload.len(), fill);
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
        let Some(post) = self.peek(mailbox, tries) else { return false };
        let [first, words @ ..] = post.words;
        if first as u32 != communicator as u32 {
            return false;
        }
        let header = Header { status: post.status.into(), shape: (first >> 32) as u32, words };
        // SAFETY: the post has just been found.
        unsafe {
            self.consume(mailbox, post.len, |payload| {
                claim_start(payload);
                work(&header, payload);
            });
        }
        true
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
            unsafe { self.memory.store(outbox, [u64::from(taken.get()) << 32], Release) };
        }
    }
}

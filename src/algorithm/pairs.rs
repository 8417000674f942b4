//! Transfers between pairs inside a collective, whose lengths both sides know.

use std::mem;
use std::ops::Range;

use crate::runtime::{Agreed, DataTag, Route};
use crate::shm::Stream;
use crate::sys::{self, MpiCall};
use crate::types::{Byte, Spare};

/// The most messages that are under way at once: to one peer, and to all if that is more than one each.
const AT_ONCE_TO_ONE: usize = 256;
const AT_ONCE_TO_ALL: usize = 16 << 10;

/// Each peer with its range of `bytes`. The ranges must rise.
pub(crate) fn cut(
    mut bytes: &mut [Byte],
    ranges: impl IntoIterator<Item = (usize, Range<usize>)>,
) -> impl Iterator<Item = (usize, &mut [Byte])> {
    let mut passed = 0;
    ranges.into_iter().map(move |(peer, range)| {
        let (part, rest) = mem::take(&mut bytes)[range.start - passed..].split_at_mut(range.len());
        bytes = rest;
        passed = range.end;
        (peer, part)
    })
}

impl Agreed<'_> {
    /// Sends bytes to each peer in `sends`, and fills a buffer from each in `receives`. No peer may
    /// come twice in one list, and empty transfers are skipped.
    pub(crate) fn transfer<'s, 'r>(
        &self,
        sends: impl IntoIterator<Item = (usize, &'s [Byte])>,
        receives: impl IntoIterator<Item = (usize, &'r mut [Byte])>,
    ) {
        self.transfer_on(&self.comm.raw, usize::MAX, sends, receives);
    }

    /// As [`Self::transfer`], among the ranks of `comm`. Unless those are all, they span hosts. No message
    /// has more bytes than `longest`, or than the cap allows.
    pub(super) fn transfer_on<'s, 'r>(
        &self,
        comm: &sys::Comm,
        longest: usize,
        sends: impl IntoIterator<Item = (usize, &'s [Byte])>,
        receives: impl IntoIterator<Item = (usize, &'r mut [Byte])>,
    ) {
        let mut streams = Spare::from_iter(
            sends.into_iter().map(|(peer, data)| Stream::new(peer, data, &mut [])),
        );
        streams.extend(receives.into_iter().map(|(peer, data)| Stream::new(peer, &[], data)));
        streams.retain_mut(|stream| !stream.is_over());
        // Each rank starts with the one after it, so that not all turn to rank 0 at once.
        streams.sort_unstable_by_key(|it| {
            (it.peer.wrapping_sub(comm.rank + 1), it.outgoing.get().is_empty())
        });
        streams.dedup_by(|receive, send| {
            if receive.peer == send.peer {
                send.incoming.swap(&receive.incoming);
            }
            receive.peer == send.peer
        });
        match self.comm.route {
            Route::Node(_) => self.streams(&mut streams),
            _ => self.transfer_by_messages(comm, self.comm.cap.min(longest), &mut streams),
        }
    }

    fn transfer_by_messages(&self, comm: &sys::Comm, cap: usize, streams: &mut Vec<Stream<'_>>) {
        let tag = DataTag::Pairs.on(comm);
        let burst = cap * (AT_ONCE_TO_ALL / comm.size).clamp(1, AT_ONCE_TO_ONE);
        while !streams.is_empty() {
            let others = streams.iter().filter(|stream| stream.peer != comm.rank);
            let incoming = others.clone().flat_map(|stream| {
                let (source, chunks) = (Some(stream.peer), stream.next_in(burst).chunks_mut(cap));
                chunks.map(move |data| MpiCall::Receive { source, tag, data })
            });
            let outgoing = others.flat_map(|stream| {
                let (dest, chunks) = (stream.peer, stream.next_out(burst).chunks(cap));
                chunks.map(move |data| MpiCall::Send { dest, tag, data, synchronous: false })
            });
            // This rank's own part is copied while the peers fetch theirs.
            let own = streams.last().filter(|stream| stream.peer == comm.rank);
            let keep = || own.into_iter().for_each(|own| own.keep(burst));
            self.messages(comm, incoming.chain(outgoing), keep, || {});
            streams.retain_mut(|stream| !stream.is_over());
        }
    }
}

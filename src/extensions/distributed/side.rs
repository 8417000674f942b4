//! One rank's messages in one direction, round by round.

use std::iter;
use std::ops::Range;

use super::overlap::{Overlap, Owners, StridedRun};
use crate::Result;
use crate::extend::{Byte, Call, Element, Elements, ElementsMut, Packed, Scratch, Spare};

/// The progress of all sends, or of all receives, of one redistribution on this rank.
pub(super) struct Side {
    pairs: Spare<Pair>,
    /// The most elements that a pair moves in this round.
    step: usize,
    element: Element,
    /// Whether messages use the user's buffer, and not scratch.
    pub(super) direct: bool,
    /// The elements in this round, and the range of the user's buffer that holds them all.
    pub(super) len: usize,
    pub(super) range: Range<usize>,
}

struct Pair {
    peer: usize,
    /// Where this round starts, and where the next does.
    now: Overlap,
    next: Overlap,
    /// This round's message, in the user's buffer if that is used and otherwise in scratch.
    part: Range<usize>,
}

impl Side {
    /// Between this rank's share of `own` and all ranks' shares of `peers`.
    pub(super) fn new(
        call: &Call<'_>,
        own: Owners,
        peers: Owners,
        element: Element,
        may_be_direct: bool,
    ) -> Self {
        let overlaps =
            (0..call.size()).map(|peer| Overlap::new(own.share(call.rank()), peers.share(peer)));
        let pair = |(peer, next)| Pair { peer, now: next, next, part: 0..0 };
        let has_any = |&(_, mut overlap): &(usize, Overlap)| {
            let mut any = false;
            overlap.take(1, |_| any = true);
            any
        };
        let pairs: Spare<_> = overlaps.enumerate().filter(has_any).map(pair).collect();
        let direct = may_be_direct && pairs.iter().all(|pair| pair.next.is_contiguous());
        Self { pairs, step: 0, element, direct, len: 0, range: 0..0 }
    }

    /// How many peers' messages must fit in scratch together.
    pub(super) fn peers_in_scratch(&self) -> usize {
        if self.direct { 0 } else { self.pairs.len() }
    }

    /// Moves each pair on by at most `step` elements, and says whether any element is left.
    pub(super) fn next_round(&mut self, step: usize) -> bool {
        self.step = step;
        self.len = 0;
        let (mut low, mut high) = (usize::MAX, 0);
        self.pairs.retain_mut(|pair| {
            let (mut count, mut end) = (0, 0);
            pair.now = pair.next;
            pair.next.take(step, |run| {
                count += run.len();
                low = low.min(run.start);
                end = run.span().end;
            });
            high = high.max(end);
            self.len += count;
            let end = if self.direct { end } else { self.len };
            pair.part = end - count..end;
            count > 0
        });
        self.range = low.min(high)..high;
        self.len > 0
    }

    /// Each peer and the bytes of its message: in scratch, or within `range` if `direct`.
    pub(super) fn parts(&self) -> impl Iterator<Item = (usize, Range<usize>)> + Clone {
        let base = if self.direct { self.range.start } else { 0 };
        let part =
            move |part: &Range<usize>| self.element.bytes(part.start - base..part.end - base);
        self.pairs.iter().map(move |pair| (pair.peer, part(&pair.part)))
    }

    /// The elements for each of all `ranks` in this round.
    pub(super) fn counts(&self, ranks: usize) -> Spare<usize> {
        let mut counts = Spare::from_iter(iter::repeat_n(0, ranks));
        self.pairs.iter().for_each(|pair| counts[pair.peer] = pair.part.len());
        counts
    }

    /// Visits this round's elements, with their bytes' places in scratch.
    fn for_each_run(&self, mut visit: impl FnMut(StridedRun, Range<usize>)) {
        for &Pair { mut now, ref part, .. } in self.pairs.iter() {
            let mut at = part.start;
            now.take(self.step, |run| {
                visit(run, self.element.bytes(at..at + run.len()));
                at += run.len();
            });
        }
    }

    /// Whether this round uses at least half of the range that it covers. A non-contiguous buffer
    /// is then packed once for that range, and not once for each run.
    fn is_dense(&self) -> bool {
        self.range.len() <= 2 * self.len
    }

    /// The bytes of this round's messages.
    pub(super) fn pack<'a>(&self, buf: &'a Elements<'_>) -> Packed<'a> {
        let size = self.element.size();
        let read = |range| buf.read(range).expect("memory for a round");
        if self.direct {
            return read(self.range.clone());
        }
        let mut packed = Scratch::new(self.len * size);
        let all = self.is_dense().then(|| read(self.range.clone()));
        self.for_each_run(|run, place| match &all {
            Some(all) => run.strided(self.range.start, size).pack(all, 0, &mut packed[place]),
            None => run.strided(run.start, size).pack(&read(run.span()), 0, &mut packed[place]),
        });
        Packed::Copied(packed)
    }

    pub(super) fn unpack(&self, packed: &[Byte], buf: &mut ElementsMut<'_>) -> Result<()> {
        let size = self.element.size();
        if self.is_dense() {
            let mut all = buf.edit(self.range.clone()).expect("memory for a round");
            self.for_each_run(|run, place| {
                run.strided(self.range.start, size).unpack(&mut all, 0, &packed[place])
            });
            return all.store();
        }
        let mut valid = Ok(());
        self.for_each_run(|run, place| {
            let mut span = buf.edit(run.span()).expect("memory for a round");
            run.strided(run.start, size).unpack(&mut span, 0, &packed[place]);
            valid = valid.clone().and(span.store());
        });
        valid
    }
}

//! One rank's messages in one direction, round by round.

use std::ops::Range;

use super::overlap::Overlap;
use crate::types::{Buffer, BufferMut, Byte, Result, Scratch, StridedRun, buffer, in_bytes};

/// The progress of all sends, or of all receives, of one redistribution on this rank.
pub(super) struct Side {
    pairs: Vec<Pair>,
    /// The most elements that a pair moves in this round.
    step: usize,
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
    pub(super) fn new(overlaps: impl Iterator<Item = Overlap>, is_slice: bool) -> Self {
        let pair = |(peer, next)| Pair { peer, now: next, next, part: 0..0 };
        let has_any = |&(_, mut overlap): &(usize, Overlap)| {
            let mut any = false;
            overlap.take(1, |_| any = true);
            any
        };
        let pairs: Vec<_> = overlaps.enumerate().filter(has_any).map(pair).collect();
        let direct = is_slice && pairs.iter().all(|pair| pair.next.is_contiguous());
        Self { pairs, step: 0, direct, len: 0, range: 0..0 }
    }

    /// How many peers' messages must fit in scratch together.
    pub(super) fn peers_in_scratch(&self) -> usize {
        if self.direct { 0 } else { self.pairs.len() }
    }

    /// Moves each pair on by at most `step` elements, and says whether any element is left.
    pub(super) fn next_round(&mut self, step: usize) -> bool {
        self.step = step;
        let (mut len, mut low, mut high) = (0, usize::MAX, 0);
        self.pairs.retain_mut(|pair| {
            let (before, mut end) = (len, 0);
            pair.now = pair.next;
            pair.next.take(step, |run| {
                (len, low, end) = (len + run.len(), low.min(run.start), run.span().end);
            });
            high = high.max(end);
            pair.part = if self.direct { end - (len - before)..end } else { before..len };
            len > before
        });
        (self.len, self.range) = (len, low.min(high)..high);
        len > 0
    }

    /// Each peer and the bytes of its message: in scratch, or within `range` if `direct`.
    pub(super) fn parts<T>(&self) -> impl Iterator<Item = (usize, Range<usize>)> + Clone {
        let base = if self.direct { self.range.start } else { 0 };
        let part = move |part: &Range<usize>| in_bytes::<T>(part.start - base..part.end - base);
        self.pairs.iter().map(move |pair| (pair.peer, part(&pair.part)))
    }

    /// Visits this round's elements, with their bytes' places in scratch.
    fn for_each_run<T>(&self, mut visit: impl FnMut(StridedRun, Range<usize>)) {
        for Pair { now, part, .. } in &self.pairs {
            let mut at = part.start;
            { *now }.take(self.step, |run| {
                visit(run, in_bytes::<T>(at..at + run.len()));
                at += run.len();
            });
        }
    }

    /// Whether this round uses at least half of the range that it covers. A non-contiguous buffer
    /// is then packed once for that range, and not once for each run.
    fn is_dense(&self) -> bool {
        self.range.len() <= 2 * self.len
    }

    pub(super) fn pack<B: Buffer + ?Sized>(&self, buf: &B) -> Scratch {
        let size = size_of::<B::Element>();
        let mut packed = Scratch::new(self.len * size);
        if self.is_dense() {
            buffer::read(buf, self.range.clone(), |span| {
                self.for_each_run::<B::Element>(|run, place| {
                    run.in_bytes(self.range.start, size).pack(span, &mut packed[place]);
                });
            });
        } else {
            self.for_each_run::<B::Element>(|run, place| {
                let bytes = run.in_bytes(run.start, size);
                buffer::read(buf, run.span(), |span| bytes.pack(span, &mut packed[place]));
            });
        }
        packed
    }

    pub(super) fn unpack<B: BufferMut + ?Sized>(&self, packed: &[Byte], buf: &mut B) -> Result<()> {
        let size = size_of::<B::Element>();
        if self.is_dense() {
            return buffer::update(buf, self.range.clone(), |span| {
                self.for_each_run::<B::Element>(|run, place| {
                    run.in_bytes(self.range.start, size).unpack(&packed[place], span);
                });
                Ok(())
            });
        }
        let mut valid = Ok(());
        self.for_each_run::<B::Element>(|run, place| {
            let stored = buffer::update(buf, run.span(), |span| {
                run.in_bytes(run.start, size).unpack(&packed[place], span);
                Ok(())
            });
            valid = valid.clone().and(stored);
        });
        valid
    }
}

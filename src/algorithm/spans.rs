//! Gathers and scatters of parts that follow each other in one buffer, in messages between pairs.
//!
//! Among many ranks, short parts are joined on the way, so
//! that the root has one peer for each few MiB and any other rank about log₂ p.

use std::ffi::c_int;
use std::ops::Range;

use super::pairs::cut;
use crate::runtime::{Agreed, Call, Route};
use crate::sys::{self, MpiCall};
use crate::types::{Byte, PIECE, Result, Scratch, Spare, binomial, copy};

/// Gives the place of each rank's part.
pub(super) type Span<'a> = &'a dyn Fn(usize) -> Range<usize>;

/// The most bytes that are joined.
const JOINED: usize = 2 * PIECE;

/// A rank's place in the binomial tree of a block of ranks whose parts are joined.
struct Branch {
    /// This rank and those below it.
    ranks: Range<usize>,
    /// `None` for the first of a block, which deals with the root.
    parent: Option<usize>,
}

impl Branch {
    /// Blocks are aligned to their length, which is a power of two, and are as long as they may be.
    fn of(rank: usize, size: usize, span: Span<'_>) -> Self {
        let block = |len: usize| rank / len * len..size.min(rank / len * len + len);
        let mut len = 1;
        while len < size && bytes(block(2 * len), span).len() <= JOINED {
            len *= 2;
        }
        match rank % len {
            0 => Self { ranks: block(len), parent: None },
            offset => {
                let own = 1 << offset.trailing_zeros();
                Self { ranks: block(own), parent: Some(rank - own) }
            }
        }
    }

    /// Each child with the place of its branch among the bytes of this one.
    fn children(&self, span: Span<'_>) -> impl Iterator<Item = (usize, Range<usize>)> {
        let Range { start, end } = self.ranks;
        binomial::children(0, end - start).map(move |offset| {
            let place = bytes(start + offset..end.min(start + 2 * offset), span);
            let first = span(start).start;
            (start + offset, place.start - first..place.end - first)
        })
    }
}

fn bytes(ranks: Range<usize>, span: Span<'_>) -> Range<usize> {
    span(ranks.start).start..span(ranks.end - 1).end
}

pub(super) fn disjoint(all: &mut [Byte], spans: [Range<usize>; 2]) -> [&mut [Byte]; 2] {
    // An empty span might lie inside the other.
    all.get_disjoint_mut(spans.map(|span| if span.is_empty() { 0..0 } else { span }))
        .expect("the parts of other ranks")
}

impl Call<'_> {
    /// Whether parts are joined on their way.
    pub(crate) fn joins_parts(&self) -> bool {
        self.size() > 4 && !matches!(self.comm.route, Route::Node(_))
    }

    fn branch(&self, rank: usize, span: Span<'_>) -> Branch {
        if self.joins_parts() {
            Branch::of(rank, self.size(), span)
        } else {
            Branch { ranks: rank..rank + 1, parent: None }
        }
    }

    /// On the root, the first rank of each block with the block's place. Elsewhere none.
    fn blocks(&self, root: usize, span: Span<'_>) -> impl Iterator<Item = (usize, Range<usize>)> {
        let sys::Comm { rank, size, .. } = self.comm.raw;
        let mut next = if rank == root { 0 } else { size };
        std::iter::from_fn(move || {
            let ranks = (next < size).then(|| self.branch(next, span).ranks)?;
            next = ranks.end;
            Some((ranks.start, bytes(ranks, span)))
        })
    }
}

impl Agreed<'_> {
    /// Gathers to `root` or to all.
    pub(super) fn gather_parts(
        &self,
        root: Option<usize>,
        part: &[Byte],
        all: &mut [Byte],
        span: Span<'_>,
    ) -> Result<()> {
        match root {
            Some(root) => self.gather_spans(root, part, all, span),
            None if self.size() == 2 && matches!(self.comm.route, Route::Node(_)) => {
                self.transfer([(0, part), (1, part)], cut(all, [(0, span(0)), (1, span(1))]));
            }
            None => {
                copy(&mut all[span(self.rank())], part);
                return self.all_gather_in_place(all, span);
            }
        }
        Ok(())
    }

    /// Fills in the other ranks' parts of `all`.
    pub(super) fn all_gather_in_place(&self, all: &mut [Byte], span: Span<'_>) -> Result<()> {
        match self.comm.route {
            Route::Alone => Ok(()),
            Route::Node(_) if self.size() == 2 => {
                let peer = 1 - self.rank();
                let [own, theirs] = disjoint(all, [span(self.rank()), span(peer)]);
                self.transfer([(peer, &*own)], [(peer, theirs)]);
                Ok(())
            }
            Route::Node(_) => self.on_stages(all.len(), |stages| stages.gather_spans(all, span)),
            _ => self.all_gather_spans_flat(&self.comm.raw, all, span),
        }
    }

    fn gather_spans(&self, root: usize, part: &[Byte], all: &mut [Byte], span: Span<'_>) {
        let branch = self.branch(self.rank(), span);
        let joined = (branch.ranks.len() > 1).then(|| {
            let mut joined = Scratch::new(bytes(branch.ranks.clone(), span).len());
            copy(&mut joined[..part.len()], part);
            self.transfer([], cut(&mut joined, branch.children(span)));
            joined
        });
        let own = joined.as_deref().unwrap_or(part);
        if let Some(parent) = branch.parent {
            self.transfer([(parent, own)], []);
        }
        self.transfer(
            branch.parent.is_none().then_some((root, own)),
            cut(all, self.blocks(root, span)),
        );
    }

    pub(super) fn scatter_spans(
        &self,
        root: usize,
        all: &[Byte],
        span: Span<'_>,
        part: &mut [Byte],
    ) {
        let branch = self.branch(self.rank(), span);
        let mut joined =
            (branch.ranks.len() > 1).then(|| Scratch::new(bytes(branch.ranks.clone(), span).len()));
        let own = joined.as_deref_mut().unwrap_or(part);
        let blocks = self.blocks(root, span).map(|(first, place)| (first, &all[place]));
        self.transfer(blocks, branch.parent.is_none().then_some((root, &mut *own)));
        if let Some(parent) = branch.parent {
            self.transfer([], [(parent, own)]);
        }
        if let Some(joined) = joined {
            self.transfer(branch.children(span).map(|(child, place)| (child, &joined[place])), []);
            copy(part, &joined[..part.len()]);
        }
    }

    /// Fills in the other ranks' parts of `all`. `comm` has all ranks, or the first of each host.
    pub(super) fn all_gather_spans_flat(
        &self,
        comm: &sys::Comm,
        all: &mut [Byte],
        span: Span<'_>,
    ) -> Result<()> {
        if all.len() > self.comm.cap {
            self.all_gather_by_bruck(comm, all, span);
            return Ok(());
        }
        let counts = &Spare::from_iter((0..comm.size).map(|rank| span(rank).len() as c_int));
        let offsets = &Spare::from_iter((0..comm.size).map(|rank| span(rank).start as c_int));
        self.mpi(comm, MpiCall::GatherRagged { all, counts, offsets })
    }

    /// In each round a rank has the parts of itself and the ranks after it, and gets as many again (Bruck,
    /// Ho, Kipnis, Upfal and Weathersby, "Efficient algorithms for all-to-all communications in multiport
    /// message-passing systems", 1997).
    fn all_gather_by_bruck(&self, comm: &sys::Comm, all: &mut [Byte], span: Span<'_>) {
        let sys::Comm { rank, size, .. } = *comm;
        for have in (0..).map(|round| 1 << round).take_while(|&have| have < size) {
            let (dest, source) = ((rank + size - have) % size, (rank + have) % size);
            // The ranks up to the last, and then those that go on from the first.
            for turn in [0, size] {
                let place = |first: usize| {
                    let [start, end] = [first, first + have.min(size - have)]
                        .map(|it| it.clamp(turn, turn + size) - turn);
                    if start < end { bytes(start..end, span) } else { 0..0 }
                };
                let [sent, received] = disjoint(all, [place(rank), place(source)]);
                self.transfer_on(comm, usize::MAX, [(dest, &*sent)], [(source, received)]);
            }
        }
    }
}

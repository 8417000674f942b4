//! Where the blocks lie, and their locks.

use std::ops::Range;
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::extend::{Blocks, Byte, Call, bytes};
use crate::extensions::one_sided::messages::Messages;
use crate::sys::Mapping;
use crate::{Datatype, Result};

/// A lock has so many bytes to itself, since processors fetch cache lines in pairs.
const LOCK: usize = 128;

pub(crate) struct Window {
    /// The same on all ranks, and another for each window.
    pub(crate) id: u64,
    /// The bytes in an element.
    pub(super) size: usize,
    blocks: Blocks,
    memory: Mapping,
    /// The blocks in `memory`, in rank order, and which of them is this rank's.
    pub(super) near: Vec<Near>,
    pub(super) own: usize,
    /// Unless all blocks are near.
    pub(super) messages: Option<Messages>,
}

pub(super) struct Near {
    indices: Range<usize>,
    /// They start on a page, and the lock follows them.
    bytes: Range<usize>,
    lock: usize,
}

/// A block that is near by its number among those, or any other by its rank.
#[derive(Clone, Copy)]
pub(super) enum Owner {
    Near(usize),
    Far(usize),
}

/// Some bytes in a block.
#[derive(Clone, Copy, rankwise_derive::Datatype)]
#[repr(C)]
pub(super) struct Span {
    pub(super) start: usize,
    pub(super) len: usize,
}

/// Places the blocks of `ranks` one after the other, for elements of `size` bytes.
fn lay_out(blocks: Blocks, size: usize, ranks: &[usize]) -> Vec<Near> {
    let round = |at: usize, step: usize| at.div_ceil(step).saturating_mul(step);
    let mut near = Vec::new();
    for &rank in ranks {
        let indices = blocks.span(rank);
        let start = round(near.last().map_or(0, Near::end), Mapping::ALIGN);
        let end = start.saturating_add(indices.len().saturating_mul(size));
        near.push(Near { indices, bytes: start..end, lock: round(end, LOCK) });
    }
    near
}

impl Near {
    fn end(&self) -> usize {
        self.lock.saturating_add(LOCK)
    }
}

impl Window {
    /// Collective, and the ranks must have agreed on `len`. The elements are as `bytes::zeroed` makes them.
    pub(crate) fn open<T: Datatype>(call: &Call<'_>, len: usize) -> Result<Self> {
        const { assert!(align_of::<T>() <= Mapping::ALIGN, "the type's alignment exceeds a page") };
        let blocks = Blocks { len, ranks: call.size() };
        let size = size_of::<T>();
        let own_among = |ranks: &[usize]| ranks.partition_point(|&rank| rank < call.rank());
        let id = call.token()?;
        let (memory, ranks) = call.map_among_near_ranks(id, |ranks| {
            let near = lay_out(blocks, size, ranks);
            let own = &near[own_among(ranks)];
            (near[ranks.len() - 1].end(), own.bytes.start..own.end())
        })?;
        let messages = if ranks.len() < blocks.ranks { Some(Messages::open(call)?) } else { None };
        let near = lay_out(blocks, size, &ranks);
        let this = Self { id, size, blocks, memory, near, own: own_among(&ranks), messages };
        // SAFETY: no epoch has begun.
        bytes::as_values::<T>(unsafe { &mut *this.own_block() }, this.owned().len());
        Ok(this)
    }

    pub(crate) fn len(&self) -> usize {
        self.blocks.len
    }

    pub(crate) fn owned(&self) -> Range<usize> {
        self.near[self.own].indices.clone()
    }

    /// The owner of `index`, and the bytes in its block of up to `len` elements from there on.
    #[inline]
    pub(super) fn locate(&self, index: usize, len: usize) -> (Owner, Span) {
        let at = self.near.partition_point(|near| near.indices.end <= index);
        let (owner, indices) = match self.near.get(at).filter(|it| it.indices.start <= index) {
            Some(near) => (Owner::Near(at), near.indices.clone()),
            None => {
                let rank = self.blocks.owner(index);
                (Owner::Far(rank), self.blocks.span(rank))
            }
        };
        let start = (index - indices.start) * self.size;
        (owner, Span { start, len: len.min(indices.end - index) * self.size })
    }

    /// A block that is near. It is aligned, and holds valid elements.
    #[inline]
    pub(super) fn block(&self, near: usize) -> *mut [Byte] {
        let Range { start, end } = self.near[near].bytes;
        ptr::slice_from_raw_parts_mut(self.memory.at(start, end - start).cast(), end - start)
    }

    pub(crate) fn own_block(&self) -> *mut [Byte] {
        self.block(self.own)
    }

    /// Lends a block that is near, while holding its lock. `work` must not unwind.
    ///
    /// # Safety
    ///
    /// All ranks must use the block only in this way now, and `work` must leave valid elements.
    pub(super) unsafe fn change(&self, near: usize, work: impl FnOnce(&mut [Byte])) {
        let lock = self.memory.word(self.near[near].lock);
        let mut tries = 0_u32;
        while lock.swap(1, Acquire) != 0 {
            while lock.load(Relaxed) != 0 {
                tries = tries.saturating_add(1);
                // The holder may need this core.
                if tries < 256 { std::hint::spin_loop() } else { std::thread::yield_now() }
            }
        }
        // SAFETY: this rank holds the lock.
        work(unsafe { &mut *self.block(near) });
        lock.store(0, Release);
    }
}

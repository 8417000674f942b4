//! Where the blocks lie, and their locks.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::{ptr, slice};

use crate::extensions::one_sided::messages::Messages;
use crate::runtime::Call;
use crate::sys::Mapping;
use crate::types::{Blocks, Byte, Datatype, Result, bytes};

/// A lock has so many bytes to itself, since processors fetch cache lines in pairs.
const LOCK: usize = 128;

pub(crate) struct Window {
    /// The same on all ranks, and another for each window.
    pub(crate) id: u64,
    /// The bytes in an element.
    pub(super) size: usize,
    pub(super) blocks: Blocks,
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

/// The start and the length of some bytes in a block.
pub(super) type Span = [usize; 2];

impl Window {
    /// Collective, and the ranks must have agreed on `len`. The elements are as `bytes::zeroed` makes them.
    pub(crate) fn open<T: Datatype>(call: &Call<'_>, len: usize) -> Result<Self> {
        const { assert!(align_of::<T>() <= Mapping::ALIGN, "the type's alignment exceeds a page") };
        let (rank, blocks) = (call.comm.raw.rank, Blocks { len, ranks: call.comm.raw.size });
        let round = |at: usize, step: usize| at.div_ceil(step).saturating_mul(step);
        let lay_out = |ranks: &[usize]| {
            let (mut near, mut end) = (Vec::new(), 0);
            for indices in ranks.iter().map(|&rank| blocks.span(rank)) {
                let start = round(end, Mapping::ALIGN);
                let bytes =
                    start..start.saturating_add(indices.len().saturating_mul(size_of::<T>()));
                let lock = round(bytes.end, LOCK);
                end = lock.saturating_add(LOCK);
                near.push(Near { indices, bytes, lock });
            }
            (near, ranks.partition_point(|&other| other < rank), end)
        };
        let id = call.token()?;
        let (memory, ranks) = call.map_among_near_ranks(id, |ranks| {
            let (near, own, len) = lay_out(ranks);
            (len, near[own].bytes.start..near[own].lock.saturating_add(LOCK))
        })?;
        let messages = (ranks.len() < blocks.ranks).then(|| Messages::open(call)).transpose()?;
        let (near, own, _) = lay_out(&ranks);
        let this = Self { id, size: size_of::<T>(), blocks, memory, near, own, messages };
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
    #[inline(always)]
    pub(super) fn locate(&self, index: usize, len: usize) -> (Owner, Span) {
        let at = self.near.partition_point(|near| near.indices.end <= index);
        let (owner, indices) = match self.near.get(at).filter(|it| it.indices.start <= index) {
            Some(near) => (Owner::Near(at), near.indices.clone()),
            None => {
                let rank = self.blocks.owner(index);
                (Owner::Far(rank), self.blocks.span(rank))
            }
        };
        (owner, [(index - indices.start) * self.size, len.min(indices.end - index) * self.size])
    }

    /// A block that is near. It is aligned, and holds valid elements.
    #[inline(always)]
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
    #[inline(always)]
    pub(super) unsafe fn change(&self, near: usize, work: impl FnOnce(&mut [Byte])) {
        let (block, lock, mut tries) =
            (self.block(near), self.memory.word(self.near[near].lock), 0_u32);
        while lock.swap(1, Acquire) != 0 {
            while lock.load(Relaxed) != 0 {
                tries = tries.saturating_add(1);
                // The holder may need this core.
                if tries < 256 { std::hint::spin_loop() } else { std::thread::yield_now() }
            }
        }
        // SAFETY: this rank holds the lock.
        work(unsafe { slice::from_raw_parts_mut(block.cast(), block.len()) });
        lock.store(0, Release);
    }
}

//! Where the blocks lie, and their locks.

use std::cell::RefCell;
use std::ops::Range;
use std::slice;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::base::Result;
use crate::data::{Byte, Datatype, bytes, counts};
use crate::distribution::Blocks;
use crate::runtime::{Call, Messages};
use crate::sys::Mapping;

/// A block starts so far behind its lock, since processors fetch cache lines in pairs.
const LOCK: usize = 128;

pub(crate) struct Window {
    /// The same on all ranks, and another for each window.
    pub(crate) id: u64,
    /// The bytes in an element.
    pub(super) size: usize,
    pub(super) rank: usize,
    /// Where each rank's range of indices ends.
    pub(super) ends: Vec<usize>,
    memory: Mapping,
    /// By rank: the bytes of its block, if that is in `memory`.
    places: Vec<Option<Range<usize>>>,
    /// Unless all blocks are in `memory`.
    pub(super) messages: Option<RefCell<Messages>>,
}

impl Window {
    /// Collective, and the ranks must have agreed on `len`. The elements are as `bytes::zeroed` makes them.
    pub(crate) fn open<T: Datatype>(call: &Call<'_>, len: usize) -> Result<Self> {
        const { assert!(align_of::<T>() <= Mapping::ALIGN, "the type's alignment exceeds a page") };
        let (rank, blocks) = (call.comm.raw.rank, Blocks { len, ranks: call.comm.raw.size });
        let place_all = |near: &[usize]| {
            let (mut places, mut end) = (vec![None; blocks.ranks], 0_usize);
            for &rank in near {
                let start = end.div_ceil(Mapping::ALIGN).saturating_mul(Mapping::ALIGN);
                let start = start.saturating_add(LOCK.max(align_of::<T>()));
                end = start.saturating_add(blocks.span(rank).len().saturating_mul(size_of::<T>()));
                places[rank] = Some(start..end);
            }
            (places, end)
        };
        let id = call.token()?;
        let (memory, near) = call.map_among_near_ranks(id, |near| {
            let (places, len) = place_all(near);
            let own = places[rank].clone().expect("a rank is near itself");
            (len, own.start - LOCK..own.end)
        })?;
        let messages = (near.len() < blocks.ranks).then(|| Messages::open(call)).transpose()?;
        let (ends, places) =
            ((0..blocks.ranks).map(|rank| blocks.span(rank).end).collect(), place_all(&near).0);
        let messages = messages.map(RefCell::new);
        let this = Self { id, size: size_of::<T>(), rank, ends, memory, places, messages };
        // SAFETY: no epoch has begun.
        bytes::as_values::<T>(unsafe { &mut *this.block(rank) }, this.owned().len());
        Ok(this)
    }

    pub(crate) fn len(&self) -> usize {
        self.ends[self.ends.len() - 1]
    }

    pub(crate) fn owned(&self) -> Range<usize> {
        counts::span(&self.ends, self.rank)
    }

    #[inline(always)]
    pub(super) fn is_near(&self, rank: usize) -> bool {
        self.places[rank].is_some()
    }

    /// The block of a rank that is near. It is aligned, and holds valid elements.
    #[inline(always)]
    pub(crate) fn block(&self, rank: usize) -> *mut [Byte] {
        let place = self.places[rank].as_ref().expect("the rank is near");
        std::ptr::slice_from_raw_parts_mut(
            self.memory.at(place.start, place.len()).cast(),
            place.len(),
        )
    }

    /// Lends the block of a rank that is near, while holding its lock. `work` must not unwind.
    ///
    /// # Safety
    ///
    /// All ranks must use the block only in this way now, and `work` must leave valid elements.
    #[inline(always)]
    pub(super) unsafe fn change(&self, rank: usize, work: impl FnOnce(&mut [Byte])) {
        let (block, place) = (self.block(rank), self.places[rank].as_ref().expect("it is near"));
        let (lock, mut tries) = (self.memory.word(place.start - LOCK), 0_u32);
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

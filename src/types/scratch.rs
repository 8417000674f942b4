//! Working memory that a thread uses again, so that a repeated call allocates nothing.

#![allow(unsafe_code)]

use std::cell::RefCell;
use std::mem::{self, ManuallyDrop};
use std::ops::{Deref, DerefMut};
use std::{alloc, slice};

use super::{Byte, PIECE, Result, error};

/// Memory for so many bytes is taken for granted, and is kept for good.
const SMALL: usize = 2 * PIECE;

/// Larger blocks are never kept. Those in between are freed after so many uses that have needed none.
const LARGEST: usize = 32 << 20;
const SMALL_USES: usize = 256;

/// The allocation of an empty `Vec`.
struct Block {
    start: *mut u8,
    capacity: usize,
    item: alloc::Layout,
}

impl Block {
    fn size(&self) -> usize {
        self.capacity * self.item.size()
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if self.size() > 0 {
            // SAFETY: a `Vec` has allocated it, with this size and alignment.
            unsafe {
                alloc::dealloc(
                    self.start,
                    alloc::Layout::from_size_align_unchecked(self.size(), self.item.align()),
                )
            };
        }
    }
}

struct Kept {
    /// A stack, so that a call which is repeated gets the same blocks in the same order.
    blocks: Vec<Block>,
    small_uses: usize,
}

thread_local!(static KEPT: RefCell<Kept> = const { RefCell::new(Kept { blocks: Vec::new(), small_uses: 0 }) });

/// The block for such items that was kept last. There is none while the thread ends.
#[inline]
fn take(item: alloc::Layout) -> Option<Block> {
    let find = |kept: &RefCell<Kept>| {
        let blocks = &mut kept.borrow_mut().blocks;
        blocks.iter().rposition(|block| block.item == item).map(|at| blocks.remove(at))
    };
    KEPT.try_with(find).ok()?
}

/// Keeps a block of which so many bytes have been `used`.
#[inline]
fn keep(block: Block, used: usize) {
    // This fails only while the thread ends, and the block is then freed.
    let _ = KEPT.try_with(|kept| {
        let Kept { blocks, small_uses } = &mut *kept.borrow_mut();
        *small_uses = if used > SMALL { 0 } else { small_uses.saturating_add(1) };
        // A large block may be in use when the others are freed, so the limit holds from then on.
        let largest = if *small_uses < SMALL_USES { LARGEST } else { 2 * SMALL };
        if *small_uses == SMALL_USES {
            blocks.retain(|block| block.size() <= largest);
        }
        if (1..=largest).contains(&block.size()) {
            blocks.push(block);
        }
    });
}

/// A `Vec` that starts empty, in the memory of an earlier one.
pub(crate) struct Spare<T>(Vec<T>);

impl<T> Default for Spare<T> {
    fn default() -> Self {
        let block = take(alloc::Layout::new::<T>()).map(ManuallyDrop::new);
        // SAFETY: it is the allocation of a `Vec` whose items have the same size and alignment.
        Self(block.map_or(Vec::new(), |it| unsafe {
            Vec::from_raw_parts(it.start.cast(), 0, it.capacity)
        }))
    }
}

impl<T> FromIterator<T> for Spare<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let mut list = Self::default();
        list.extend(items);
        list
    }
}

impl<T> Drop for Spare<T> {
    fn drop(&mut self) {
        let used = size_of_val(&self[..]);
        self.clear();
        let mut items = ManuallyDrop::new(mem::take(&mut self.0));
        let item = alloc::Layout::new::<T>();
        keep(Block { start: items.as_mut_ptr().cast(), capacity: items.capacity(), item }, used);
    }
}

impl<T> Deref for Spare<T> {
    type Target = Vec<T>;

    fn deref(&self) -> &Vec<T> {
        &self.0
    }
}

impl<T> DerefMut for Spare<T> {
    fn deref_mut(&mut self) -> &mut Vec<T> {
        &mut self.0
    }
}

#[repr(align(64))]
struct Line {
    _bytes: [Byte; 64],
}

/// Bytes of unspecified content, aligned to a cache line.
pub(crate) struct Scratch {
    lines: Spare<Line>,
    len: usize,
}

impl Scratch {
    /// For a piece or two, without which a call that is half done could not go on.
    #[inline]
    pub(crate) fn new(len: usize) -> Self {
        Self::try_new(len).unwrap_or_else(|error| panic!("{error}"))
    }

    /// For a whole buffer, for which there may be no memory.
    #[inline]
    pub(crate) fn try_new(len: usize) -> Result<Self> {
        let mut lines = Spare::default();
        let count = len.div_ceil(size_of::<Line>());
        if lines.capacity() < count {
            // Growing would copy the old content.
            *lines = Vec::new();
            if lines.try_reserve_exact(count).is_err() {
                assert!(len > SMALL, "no memory for {len} bytes");
                return Err(error!(Memory, "no memory for {len} bytes"));
            }
        }
        // SAFETY: the capacity holds them, and a `Byte` may have any content.
        unsafe { lines.set_len(count) };
        Ok(Self { lines, len })
    }
}

impl Deref for Scratch {
    type Target = [Byte];

    fn deref(&self) -> &[Byte] {
        // SAFETY: the lines have at least so many bytes.
        unsafe { slice::from_raw_parts(self.lines.as_ptr().cast(), self.len) }
    }
}

impl DerefMut for Scratch {
    fn deref_mut(&mut self) -> &mut [Byte] {
        // SAFETY: as for `deref`, and they are borrowed uniquely.
        unsafe { slice::from_raw_parts_mut(self.lines.as_mut_ptr().cast(), self.len) }
    }
}

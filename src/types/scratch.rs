//! Working memory that is reused, so that a repeated call allocates nothing.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut, Range};

use super::{Byte, Datatype, bytes};
use crate::types::Result;

/// No piece of a chunked call is larger.
pub(crate) const PIECE: usize = 2 << 20;
/// Larger blocks go back to the system. Only a view that is packed whole needs more than a piece.
const KEPT: usize = 32 << 20;
const LINE: usize = 64;

thread_local! {
    /// A stack, so that a call which is repeated gets the same blocks in the same order.
    static SPARE: RefCell<Vec<Vec<Byte>>> = const { RefCell::new(Vec::new()) };
}

#[inline]
fn keep(block: Vec<Byte>) {
    // This fails only while the thread ends, and the block is then freed.
    let _ = SPARE.try_with(|spare| spare.borrow_mut().push(block));
}

/// Bytes of unspecified content, aligned to a cache line at least.
pub(crate) struct Scratch {
    block: Vec<Byte>,
    used: Range<usize>,
}

impl Scratch {
    #[inline]
    pub(crate) fn new(len: usize) -> Self {
        Self::aligned(len, LINE)
    }

    /// Memory that `bytes::as_values` can take for `len` values.
    #[inline]
    fn of<T: Datatype>(len: usize) -> Self {
        Self::aligned(len * size_of::<T>(), align_of::<T>().max(LINE))
    }

    /// As [`Self::of`], for a whole buffer, for which there may be no memory.
    pub(crate) fn try_of<T: Datatype>(len: usize) -> Result<Self> {
        Self::reserve::<T>(len).map(|()| Self::of::<T>(len))
    }

    /// Lends `len` values of unspecified content.
    pub(crate) fn with<T: Datatype, R>(len: usize, work: impl FnOnce(&mut [T]) -> R) -> R {
        work(bytes::as_values(&mut Self::of::<T>(len), len))
    }

    /// Makes sure that `with` finds memory for a whole buffer. Less than that it must always find.
    pub(crate) fn reserve<T>(len: usize) -> Result<()> {
        let bytes = len.saturating_mul(size_of::<T>()).saturating_add(align_of::<T>().max(LINE));
        if bytes > 2 * PIECE {
            let mut block = Self::spare();
            if block.len() < bytes {
                Self::grow(&mut block, bytes)?;
            }
            keep(block);
        }
        Ok(())
    }

    /// The block that was kept last, whatever its length.
    #[inline(always)]
    fn spare() -> Vec<Byte> {
        SPARE.try_with(|spare| spare.borrow_mut().pop()).ok().flatten().unwrap_or_default()
    }

    #[cold]
    fn grow(block: &mut Vec<Byte>, len: usize) -> Result<()> {
        *block = bytes::room(len)?;
        block.resize(len, Byte::ZERO);
        Ok(())
    }

    #[inline(always)]
    fn aligned(len: usize, align: usize) -> Self {
        let mut block = Self::spare();
        if block.len() < len + align {
            Self::grow(&mut block, len + align).unwrap_or_else(|error| panic!("{error}"));
        }
        let start = block.as_ptr().addr().wrapping_neg() % align;
        Self { block, used: start..start + len }
    }
}

impl Drop for Scratch {
    #[inline]
    fn drop(&mut self) {
        if self.block.len() <= KEPT {
            keep(std::mem::take(&mut self.block));
        }
    }
}

impl Deref for Scratch {
    type Target = [Byte];
    #[inline]
    fn deref(&self) -> &[Byte] {
        &self.block[self.used.clone()]
    }
}

impl DerefMut for Scratch {
    #[inline]
    fn deref_mut(&mut self) -> &mut [Byte] {
        &mut self.block[self.used.clone()]
    }
}

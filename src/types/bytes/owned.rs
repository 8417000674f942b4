//! A `Vec` whose element type is erased.

use std::any::TypeId;
use std::mem::{self, ManuallyDrop};
use std::slice;

use super::byte::Byte;
use super::tags::make_valid;
use crate::types::{Datatype, Element, Result};

/// A `Vec` of any datatype, seen as bytes. Its memory stays where it is when it moves.
pub(crate) struct Owned {
    start: *mut Byte,
    len: usize,
    capacity: usize,
    size: usize,
    element: TypeId,
    free: unsafe fn(&mut Self),
}

impl Owned {
    pub(crate) fn new<T: Copy + 'static>(values: Vec<T>) -> Self {
        let mut values = ManuallyDrop::new(values);
        Self {
            start: values.as_mut_ptr().cast(),
            len: values.len(),
            capacity: values.capacity(),
            size: size_of_val(values.as_slice()),
            element: TypeId::of::<T>(),
            free: |own| {
                // SAFETY: only `drop` calls this, with the parts of this `Vec`. No element is read.
                drop(unsafe { Vec::<T>::from_raw_parts(own.start.cast(), 0, own.capacity) })
            },
        }
    }

    /// `len` values as `bytes::zeroed` makes them.
    pub(crate) fn zeroed<T: Datatype>(len: usize) -> Result<Self> {
        super::zeroed::<T>(len).map(Self::new)
    }

    /// Memory that stays the caller's. It cannot become a `Vec`.
    ///
    /// # Safety
    ///
    /// Until the result is dropped, the bytes must stay valid, and nothing else may write them. If they
    /// are borrowed for reading, they must only be sent, and [`Self::bytes`] must not be called.
    /// Otherwise nothing else may read them either.
    pub(crate) unsafe fn borrowed(bytes: *const [Byte]) -> Self {
        let (start, size, element) = (bytes.cast_mut().cast(), bytes.len(), TypeId::of::<()>());
        Self { start, len: 0, capacity: 0, size, element, free: |_| {} }
    }

    #[inline]
    pub(crate) fn bytes(&mut self) -> &mut [Byte] {
        // SAFETY: `self` owns them, or the caller of `borrowed` has vouched that it alone uses them.
        unsafe { slice::from_raw_parts_mut(self.start, self.size) }
    }

    /// The bytes, before MPI has been given any.
    pub(crate) fn read(&self) -> &[Byte] {
        // SAFETY: `self` owns or borrows them.
        unsafe { slice::from_raw_parts(self.start, self.size) }
    }

    /// The start and the size, without a borrow of memory that MPI may be using.
    pub(crate) fn span(&self) -> (*mut Byte, usize) {
        (self.start, self.size)
    }

    /// Takes the `Vec` out, with an error beside it if invalid tags had to be replaced.
    pub(crate) fn take_vec<T: Datatype>(&mut self) -> (Vec<T>, Result<()>) {
        assert!(self.element == TypeId::of::<T>());
        let valid = make_valid(Element::of::<T>(), self.bytes());
        let (len, capacity) = (mem::take(&mut self.len), mem::take(&mut self.capacity));
        let start = mem::replace(&mut self.start, std::ptr::dangling_mut::<T>().cast());
        self.size = 0;
        // SAFETY: these are the parts of a `Vec<T>`, and its elements are valid. An empty one is left.
        let values = unsafe { Vec::from_raw_parts(start.cast(), len, capacity) };
        (values, valid)
    }
}

impl Default for Owned {
    #[inline]
    fn default() -> Self {
        Self::new(Vec::<u8>::new())
    }
}

impl Drop for Owned {
    #[inline]
    fn drop(&mut self) {
        if self.capacity > 0 {
            // SAFETY: `free` was made for this `Vec`, which is not used again.
            unsafe { (self.free)(self) }
        }
    }
}

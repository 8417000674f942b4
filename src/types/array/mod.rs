//! The arrays and views of `ndarray` as buffers.

mod non_contiguous;
pub(crate) mod plane;

use ndarray::{ArrayBase, ArrayRef, Data, DataMut, Dimension};

use super::buffer::sealed::Sealed;
use super::buffer::{NonContiguous, NonContiguousMut};
use super::{Buffer, BufferMut, Datatype, Elements};
use non_contiguous::Strided;

impl<T: Datatype, D: Dimension> Sealed for ArrayRef<T, D> {}

impl<T: Datatype, D: Dimension> Buffer for ArrayRef<T, D> {
    type Element = T;

    fn lend(&self) -> Elements<&[T], impl NonContiguous<T>> {
        self.as_slice().map_or(Elements::NonContiguous(Strided(self)), Elements::Slice)
    }

    fn axis_lengths(&self) -> &[usize] {
        if self.ndim() > 1 { self.shape() } else { &[] }
    }
}

impl<T: Datatype, D: Dimension> BufferMut for ArrayRef<T, D> {
    fn lend_mut(&mut self) -> Elements<&mut [T], impl NonContiguousMut<T>> {
        match self.is_standard_layout() {
            true => Elements::Slice(self.as_slice_mut().expect("the standard layout is a slice")),
            false => Elements::NonContiguous(Strided(self)),
        }
    }
}

impl<T: Datatype, S: Data<Elem = T> + Sync, D: Dimension> Sealed for ArrayBase<S, D, T> {}

impl<T: Datatype, S: Data<Elem = T> + Sync, D: Dimension> Buffer for ArrayBase<S, D, T> {
    type Element = T;

    fn lend(&self) -> Elements<&[T], impl NonContiguous<T>> {
        ArrayRef::lend(self)
    }

    fn axis_lengths(&self) -> &[usize] {
        ArrayRef::axis_lengths(self)
    }
}

impl<T: Datatype, S: DataMut<Elem = T> + Sync, D: Dimension> BufferMut for ArrayBase<S, D, T> {
    /// Dereferences before it looks at the layout, which changes if shared data has to be copied.
    fn lend_mut(&mut self) -> Elements<&mut [T], impl NonContiguousMut<T>> {
        ArrayRef::lend_mut(self)
    }
}

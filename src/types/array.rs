//! The arrays and views of `ndarray` as buffers.

use ndarray::{ArrayBase, ArrayRef, Data, DataMut, Dimension};

use super::buffer::sealed::Sealed;
use super::{Buffer, BufferMut, Datatype, Elements, ElementsMut};

impl<T: Datatype, D: Dimension> Sealed for ArrayRef<T, D> {}

impl<T: Datatype, D: Dimension> Buffer for ArrayRef<T, D> {
    type Element = T;

    fn lend(&self) -> Elements<'_> {
        Elements::of_array(self)
    }
}

impl<T: Datatype, D: Dimension> BufferMut for ArrayRef<T, D> {
    fn lend_mut(&mut self) -> ElementsMut<'_> {
        ElementsMut::of_array(self)
    }
}

impl<T: Datatype, S: Data<Elem = T> + Sync, D: Dimension> Sealed for ArrayBase<S, D, T> {}

impl<T: Datatype, S: Data<Elem = T> + Sync, D: Dimension> Buffer for ArrayBase<S, D, T> {
    type Element = T;

    fn lend(&self) -> Elements<'_> {
        Elements::of_array(self)
    }
}

impl<T: Datatype, S: DataMut<Elem = T> + Sync, D: Dimension> BufferMut for ArrayBase<S, D, T> {
    /// Dereferences before it looks at the layout, which changes if shared data has to be copied.
    fn lend_mut(&mut self) -> ElementsMut<'_> {
        ElementsMut::of_array(self)
    }
}

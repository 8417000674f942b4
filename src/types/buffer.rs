//! The one concept of a buffer that all calls share.

use std::slice;

use super::datatype::Single;
use super::{Datatype, Destination, Elements, ElementsMut};

/// Elements that a call can read.
///
/// A buffer is a number, a derived struct, an array, a slice, a `Vec` or, with the feature
/// `ndarray`, any array or view. Views are matched in logical (row-major) order, whatever their
/// order in memory. This trait is sealed.
///
/// ```
/// # rankwise::run(|world| {
/// let size = world.size();
/// let values = vec![1_u8, 2, 3];
/// assert_eq!(world.all_gather(&values)?.len(), 3 * size);
/// assert_eq!(world.all_gather(&values[1..])?.len(), 2 * size);
/// assert_eq!(world.all_gather(&values[0])?.len(), size);
/// # Ok(()) });
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a buffer",
    note = "a buffer is a number, a `#[derive(Datatype)]` value, or an array, slice or `Vec` of them",
    note = "to a struct of your own, add `#[derive(Clone, Copy, Datatype)]` and `#[repr(C)]`",
    note = "`Pod` types of other crates are lent with `AsPod::slice`, of the feature `bytemuck`",
    note = "convert any other type of another crate to an array, or to a struct of your own",
    note = "text, nested `Vec`s and maps travel with the `_object` calls of the feature `serde`",
    note = "for one value `x` of a generic `T: Datatype`, pass `std::slice::from_ref(&x)`"
)]
pub trait Buffer: sealed::Sealed {
    /// The type of one element.
    type Element: Datatype;

    #[doc(hidden)]
    fn lend(&self) -> Elements<'_>;
}

/// A [`Buffer`] that a call can also write. This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a buffer that can be written to",
    note = "a buffer is a number, a `#[derive(Datatype)]` value, or an array, slice or `Vec` of them",
    note = "to a struct of your own, add `#[derive(Clone, Copy, Datatype)]` and `#[repr(C)]`",
    note = "`Pod` types of other crates are lent with `AsPod::slice_mut`, of the feature `bytemuck`",
    note = "convert any other type of another crate to an array, or to a struct of your own",
    note = "text, nested `Vec`s and maps travel with the `_object` calls of the feature `serde`",
    note = "for one value `x` of a generic `T: Datatype`, pass `std::slice::from_mut(&mut x)`"
)]
pub trait BufferMut: Buffer {
    #[doc(hidden)]
    fn lend_mut(&mut self) -> ElementsMut<'_>;

    #[doc(hidden)]
    fn lend_room(&mut self) -> Room<'_> {
        Room::Fixed(self.lend_mut())
    }
}

/// A buffer that is to take parts whose lengths may not be known.
pub enum Room<'a> {
    Fixed(ElementsMut<'a>),
    /// An empty `Vec`, which can get any length.
    Growing(&'a mut dyn Destination),
}

fn room_of<T: Datatype>(values: &mut Vec<T>) -> Room<'_> {
    if values.is_empty() { Room::Growing(values) } else { Room::Fixed(ElementsMut::of(values)) }
}

pub(super) mod sealed {
    #[diagnostic::on_unimplemented(
        message = "`{Self}` cannot be made a buffer",
        note = "lend a slice of its elements, or add `#[derive(Datatype)]` if it is one value"
    )]
    pub trait Sealed: Sync {}
}

impl<T: Single> sealed::Sealed for T {}

#[diagnostic::do_not_recommend]
impl<T: Single> Buffer for T {
    type Element = T;

    fn lend(&self) -> Elements<'_> {
        Elements::of(slice::from_ref(self))
    }
}

#[diagnostic::do_not_recommend]
impl<T: Single> BufferMut for T {
    fn lend_mut(&mut self) -> ElementsMut<'_> {
        ElementsMut::of(slice::from_mut(self))
    }
}

/// Makes a [`Buffer`] of a type with elements `T` that dereferences to what `Elements::$of` takes.
macro_rules! buffer {
    ([$($generics:tt)*] $ty:ty, $of:ident) => {
        impl<$($generics)*> sealed::Sealed for $ty {}

        impl<$($generics)*> Buffer for $ty {
            type Element = T;

            fn lend(&self) -> Elements<'_> {
                Elements::$of(self)
            }
        }
    };
}

/// Makes a [`BufferMut`] in the same way. A type that can grow names the function that gives its [`Room`].
macro_rules! buffer_mut {
    ([$($generics:tt)*] $ty:ty, $of:ident $(, $room:ident)?) => {
        buffer!([$($generics)*] $ty, $of);

        impl<$($generics)*> BufferMut for $ty {
            fn lend_mut(&mut self) -> ElementsMut<'_> {
                ElementsMut::$of(self)
            }

            $(fn lend_room(&mut self) -> Room<'_> {
                $room(self)
            })?
        }
    };
}

buffer!([T: Datatype] &[T], of);
buffer!([T: Datatype] &Vec<T>, of);
buffer_mut!([T: Datatype] [T], of);
buffer_mut!([T: Datatype] &mut [T], of);
buffer_mut!([T: Datatype, const N: usize] [T; N], of);
buffer_mut!([T: Datatype] Vec<T>, of, room_of);
buffer_mut!([T: Datatype] &mut Vec<T>, of, room_of);
buffer_mut!([T: Datatype] Box<[T]>, of);

#[cfg(feature = "ndarray")]
mod arrays {
    use ndarray::{ArrayBase, ArrayRef, Data, DataMut, Dimension};

    use super::{Buffer, BufferMut, Datatype, Elements, ElementsMut, sealed};

    buffer_mut!([T: Datatype, D: Dimension] ArrayRef<T, D>, of_array);
    buffer!([T: Datatype, S: Data<Elem = T> + Sync, D: Dimension] ArrayBase<S, D, T>, of_array);

    impl<T: Datatype, S: DataMut<Elem = T> + Sync, D: Dimension> BufferMut for ArrayBase<S, D, T> {
        /// Dereferences before it looks at the layout, which changes if shared data has to be copied.
        fn lend_mut(&mut self) -> ElementsMut<'_> {
            ElementsMut::of_array(self)
        }
    }
}

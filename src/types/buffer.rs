//! The one concept of a buffer that all calls share.

use std::convert::Infallible;
use std::ops::Range;
use std::slice;

use super::datatype::Single;
use super::{Byte, Datatype, Scratch, bytes};
use crate::types::{Result, require};

/// Elements that a call can read.
///
/// A buffer is a number, a derived struct, an array, a slice, a `Vec` or, with the feature
/// `ndarray`, any array or view. Views are matched in logical (row-major) order, whatever their
/// order in memory. This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a buffer",
    note = "a buffer is a number, a `#[derive(Datatype)]` value, or an array, slice or `Vec` of them",
    note = "to a struct of your own, add `#[derive(Clone, Copy, Datatype)]` and `#[repr(C)]`",
    note = "`Pod` types of other crates are lent with `AsPod::slice`, of the feature `bytemuck`",
    note = "text, nested `Vec`s and maps travel with the `_object` calls of the feature `serde`",
    note = "in generic code, add the bound `{Self}: Buffer`"
)]
pub trait Buffer: sealed::Sealed {
    /// The type of one element.
    type Element: Datatype;

    #[doc(hidden)]
    fn lend(&self) -> Elements<&[Self::Element], impl NonContiguous<Self::Element>>;

    /// The lengths of the axes, if there are several.
    #[doc(hidden)]
    fn axis_lengths(&self) -> &[usize] {
        &[]
    }
}

/// A [`Buffer`] that a call can also write. This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a buffer that can be written to",
    note = "a buffer is a number, a `#[derive(Datatype)]` value, or an array, slice or `Vec` of them",
    note = "to a struct of your own, add `#[derive(Clone, Copy, Datatype)]` and `#[repr(C)]`",
    note = "`Pod` types of other crates are lent with `AsPod::slice_mut`, of the feature `bytemuck`",
    note = "text, nested `Vec`s and maps travel with the `_object` calls of the feature `serde`",
    note = "in generic code, add the bound `{Self}: BufferMut`"
)]
pub trait BufferMut: Buffer {
    #[doc(hidden)]
    fn lend_mut(&mut self) -> Elements<&mut [Self::Element], impl NonContiguousMut<Self::Element>>;
}

pub(crate) mod sealed {
    #[diagnostic::on_unimplemented(
        message = "`{Self}` cannot be made a buffer",
        note = "lend a slice of its elements, or add `#[derive(Datatype)]` if it is one value"
    )]
    pub trait Sealed: Sync {}
}

/// A buffer's elements: side by side in logical order, or not.
pub enum Elements<A, B> {
    Slice(A),
    NonContiguous(B),
}

/// Elements that must be packed before they can travel.
pub trait NonContiguous<T> {
    fn count(&self) -> usize;
    /// Copies the elements from logical index `start` on into `out`.
    fn pack(&self, start: usize, out: &mut [T]);
}

/// Elements that must be unpacked when they arrive.
pub trait NonContiguousMut<T>: NonContiguous<T> {
    /// Copies `values` to the elements from logical index `start` on.
    fn unpack(&mut self, start: usize, values: &[T]);
}

/// For buffers that are always contiguous.
impl<T> NonContiguous<T> for Infallible {
    fn count(&self) -> usize {
        match *self {}
    }
    fn pack(&self, _: usize, _: &mut [T]) {}
}

impl<T> NonContiguousMut<T> for Infallible {
    fn unpack(&mut self, _: usize, _: &[T]) {}
}

/// The number of elements.
pub(crate) fn len<B: Buffer + ?Sized>(buf: &B) -> usize {
    match buf.lend() {
        Elements::Slice(values) => values.len(),
        Elements::NonContiguous(elements) => elements.count(),
    }
}

/// Whether an output has the input's shape, where both have several axes.
pub(crate) fn same_shape(
    input: &(impl Buffer + ?Sized),
    output: &(impl Buffer + ?Sized),
) -> Result<()> {
    let (input, output) = (input.axis_lengths(), output.axis_lengths());
    let fits = input.is_empty() || output.is_empty() || input == output;
    require!(fits, "the output has the shape {output:?}, but the input has {input:?}")
}

/// Whether `buf` has this shape, or as many elements if it has only one axis.
#[inline]
pub(crate) fn has_shape(role: &str, buf: &(impl Buffer + ?Sized), planned: &[usize]) -> Result<()> {
    has_shape_of(role, buf, ("the plan is for", planned))
}

/// The same, with the words that go before the right shape in an error.
#[inline]
pub(crate) fn has_shape_of(
    role: &str,
    buf: &(impl Buffer + ?Sized),
    (whose, planned): (&str, &[usize]),
) -> Result<()> {
    let (len, shape) = ([len(buf)], buf.axis_lengths());
    let fits = if shape.is_empty() { len[0] == planned.iter().product() } else { shape == planned };
    let shape = if shape.is_empty() { &len } else { shape };
    require!(fits, "the {role} has the shape {shape:?}, but {whose} {planned:?}")
}

/// Lends the elements in `range`, packed if need be.
#[inline(always)]
pub(crate) fn values<B: Buffer + ?Sized, R>(
    buf: &B,
    range: Range<usize>,
    work: impl FnOnce(&[B::Element]) -> R,
) -> R {
    match buf.lend() {
        Elements::Slice(values) => work(&values[range]),
        Elements::NonContiguous(elements) => Scratch::with(range.len(), |packed| {
            elements.pack(range.start, packed);
            work(packed)
        }),
    }
}

/// Lends the bytes of the elements in `range`.
pub(crate) fn read<B: Buffer + ?Sized, R>(
    buf: &B,
    range: Range<usize>,
    work: impl FnOnce(&[Byte]) -> R,
) -> R {
    values(buf, range, |values| work(bytes::of(values)))
}

/// Lends all elements. There may be no memory to pack them in.
pub(crate) fn all_values<B: Buffer + ?Sized, R>(
    buf: &B,
    work: impl FnOnce(&[B::Element]) -> Result<R>,
) -> Result<R> {
    if let Elements::NonContiguous(elements) = buf.lend() {
        Scratch::reserve::<B::Element>(elements.count())?;
    }
    values(buf, 0..len(buf), work)
}

/// Lends the bytes of all elements.
pub(crate) fn read_all<B: Buffer + ?Sized, R>(
    buf: &B,
    work: impl FnOnce(&[Byte]) -> Result<R>,
) -> Result<R> {
    all_values(buf, |values| work(bytes::of(values)))
}

/// Lets `work` read and change all elements. There may be no memory to pack them in.
#[inline(always)]
pub(crate) fn update_values<B: BufferMut + ?Sized>(
    buf: &mut B,
    work: impl FnOnce(&mut [B::Element]) -> Result<()>,
) -> Result<()> {
    match buf.lend_mut() {
        Elements::Slice(values) => work(values),
        Elements::NonContiguous(mut elements) => {
            let mut scratch = Scratch::try_of::<B::Element>(elements.count())?;
            let packed = bytes::as_values(&mut scratch, elements.count());
            elements.pack(0, packed);
            work(packed).map(|()| elements.unpack(0, packed))
        }
    }
}

/// Lets `work` read and change the bytes of the elements in `range`.
#[inline(always)]
pub(crate) fn update<B: BufferMut + ?Sized, R>(
    buf: &mut B,
    range: Range<usize>,
    work: impl FnOnce(&mut [Byte]) -> Result<R>,
) -> Result<R> {
    change::<true, true, _, _>(buf, range, work)
}

/// Lets `work` set all bytes of the elements in `range`.
pub(crate) fn fill<B: BufferMut + ?Sized, R>(
    buf: &mut B,
    range: Range<usize>,
    work: impl FnOnce(&mut [Byte]) -> Result<R>,
) -> Result<R> {
    change::<false, true, _, _>(buf, range, work)
}

/// Lets `work` set all bytes of all elements.
pub(crate) fn fill_all<B: BufferMut + ?Sized, R>(
    buf: &mut B,
    work: impl FnOnce(&mut [Byte]) -> Result<R>,
) -> Result<R> {
    fill(buf, 0..len(buf), work)
}

/// As [`update`], for `work` that takes mutable bytes but leaves them as they are.
pub(crate) fn lend_copy<B: BufferMut + ?Sized, R>(
    buf: &mut B,
    range: Range<usize>,
    work: impl FnOnce(&mut [Byte]) -> Result<R>,
) -> Result<R> {
    change::<true, false, _, _>(buf, range, work)
}

#[inline(always)]
fn change<const PACK: bool, const UNPACK: bool, B: BufferMut + ?Sized, R>(
    buf: &mut B,
    range: Range<usize>,
    work: impl FnOnce(&mut [Byte]) -> Result<R>,
) -> Result<R> {
    match buf.lend_mut() {
        Elements::Slice(values) => bytes::overwrite(&mut values[range], work),
        Elements::NonContiguous(mut elements) => {
            Scratch::reserve::<B::Element>(range.len())?;
            Scratch::with(range.len(), |packed| {
                if PACK {
                    elements.pack(range.start, packed);
                }
                let outcome = bytes::overwrite(packed, work)?;
                if UNPACK {
                    elements.unpack(range.start, packed);
                }
                Ok(outcome)
            })
        }
    }
}

macro_rules! slices {
    ($($(#[$hint:meta])? [$($generics:tt)*] $ty:ty, $view:path $(, $view_mut:path)?;)*) => {$(
        impl<$($generics)*> sealed::Sealed for $ty {}
        $(#[$hint])?
        impl<$($generics)*> Buffer for $ty {
            type Element = T;
            fn lend(&self) -> Elements<&[T], impl NonContiguous<T>> {
                Elements::<_, Infallible>::Slice($view(self))
            }
        }
        slices!(@mut $(#[$hint])? [$($generics)*] $ty $(, $view_mut)?);
    )*};
    (@mut [$($generics:tt)*] $ty:ty) => {};
    (@mut $(#[$hint:meta])? [$($generics:tt)*] $ty:ty, $view:path) => {
        $(#[$hint])?
        impl<$($generics)*> BufferMut for $ty {
            fn lend_mut(&mut self) -> Elements<&mut [T], impl NonContiguousMut<T>> {
                Elements::<_, Infallible>::Slice($view(self))
            }
        }
    };
}

slices! {
    #[diagnostic::do_not_recommend]
    [T: Single] T, slice::from_ref, slice::from_mut;
    [T: Datatype] [T], AsRef::as_ref, AsMut::as_mut;
    [T: Datatype] &[T], AsRef::as_ref;
    [T: Datatype] &mut [T], AsRef::as_ref, AsMut::as_mut;
    [T: Datatype, const N: usize] [T; N], AsRef::as_ref, AsMut::as_mut;
    [T: Datatype] Vec<T>, AsRef::as_ref, AsMut::as_mut;
    [T: Datatype] &Vec<T>, AsRef::as_ref;
    [T: Datatype] &mut Vec<T>, AsRef::as_ref, AsMut::as_mut;
    [T: Datatype] Box<[T]>, AsRef::as_ref, AsMut::as_mut;
}

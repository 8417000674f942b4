//! A buffer with its type erased. Public calls lend their buffers in this form, so that all code behind
//! them is compiled only once.

#![allow(unsafe_code)]

use std::ops::{Deref, DerefMut, Range};
use std::slice;

use super::strided::Direction;
use super::{
    Byte, Datatype, Element, PIECE, Part, Result, Scratch, Strided, bytes, copy, drain, pieces,
    require,
};

/// Elements that a call can read.
pub struct Elements<'a> {
    element: Element,
    len: usize,
    start: *mut Byte,
    /// The lengths of the axes. A slice has none.
    axes: &'a [usize],
    /// In elements, by axis. There are none if the elements lie side by side in logical order.
    strides: &'a [isize],
}

/// Elements that a call can also write.
pub struct ElementsMut<'a>(Elements<'a>);

/// The bytes of some elements, side by side.
pub(crate) enum Packed<'a> {
    InPlace(&'a [Byte]),
    Copied(Scratch),
}

/// As [`Packed`], to be changed. The changes count once they are stored, but in place they show at once.
pub(crate) struct Edit<'a> {
    owner: ElementsMut<'a>,
    /// The numbers of its bytes among the owner's.
    numbers: Range<usize>,
    copy: Option<Scratch>,
}

impl<'a> Elements<'a> {
    pub(crate) fn of<T: Datatype>(values: &'a [T]) -> Self {
        let start = values.as_ptr().cast_mut().cast();
        Self { element: Element::of::<T>(), len: values.len(), start, axes: &[], strides: &[] }
    }

    /// The elements whose `bytes` lie side by side. They must have a size.
    pub(crate) fn packed(element: Element, bytes: &'a [Byte]) -> Self {
        let start = bytes.as_ptr().cast_mut();
        Self { element, len: bytes.len() / element.size(), start, axes: &[], strides: &[] }
    }

    #[cfg(feature = "ndarray")]
    pub(super) fn of_array<T: Datatype, D: ndarray::Dimension>(
        array: &'a ndarray::ArrayRef<T, D>,
    ) -> Self {
        Self {
            element: Element::of::<T>(),
            len: array.len(),
            start: array.as_ptr().cast_mut().cast(),
            axes: array.shape(),
            strides: if array.is_standard_layout() { &[] } else { array.strides() },
        }
    }

    #[inline]
    pub(crate) fn element(&self) -> Element {
        self.element
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// The number of their bytes, or `usize::MAX` for a view that repeats its elements even more often.
    #[inline]
    pub(crate) fn size(&self) -> usize {
        self.len.saturating_mul(self.element.size())
    }

    /// The lengths of the axes, if there are several.
    #[inline]
    pub(crate) fn shape(&self) -> &'a [usize] {
        if self.axes.len() > 1 { self.axes } else { &[] }
    }

    /// The pieces in which they are packed and reduced. Those are the same whatever their layout.
    #[inline]
    pub(crate) fn pieces(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        pieces(self.len, self.element.fitting(PIECE))
    }

    /// Whether they have this shape, or as many elements if they have only one axis. An error names
    /// their `role`, and `whose` shape that is.
    #[inline]
    pub(crate) fn check_shape(&self, role: &str, whose: &str, wanted: &[usize]) -> Result<()> {
        let (shape, fits) = match self.shape() {
            [] => (slice::from_ref(&self.len), self.len == wanted.iter().product::<usize>()),
            shape => (shape, shape.iter().eq(wanted)),
        };
        require!(fits, "the {role} has the shape {shape:?}, but {whose} {wanted:?}")
    }

    /// All bytes, if they lie side by side.
    #[inline]
    pub(crate) fn as_bytes(&self) -> Option<&[Byte]> {
        // SAFETY: without strides, the borrowed elements follow each other from `start` on.
        self.strides
            .is_empty()
            .then(|| unsafe { slice::from_raw_parts(self.start, self.len * self.element.size()) })
    }

    /// The bytes of a `range` of the elements. There may be no memory to pack more than a piece in.
    #[inline]
    pub(crate) fn read(&self, range: Range<usize>) -> Result<Packed<'_>> {
        let numbers = self.element.bytes(range);
        if let Some(all) = self.as_bytes() {
            return Ok(Packed::InPlace(&all[numbers]));
        }
        self.copy_of(numbers).map(Packed::Copied)
    }

    fn copy_of(&self, numbers: Range<usize>) -> Result<Scratch> {
        let mut copy = Scratch::try_new(numbers.len())?;
        self.pack(None, numbers.start, &mut copy);
        Ok(copy)
    }

    #[inline]
    pub(crate) fn read_all(&self) -> Result<Packed<'_>> {
        self.read(0..self.len)
    }

    /// Fills `packed` with the bytes of a `part` or of all elements, from the number `first` on.
    #[inline]
    pub(crate) fn pack(&self, part: Option<&Part>, first: usize, packed: &mut [Byte]) {
        let numbers = first..first + packed.len();
        match (self.as_bytes(), part) {
            (Some(all), Some(part)) => part.strided.pack(all, first, packed),
            (Some(all), None) => copy(packed, &all[numbers]),
            // SAFETY: the box has only bytes of the borrowed elements, and `packed` has room for these.
            (None, _) => unsafe {
                self.strided(part, &numbers).copy(
                    numbers,
                    self.start,
                    Direction::FromTheArray,
                    packed.as_mut_ptr(),
                )
            },
        }
    }

    /// The box of a `part` or of all elements, which have strides. It must have these `numbers`.
    fn strided(&self, part: Option<&Part>, numbers: &Range<usize>) -> Strided {
        let shape = part.map_or(self.axes, |part| &part.shape);
        self.check_shape("array", "its part is for", shape).expect("the caller has checked it");
        let mut strided = Strided::new(self.element.size());
        let mut row_major = self.strides[0];
        for (axis, &len) in shape.iter().enumerate().rev() {
            let range = part.map_or(0..len, |part| part.ranges[axis].clone());
            assert!(range.end <= len);
            // A view of one axis stands for any shape. The stride of an axis of length 1 may be anything.
            let stride = if self.axes.len() == 1 { row_major } else { self.strides[axis] };
            strided.add(range, stride.wrapping_mul(self.element.size() as isize));
            row_major = row_major.wrapping_mul(len as isize);
        }
        assert!(numbers.end <= strided.len());
        strided
    }
}

impl<'a> ElementsMut<'a> {
    pub(crate) fn of<T: Datatype>(values: &'a mut [T]) -> Self {
        let start = values.as_mut_ptr().cast();
        Self(Elements { start, ..Elements::of(values) })
    }

    #[cfg(feature = "ndarray")]
    pub(super) fn of_array<T: Datatype, D: ndarray::Dimension>(
        array: &'a mut ndarray::ArrayRef<T, D>,
    ) -> Self {
        let start = array.as_mut_ptr().cast();
        Self(Elements { start, ..Elements::of_array(array) })
    }

    #[inline]
    pub(crate) fn reborrow(&mut self) -> ElementsMut<'_> {
        ElementsMut(Elements { ..self.0 })
    }

    /// All bytes, if they lie side by side and any content of them is valid.
    #[inline]
    pub(crate) fn as_plain_bytes(&mut self) -> Option<&mut [Byte]> {
        let len = self.as_bytes().filter(|_| !self.element.layout.restricted)?.len();
        // SAFETY: they are borrowed uniquely, and have no `bool` or enum. By rule 3 of `bytes` they get only
        // bytes of such values.
        Some(unsafe { slice::from_raw_parts_mut(self.start, len) })
    }

    /// The bytes of a `range` of the elements, to be read and changed.
    #[inline(always)]
    pub(crate) fn edit(&mut self, range: Range<usize>) -> Result<Edit<'_>> {
        let mut edit = self.reborrow().into_room(range)?;
        if let Some(copy) = &mut edit.copy {
            edit.owner.pack(None, edit.numbers.start, copy);
        }
        Ok(edit)
    }

    /// The same, for bytes that will all be set.
    #[inline(always)]
    pub(crate) fn into_room(self, range: Range<usize>) -> Result<Edit<'a>> {
        assert!(range.start <= range.end && range.end <= self.len);
        let numbers = self.element.bytes(range);
        let copy =
            if self.strides.is_empty() { None } else { Some(Scratch::try_new(numbers.len())?) };
        Ok(Edit { owner: self, numbers, copy })
    }

    /// Lets `change` read and change the bytes of all elements.
    #[inline]
    pub(crate) fn update(&mut self, change: impl FnOnce(&mut [Byte]) -> Result<()>) -> Result<()> {
        if let Some(all) = self.as_plain_bytes() {
            return change(all);
        }
        let mut edit = self.edit(0..self.len)?;
        change(&mut edit)?;
        edit.store()
    }

    /// Lets `write` set the bytes of a `range` of the elements.
    #[inline]
    pub(crate) fn fill<R>(
        &mut self,
        range: Range<usize>,
        write: impl FnOnce(&mut [Byte]) -> Result<R>,
    ) -> Result<R> {
        let numbers = self.element.bytes(range.clone());
        if let Some(all) = self.as_plain_bytes() {
            return write(&mut all[numbers]);
        }
        let mut room = self.reborrow().into_room(range)?;
        let value = write(&mut room)?;
        room.store().map(|()| value)
    }

    /// Sets a `part`, or all elements from the byte `first` on, to the whole elements in `packed`, whose
    /// content is lost.
    #[inline]
    pub(crate) fn unpack(
        &mut self,
        part: Option<&Part>,
        first: usize,
        packed: &mut [Byte],
    ) -> Result<()> {
        if self.element.layout.restricted {
            assert!(
                first.is_multiple_of(self.element.size())
                    && packed.len().is_multiple_of(self.element.size())
            );
            bytes::make_valid(self.element, packed)?;
        }
        let numbers = first..first + packed.len();
        if !self.strides.is_empty() {
            let strided = self.strided(part, &numbers);
            // SAFETY: the box has only bytes of the uniquely borrowed elements, which get valid values.
            unsafe { strided.copy(numbers, packed.as_ptr(), Direction::IntoTheArray, self.start) };
            return Ok(());
        }
        // SAFETY: the uniquely borrowed elements follow each other, and get valid values.
        let all = unsafe { slice::from_raw_parts_mut(self.start, self.len * self.element.size()) };
        match part {
            Some(part) if part.strided.is_scattered() => part.strided.unpack(all, first, packed),
            _ => {
                let start = part.map_or(0, |part| part.strided.start.array as usize);
                drain(&mut all[start..][numbers], packed, Byte::ZERO);
            }
        }
        Ok(())
    }
}

impl Edit<'_> {
    /// Ends the edit. Invalid `bool`s and enums are replaced, and are an error.
    #[inline(always)]
    pub(crate) fn store(mut self) -> Result<()> {
        let outcome = match &mut self.copy {
            Some(copy) => self.owner.unpack(None, self.numbers.start, copy),
            None => bytes::make_valid(self.owner.element, &mut self),
        };
        // That leaves nothing for the drop to check.
        self.numbers = 0..0;
        outcome
    }
}

impl Drop for Edit<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.owner.element.layout.restricted && self.copy.is_none() {
            bytes::repair(self.owner.element.layout, self);
        }
    }
}

impl Deref for Edit<'_> {
    type Target = [Byte];

    #[inline]
    fn deref(&self) -> &[Byte] {
        match &self.copy {
            Some(copy) => copy,
            None => &self.owner.as_bytes().expect("it needs no copy")[self.numbers.clone()],
        }
    }
}

impl DerefMut for Edit<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [Byte] {
        match &mut self.copy {
            Some(copy) => copy,
            // SAFETY: these bytes of the uniquely borrowed elements follow each other. The drop makes
            // them valid again, and no edit is forgotten.
            None => unsafe {
                slice::from_raw_parts_mut(
                    self.owner.start.add(self.numbers.start),
                    self.numbers.len(),
                )
            },
        }
    }
}

impl Deref for Packed<'_> {
    type Target = [Byte];

    #[inline]
    fn deref(&self) -> &[Byte] {
        match self {
            Self::InPlace(bytes) => bytes,
            Self::Copied(copy) => copy,
        }
    }
}

impl<'a> Deref for ElementsMut<'a> {
    type Target = Elements<'a>;

    #[inline]
    fn deref(&self) -> &Elements<'a> {
        &self.0
    }
}

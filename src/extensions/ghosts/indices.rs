//! The elements of an array that one channel carries.

use std::ops::Range;

use crate::extend::{Byte, Element, bytes, copy};
use crate::op::Op;
use crate::{Datatype, Result};

pub(super) enum Indices {
    Consecutive(Range<usize>),
    /// Half as many bytes to read, where all indices fit.
    Narrow(Box<[u32]>),
    Wide(Box<[usize]>),
}

impl Default for Indices {
    fn default() -> Self {
        Self::Consecutive(0..0)
    }
}

impl Indices {
    pub(super) fn new(list: &[usize]) -> Result<Self> {
        let first = list.first().copied().unwrap_or(0);
        let range = first..first.saturating_add(list.len());
        if list.iter().copied().eq(range.clone()) {
            return Ok(Self::Consecutive(range));
        }
        if list.iter().any(|&index| index > u32::MAX as usize) {
            return Ok(Self::Wide(bytes::collect(list.iter().copied())?.into()));
        }
        Ok(Self::Narrow(bytes::collect(list.iter().map(|&index| index as u32))?.into()))
    }

    pub(super) fn len(&self) -> usize {
        match self {
            Self::Consecutive(range) => range.len(),
            Self::Narrow(list) => list.len(),
            Self::Wide(list) => list.len(),
        }
    }

    /// The bytes of the elements, if they follow each other.
    #[inline]
    pub(super) fn span(&self, element: Element) -> Option<Range<usize>> {
        if let Self::Consecutive(range) = self { Some(element.bytes(range.clone())) } else { None }
    }

    /// Visits the bytes of each element in the array, in order, with those that are packed for it.
    fn zip<T>(&self, packed: &mut [Byte], mut visit: impl FnMut(Range<usize>, &mut [Byte])) {
        let size = size_of::<T>();
        let values = packed.chunks_exact_mut(size.max(1));
        let mut visit = |index: usize, value| visit(index * size..index * size + size, value);
        match self {
            Self::Consecutive(range) => {
                range.clone().zip(values).for_each(|(index, value)| visit(index, value))
            }
            Self::Narrow(list) => {
                list.iter().zip(values).for_each(|(&index, value)| visit(index as usize, value))
            }
            Self::Wide(list) => {
                list.iter().zip(values).for_each(|(&index, value)| visit(index, value))
            }
        }
    }

    #[inline]
    pub(super) fn pack<T: Datatype>(&self, array: &[Byte], packed: &mut [Byte]) {
        match self.span(Element::of::<T>()) {
            Some(span) => copy(packed, &array[span]),
            None => self.zip::<T>(packed, |place, value| value.copy_from_slice(&array[place])),
        }
    }

    #[inline]
    pub(super) fn unpack<T: Datatype>(&self, array: &mut [Byte], packed: &mut [Byte]) {
        match self.span(Element::of::<T>()) {
            Some(span) => copy(&mut array[span], packed),
            None => self.zip::<T>(packed, |place, value| array[place].copy_from_slice(value)),
        }
    }

    /// Folds the packed values into the array one by one, since an index may repeat.
    pub(super) fn fold<T: Datatype>(
        &self,
        array: &mut [Byte],
        packed: &mut [Byte],
        op: &impl Op<T>,
    ) {
        let read = |value: &[Byte]| bytes::read(value).expect("both ranks have this type");
        self.zip::<T>(packed, |place, value| {
            let total = op.combine(read(&array[place.clone()]), read(value));
            array[place].copy_from_slice(bytes::of_one(&total));
        });
    }
}

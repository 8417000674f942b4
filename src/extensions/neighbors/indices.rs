//! The elements of an array that one channel carries.

use std::ops::Range;
use std::slice;

use crate::extend::{Byte, Element, bytes, copy};
use crate::op::Op;
use crate::{Datatype, Result};

pub(crate) enum Indices {
    Consecutive(Range<usize>),
    /// The parts for one peer, between which lie those for others.
    Parts(Vec<Range<usize>>),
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
    pub(crate) fn new(list: &[usize]) -> Result<Self> {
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

    /// Adds a `part` to indices that have no lists.
    pub(super) fn push(&mut self, part: Range<usize>) {
        match self {
            _ if part.is_empty() => {}
            Self::Consecutive(all) if all.start == all.end => *all = part,
            Self::Consecutive(all) if all.end == part.start => all.end = part.end,
            Self::Consecutive(first) => *self = Self::Parts(vec![first.clone(), part]),
            Self::Parts(parts) => parts.push(part),
            Self::Narrow(_) | Self::Wide(_) => unreachable!("a list is made at once"),
        }
    }

    pub(super) fn len(&self) -> usize {
        match self {
            Self::Parts(parts) => parts.iter().map(Range::len).sum(),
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

    /// Visits the bytes of each part or listed element in the array, in order, with those that are packed for it.
    #[inline]
    fn zip<T>(&self, mut packed: &mut [Byte], mut visit: impl FnMut(Range<usize>, &mut [Byte])) {
        let size = size_of::<T>();
        let place = |index: usize| index * size..index * size + size;
        let parts = match self {
            Self::Consecutive(range) => slice::from_ref(range),
            Self::Parts(parts) => parts,
            Self::Narrow(list) => {
                let pairs = list.iter().zip(packed.chunks_exact_mut(size.max(1)));
                return pairs.for_each(|(&index, value)| visit(place(index as usize), value));
            }
            Self::Wide(list) => {
                let pairs = list.iter().zip(packed.chunks_exact_mut(size.max(1)));
                return pairs.for_each(|(&index, value)| visit(place(index), value));
            }
        };
        for part in parts {
            let values = packed.split_off_mut(..part.len() * size).expect("all are packed");
            visit(part.start * size..part.end * size, values);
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
    pub(crate) fn fold<T: Datatype>(
        &self,
        array: &mut [Byte],
        packed: &mut [Byte],
        op: &impl Op<T>,
    ) {
        let read = |value: &[Byte]| bytes::read(value).expect("both ranks have this type");
        let size = size_of::<T>().max(1);
        self.zip::<T>(packed, |place, values| {
            for (own, value) in array[place].chunks_exact_mut(size).zip(values.chunks_exact(size)) {
                let total = op.combine(read(own), read(value));
                own.copy_from_slice(bytes::of_one(&total));
            }
        });
    }
}

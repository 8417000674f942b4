//! The elements that one channel takes from an array and puts into another.

use std::ops::Range;
use std::rc::Rc;

use crate::op::Op;
use crate::runtime::{Pack, Packer, Unpack};
use crate::types::Datatype;

#[derive(Clone)]
pub(super) enum Indices {
    Consecutive(Range<usize>),
    /// Half as many bytes to read, where all indices fit.
    Narrow(Rc<[u32]>),
    Wide(Rc<[usize]>),
}

impl Indices {
    pub(super) fn new(list: &[usize]) -> Self {
        let first = list.first().copied().unwrap_or(0);
        let range = first..first.saturating_add(list.len());
        if list.iter().copied().eq(range.clone()) {
            return Self::Consecutive(range);
        }
        let narrow = list.iter().map(|&at| u32::try_from(at)).collect::<Result<_, _>>();
        narrow.map_or_else(|_| Self::Wide(list.into()), Self::Narrow)
    }

    pub(super) fn len(&self) -> usize {
        match self {
            Self::Consecutive(range) => range.len(),
            Self::Narrow(list) => list.len(),
            Self::Wide(list) => list.len(),
        }
    }

    /// Visits each index, in order, with the next of `packed`.
    #[inline(always)]
    fn zip<I: Iterator>(&self, packed: I, mut visit: impl FnMut(usize, I::Item)) {
        match self {
            Self::Consecutive(range) => {
                range.clone().zip(packed).for_each(|(at, it)| visit(at, it))
            }
            Self::Narrow(list) => {
                list.iter().zip(packed).for_each(|(&at, it)| visit(at as usize, it))
            }
            Self::Wide(list) => list.iter().zip(packed).for_each(|(&at, it)| visit(at, it)),
        }
    }

    /// Lets `visit` change each element, in order, with the value that is packed for it.
    #[inline(always)]
    fn update<T: Copy>(&self, array: &mut [T], packed: &[T], visit: impl Fn(&mut T, T)) {
        match self {
            Self::Consecutive(range) => {
                array[range.clone()].iter_mut().zip(packed).for_each(|(it, &new)| visit(it, new));
            }
            listed => listed.zip(packed.iter(), |at, &new| visit(&mut array[at], new)),
        }
    }
}

pub(super) struct Places {
    pub(super) from: Indices,
    pub(super) to: Indices,
}

impl Packer for Places {
    fn spans(&self) -> [Option<Range<usize>>; 2] {
        [&self.from, &self.to].map(|indices| match indices {
            Indices::Consecutive(range) => Some(range.clone()),
            _ => None,
        })
    }
}

impl<T: Datatype> Pack<T, [T]> for Places {
    fn elements(array: &[T]) -> Option<&[T]> {
        Some(array)
    }

    fn pack(&self, array: &[T], packed: &mut [T]) {
        match &self.from {
            Indices::Consecutive(range) => packed.copy_from_slice(&array[range.clone()]),
            listed => listed.zip(packed.iter_mut(), |at, it| *it = array[at]),
        }
    }
}

impl<T: Datatype> Unpack<T, [T]> for Places {
    fn elements_mut(array: &mut [T]) -> Option<&mut [T]> {
        Some(array)
    }

    fn unpack(&self, array: &mut [T], packed: &[T]) {
        self.to.update(array, packed, |it, new| *it = new);
    }
}

/// An array into which values are folded with an op.
pub(super) struct Folded<'a, T, O>(pub(super) &'a mut [T], pub(super) O);

impl<T: Datatype, O: Op<T>> Unpack<T, Folded<'_, T, O>> for Places {
    fn unpack(&self, Folded(array, op): &mut Folded<'_, T, O>, packed: &[T]) {
        self.to.update(array, packed, |it, new| *it = op.combine(*it, new));
    }
}

//! Parts of different lengths in one allocation.

use std::ops::{Index, IndexMut, Range};

use super::{Datatype, Destination, Spare, Writer, counts};
use crate::types::{Result, require};

/// One part for each rank, of any lengths, stored one after the other.
///
/// ```
/// # use rankwise::Ragged;
/// let parts: Ragged<u8> = [&[1, 2][..], &[], &[3]].into_iter().collect();
/// assert_eq!(parts, Ragged::from_counts(vec![1, 2, 3], [2, 0, 1])?);
/// assert_eq!((parts.values(), &parts[2]), (&[1, 2, 3][..], &[3][..]));
/// assert_eq!(parts.counts(), [2, 0, 1]);
/// assert_eq!((parts.len(), parts.is_empty()), (3, false));
/// # Ok::<(), rankwise::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ragged<T> {
    pub(crate) values: Vec<T>,
    /// Where each part ends.
    pub(crate) ends: Vec<usize>,
}

impl<T> Ragged<T> {
    /// No parts.
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::Ragged;
    /// assert!(Ragged::<f64>::new().is_empty());
    /// ```
    pub const fn new() -> Self {
        Self { values: Vec::new(), ends: Vec::new() }
    }

    /// Cuts `values` into parts of the given lengths, which must add up to its length.
    ///
    /// # Errors
    ///
    /// [`Argument`](crate::ErrorKind::Argument) if they do not.
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::Ragged;
    /// let parts = Ragged::from_counts(vec![1, 2, 3], [2, 1])?;
    /// assert_eq!(parts.part(0), [1, 2]);
    /// # Ok::<(), rankwise::Error>(())
    /// ```
    pub fn from_counts(values: Vec<T>, counts: impl IntoIterator<Item = usize>) -> Result<Self> {
        let counts = Vec::from_iter(counts);
        let total = counts::total(&counts);
        require!(
            total == values.len(),
            "the counts add up to {total}, but there are {} values",
            values.len()
        )?;
        Ok(Self { values, ends: counts::ends(&counts).to_vec() })
    }

    /// Adds a part at the end.
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::Ragged;
    /// let mut parts = Ragged::new();
    /// parts.push([1, 2]);
    /// parts.push(3..6);
    /// assert_eq!(parts.counts(), [2, 3]);
    /// ```
    pub fn push(&mut self, part: impl IntoIterator<Item = T>) {
        self.values.extend(part);
        self.ends.push(self.values.len());
    }

    /// Removes all parts, and keeps the memory.
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::Ragged;
    /// let mut parts = Ragged::from_counts(vec![1, 2, 3], [2, 1])?;
    /// parts.clear();
    /// assert!(parts.is_empty());
    /// # Ok::<(), rankwise::Error>(())
    /// ```
    pub fn clear(&mut self) {
        self.values.clear();
        self.ends.clear();
    }

    /// All parts, one after the other.
    ///
    /// See [`Ragged`] for an example.
    pub fn values(&self) -> &[T] {
        &self.values
    }

    /// All parts, one after the other, to change in place.
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::Ragged;
    /// let mut parts = Ragged::from_counts(vec![1, 2, 3], [2, 1])?;
    /// parts.values_mut().reverse();
    /// assert_eq!(parts.part(0), [3, 2]);
    /// # Ok::<(), rankwise::Error>(())
    /// ```
    pub fn values_mut(&mut self) -> &mut [T] {
        &mut self.values
    }

    /// The number of parts.
    ///
    /// See [`Ragged`] for an example.
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// Whether there are no parts.
    ///
    /// See [`Ragged`] for an example.
    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// The length of each part, in rank order.
    ///
    /// See [`Ragged`] for an example.
    pub fn counts(&self) -> Vec<usize> {
        self.parts().map(<[T]>::len).collect()
    }

    /// All parts, one after the other, without a copy.
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::Ragged;
    /// let parts = Ragged::from_counts(vec![1, 2, 3], [2, 1])?;
    /// assert_eq!(parts.into_values(), [1, 2, 3]);
    /// # Ok::<(), rankwise::Error>(())
    /// ```
    pub fn into_values(self) -> Vec<T> {
        self.values
    }

    /// The part of `rank`, as indexing gives it too.
    ///
    /// # Panics
    ///
    /// If there is no such part.
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::Ragged;
    /// let parts = Ragged::from_counts(vec![1, 2, 3], [2, 1])?;
    /// assert_eq!(parts.part(1), [3]);
    /// # Ok::<(), rankwise::Error>(())
    /// ```
    #[track_caller]
    pub fn part(&self, rank: usize) -> &[T] {
        &self.values[self.span(rank)]
    }

    #[track_caller]
    fn span(&self, rank: usize) -> Range<usize> {
        assert!(rank < self.ends.len(), "there is no part {rank} among {}", self.ends.len());
        counts::span(&self.ends, rank)
    }

    /// The parts, in rank order.
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::Ragged;
    /// let parts = Ragged::from_counts(vec![1, 2, 3], [2, 1])?;
    /// assert!(parts.parts().map(|part| part.len()).eq([2, 1]));
    /// # Ok::<(), rankwise::Error>(())
    /// ```
    pub fn parts(&self) -> impl DoubleEndedIterator<Item = &[T]> + ExactSizeIterator + Clone {
        (0..self.ends.len()).map(|rank| self.part(rank))
    }

    /// The length of each part, in memory that is used again.
    pub(crate) fn lengths(&self) -> Spare<usize> {
        self.parts().map(<[T]>::len).collect()
    }
}

impl<T: Datatype> Destination for Ragged<T> {
    fn fill(&mut self, counts: &[usize], write: &mut Writer<'_>) -> Result<()> {
        self.ends.clear();
        Destination::fill(&mut self.values, counts, write)?;
        self.ends.extend(counts::spans(counts).map(|span| span.end));
        Ok(())
    }
}

impl<T> Index<usize> for Ragged<T> {
    type Output = [T];

    fn index(&self, rank: usize) -> &[T] {
        self.part(rank)
    }
}

impl<T> IndexMut<usize> for Ragged<T> {
    fn index_mut(&mut self, rank: usize) -> &mut [T] {
        let span = self.span(rank);
        &mut self.values[span]
    }
}

impl<T> Default for Ragged<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: Clone, P: AsRef<[T]>> FromIterator<P> for Ragged<T> {
    fn from_iter<I: IntoIterator<Item = P>>(parts: I) -> Self {
        let mut ragged = Self::new();
        parts.into_iter().for_each(|part| ragged.push(part.as_ref().iter().cloned()));
        ragged
    }
}

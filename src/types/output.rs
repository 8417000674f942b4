//! Where the result of a call goes: into a buffer of the user's, or into a `Vec` that the call sizes.

use super::{Byte, Datatype, ElementsMut, Result, bytes, counts, require};

/// For a result whose length is known when the call begins.
pub(crate) trait Output {
    fn room(&mut self, len: usize) -> Result<ElementsMut<'_>>;
}

impl<T: Datatype> Output for Vec<T> {
    fn room(&mut self, len: usize) -> Result<ElementsMut<'_>> {
        *self = bytes::zeroed(len)?;
        Ok(ElementsMut::of(self))
    }
}

impl Output for ElementsMut<'_> {
    fn room(&mut self, needed: usize) -> Result<ElementsMut<'_>> {
        require!(
            self.len() == needed,
            "the output has {} elements, but {needed} are needed",
            self.len()
        )?;
        Ok(self.reborrow())
    }
}

/// Sets all bytes that it is given, or fails.
pub(crate) type Writer<'a> = dyn FnMut(&mut [Byte]) -> Result<()> + 'a;

/// What memory of the user's can take in a ragged call.
pub struct Demands<'a> {
    /// `None` if it can grow.
    pub(crate) room: Option<usize>,
    /// The length of each part, if the user knows them.
    pub(crate) counts: Option<&'a [usize]>,
}

/// For parts whose lengths only their senders know.
pub trait Destination {
    /// If there are any, `fill` turns no parts down that meet them.
    fn demands(&self) -> Option<Demands<'_>> {
        None
    }

    /// Lets `write` set the bytes of parts of these lengths.
    fn fill(&mut self, counts: &[usize], write: &mut Writer<'_>) -> Result<()>;
}

impl<T: Datatype> Destination for Vec<T> {
    fn fill(&mut self, counts: &[usize], write: &mut Writer<'_>) -> Result<()> {
        self.clear();
        bytes::extend(self, counts::total(counts), write)
    }
}

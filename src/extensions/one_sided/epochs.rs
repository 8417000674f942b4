//! The accesses that each kind of epoch allows.

use std::fmt;
use std::marker::PhantomData;

use super::window::Epoch;
use crate::extend::{
    Call, Elements, ElementsMut, Signature, Site, bytes, require, signature, site,
};
use crate::{Buffer, BufferMut, Comm, Datatype, Result};

/// An epoch of [`DistributedArray::read`](super::DistributedArray::read).
#[derive(Debug)]
pub struct ReadEpoch<'a, T> {
    pub(super) accesses: Accesses<'a>,
    pub(super) local: &'a [T],
}

/// An epoch of [`DistributedArray::write`](super::DistributedArray::write).
#[derive(Debug)]
pub struct WriteEpoch<'a, T> {
    pub(super) accesses: Accesses<'a>,
    pub(super) element: PhantomData<T>,
}

/// An epoch of [`DistributedArray::update`](super::DistributedArray::update).
#[derive(Debug)]
pub struct UpdateEpoch<'a, T> {
    pub(super) accesses: Accesses<'a>,
    pub(super) element: PhantomData<T>,
}

impl<'a, T: Datatype> ReadEpoch<'a, T> {
    /// This rank's block.
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let mut array = world.distributed_array::<u32>(3 * world.size())?;
    /// array.local_mut().fill(2);
    /// let sum: u32 = array.read(|epoch| Ok(epoch.local().iter().sum()))?;
    /// assert_eq!(sum, 6);
    /// # Ok(()) });
    /// ```
    pub fn local(&self) -> &'a [T] {
        self.local
    }

    /// Fills `buf` with the elements from the global `index` on, whichever ranks own them. Not collective.
    ///
    /// In C: `MPI_Get`.
    ///
    /// # Errors
    ///
    /// Beside [those of every call](Comm#errors), an element outside the array gives
    /// [`Argument`](crate::ErrorKind::Argument).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let mut array = world.distributed_array::<u32>(10)?;
    /// array.local_mut().fill(7);
    /// let mut values = [0; 3];
    /// array.read(|epoch| epoch.get(4, &mut values))?;
    /// assert_eq!(values, [7; 3]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Get")]
    #[track_caller]
    #[inline]
    pub fn get<O: BufferMut<Element = T> + ?Sized>(
        &mut self,
        index: usize,
        buf: &mut O,
    ) -> Result<()> {
        self.accesses.get(site!("get"), index, buf.lend_mut())
    }
}

impl<T: Datatype> WriteEpoch<'_, T> {
    /// Replaces the elements from the global `index` on by those of `buf`. Of one rank's puts to an
    /// element the last holds. Of several ranks' one holds, whole. Not collective.
    ///
    /// In C: `MPI_Put`.
    ///
    /// # Errors
    ///
    /// Beside [those of every call](Comm#errors), an element outside the array gives
    /// [`Argument`](crate::ErrorKind::Argument).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let mut array = world.distributed_array::<u32>(4)?;
    /// array.write(|epoch| epoch.put(1, &[5, 6]))?;
    /// let mut all = [9; 4];
    /// array.read(|epoch| epoch.get(0, &mut all))?;
    /// assert_eq!(all, [0, 5, 6, 0]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Put")]
    #[track_caller]
    #[inline]
    pub fn put<B: Buffer<Element = T> + ?Sized>(&mut self, index: usize, buf: &B) -> Result<()> {
        self.accesses.change(site!("put"), index, buf.lend())
    }
}

impl<T: Datatype> UpdateEpoch<'_, T> {
    /// Folds `buf` into the elements from the global `index` on, each in one step. Not collective.
    ///
    /// In C: `MPI_Accumulate`.
    ///
    /// # Errors
    ///
    /// Beside [those of every call](Comm#errors), an element outside the array gives
    /// [`Argument`](crate::ErrorKind::Argument).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let mut array = world.distributed_array::<usize>(2)?;
    /// array.update(rankwise::op::Sum, |epoch| epoch.accumulate(0, &[1, 10]))?;
    /// let mut sums = [0; 2];
    /// array.read(|epoch| epoch.get(0, &mut sums))?;
    /// assert_eq!(sums, [world.size(), 10 * world.size()]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Accumulate")]
    #[track_caller]
    #[inline]
    pub fn accumulate<B: Buffer<Element = T> + ?Sized>(
        &mut self,
        index: usize,
        buf: &B,
    ) -> Result<()> {
        self.accesses.change(site!("accumulate"), index, buf.lend())
    }

    /// Folds `value` into one element, and returns what that was just before. With `Sum` this is
    /// fetch-and-add. It sees this rank's earlier accumulates, but others' only once their ranks
    /// have passed them on, which they do when they call this, wait or test. Not collective.
    ///
    /// In C: `MPI_Fetch_and_op`.
    ///
    /// # Errors
    ///
    /// Beside [those of every call](Comm#errors), an element outside the array gives
    /// [`Argument`](crate::ErrorKind::Argument).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let mut counter = world.distributed_array::<usize>(1)?;
    /// let ticket = counter.update(rankwise::op::Sum, |epoch| epoch.fetch_and_op(0, 1))?;
    /// assert!(ticket < world.size());
    /// # Ok(()) });
    /// ```
    #[doc(alias("MPI_Fetch_and_op", "fetch_add"))]
    #[track_caller]
    pub fn fetch_and_op(&mut self, index: usize, value: T) -> Result<T> {
        let mut before = [value];
        self.accesses.call(signature!("fetch_and_op").part(&before.lend()), index, 1, |call| {
            bytes::overwrite(&mut before, |before| {
                if !before.is_empty() {
                    self.accesses.epoch.fetch(call, index, bytes::of_one(&value), before);
                }
                Ok(())
            })
        })?;
        Ok(before[0])
    }
}

pub(super) struct Accesses<'a> {
    pub(super) comm: &'a Comm,
    pub(super) epoch: &'a Epoch,
    /// The length of the whole array.
    pub(super) len: usize,
}

impl Accesses<'_> {
    /// Whether these are some elements of the array, and it is not time to serve other ranks.
    #[inline]
    fn needs_no_call(&self, index: usize, len: usize) -> bool {
        len > 0 && len <= self.len.saturating_sub(index) && !self.epoch.is_due()
    }

    /// Runs `work` as a call, if the array has `len` elements from `index` on.
    fn call(
        &self,
        signature: Signature<'_>,
        index: usize,
        len: usize,
        work: impl FnOnce(&Call<'_>) -> Result<()>,
    ) -> Result<()> {
        self.comm.message(signature, |call| {
            let all = self.len;
            require!(
                index <= all && len <= all - index,
                "{len} elements from index {index} on lie outside the array, which has {all}"
            )?;
            if self.epoch.is_due() {
                self.epoch.catch_up(call);
            }
            work(call)
        })
    }

    #[inline(always)]
    fn get(&self, site: Site, index: usize, mut buf: ElementsMut<'_>) -> Result<()> {
        let len = buf.len();
        if self.needs_no_call(index, len)
            && let Some(room) = buf.as_plain_bytes()
            && self.epoch.try_get(index, len, room)
        {
            return Ok(());
        }
        self.get_in_a_call(site, index, buf)
    }

    fn get_in_a_call(&self, site: Site, index: usize, mut buf: ElementsMut<'_>) -> Result<()> {
        self.call(Signature::new(site).part(&buf), index, buf.len(), |call| {
            for piece in buf.pieces() {
                let mut room = buf.reborrow().into_room(piece.clone())?;
                self.epoch.get(call, index + piece.start, &mut room);
                room.store()?;
            }
            Ok(())
        })
    }

    #[inline(always)]
    fn change(&self, site: Site, index: usize, buf: Elements<'_>) -> Result<()> {
        if self.needs_no_call(index, buf.len())
            && let Some(data) = buf.as_bytes()
            && self.epoch.try_change(index, buf.len(), data)
        {
            return Ok(());
        }
        self.change_in_a_call(site, index, buf)
    }

    fn change_in_a_call(&self, site: Site, index: usize, buf: Elements<'_>) -> Result<()> {
        self.call(Signature::new(site).part(&buf), index, buf.len(), |call| {
            for piece in buf.pieces() {
                self.epoch.change(call, index + piece.start, &buf.read(piece)?);
            }
            Ok(())
        })
    }
}

impl fmt::Debug for Accesses<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} elements", self.len)
    }
}

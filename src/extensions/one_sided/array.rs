//! An array that all ranks can reach, and the start and the end of its epochs.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::Range;
use std::rc::Rc;
use std::{fmt, slice};

use super::epochs::{Accesses, ReadEpoch, UpdateEpoch, WriteEpoch};
use super::window::{Access, Epoch, Window};
use crate::extend::{Element, Signature, Typed, require, signature};
use crate::op::{BitOr, Op};
use crate::sys::life;
use crate::{Comm, Datatype, Result};

/// An array that is cut into one block for each rank, and that any rank can reach by global index. Make
/// one with [`Comm::distributed_array`].
///
/// Other ranks reach a block only in an *epoch*: a closure that all ranks run together, with one kind of
/// access. Between epochs a block is a slice of its owner's. Dropping the array waits for nobody.
///
/// Blocks on this host are reached through shared memory. The owner of any other does the work, whenever
/// it makes an access itself or waits in a call of rankwise's.
///
/// If the closure fails on any rank, all get that error, and what was changed stays so. A panic in it
/// ends the job.
///
/// ```compile_fail,E0502
/// # rankwise::run(|world| {
/// let mut array = world.distributed_array::<f64>(100)?;
/// array.write(|epoch| epoch.put(0, &array.local()[0]))?;
/// # Ok(()) });
/// ```
pub struct DistributedArray<T> {
    comm: Comm,
    window: Rc<Window>,
    element: PhantomData<T>,
}

/// # Distributed arrays
///
/// An array that any rank reads and writes by global index, with no matching call on the owner.
impl Comm {
    /// An array of `len` zeros, cut as by [`Distribution::block`](crate::Distribution::block).
    ///
    /// Collective: the length and the element type must match. If a host lacks the room in `/dev/shm`, all
    /// blocks are reached as if they lay on other hosts.
    ///
    /// In C: `MPI_Win_allocate`.
    ///
    /// # Errors
    ///
    /// Beside [those of every call](Comm#errors), all ranks get an error if one has no memory for its block.
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let mut counts = world.distributed_array::<u64>(10)?;
    /// counts.update(rankwise::op::Sum, |epoch| {
    ///     [3, 7, 3].iter().try_for_each(|&bin| epoch.accumulate(bin, &1))
    /// })?;
    /// let mut count = 0;
    /// counts.read(|epoch| epoch.get(3, &mut count))?;
    /// assert_eq!(count, 2 * world.size() as u64);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Win_allocate")]
    #[track_caller]
    pub fn distributed_array<T: Datatype>(&self, len: usize) -> Result<DistributedArray<T>> {
        let signature = signature!("distributed_array").elements(Element::of::<T>(), len);
        let window = self.collective(signature, |call| Window::open::<T>(call, len))?;
        Ok(DistributedArray { comm: self.clone(), window: Rc::new(window), element: PhantomData })
    }
}

impl<T: Datatype> DistributedArray<T> {
    /// The global indices of this rank's block.
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let array = world.distributed_array::<f64>(4 * world.size())?;
    /// assert_eq!(array.owned(), 4 * world.rank()..4 * world.rank() + 4);
    /// # Ok(()) });
    /// ```
    pub fn owned(&self) -> Range<usize> {
        self.window.owned()
    }

    /// This rank's block.
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let array = world.distributed_array::<u32>(2 * world.size())?;
    /// assert_eq!(array.local(), [0, 0]);
    /// # Ok(()) });
    /// ```
    pub fn local(&self) -> &[T] {
        let block = self.window.own_block();
        // SAFETY: it holds so many valid elements. Ranks change them only in an epoch, for which this
        // one borrows the array uniquely.
        unsafe { slice::from_raw_parts(block.cast(), self.owned().len()) }
    }

    /// This rank's block, to change.
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let mut array = world.distributed_array::<u32>(2 * world.size())?;
    /// array.local_mut().fill(7);
    /// assert_eq!(array.local(), [7, 7]);
    /// # Ok(()) });
    /// ```
    pub fn local_mut(&mut self) -> &mut [T] {
        let block = self.window.own_block();
        // SAFETY: as for `local`, and `self` is borrowed uniquely.
        unsafe { slice::from_raw_parts_mut(block.cast(), self.owned().len()) }
    }

    /// Runs `work` as an epoch in which no element changes. Collective.
    ///
    /// In C: `MPI_Win_fence`.
    ///
    /// # Errors
    ///
    /// Beside [those of every call](Comm#errors), all ranks get the error of the lowest rank whose `work` fails.
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let mut array = world.distributed_array::<usize>(world.size())?;
    /// array.local_mut()[0] = 100 + world.rank();
    /// let mut first = 0;
    /// array.read(|epoch| epoch.get(0, &mut first))?;
    /// assert_eq!(first, 100);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Win_fence")]
    #[track_caller]
    pub fn read<X>(&mut self, work: impl FnOnce(&mut ReadEpoch<'_, T>) -> Result<X>) -> Result<X> {
        let signature = signature!("DistributedArray::read");
        let local = self.local();
        self.epoch(signature, Access::Read, |accesses| work(&mut ReadEpoch { accesses, local }))
    }

    /// Runs `work` as an epoch in which elements are replaced. All are when it returns. Collective.
    ///
    /// In C: `MPI_Win_fence`.
    ///
    /// # Errors
    ///
    /// Beside [those of every call](Comm#errors), all ranks get the error of the lowest rank whose `work` fails.
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let mut array = world.distributed_array::<u32>(world.size())?;
    /// let next = (world.rank() + 1) % world.size();
    /// array.write(|epoch| epoch.put(next, &5))?;
    /// assert_eq!(array.local(), [5]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Win_fence")]
    #[track_caller]
    pub fn write<X>(
        &mut self,
        work: impl FnOnce(&mut WriteEpoch<'_, T>) -> Result<X>,
    ) -> Result<X> {
        let signature = signature!("DistributedArray::write");
        self.epoch(signature, Access::Write, |accesses| {
            work(&mut WriteEpoch { accesses, element: PhantomData })
        })
    }

    /// Runs `work` as an epoch in which values are folded into elements with `op`. All are when it
    /// returns. Ranks come in any order, so the op must commute.
    ///
    /// Collective: the op must match.
    ///
    /// In C: `MPI_Win_fence`.
    ///
    /// # Errors
    ///
    /// Beside [those of every call](Comm#errors), all ranks get the error of the lowest rank whose `work` fails.
    /// An op that does not commute gives [`Argument`](crate::ErrorKind::Argument).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let mut highest = world.distributed_array::<usize>(world.size())?;
    /// highest.update(rankwise::op::Max, |epoch| {
    ///     (0..world.size()).try_for_each(|index| epoch.accumulate(index, &world.rank()))
    /// })?;
    /// assert_eq!(highest.local(), [world.size() - 1]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Win_fence")]
    #[track_caller]
    pub fn update<X>(
        &mut self,
        op: impl Op<T> + 'static,
        work: impl FnOnce(&mut UpdateEpoch<'_, T>) -> Result<X>,
    ) -> Result<X> {
        let signature = signature!("DistributedArray::update").op(&op);
        let access = Access::Update(Box::new(Typed::new(op)));
        self.epoch(signature, access, |accesses| {
            work(&mut UpdateEpoch { accesses, element: PhantomData })
        })
    }

    /// Its callers borrow the array uniquely.
    fn epoch<X>(
        &self,
        signature: Signature<'_>,
        access: Access,
        work: impl FnOnce(Accesses<'_>) -> Result<X>,
    ) -> Result<X> {
        let comm = &self.comm;
        let signature = signature.with(self.window.id);
        let epoch = comm.collective(signature, |call| {
            require!(
                !matches!(&access, Access::Update(kernel) if !kernel.hints().commutes),
                "the op must commute, since ranks come in any order: use `from_fn(..).commutative()`"
            )?;
            call.share_outcome(Ok(()))?;
            // SAFETY: all ranks are here, and each keeps its array borrowed until all have flushed, or
            // else ends the job. The public epochs pass only elements of `T`.
            Ok(unsafe { Epoch::open(call, self.window.clone(), access) })
        })?;
        let outcome =
            life::shield(|| work(Accesses { comm, epoch: &epoch, len: self.window.len() }));

        let ending = signature.detail(1, &"the end of its epoch");
        let mut has_ended = false;
        let flushed = comm.message(ending, |call| {
            epoch.flush(call);
            Ok(())
        });
        let outcome = flushed.and_then(|()| {
            comm.collective(ending, |call| {
                let meet = || call.all_reduce_few(outcome.is_err(), BitOr);
                let any_failed = call.runtime.holding(outcome.as_ref().err().cloned(), meet)?;
                has_ended = true;
                epoch.close(call);
                if any_failed { call.share_outcome(outcome) } else { outcome }
            })
        });
        match outcome {
            // Other ranks may still be using this one's block.
            Err(why) if !has_ended => life::fail(why),
            outcome => outcome,
        }
    }
}

impl<T> fmt::Debug for DistributedArray<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DistributedArray").field("len", &self.window.len()).finish_non_exhaustive()
    }
}
